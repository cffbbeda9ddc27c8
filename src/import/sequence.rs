//! The tokens of the source and of the target: their labels, and which of them are padding.

use super::ImportOptions;
use super::gather::{SavedAttention, TokenList};
use super::kinds::{Kinds, Maps};
use super::layers::Layer;
use super::mask::{self, Context, Mask};
use super::names::Side;
use super::padding::{Extent, Padding, row_of};
use super::pattern::Pattern;
use crate::error::{Error, Result, fail};
use crate::input::token::{self, Kind, Token};
use crate::language::t;
use crate::limits;
use crate::trace::{Remark, SiteKind};

/// About what one token takes, with its text.
pub const TOKEN_BYTES: usize = 64;

#[derive(Debug, Default)]
pub struct Sequence {
    /// One row that serves every item, or one for each. Empty if no maps have this side.
    rows: Vec<Vec<Token>>,
    /// Whether a mask hides its later tokens.
    pub has_causal_mask: bool,
}

impl Sequence {
    fn length(&self) -> usize {
        self.rows.first().map_or(0, Vec::len)
    }

    /// The tokens of each item in a layer, which has only numbers if it has merged or split the tokens.
    pub fn whole(&self, items: usize, length: usize) -> Vec<Vec<Token>> {
        if length == self.length() { self.last(items, length) } else { numbered(items, length) }
    }

    /// The last `count` tokens of each item, which are the queries when the others are in a key cache.
    pub fn last(&self, items: usize, count: usize) -> Vec<Vec<Token>> {
        if count > self.length() || !items.is_multiple_of(self.rows.len()) {
            return numbered(items, count);
        }
        let first = self.length() - count;
        (0..items).map(|item| row_of(&self.rows, item, items)[first..].to_vec()).collect()
    }
}

pub fn numbered(items: usize, length: usize) -> Vec<Vec<Token>> {
    vec![Token::numbered(length, ""); items]
}

#[derive(Debug)]
pub struct Sequences {
    pub source: Sequence,
    pub target: Sequence,
}

/// One side's tokens, while what is known of them is collected.
struct SequenceDraft<'k> {
    side: Side,
    extent: Extent,
    /// The first layer of their self-attention.
    layer: Option<&'k Layer>,
    /// All its layers. They are empty in a decoder.
    layers: &'k [Layer],
    /// Where each generated item ends.
    lengths: Option<&'k [usize]>,
    labels: Option<Vec<Vec<String>>>,
    /// The caller's, which overrides all else.
    given_padding: Option<Padding>,
    masks: Vec<Mask>,
}

/// Takes the tokens and masks out of `found`, and notes there those that belong to no maps.
pub fn read(
    kinds: &Kinds,
    found: &mut SavedAttention,
    options: &ImportOptions,
    remarks: &mut Vec<Remark>,
) -> Result<Sequences> {
    let mut drafts: Vec<SequenceDraft> =
        [Side::Source, Side::Target].iter().filter_map(|&side| SequenceDraft::new(kinds, side)).collect();
    // The options are about the keys of the first kind, but `tokens` leaves the target to `target_tokens`.
    let own_side = if kinds.all[0].kind == SiteKind::Decoder { Side::Target } else { Side::Source };
    let tokens_side = if options.target_tokens.is_some() { Side::Source } else { own_side };
    take_labels_option(draft_of(&mut drafts, tokens_side), "tokens", options.tokens.as_deref(), options)?;
    take_labels_option(draft_of(&mut drafts, Side::Target), "targetTokens", options.target_tokens.as_deref(), options)?;
    if let Some(draft) = draft_of(&mut drafts, own_side) {
        draft.given_padding = padding_option(options, draft.extent)?;
    }

    for list in std::mem::take(&mut found.tokens) {
        let side = list.side.unwrap_or_else(|| side_that_fits(&drafts, kinds.plain_side, list.length()));
        let is_overridden = (side == tokens_side && options.tokens.is_some())
            || (side == Side::Target && options.target_tokens.is_some());
        match draft_of(&mut drafts, side) {
            _ if is_overridden => {}
            Some(draft) if draft.labels.is_none() => draft.take_labels(list, &mut found.left_out)?,
            Some(draft) if draft.labels.as_ref() == Some(&list.rows) => {}
            _ => found.left_out.push(list.name),
        }
    }
    for mask in std::mem::take(&mut found.masks) {
        let side = match mask.side {
            Some(side) => side,
            // The source's mask is no mask of a decoder, even if it is as long.
            None if draft_of(&mut drafts, kinds.plain_side).is_none() => kinds.plain_side,
            None => side_that_fits(&drafts, kinds.plain_side, mask.keys()),
        };
        match draft_of(&mut drafts, side) {
            Some(draft) => draft.masks.push(mask),
            None => found.left_out.push(mask.name),
        }
    }

    let mut sequences = Sequences { source: Sequence::default(), target: Sequence::default() };
    for draft in drafts {
        let sequence = if draft.side == Side::Source { &mut sequences.source } else { &mut sequences.target };
        *sequence = draft.finish(&mut found.left_out, remarks)?;
    }
    Ok(sequences)
}

