//! The words that a decoder writes, each over the moment of the sound that it listens to.

use attnscope::internal::figure::Figure;
use attnscope::internal::input::token::Kind;

use crate::widgets::canvas::Surface;

const LANES: usize = 3;
const LANE: f64 = 17.0;
/// The room that the words take above the bars.
pub const HEIGHT: f64 = LANES as f64 * LANE;
const GAP: f64 = 4.0;

#[derive(Clone, PartialEq)]
pub struct Word {
    pub text: String,
    /// The position that writes it, which is the one before its own.
    pub query: usize,
    /// Half of that query's weight on the sound lies before this frame.
    pub frame: usize,
}

/// From a figure of cross-attention whose keys are frames of sound.
pub fn words(figure: &Figure) -> Vec<Word> {
    let mut words = Vec::new();
    for (row, pair) in figure.queries.windows(2).enumerate() {
        let written = &pair[1].token;
        // Punctuation has no place in the sound.
        if matches!(written.kind, Kind::Special | Kind::Padding) || !written.text.contains(char::is_alphanumeric) {
            continue;
        }
        if let Some(frame) = middle_frame(figure, row) {
            words.push(Word { text: written.text.clone(), query: pair[0].index, frame });
        }
    }
    words
}

/// The median, since a single peak may lie far from the rest. `None` if the row has no weight on the sound.
fn middle_frame(figure: &Figure, row: usize) -> Option<usize> {
    let cells = figure.keys.iter().zip(figure.row(row));
    let heard = cells.filter(|(line, weight)| line.token.kind == Kind::Frame && **weight > 0.0);
    let total: f32 = heard.clone().map(|(_, weight)| weight).sum();
    let mut so_far = 0.0;
    for (line, weight) in heard {
        so_far += weight;
        if so_far >= total / 2.0 {
            return Some(line.index);
        }
    }
    None
}

/// `step` is a frame's width, and `room` that of them all.
/// The chosen query's word gets its place first; one that finds no room has only its tick.
pub fn draw(surface: &Surface, words: &[Word], chosen: usize, step: f64, room: f64) {
    let mut order: Vec<&Word> = words.iter().collect();
    order.sort_by_key(|word| word.query != chosen);
    let mut taken: [Vec<(f64, f64)>; LANES] = Default::default();
    for word in order {
        let x = (word.frame as f64 + 0.5) * step;
        let width = surface.pen.measure_text(&word.text).map_or(0.0, |metrics| metrics.width());
        let left = (x - width / 2.0).min(room - width).max(0.0);
        let is_free =
            |spans: &Vec<(f64, f64)>| spans.iter().all(|&(from, to)| left > to + GAP || left + width < from - GAP);
        let colour = if word.query == chosen { &surface.ink.accent } else { &surface.ink.text };
        surface.fill(colour, [x - 0.5, HEIGHT - 2.0, 1.0, 5.0]);
        if let Some(lane) = taken.iter().position(is_free) {
            taken[lane].push((left, left + width));
            let y = HEIGHT - (lane as f64 + 0.5) * LANE - 1.0;
            surface.write(&word.text, colour, (left, y), "left", 0.0);
            if word.query == chosen {
                surface.fill(colour, [left, y + 6.0, width, 1.5]);
            }
        }
    }
}
