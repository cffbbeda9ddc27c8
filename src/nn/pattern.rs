//! Which keys each query may see under a sparse pattern.

use std::ops::Range;

use super::lsh::Hashing;
use crate::config::Attention;

/// Lists the keys of a query, so that only those pairs are computed.
#[derive(Debug)]
pub enum Pattern<'a> {
    Local {
        radius: usize,
        global: &'a [usize],
        grid: Option<usize>,
    },
    Strided {
        stride: usize,
    },
    Hashed(Hashing),
    /// Another pattern's keys, as far as they are within a radius.
    Narrowed {
        radius: usize,
        pattern: Box<Self>,
    },
}

/// How far each query sees to either side.
#[derive(Debug, Clone, Copy)]
pub struct Window {
    before: usize,
    after: usize,
}

impl Window {
    /// The keys, of `count` in all, that any of these queries sees.
    pub fn reach(self, queries: Range<usize>, count: usize) -> Range<usize> {
        queries.start.saturating_sub(self.before)..queries.end.saturating_add(self.after).min(count)
    }
}

impl<'a> Pattern<'a> {
    /// The pattern of a kind that depends on positions alone.
    pub fn fixed(attention: &'a Attention, grid: Option<usize>) -> Option<Self> {
        match *attention {
            Attention::Local { radius } => Some(Self::Local { radius, global: &[], grid }),
            Attention::GlobalLocal { radius, ref global } => Some(Self::Local { radius, global, grid }),
            Attention::Strided { stride } => Some(Self::Strided { stride }),
            _ => None,
        }
    }

    /// Keys within `radius` places that `pattern`, if there is one, allows too.
    pub fn within(radius: usize, pattern: Option<Self>) -> Self {
        match pattern {
            Some(pattern) => Self::Narrowed { radius, pattern: Box::new(pattern) },
            None => Self::Local { radius, global: &[], grid: None },
        }
    }

    /// This pattern as a window, if it is nothing more.
    pub fn as_window(&self, causal: bool) -> Option<Window> {
        match *self {
            Self::Local { radius, global: &[], grid: None } => {
                Some(Window { before: radius, after: if causal { 0 } else { radius } })
            }
            _ => None,
        }
    }

    /// Replaces `keys` by those that `query` may see among `tokens`, in ascending order.
    pub fn list(&self, query: usize, tokens: usize, causal: bool, keys: &mut Vec<usize>) {
        keys.clear();
        match *self {
            Self::Local { global, .. } if global.contains(&query) => keys.extend(0..tokens),
            Self::Local { radius, global, grid } => {
                match grid {
                    Some(side) => neighbourhood(query, radius, side, tokens, keys),
                    None => keys.extend(window(query, radius, tokens)),
                }
                for &key in global {
                    if let Err(place) = keys.binary_search(&key) {
                        keys.insert(place, key);
                    }
                }
            }
            Self::Strided { stride } => {
                let near = window(query, stride - 1, tokens);
                keys.extend((query % stride..near.start).step_by(stride));
                keys.extend(near);
                keys.extend((query.saturating_add(stride)..tokens).step_by(stride));
            }
            Self::Hashed(ref hashing) => hashing.list(query, causal, keys),
            Self::Narrowed { radius, ref pattern } => {
                pattern.list(query, tokens, causal, keys);
                keys.retain(|key| key.abs_diff(query) <= radius);
            }
        }
        if causal {
            let up_to_query = keys.partition_point(|&key| key <= query);
            keys.truncate(up_to_query);
        }
    }
}

fn window(centre: usize, radius: usize, count: usize) -> Range<usize> {
    let first = centre.saturating_sub(radius);
    let last = centre.saturating_add(radius).min(count - 1);
    first..last + 1
}

/// Local attention over a class token, a square of patches and perhaps text after them.
///
/// Patches see a square around them, and words a window of words. The class token sees and is seen
/// by all, since it has no place in the picture and is the only bridge to the text.
fn neighbourhood(query: usize, radius: usize, side: usize, tokens: usize, keys: &mut Vec<usize>) {
    let first_word = 1 + side * side;
    keys.push(0);
    if query == 0 {
        keys.extend(1..tokens);
    } else if query < first_word {
        let patch = query - 1;
        for row in window(patch / side, radius, side) {
            for col in window(patch % side, radius, side) {
                keys.push(1 + row * side + col);
            }
        }
    } else {
        let words = window(query - first_word, radius, tokens - first_word);
        keys.extend(words.map(|word| first_word + word));
    }
}