fn draft_of<'d, 'k>(drafts: &'d mut [SequenceDraft<'k>], side: Side) -> Option<&'d mut SequenceDraft<'k>> {
    drafts.iter_mut().find(|draft| draft.side == side)
}

/// The usual side, unless only the other has so many tokens.
fn side_that_fits(drafts: &[SequenceDraft], usual: Side, length: usize) -> Side {
    let fitting: Vec<&SequenceDraft> = drafts.iter().filter(|draft| draft.extent.takes_length(length)).collect();
    if let [only] = fitting[..] { only.side } else { usual }
}

fn take_labels_option(
    draft: Option<&mut SequenceDraft>,
    name: &str,
    labels: Option<&[String]>,
    options: &ImportOptions,
) -> Result<()> {
    let Some(labels) = labels.filter(|labels| !labels.is_empty()) else { return Ok(()) };
    let Some(draft) = draft else {
        fail!(InvalidInput, "{name} has nothing to label: only cross-attention has both a source and a target.", name)
    };
    let Extent { items, tokens, .. } = draft.extent;
    let mut rows = vec![labels.to_vec()];
    if options.labels_each_item && labels.len().is_multiple_of(tokens) {
        rows = labels.chunks(tokens).map(<[String]>::to_vec).collect();
        // The items that were given no labels keep their numbers.
        rows.resize(items.max(rows.len()), (0..tokens).map(|position| position.to_string()).collect());
    }
    check_rows(&rows, name, draft.extent).map_err(Error::InvalidInput)?;
    draft.labels = Some(rows);
    Ok(())
}

fn padding_option(options: &ImportOptions, extent: Extent) -> Result<Option<Padding>> {
    let rows = match (&options.padding, &options.attention_mask) {
        (Some(row), _) => vec![row.clone()],
        (None, Some(mask)) => mask.iter().map(|row| row.iter().map(|&real| real == 0).collect()).collect(),
        (None, None) => return Ok(None),
    };
    check_rows(&rows, t("the padding"), extent).map_err(Error::InvalidInput)?;
    Ok(Some(Padding::new(rows)))
}

/// Says why rows with an entry for each token do not fit.
fn check_rows<T>(rows: &[Vec<T>], what: &str, extent: Extent) -> std::result::Result<(), String> {
    let odd_length = rows.iter().map(Vec::len).find(|&length| !extent.takes_length(length));
    match extent.misfit(what, rows.len(), odd_length.unwrap_or(extent.tokens)) {
        Some(reason) => Err(reason),
        None => Ok(()),
    }
}

impl<'k> SequenceDraft<'k> {
    /// `None` if no maps have this side. Cross-attention has the source as its keys, and the target as its queries.
    fn new(kinds: &'k Kinds, side: Side) -> Option<Self> {
        let own_kind = if side == Side::Source { SiteKind::SelfAttention } else { SiteKind::Decoder };
        let maps: &Maps = kinds.get(own_kind).or(kinds.get(SiteKind::Cross))?;
        let layer = &maps.layers[0];
        let is_own = maps.kind == own_kind;
        let generation = maps.generation.as_ref().filter(|_| is_own || side == Side::Target);
        let prompt = generation.map(|generation| generation.prompt);
        let extent = Extent {
            items: layer.shape.items,
            heads: layer.shape.heads,
            queries: prompt.unwrap_or(layer.shape.queries),
            tokens: if is_own || side == Side::Source { layer.shape.keys } else { layer.shape.queries },
            prompt,
            counts_keys: is_own || side == Side::Source,
            repeats_items: maps.generation.is_some(),
        };
        Some(Self {
            side,
            extent,
            layer: is_own.then_some(layer),
            layers: if maps.kind == SiteKind::SelfAttention { &maps.layers } else { &[] },
            lengths: generation.map(|generation| &generation.lengths[..]),
            labels: None,
            given_padding: None,
            masks: Vec::new(),
        })
    }

