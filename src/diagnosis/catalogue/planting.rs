//! From a run's options to its switches.

use super::form::Form;
use super::list::entry;
use crate::config::Config;
use crate::error::{Result, ensure};
use crate::language::t;
use crate::nn::Wiring;
use crate::trace::RunOptions;

/// `owner` says whose heads they are.
fn check_silenced(silenced: &[(usize, usize)], config: &Config, owner: &str) -> Result<()> {
    let layers = config.layers;
    let heads = config.heads;
    for &(layer, head) in silenced {
        ensure!(
            layer < layers && head < heads,
            InvalidInput,
            "Layer {layer}, head {head} cannot be silenced: {owner} has {layers} layers of {heads} heads, counted from 0.",
            layer,
            head,
            owner,
            layers,
            heads
        );
    }
    Ok(())
}

/// The decoder's switches, if the model has one.
pub fn decoder_wiring_for(options: &RunOptions, config: &Config) -> Result<Option<Wiring>> {
    let silenced = options.ablate_decoder.clone();
    let silenced_cross = options.ablate_cross.clone();
    let Some(decoder) = config.decoder_config() else {
        let silences_none = silenced.is_empty() && silenced_cross.is_empty();
        ensure!(silences_none, InvalidInput, "This model has no decoder, so none of its heads can be silenced.");
        return Ok(None);
    };
    check_silenced(&silenced, &decoder, t("the decoder"))?;
    check_silenced(&silenced_cross, &decoder, t("the decoder"))?;
    Ok(Some(Wiring { silenced, silenced_cross, ..Wiring::new(&decoder) }))
}

/// The switches that a run's options ask for.
pub fn wiring_for(options: &RunOptions, config: &Config) -> Result<Wiring> {
    let layers = config.layers;
    check_silenced(&options.ablate, config, t("the model"))?;
    let mut wiring = Wiring { silenced: options.ablate.clone(), ..Wiring::new(config) };

    let Some(bug) = options.bug else {
        ensure!(options.bug_layer.is_none(), InvalidInput, "A layer was given for the bug, but no bug.");
        return Ok(wiring);
    };
    if let Some(layer) = options.bug_layer {
        ensure!(
            layer < layers,
            InvalidInput,
            "The bug cannot be planted in layer {layer}: the model's layers run from 0 to {last}.",
            layer,
            last = layers - 1
        );
        ensure!(
            layer == 0 || entry(bug).fits_one_layer(),
            InvalidInput,
            "{bug} acts on the input, so it cannot be planted in layer {layer}.",
            bug,
            layer
        );
    }
    let planted_in = options.bug_layer.map_or(0..layers, |layer| layer..layer + 1);
    Form::usual(bug).plant(&mut wiring, planted_in, config);
    if options.bug_layer.is_none() {
        // The final norm is made by the same code as the layers' norms.
        wiring.final_norm = wiring.layers[0].norm;
    }
    Ok(wiring)
}
