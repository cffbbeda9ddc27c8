//! Notes on how an input or a file was read, and the doubts that reading it raised.

use super::observations;
use super::phrases::{examples, site_name};
use crate::diagnosis::observation::Observation;
use crate::language::{count, t};
use crate::trace::{Beams, Polarity, PolarityClue, Remark, SiteShape};

/// What was noticed, and what follows from it.
pub fn words(remark: &Remark) -> (String, &'static str) {
    match remark {
        &Remark::TokensNumberTheBatch { tokens, keys } => {
            (observations::sentence(&Observation::TokensNumberTheBatch { tokens, keys }, ""), "")
        }
        Remark::MaskBreached { name, layer, head, item, query, weight } => (
            t!(
                "In layer {layer}, head {head}, row {query} of item {item} has {weight:.3} of its weight on keys that \
                 “{name}” hides from it.",
                layer,
                head,
                query,
                item,
                weight,
                name
            ),
            t(
                "Unless this layer is meant to have another mask, it does not get this one, or gets another item's. For \
             nn.MultiheadAttention, write mask.repeat_interleave(heads, dim=0), and not mask.repeat(heads, 1, 1).",
            ),
        ),
        Remark::UnknownTokens { texts } => (
            t!("The vocabulary lacks {count} of the tokens: {texts}.", count = texts.len(), texts = examples(texts)),
            t(
                "The model sees the same placeholder for each. For another language or script, pick a model that reads it.",
            ),
        ),
        Remark::Truncated { tokens, kept } => (
            t!("The text has {tokens} tokens, and was cut to the model's {kept}.", tokens, kept),
            t("What was cut off has no effect on what you see. Run it separately to inspect it."),
        ),
        Remark::WritingCutOff { tokens } => (
            t!("The decoder was stopped at {tokens} tokens, before it ended its answer.", tokens),
            t(
                "Greedy writing can repeat itself without end. To inspect a longer answer, give it as the decoder's text.",
            ),
        ),
        Remark::WritingDiffers { keys } => (
            t!(
                "The decoder wrote greedily, and did not follow these settings of its checkpoint: {keys}.",
                keys = keys.join(", ")
            ),
            t("So transformers may write another answer. To inspect that one, give it as the decoder's text."),
        ),
        Remark::DecoderLeftOut { reason: Some(reason) } => (
            t!("The decoder was left out, because {reason}.", reason = t(reason)),
            t("Only the encoder's attention is shown."),
        ),
        Remark::DecoderLeftOut { reason: None } => (
            t("The decoder cannot write, because its files lack a start token or the matrix that scores words.")
                .to_owned(),
            t("Give it ids, and its attention is shown too."),
        ),
        Remark::AxesAssumed { shape, axes } => (
            t!("The file's shape {shape} was read as {axes}.", shape = format!("{shape:?}"), axes),
            t("L is layers, B the batch, H heads, Q queries and K keys. The file does not say which is which, \
             so set the axes if this is wrong."),
        ),
        Remark::LeftOut { names } => (
            t!("Not used, being neither attention nor its tokens or masks: {names}.", names = examples(names)),
            t("If one of these is attention, save it by itself or under the name “attentions”."),
        ),
        Remark::TakenAsLayers { names } => (
            t!("These were read as one model's layers, in this order: {names}.", names = examples(names)),
            t("If they are not, open them one at a time."),
        ),
        Remark::LayersDiffer { first, layer, shape } => (
            t!(
                "The layers differ in shape: layer 0 has {first}, and layer {layer} has {other}.",
                first = size(first),
                other = size(shape),
                layer
            ),
            t(
                "That is normal in a model with stages, such as Swin. Rollout and means over the model need layers of one shape.",
            ),
        ),
        Remark::TakenForCross => (
            t("The maps were read as cross-attention, though their name does not say so.").to_owned(),
            t("That follows from the target's tokens, or from keys that stay the same at every step of a generation."),
        ),
        Remark::StepsJoined { steps, beams, .. } => (
            t!("{steps} of generation were joined into one map for each head.", steps = count::steps(*steps)),
            match beams {
                Beams::Impossible => t("Each step gives the row of its new token."),
                Beams::Followed => t("Each sequence was followed from beam to beam."),
                Beams::Unknown => t(
                    "Each row of the batch was taken to be one sequence throughout. After a beam search, save beam_indices too.",
                ),
            },
        ),
        Remark::MaskRead { name, polarity, clue } => (meaning(*polarity, name), basis(*clue)),
        Remark::PaddingFromLabels { label } => (
            t!("The tokens labelled “{label}” were taken for padding.", label),
            t("Save the attention mask beside the maps if that is wrong."),
        ),
        Remark::PaddingFromMaps => (
            t("The tokens that no query sees were taken for padding, so their rows may be all zeros.").to_owned(),
            t("Save the attention mask beside the maps to have that checked."),
        ),
        Remark::MaskOpposesLabels { label } => (
            t!("The mask hides every token but those labelled “{label}”. The labels were believed.", label),
            t("If the model was given this mask, it is the wrong way round."),
        ),
        Remark::MaskShowsPadding { label } => (
            t!("The mask lets some tokens labelled “{label}” be seen. The mask was believed.", label),
            t("If those tokens are padding, the mask is wrong."),
        ),
        Remark::CausalNoticed { site } => (
            t!(
                "In {site}, all or most heads give later tokens exactly zero, so it was judged as causal.",
                site = site_name(*site)
            ),
            t("That is right for a decoder. In an encoder that should see both ways, a causal mask is a mistake."),
        ),
        Remark::DecoderLooksAhead { .. } => (
            t("The decoder's queries have weight on later tokens.").to_owned(),
            t("A decoder that writes token by token must hide them: set causal to true to have that checked. If this \
                 one is meant to see them, as DETR's or a prefix model's is, set causal to false."),
        ),
        Remark::UnusedWeights { names } => (
            t!("The layers have tensors that play no part here: {names}.", names = examples(names)),
            t("If your code uses them, this model is not yours, and its maps differ. Give each a role, or the role \
             “ignore” if your code has no use for it either."),
        ),
        Remark::EncoderIsCausal => (
            t("The encoder gives later tokens exactly zero, as a decoder does.").to_owned(),
            t("That is right for an encoder that reads a stream. Any other has been given the decoder's causal mask."),
        ),
    }
}