    /// A plain `tokens` must fit. A list such as `target_tokens` may be for something else.
    fn take_labels(&mut self, list: TokenList, left_out: &mut Vec<String>) -> Result<()> {
        match check_rows(&list.rows, &list.name, self.extent) {
            Ok(()) => self.labels = Some(list.rows),
            Err(reason) if list.side.is_none() => return Err(Error::BadFile(reason)),
            Err(_) => left_out.push(list.name),
        }
        Ok(())
    }

    fn finish(self, left_out: &mut Vec<String>, remarks: &mut Vec<Remark>) -> Result<Sequence> {
        if let Some(padding) = &self.given_padding {
            return Ok(Sequence { rows: self.tokens(Some(padding))?, has_causal_mask: false });
        }
        let labelled = self.labels.as_ref().and_then(|labels| Padding::of_labels(labels, self.reads_first_token()));
        let context =
            Context { extent: self.extent, labelled: labelled.as_ref().map(|(padding, _)| padding), layer: self.layer };

        let mut padding: Option<Padding> = None;
        let mut has_causal_mask = false;
        for mask in &self.masks {
            let Some(reading) = mask.read(&context)? else {
                left_out.push(mask.name.clone());
                continue;
            };
            let remark = Remark::MaskRead { name: mask.name.clone(), polarity: reading.polarity, clue: reading.clue };
            if !mask.is_read_as_documented(&reading) && !remarks.contains(&remark) {
                remarks.push(remark);
            }
            has_causal_mask |= reading.causal;
            let breach =
                |pattern: &Pattern| pattern.first_breach(&mask.name, self.layers, &reading.padding, reading.causal);
            remarks.extend(reading.pattern.as_ref().and_then(breach));
            // A bare triangle says nothing about padding, so the labels still may.
            if !(reading.causal && reading.padding.count() == 0) {
                padding = Some(padding.map_or(reading.padding.clone(), |earlier| earlier.union(&reading.padding)));
            }
        }
        let mut padding = reconcile(padding, labelled, remarks);
        if padding.is_none() {
            padding = self.layer.and_then(Padding::behind_empty_rows);
            remarks.extend(padding.is_some().then_some(Remark::PaddingFromMaps));
        }
        Ok(Sequence { rows: self.tokens(padding.as_ref())?, has_causal_mask })
    }

    /// Whether the first token is read as a real one, so that a padding token there is how a decoder starts.
    fn reads_first_token(&self) -> bool {
        match self.layer {
            Some(layer) => !mask::ignores(layer, &Padding::new(vec![vec![true]])),
            None => self.side == Side::Target,
        }
    }

    fn tokens(&self, padding: Option<&Padding>) -> Result<Vec<Vec<Token>>> {
        let Extent { items, tokens: length, .. } = self.extent;
        let items_differ = self.labels.as_ref().is_some_and(|labels| labels.len() > 1)
            || padding.is_some_and(|padding| padding.rows() > 1)
            || self.lengths.is_some();
        let row_count = if items_differ { items } else { 1 };
        limits::reserve(t("Its tokens"), limits::product(&[row_count, length, TOKEN_BYTES]), limits::WORKING_BYTES)?;

        let mut rows = Vec::new();
        for item in 0..row_count {
            let mut row = Token::numbered(length, "");
            if let Some(labels) = &self.labels {
                let pieces: &Vec<String> = row_of(labels, item, row_count);
                for (token, labelled) in row.iter_mut().zip(token::from_pieces(pieces)) {
                    *token = labelled;
                }
            }
            let is_padding = padding.map_or(&[][..], |padding| padding.row(item, row_count));
            let end = self.lengths.map_or(length, |lengths| lengths[item]);
            for (position, token) in row.iter_mut().enumerate() {
                if position >= end || is_padding.get(position) == Some(&true) {
                    token.kind = Kind::Padding;
                }
            }
            rows.push(row);
        }
        Ok(rows)
    }
}

/// The padding, from what the masks say and what the labels say.
fn reconcile(
    masked: Option<Padding>,
    labelled: Option<(Padding, String)>,
    remarks: &mut Vec<Remark>,
) -> Option<Padding> {
    let Some((labelled, label)) = labelled else { return masked };
    match masked {
        None => {
            remarks.push(Remark::PaddingFromLabels { label });
            Some(labelled)
        }
        // To believe such a mask would hide that it is inverted.
        Some(masked) if masked.is_opposite_of(&labelled) => {
            remarks.push(Remark::MaskOpposesLabels { label });
            Some(labelled)
        }
        // Some models attend to their padding on purpose.
        Some(masked) => {
            if labelled.exceeds(&masked) {
                remarks.push(Remark::MaskShowsPadding { label });
            }
            Some(masked)
        }
    }
}
