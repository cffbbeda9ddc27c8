//! A saved mask: which of its values hide a key, and which tokens that makes padding.

use super::causal::CausalEvidence;
use super::grid::Grid;
use super::layers::Layer;
use super::names::{Side, key, side_and_role, without_indices};
use super::padding::{Extent, Padding};
use super::pattern::{NO_WEIGHT, Pattern};
use crate::error::{Error, Result};
use crate::formats::{Element, Tensor};
use crate::kernel::smaller;
use crate::language::t;
use crate::limits;
use crate::trace::{Polarity, PolarityClue, SiteShape};

/// The names of masks, after any word such as "src" or "decoder", and what a 1 or `True` means where the name settles it.
const NAMES: [(&str, Option<Polarity>); 10] = [
    ("attention_mask", Some(Polarity::OneIsReal)),
    ("key_padding_mask", Some(Polarity::OneIsHidden)),
    ("padding", Some(Polarity::OneIsHidden)),
    ("mask", None),
    // True hides a key in nn.MultiheadAttention, and shows it in scaled_dot_product_attention.
    ("attn_mask", None),
    ("padding_mask", None),
    ("pad_mask", None),
    ("causal_mask", None),
    ("input_mask", None),
    ("extended_attention_mask", None),
];
/// A mask under one of these keys must fit the maps. One under another may be for something else.
const DOCUMENTED: [&str; 4] = ["attention_mask", "attentionMask", "padding", "src_key_padding_mask"];
/// Adding this to a score leaves a key no weight to speak of. Smaller additions may be a bias.
const HIDING_ADDEND: f32 = -100.0;

pub fn is_mask(name: &str) -> bool {
    let (_, role) = side_and_role(name);
    NAMES.iter().any(|(known, _)| *known == role)
}

pub fn can_be_read(array: &Tensor) -> bool {
    is_mask(&array.name) && array.len() > 0 && array.element != Element::Other
}

#[derive(Debug)]
pub struct Mask {
    pub name: String,
    pub side: Option<Side>,
    /// What its name says that a 1 means.
    convention: Option<Polarity>,
    shape: Vec<usize>,
    values: Vec<f32>,
    /// As a tokenizer's masks are, in which 1 is a real token.
    is_integer: bool,
}

/// What a mask says.
#[derive(Debug)]
pub struct MaskMeaning {
    pub padding: Padding,
    /// Whether it hides every later token.
    pub causal: bool,
    /// `None` if it has no row for each query.
    pub pattern: Option<Pattern>,
    pub polarity: Polarity,
    pub clue: PolarityClue,
}

/// What else is known about the tokens of a mask.
pub struct Context<'c> {
    pub extent: Extent,
    /// The padding that labels such as [PAD] give, if there are any.
    pub labelled: Option<&'c Padding>,
    /// The first layer of their self-attention.
    pub layer: Option<&'c Layer>,
}

impl Mask {
    /// The masks in a list: one if each array is an item's row, and else one for each array.
    pub fn of_list(arrays: &[Tensor]) -> Result<Vec<Self>> {
        let mut masks = Vec::new();
        for array in arrays {
            let (side, role) = side_and_role(&array.name);
            masks.push(Self {
                name: without_indices(&array.name).to_owned(),
                side,
                convention: NAMES.iter().find(|(known, _)| *known == role).and_then(|(_, polarity)| *polarity),
                shape: array.shape.clone(),
                values: array.values()?,
                is_integer: matches!(array.element, Element::Signed(_)),
            });
        }
        let keys = masks[0].keys();
        if masks.len() > 1 && masks.iter().all(|mask| mask.keys() == keys && mask.values.len() == keys) {
            masks[0].values = masks.iter().flat_map(|mask| mask.values.iter().copied()).collect();
            masks[0].shape = vec![masks.len(), keys];
            masks.truncate(1);
        }
        Ok(masks)
    }

    fn must_fit(&self) -> bool {
        DOCUMENTED.contains(&key(&self.name))
    }

    /// Whether a reader of the manual would expect this reading, so that it needs no note.
    pub fn is_read_as_documented(&self, reading: &MaskMeaning) -> bool {
        self.must_fit() && reading.clue == PolarityClue::Name
    }

    /// How many tokens it is for.
    pub fn keys(&self) -> usize {
        match self.shape[..] {
            // A mask that lies along the queries still says which tokens are padding.
            [_, .., queries, 1] => queries,
            [.., keys] => keys,
            [] => 1,
        }
    }

    /// How many items it is for, as far as its shape tells.
    pub fn items(&self) -> usize {
        match self.shape[..] {
            [] | [_] => 1,
            [rows, keys] if rows == keys && self.convention.is_none() => 1,
            [items, ..] => items,
        }
    }

