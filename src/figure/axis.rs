//! Which tokens a figure shows, and which of them share a row or a column.

use std::ops::Range;

use super::{FigureSpec, Line, MASKED};
use crate::input::token::{Kind, Token};

pub struct Axis<'a> {
    tokens: &'a [Token],
    /// The positions behind each row or column. Never empty.
    pub groups: Vec<Range<usize>>,
}

impl<'a> Axis<'a> {
    pub fn new(tokens: &'a [Token], spec: &FigureSpec) -> Self {
        let mut groups: Vec<Range<usize>> = Vec::new();
        for (index, token) in tokens.iter().enumerate() {
            match (token.kind, groups.last_mut()) {
                (Kind::Silence, _) => {}
                (Kind::Special | Kind::Padding, _) if spec.hide_special => {}
                (Kind::Piece, Some(word)) if spec.merge_pieces && word.end == index => word.end += 1,
                _ => groups.push(index..index + 1),
            }
        }
        if groups.is_empty() {
            groups.extend((0..tokens.len()).map(|index| index..index + 1));
        }
        Self { tokens, groups }
    }

    pub fn lines(&self) -> Vec<Line> {
        let line = |group: &Range<usize>| {
            let mut texts: Vec<&str> = self.tokens[group.clone()].iter().map(|token| token.text.as_str()).collect();
            // Each byte-level piece of a character is labelled with the whole character.
            texts.dedup_by(|next, last| next == last && !next.is_ascii());
            let token = Token { text: texts.concat(), ..self.tokens[group.start] };
            Line { token, index: group.start, entropy: None, fault: None, buckets: Vec::new() }
        };
        self.groups.iter().map(line).collect()
    }

    fn is_whole(&self) -> bool {
        self.groups.len() == self.tokens.len()
    }
}

/// Sums over merged keys and averages over merged queries, which keeps a row's total (Clark et al. 2019).
pub fn regroup(map: Vec<f32>, queries: &Axis, keys: &Axis) -> Vec<f32> {
    if queries.is_whole() && keys.is_whole() {
        return map;
    }
    let cell = |rows: &Range<usize>, columns: &Range<usize>| {
        let block = rows.clone().flat_map(|row| &map[row * keys.tokens.len()..][columns.clone()]);
        let sum = block.copied().filter(|&weight| weight != MASKED).reduce(|sum, weight| sum + weight);
        sum.map_or(MASKED, |sum| sum / rows.len() as f32)
    };
    queries.groups.iter().flat_map(|rows| keys.groups.iter().map(move |columns| cell(rows, columns))).collect()
}
