//! Adds to an encoder the decoder that its checkpoint holds.

use super::description::Description;
use super::names::has_word_table;
use crate::config::Output;
use crate::error::{Error, Result};
use crate::kernel::Width;
use crate::language::t;
use crate::limits;
use crate::model::Encoder;

/// Makes room for the weights, and for those of a decoder too. `names` are those of all tensors in the files.
///
/// Many checkpoints of these families hold the encoder alone, and of some only the encoder fits in memory.
pub fn allocate(description: &Description, encoder: &mut Encoder, names: &[&str], width: Width) -> Result<()> {
    let (Some(table), Some(mut decoder)) = (description.family.decoder, description.decoder.clone()) else {
        return encoder.clear(width);
    };
    if !names.iter().any(|name| name.contains(table.layer_names.path)) {
        return encoder.clear(width);
    }
    if names.contains(&table.output) && has_word_table(description.family, names) {
        decoder.output = Output::Own;
    }
    decoder.has_output_bias = table.output_bias.is_some_and(|bias| names.contains(&bias));
    decoder.writing.keep_within(decoder.vocab_size);

    let mut config = encoder.config.clone();
    config.architecture.decoder = Some(decoder);
    let mut whole = match Encoder::without_weights(config) {
        Err(Error::InvalidConfig(cause)) => return Err(Error::BadFile(cause)),
        other => other?,
    };
    match whole.clear(width) {
        Ok(()) => *encoder = whole,
        Err(_) => {
            let limit = limits::readable(limits::WEIGHT_BYTES);
            let reason = t!("with it the weights are past the limit of {limit}, or do not fit in memory", limit);
            encoder.config.left_out.decoder = Some(reason);
            encoder.clear(width)?;
        }
    }
    Ok(())
}