fn size(shape: &SiteShape) -> String {
    let SiteShape { items, heads, queries, keys } = *shape;
    t!("{heads} of {queries} × {keys} in a batch of {items}", heads = count::heads(heads), queries, keys, items)
}

fn meaning(polarity: Polarity, name: &str) -> String {
    match polarity {
        Polarity::OneIsReal => {
            t!("In “{name}”, 1 or True was taken for a real token, and 0 or False for a hidden one.", name)
        }
        Polarity::OneIsHidden => {
            t!("In “{name}”, 1 or True was taken for a hidden token, and 0 or False for a real one.", name)
        }
        Polarity::Additive => {
            t!("In “{name}”, 0 was taken for a real token, and a large negative number for a hidden one.", name)
        }
        Polarity::AllZero => t!("In “{name}”, every value is 0, which was taken to hide nothing.", name),
    }
}

fn basis(clue: PolarityClue) -> &'static str {
    match clue {
        PolarityClue::Name => t("That follows from its name. If it is wrong, say which tokens are padding."),
        PolarityClue::Labels => t("That follows from the tokens that are labelled as padding."),
        PolarityClue::Form => {
            t("That follows from its values and where they lie. If it is wrong, say which tokens are padding.")
        }
        PolarityClue::Maps => t(
            "That follows from the keys that the maps ignore, so an inverted mask cannot be told from a correct one. \
             Say which tokens are padding to have it checked.",
        ),
    }
}
