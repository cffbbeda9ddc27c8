//! The layers of each kind of attention in a file: self, decoder and cross.

use std::collections::BTreeSet;

use super::ImportOptions;
use super::axes::StatedAxes;
use super::causal::CausalEvidence;
use super::gather::{Group, SavedAttention};
use super::layers::{self, Layer, Layout, have_one_shape};
use super::names::{Side, is_attention_key, names_encoder, without_indices};
use super::steps::{self, BeamPaths, Generation};
use crate::error::{Error, Result, ensure};
use crate::formats::Tensor;
use crate::limits;
use crate::trace::{Beams, Remark, SiteKind};

/// The maps of one kind of attention.
#[derive(Debug)]
pub struct Maps {
    pub kind: SiteKind,
    /// There is at least one.
    pub layers: Vec<Layer>,
    pub layout: Layout,
    pub generation: Option<Generation>,
    /// The name of the first array.
    name: String,
}

#[derive(Debug)]
pub struct Kinds {
    /// In the order self, decoder, cross. There is at least one.
    pub all: Vec<Maps>,
    /// Whose tokens a plain `tokens` or `attention_mask` is about.
    pub plain_side: Side,
}

impl Kinds {
    pub fn get(&self, kind: SiteKind) -> Option<&Maps> {
        self.all.iter().find(|maps| maps.kind == kind)
    }
}

/// Takes the arrays out of `found`. Tokens and masks that turn out to number the batch are cleared, in `options` too.
pub fn read(found: &mut SavedAttention, options: &mut ImportOptions, remarks: &mut Vec<Remark>) -> Result<Kinds> {
    let groups = std::mem::take(&mut found.groups);
    let option_letters = options.axes.clone();
    let file_letters = found.axes.take();
    let mut stated = match (&option_letters, &file_letters) {
        (Some(letters), _) => StatedAxes::Letters(letters, Error::InvalidInput),
        (None, _) if let Some(heads) = options.heads => StatedAxes::Heads(heads),
        (None, Some(letters)) => StatedAxes::Letters(letters, Error::BadFile),
        (None, None) => StatedAxes::Items(rows_given(found, options)),
    };
    if let [only] = &groups[..]
        && options.target_tokens.is_none()
        && let Some((as_swapped, remark)) = swapped_batch(only, stated, found, options)
    {
        stated = as_swapped;
        remarks.push(remark);
        found.tokens.clear();
        found.masks.clear();
        *options = ImportOptions { causal: options.causal, ..ImportOptions::default() };
    }

    let mut all = Vec::new();
    for group in groups {
        all.push(read_group(group, stated, found.beams.as_ref(), remarks)?);
    }
    match all.iter().find_map(|maps| Some((maps.generation.as_ref()?, maps.layers[0].shape.items))) {
        Some((generation, items)) => {
            let beams = match found.beams {
                Some(_) => Beams::Followed,
                None if items > 1 => Beams::Unknown,
                None => Beams::Impossible,
            };
            remarks.push(Remark::StepsJoined { steps: generation.steps, cached: generation.cached, beams });
        }
        None if found.beams.is_some() => found.left_out.push("beam_indices".into()),
        None => {}
    }
    settle(all, found, options, remarks)
}

/// The most rows that any tokens or mask have.
fn rows_given(found: &SavedAttention, options: &ImportOptions) -> usize {
    let of_masks = match (&options.attention_mask, &options.padding) {
        (Some(rows), _) => rows.len(),
        (None, Some(_)) => 1,
        (None, None) => found.masks.iter().map(|mask| mask.items()).max().unwrap_or(0),
    };
    found.tokens.iter().map(|list| list.rows.len()).fold(of_masks, usize::max)
}

/// The reading in which the tokens given number the batch, if they do that and do not number the keys.
///
/// A module that wants [tokens, batch, features] and gets [batch, tokens, features] makes such maps.
fn swapped_batch<'s>(
    group: &Group,
    stated: StatedAxes<'s>,
    found: &SavedAttention,
    options: &ImportOptions,
) -> Option<(StatedAxes<'s>, Remark)> {
    let (rows, tokens) = size_given(found, options)?;
    let arrays: Vec<&Tensor> = group.arrays.iter().collect();
    if !have_one_shape(&arrays) {
        return None;
    }
    let as_swapped = if matches!(stated, StatedAxes::Items(_)) { StatedAxes::Items(tokens) } else { stated };
    let shape = layers::stacked_axes(&arrays, as_swapped).ok()?.0.shape;
    let keys = shape.keys;
    let is_swapped = tokens > 1 && tokens == shape.items && tokens != keys && shape.queries == keys;
    // One row that is off by [CLS] and [SEP] is as long as another axis only by chance.
    let lacks_special_tokens = keys > 4 && keys.abs_diff(tokens) <= 2;
    let rows_fit = rows == keys || (rows == 1 && !lacks_special_tokens);
    (is_swapped && rows_fit).then_some((as_swapped, Remark::TokensNumberTheBatch { tokens, keys }))
}

/// The rows of the tokens given, or else of the mask, and how long they are.
fn size_given(found: &SavedAttention, options: &ImportOptions) -> Option<(usize, usize)> {
    let of_options = options.tokens.as_ref().map(std::slice::from_ref);
    let of_file = found.tokens.first().map(|list| &list.rows[..]);
    if let Some(rows @ [first, ..]) = of_options.or(of_file) {
        // A list of the batch's sentences numbers the batch too.
        let are_sentences = first.iter().any(|label| label.trim().contains(' '));
        return (!are_sentences).then_some((rows.len(), first.len()));
    }
    if let Some(rows) = &options.attention_mask {
        return Some((rows.len(), rows.first()?.len()));
    }
    let mask = found.masks.iter().find(|mask| mask.items() > 1)?;
    Some((mask.items(), mask.keys()))
}

