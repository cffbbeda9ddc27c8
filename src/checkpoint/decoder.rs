//! Adds to an encoder the decoder that its checkpoint holds.

use std::sync::Arc;

use super::description::Description;
use crate::config::{Config, Output};
use crate::error::{Error, Result};
use crate::limits;
use crate::model::Encoder;

/// Makes room for the decoder, before any weight is read. `names` are those of all tensors in the files.
///
/// Many checkpoints of these families hold the encoder alone, and of some only the encoder fits in memory.
pub fn add(description: &Description, encoder: &mut Encoder, names: &[&str]) -> Result<()> {
    let (Some(table), Some(mut decoder)) = (description.family.decoder, description.decoder.clone()) else {
        return Ok(());
    };
    if !names.iter().any(|name| name.contains(table.layer_names.path)) {
        return Ok(());
    }
    if names.contains(&table.output) {
        decoder.output = Output::Own;
    }
    decoder.has_output_bias = table.output_bias.is_some_and(|bias| names.contains(&bias));
    decoder.writing.keep_within(decoder.vocab_size);

    let mut alone = encoder.config.clone();
    let mut with_decoder = alone.clone();
    with_decoder.extras.decoder = Some(decoder);
    // The blank weights are given back first, so that the encoder is never in memory twice.
    encoder.weights = Arc::default();
    *encoder = match Encoder::blank(with_decoder) {
        Err(Error::TooLarge(_)) => {
            leave_out(&mut alone);
            Encoder::blank(alone)?
        }
        Err(Error::InvalidConfig(cause)) => return Err(Error::BadFile(cause)),
        other => other?,
    };
    Ok(())
}

fn leave_out(config: &mut Config) {
    let limit = limits::PARAMETERS / 1_000_000;
    let reason =
        format!("with it the model is past the limit of {limit} million parameters, or does not fit in memory");
    config.extras.why_no_decoder = Some(reason);
}
