//! Which tokens are padding, and whether what was saved about the tokens fits the maps.

use super::layers::Layer;
use crate::language::{count, t};
use crate::trace::SiteShape;

/// A row that sums to less has lost weight to a sink, and not to rounding.
const SHORT_SUM: f32 = 0.98;
/// What tokenizers call their padding token.
const LABELS: [&str; 4] = ["[PAD]", "<pad>", "<|pad|>", "<|padding|>"];

/// The size of a batch of sequences, as the maps have it.
#[derive(Debug, Clone, Copy)]
pub struct Extent {
    pub items: usize,
    pub heads: usize,
    /// The queries that a mask with a row for each would have.
    pub queries: usize,
    pub tokens: usize,
    /// False for the queries of cross-attention.
    pub counts_keys: bool,
    /// If the tokens were generated, how many were given at the start.
    pub prompt: Option<usize>,
    /// Whether an item may have been repeated, as it is for beams or for several answers.
    pub repeats_items: bool,
}

impl Extent {
    /// What is saved of a generation may be its prompt alone, or have the last token too, which no step has read.
    pub fn takes_length(&self, length: usize) -> bool {
        match self.prompt {
            Some(prompt) => (prompt..=self.tokens + 1).contains(&length),
            None => length == self.tokens,
        }
    }

    /// A single row serves every item.
    pub fn takes_rows(&self, rows: usize) -> bool {
        rows == 1 || rows == self.items || (self.repeats_items && rows > 0 && self.items.is_multiple_of(rows))
    }

    /// Why `rows` rows of `length` entries in `what` do not fit.
    pub fn misfit(&self, what: &str, rows: usize, length: usize) -> Option<String> {
        if !self.takes_length(length) {
            let tokens = if self.counts_keys { count::keys(self.tokens) } else { count::queries(self.tokens) };
            Some(t!("There are {length} entries in {what}, and the maps have {tokens}.", length, what, tokens))
        } else if !self.takes_rows(rows) {
            Some(t!(
                "There are {rows} rows in {what}, and the batch has {items} items.",
                rows,
                what,
                items = self.items
            ))
        } else {
            None
        }
    }
}

/// The row that belongs to one of `items` items, where each row serves the same number of them in turn.
pub fn row_of<T>(rows: &[T], item: usize, items: usize) -> &T {
    &rows[item * rows.len() / items]
}

/// For each item and token, whether it is padding. There is at least one row.
#[derive(Debug, Clone, PartialEq)]
pub struct Padding {
    rows: Vec<Vec<bool>>,
}

impl Padding {
    pub fn new(rows: Vec<Vec<bool>>) -> Self {
        Self { rows }
    }

    /// The padding among labels, and the label that it has. `None` if there is none.
    ///
    /// Some decoders start every sequence with the padding token. `starts_with_it` says that these may.
    pub fn of_labels(labels: &[Vec<String>], starts_with_it: bool) -> Option<(Self, String)> {
        let is_padding = |label: &String| LABELS.iter().any(|known| known.eq_ignore_ascii_case(label));
        let mut rows: Vec<Vec<bool>> = labels.iter().map(|row| row.iter().map(is_padding).collect()).collect();
        if starts_with_it && rows.iter().all(|row| matches!(row[..], [true] | [true, false, ..])) {
            rows.iter_mut().for_each(|row| row[0] = false);
        }
        let label = labels.iter().flatten().find(|label| is_padding(label))?;
        let padding = Self { rows };
        (padding.count() > 0).then(|| (padding, label.clone()))
    }

    /// The keys that no query sees, in a model with learned sinks. `None` for any other, or if no row is all zeros.
    ///
    /// A sink takes all the weight of a padding query whose keys are hidden. Elsewhere such a row is a fault.
    pub fn behind_empty_rows(layer: &Layer) -> Option<Self> {
        let SiteShape { items, heads, queries, keys } = layer.shape;
        let sums = || layer.values.chunks(keys).map(|row| row.iter().sum::<f32>());
        let has_empty_row = queries == keys && sums().any(|sum| sum == 0.0);
        if !has_empty_row || !sums().any(|sum| sum > 0.0 && sum < SHORT_SUM) {
            return None;
        }
        let mut rows = vec![vec![true; keys]; items];
        for (is_unseen, maps) in rows.iter_mut().zip(layer.values.chunks(heads * queries * keys)) {
            for (index, &weight) in maps.iter().enumerate() {
                is_unseen[index % keys] &= weight == 0.0;
            }
        }
        let padding = Self { rows };
        let has_real_tokens = padding.rows.iter().all(|row| row.contains(&false));
        (padding.count() > 0 && has_real_tokens && padding.is_only_at_the_ends()).then_some(padding)
    }

    pub fn row(&self, item: usize, items: usize) -> &[bool] {
        row_of::<Vec<bool>>(&self.rows, item, items)
    }

    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    pub fn count(&self) -> usize {
        self.rows.iter().flatten().filter(|&&is_padding| is_padding).count()
    }

    /// Whether each row's real tokens stand together.
    pub fn is_only_at_the_ends(&self) -> bool {
        let runs_of_real_tokens = |row: &Vec<bool>| row.chunk_by(|a, b| a == b).filter(|run| !run[0]).count();
        self.rows.iter().all(|row| runs_of_real_tokens(row) <= 1)
    }

    /// What both say of each token that both have.
    fn pairs<'p>(&'p self, other: &'p Self) -> impl Iterator<Item = (&'p bool, &'p bool)> {
        let items = self.rows().max(other.rows());
        (0..items).flat_map(move |item| self.row(item, items).iter().zip(other.row(item, items)))
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        self.pairs(other).all(|(own, other)| own == other)
    }

    pub fn is_opposite_of(&self, other: &Self) -> bool {
        self.pairs(other).all(|(own, other)| own != other)
    }

    /// Whether some of this padding is real in `other`.
    pub fn exceeds(&self, other: &Self) -> bool {
        self.pairs(other).any(|(&own, &other)| own && !other)
    }

    /// The tokens that are padding in either.
    pub fn union(&self, other: &Self) -> Self {
        let items = self.rows().max(other.rows());
        let mut rows = Vec::new();
        for item in 0..items {
            let own = self.row(item, items);
            let others = other.row(item, items);
            let is_padding = |token: usize| own.get(token) == Some(&true) || others.get(token) == Some(&true);
            rows.push((0..own.len().max(others.len())).map(is_padding).collect());
        }
        Self { rows }
    }
}