fn read_group(group: Group, stated: StatedAxes, beams: Option<&BeamPaths>, remarks: &mut Vec<Remark>) -> Result<Maps> {
    let Group { kind, mut arrays } = group;
    let name = arrays[0].name.clone();
    // Steps that all have one shape may have been stacked, and in JSON they cannot be told from that.
    if let [only] = &arrays[..]
        && let [2..=limits::TOKENS, _, _, _, 1, _] = only.shape[..]
        && only.len() > 0
    {
        arrays = only.unstack();
    }
    let arrays: Vec<&Tensor> = arrays.iter().collect();
    let (stack, generation) = match steps::find(&arrays, stated) {
        Some(steps) => {
            let (stack, generation) = steps::join(&steps, stated, kind == SiteKind::Cross, beams)?;
            (stack, Some(generation))
        }
        None => (layers::read(&arrays, stated)?, None),
    };

    let layout = stack.layout;
    let axes_assumed = Remark::AxesAssumed { shape: layout.shape.clone(), axes: layout.axes.clone() };
    if layout.assumed && !remarks.iter().any(|remark| matches!(remark, Remark::AxesAssumed { .. })) {
        remarks.push(axes_assumed);
    }
    let first = stack.layers[0].shape;
    if let Some(layer) = stack.layers.iter().position(|layer| layer.shape != first) {
        remarks.push(Remark::LayersDiffer { first, layer, shape: stack.layers[layer].shape });
    }
    remarks.extend(unlike_names(&arrays));
    Ok(Maps { kind, layers: stack.layers, layout, generation, name })
}

/// The layers of one model have names that differ only in their numbers.
fn unlike_names(arrays: &[&Tensor]) -> Option<Remark> {
    let mut spellings = BTreeSet::new();
    let mut names = Vec::new();
    for array in arrays {
        let name = without_indices(&array.name);
        if spellings.insert(name.replace(|char: char| char.is_ascii_digit(), "")) {
            names.push(name.to_owned());
        }
    }
    (names.len() > 1).then_some(Remark::TakenAsLayers { names })
}

/// Names leave some kinds open. Shapes, and what was saved beside the maps, settle them.
fn settle(
    mut all: Vec<Maps>,
    found: &SavedAttention,
    options: &ImportOptions,
    remarks: &mut Vec<Remark>,
) -> Result<Kinds> {
    let mut plain_side = Side::Source;
    let is_unnamed = |maps: &Maps| maps.kind == SiteKind::SelfAttention && !names_encoder(&maps.name);
    match &mut all[..] {
        [only] if is_unnamed(only) && is_cross(only, found, options) => {
            only.kind = SiteKind::Cross;
            remarks.push(Remark::TakenForCross);
        }
        [only] if is_unnamed(only) && (options.target_tokens.is_some() || has_only_a_target(found)) => {
            only.kind = SiteKind::Decoder
        }
        // A decoder that runs by itself calls its own maps `attentions`, and its own mask `attention_mask`.
        [own, cross] if is_unnamed(own) && cross.kind == SiteKind::Cross && have_same_queries(own, cross) => {
            own.kind = SiteKind::Decoder;
            plain_side = Side::Target;
        }
        // Beside `decoder_attentions` that mask is the source's, but not beside the hooks of a model with no encoder.
        [first, ..] if first.kind == SiteKind::Decoder && !is_attention_key(&first.name) => plain_side = Side::Target,
        _ => {}
    }
    for maps in all.iter().filter(|maps| maps.kind != SiteKind::Cross) {
        let is_cross = maps.generation.as_ref().is_some_and(|generation| generation.is_cross);
        let name = without_indices(&maps.name);
        ensure!(!is_cross, BadFile, "the first step of {name} has weight on keys that no token has written yet.", name);
    }
    Ok(Kinds { all, plain_side })
}

fn have_same_queries(a: &Maps, b: &Maps) -> bool {
    a.layers[0].shape.queries == b.layers[0].shape.queries
}

/// Whether maps that are not named as cross-attention have queries of another sequence than their keys.
fn is_cross(maps: &Maps, found: &SavedAttention, options: &ImportOptions) -> bool {
    if let Some(generation) = &maps.generation {
        return generation.is_cross;
    }
    let first = &maps.layers[0];
    let is_target = |side: Option<Side>| side == Some(Side::Target);
    let labels_queries = found.tokens.iter().any(|list| is_target(list.side) && list.length() == first.shape.queries);
    let has_source = options.tokens.is_some() || found.tokens.iter().any(|list| !is_target(list.side));
    // A language model has targets too, but its maps are causal.
    let mut evidence = CausalEvidence::default();
    evidence.add(first, |_, _| true);
    let is_causal = options.causal.or(found.causal) == Some(true) || evidence.shows_causal();
    let is_square = first.shape.queries == first.shape.keys;
    if options.target_tokens.is_some() {
        return !is_square || has_source || !is_causal;
    }
    labels_queries && (!is_square || (has_source && !is_causal))
}

fn has_only_a_target(found: &SavedAttention) -> bool {
    let of_tokens = found.tokens.iter().map(|list| list.side);
    let sides: Vec<Option<Side>> = of_tokens.chain(found.masks.iter().map(|mask| mask.side)).collect();
    !sides.is_empty() && sides.iter().all(|&side| side == Some(Side::Target))
}
