//! Which tokens a figure shows, and which of them share a row or a column.

use std::ops::Range;

use super::{FigureSpec, Line, MASKED, label, own_text};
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
            let is_special = matches!(token.kind, Kind::Special | Kind::Padding);
            if token.kind == Kind::Silence || (is_special && spec.hide_special) {
                continue;
            }
            let merges = spec.merge_pieces && (token.kind == Kind::Piece || token.splits_character);
            match groups.last_mut() {
                Some(word) if merges && word.end == index => word.end += 1,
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
            let mut token = self.tokens[group.start].clone();
            for piece in &self.tokens[group.start + 1..group.end] {
                token.text += own_text(piece);
            }
            Line { token, writes: None, index: group.start, entropy: None, fault: None, buckets: Vec::new() }
        };
        self.groups.iter().map(line).collect()
    }

    /// The tokens that follow each of a group's. `None` if there are none, or if they are mere numbers.
    pub fn text_after(&self, group: &Range<usize>) -> Option<String> {
        let following = self.tokens[group.start + 1..].iter().take(group.len());
        let mut following = following.filter(|token| token.is_real() && token.kind != Kind::Numbered);
        let first = label(following.next()?);
        Some(following.fold(first, |text, token| text + own_text(token)))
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
    let mut cells = Vec::with_capacity(queries.groups.len() * keys.groups.len());
    for rows in &queries.groups {
        for columns in &keys.groups {
            let block = rows.clone().flat_map(|row| &map[row * keys.tokens.len()..][columns.clone()]);
            let sum = block.copied().filter(|&weight| weight != MASKED).reduce(|sum, weight| sum + weight);
            cells.push(sum.map_or(MASKED, |sum| sum / rows.len() as f32));
        }
    }
    cells
}