    /// The values as [item][head][query][key], where an axis of size 1 serves for all.
    fn grid(&self, extent: Extent) -> Option<Grid<'_>> {
        let keys = self.keys();
        let (items, heads, queries) = match self.shape[..] {
            [_] => (1, 1, 1),
            [items, _, 1] | [items, 1, _, 1] => (items, 1, 1),
            [rows, _] if self.has_a_row_for_each_query(rows, extent) => (1, 1, rows),
            [items, _] => (items, 1, 1),
            // nn.MultiheadAttention takes one map for each item and head, along a single axis.
            [maps, queries, _] if maps == extent.items * extent.heads => (extent.items, extent.heads, queries),
            [items, queries, _] => (items, 1, queries),
            [items, heads, queries, _] => (items, heads, queries),
            _ => return None,
        };
        let shape = SiteShape { items, heads, queries, keys };
        let fits = limits::product(&[items, heads, queries, keys]) == self.values.len() as u64;
        fits.then_some(Grid { shape, values: &self.values })
    }

    /// Two axes are [items, keys] or [queries, keys].
    fn has_a_row_for_each_query(&self, rows: usize, extent: Extent) -> bool {
        if rows != extent.queries || self.convention == Some(Polarity::OneIsHidden) {
            return false;
        }
        let shape = SiteShape { items: 1, heads: 1, queries: rows, keys: self.keys() };
        let is_pattern = Grid { shape, values: &self.values }.is_banded();
        rows != extent.items || (self.convention.is_none() && is_pattern)
    }

    /// `None` if it is not a mask of these maps after all.
    pub fn read(&self, context: &Context) -> Result<Option<MaskMeaning>> {
        let misfit = match self.grid(context.extent) {
            Some(grid) => match context.extent.misfit(&self.name, grid.shape.items, grid.shape.keys) {
                Some(reason) => reason,
                None => return Ok(self.read_grid(&grid, context)),
            },
            None => t!(
                "{name} has shape {shape}, which is not that of a mask.",
                name = self.name,
                shape = format!("{:?}", self.shape)
            ),
        };
        if self.must_fit() { Err(Error::BadFile(misfit)) } else { Ok(None) }
    }

    fn read_grid(&self, grid: &Grid, context: &Context) -> Option<MaskMeaning> {
        let (polarity, clue) = self.polarity(grid, context)?;
        let hides = self.hiding(polarity);
        let padding = grid.padding(&hides);
        // A "mask" with holes picks tokens for a loss, or for masked-word training.
        if self.convention.is_none() && polarity != Polarity::Additive && !padding.is_only_at_the_ends() {
            return None;
        }
        let is_hidden = || self.values.iter().map(|&value| hides(value)).collect();
        let pattern = (grid.shape.queries > 1).then(|| Pattern { shape: grid.shape, is_hidden: is_hidden() });
        Some(MaskMeaning { causal: grid.is_causal(&hides, &padding), padding, pattern, polarity, clue })
    }

    /// Whether a value hides its key.
    fn hiding(&self, polarity: Polarity) -> impl Fn(f32) -> bool + use<> {
        let least = self.values.iter().copied().fold(0.0, smaller);
        move |value| match polarity {
            Polarity::OneIsReal => value == 0.0,
            Polarity::OneIsHidden => value != 0.0,
            Polarity::Additive => value < 0.0 && value <= least.max(HIDING_ADDEND),
            Polarity::AllZero => false,
        }
    }

    fn polarity(&self, grid: &Grid, context: &Context) -> Option<(Polarity, PolarityClue)> {
        if self.values.iter().all(|&value| value == 0.0) {
            return Some((Polarity::AllZero, PolarityClue::Form));
        }
        let least = self.values.iter().copied().fold(0.0, smaller);
        if least < 0.0 {
            let is_bias = least > HIDING_ADDEND && self.values.iter().any(|&value| value != 0.0 && value != least);
            return (!is_bias).then_some((Polarity::Additive, PolarityClue::Form));
        }
        let is_binary = self.values.iter().all(|&value| value == 0.0 || value == 1.0);
        match self.convention {
            // Some libraries use a name the other way round, and an inverted mask is often saved as it was passed.
            Some(Polarity::OneIsReal) if is_binary && grid.rules_out(1.0) => {
                Some((Polarity::OneIsHidden, PolarityClue::Form))
            }
            Some(Polarity::OneIsHidden) if is_binary && grid.rules_out(0.0) => {
                Some((Polarity::OneIsReal, PolarityClue::Form))
            }
            Some(convention) => Some((convention, PolarityClue::Name)),
            None => is_binary.then(|| self.binary_polarity(grid, context)),
        }
    }

    /// For zeros and ones under a name that could mean either. The maps are asked last, since they may be at fault.
    fn binary_polarity(&self, grid: &Grid, context: &Context) -> (Polarity, PolarityClue) {
        for polarity in [Polarity::OneIsReal, Polarity::OneIsHidden] {
            let padding = grid.padding(&self.hiding(polarity));
            if context.labelled.is_some_and(|labelled| labelled.agrees_with(&padding)) {
                return (polarity, PolarityClue::Labels);
            }
        }
        if let Some(visible) = grid.visible_value() {
            let polarity = if visible == 1.0 { Polarity::OneIsReal } else { Polarity::OneIsHidden };
            return (polarity, PolarityClue::Form);
        }
        // What is left is padding at one end or the other. The usual place is after the tokens.
        if self.values[0] == 1.0 {
            return (Polarity::OneIsReal, PolarityClue::Form);
        }
        let on_the_left = grid.padding(&self.hiding(Polarity::OneIsReal));
        match context.layer {
            Some(layer) if ignores(layer, &on_the_left) && (self.is_integer || is_causal(layer, &on_the_left)) => {
                (Polarity::OneIsReal, PolarityClue::Maps)
            }
            _ => (Polarity::OneIsHidden, PolarityClue::Form),
        }
    }
}

/// Whether the last query of every map gives the padding no weight.
pub fn ignores(layer: &Layer, padding: &Padding) -> bool {
    let SiteShape { items, heads, queries, .. } = layer.shape;
    for item in 0..items {
        for head in 0..heads {
            let row = layer.row(item, head, queries - 1);
            let on_padding = row.iter().zip(padding.row(item, items)).filter(|(_, is_padding)| **is_padding);
            if on_padding.map(|(weight, _)| weight).sum::<f32>() > NO_WEIGHT {
                return false;
            }
        }
    }
    true
}

fn is_causal(layer: &Layer, padding: &Padding) -> bool {
    let mut evidence = CausalEvidence::default();
    evidence.add(layer, |item, key| padding.row(item, layer.shape.items).get(key) != Some(&true));
    evidence.shows_causal()
}
