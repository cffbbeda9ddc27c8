//! Induction: where a token comes again, looking at what followed it the last time (Olsson et al. 2022).

use std::collections::{HashMap, HashSet};

use super::Trace;
use crate::input::token::Kind;
use crate::nn::Row;

/// With fewer different tokens that come again, a head could score by resting on a few keys.
const FEWEST_REPEATED: usize = 4;
/// A query counts only if at most one in this many of the keys up to it is right, or a broad head would score.
const KEYS_FOR_EACH_RIGHT_ONE: usize = 4;

/// The tokens that come again in one item.
pub struct Repeats {
    /// For each position, the last one before it that has the same token.
    earlier: Vec<Option<usize>>,
}

impl Repeats {
    /// `None` if the item repeats too little to show induction.
    pub fn of(trace: &Trace, layer: usize, item: usize) -> Option<Self> {
        let site = trace.site(layer);
        if !site.is_square() {
            return None;
        }
        // Labels leave out a token's leading space, and stand in only where there are no ids.
        let batch = trace.record().map(|record| &record.batch).filter(|batch| batch.media.is_none());
        let ids = batch.map(|batch| &batch.ids[batch.sequences.rows(item)]);

        let mut last_seen = HashMap::new();
        let mut repeated = HashSet::new();
        let mut earlier = Vec::new();
        for (position, token) in site.queries_of(item).iter().enumerate() {
            if !matches!(token.kind, Kind::Word | Kind::Piece | Kind::Numbered) {
                earlier.push(None);
                continue;
            }
            let identity = match ids {
                Some(ids) => (ids[position], ""),
                None => (0, token.text.as_str()),
            };
            let before = last_seen.insert(identity, position);
            if before.is_some() {
                repeated.insert(identity);
            }
            earlier.push(before);
        }
        (repeated.len() >= FEWEST_REPEATED).then_some(Self { earlier })
    }

    /// A row's weight on the keys that follow its token's earlier places. `None` if the row cannot show induction.
    pub fn weight(&self, row: Row) -> Option<f32> {
        let mut weight = 0.0;
        let mut right_keys = 0;
        let mut place = row.query;
        while let Some(earlier) = self.earlier[place] {
            place = earlier;
            let key = earlier + 1;
            // The query itself and the token before it have labels of their own.
            if key + 1 < row.query {
                weight += row.within(key..key + 1).iter().sum::<f32>();
                right_keys += 1;
            }
        }
        (right_keys > 0 && right_keys * KEYS_FOR_EACH_RIGHT_ONE <= row.query + 1).then_some(weight)
    }
}

/// One head's induction, over all rows that can show it.
#[derive(Debug, Clone, Default)]
pub struct Induction {
    rows: usize,
    share: f32,
}

impl Induction {
    /// `share` is the part of one row that is on the right keys.
    pub fn add(&mut self, share: f32) {
        self.rows += 1;
        self.share += share;
    }

    /// The mean share. `None` if too few rows can show it.
    pub fn score(&self) -> Option<f32> {
        (self.rows >= FEWEST_REPEATED).then(|| self.share / self.rows as f32)
    }
}
