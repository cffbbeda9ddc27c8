//! Vectors and tables as colours and numbers.

use std::ops::Range;

use super::step::Cells;
use super::{Column, Rows, StepsSpec, Table, Vector};
use crate::figure::extent;
use crate::figure::palette::{NAN_COLOUR, hex};
use crate::kernel::larger;
use crate::language::{t, t_as};
use crate::lesson::notation::{math, plain};
use crate::lesson::{Choice, Node, number, rounded};

/// The values of a vector that are written out.
const WRITTEN: usize = 8;
/// A longer vector is drawn by the largest value of each run.
pub(super) const MOST_CELLS: usize = 256;
/// A longer table is shown a page at a time.
const PAGE_ROWS: usize = 16;

const POSITIVE: &str = "#2b7de9";
const NEGATIVE: &str = "#ee7420";

/// Blue above zero and orange below. It fades to nothing at zero, so it suits both themes.
#[derive(Clone, Copy)]
pub(super) struct Tint {
    /// The size that gets the full colour.
    pub top: f32,
}

pub(super) fn root_mean_square(values: &[f32]) -> f32 {
    let squares: f64 = values.iter().map(|&value| f64::from(value).powi(2)).sum();
    (squares / values.len() as f64).sqrt() as f32
}

impl Tint {
    /// Trained models have a few huge features, beside which all the rest would be blank.
    pub fn of(values: &[f32]) -> Self {
        let finite: Vec<f32> = values.iter().copied().filter(|value| value.is_finite()).collect();
        Self { top: extent(&finite).min(3.0 * root_mean_square(&finite)) }
    }

    /// One scale for all, so that their sizes can be compared.
    pub fn of_vectors(vectors: &[Vector]) -> Self {
        Self { top: vectors.iter().map(|vector| Self::of(&vector.values).top).fold(0.0, larger) }
    }

    /// A colour, and its opacity.
    pub fn colour(self, value: f32) -> (String, f32) {
        match value {
            f32::NEG_INFINITY => ("#9498a0".to_owned(), 0.6),
            _ if !value.is_finite() => (hex(NAN_COLOUR), 1.0),
            _ => {
                let colour = if value < 0.0 { NEGATIVE } else { POSITIVE };
                (colour.to_owned(), (value.abs() / self.top.max(f32::MIN_POSITIVE)).min(1.0))
            }
        }
    }

    fn css(self, value: f32, strength: f32) -> String {
        let (colour, opacity) = self.colour(value);
        format!("{colour}{:02x}", (255.0 * strength * opacity) as u8)
    }
}

/// At most `cells` values: of each run, the one that is furthest from zero.
pub(super) fn pooled(values: &[f32], cells: usize) -> Vec<f32> {
    let size = |value: f32| if value == f32::NEG_INFINITY { -1.0 } else { value.abs() };
    let furthest = |run: &[f32]| run.iter().copied().max_by(|&a, &b| size(a).total_cmp(&size(b)));
    values.chunks(values.len().div_ceil(cells).max(1)).filter_map(furthest).collect()
}

/// A vector as a row of colours.
pub(super) fn strip(values: &[f32], tint: Tint, most_cells: usize) -> Node {
    let cells = pooled(values, most_cells);
    let mut stops = Vec::new();
    for (index, &value) in cells.iter().enumerate() {
        let end = 100.0 * (index + 1) as f32 / cells.len() as f32;
        stops.push(format!("{} 0 {end:.2}%", tint.css(value, 1.0)));
    }
    Node::new("span.strip").with("style", format!("background: linear-gradient(90deg, {})", stops.join(", ")))
}

/// The same, with its numbers under the pointer.
fn titled_strip(values: &[f32], tint: Tint) -> Node {
    let mut numbers: Vec<String> = values.iter().take(128).map(|&value| rounded(value, 2)).collect();
    numbers.extend((values.len() > numbers.len()).then(|| "…".to_owned()));
    strip(values, tint, MOST_CELLS).with("title", numbers.join("  "))
}

impl Vector {
    pub(super) fn written(&self) -> Range<usize> {
        self.first_written..self.values.len().min(self.first_written + WRITTEN)
    }

    /// "8 numbers", or "0–7 of 64"
    pub(super) fn extent_in_words(&self) -> String {
        let written = self.written();
        match self.values.len() {
            count if count == written.len() => t!("all {count}", count),
            count => t!("{written}–{last} of {count}", written = written.start, last = written.end - 1, count),
        }
    }

    pub(super) fn to_node(&self, tint: Tint) -> Node {
        let written = self.written();
        let count = self.values.len();
        let cell = |&value: &f32| {
            let decimals = if value.abs() < 100.0 { 2 } else { 0 };
            let text = if value != 0.0 && value.abs() < 0.005 { "0.00".to_owned() } else { rounded(value, decimals) };
            Node::new("span").with("style", format!("background: {}", tint.css(value, 0.55))).saying(text)
        };
        let mut picture = vec![Node::new("div.cells").holding(self.values[written.clone()].iter().map(cell))];
        if count > written.len() {
            let [left, width] = [written.start, written.len()].map(|cells| 100.0 * cells as f32 / count as f32);
            let frame = Node::new("span.frame").with("style", format!("left: {left:.2}%; width: {width:.2}%"));
            picture.push(Node::new("div.whole").holding([titled_strip(&self.values, tint), frame]));
        }
        let size = format!("RMS {}", rounded(root_mean_square(&self.values), 2));
        let about = [self.extent_in_words(), size].map(|text| Node::new("span").saying(text));
        Node::new("div.vector").holding([
            math(&self.name),
            Node::new("div").holding(picture),
            Node::new("small").holding(about),
        ])
    }
}

impl Table {
    pub(super) fn heading(&self) -> &'static str {
        match self.rows {
            Rows::Tokens => t("Token"),
            Rows::Keys => t("Key"),
            Rows::Heads => t("Head"),
        }
    }

    pub(super) fn chosen_row(&self, spec: &StepsSpec) -> usize {
        match self.rows {
            Rows::Tokens => spec.query,
            Rows::Keys => spec.key,
            Rows::Heads => spec.head,
        }
    }

    fn choice(&self, row: usize) -> Choice {
        match self.rows {
            Rows::Tokens => Choice::Query(row),
            Rows::Keys => Choice::Key(row),
            Rows::Heads => Choice::Head(row),
        }
    }

    /// The rows of the page that has the chosen one.
    pub(super) fn page(&self, spec: &StepsSpec) -> Range<usize> {
        let count = self.labels.len();
        if count <= PAGE_ROWS + PAGE_ROWS / 2 {
            return 0..count;
        }
        let first = self.chosen_row(spec) / PAGE_ROWS * PAGE_ROWS;
        first..count.min(first + PAGE_ROWS)
    }

    pub(super) fn to_node(&self, spec: &StepsSpec) -> Node {
        let tints: Vec<Tint> = self.columns.iter().map(|column| Tint::of(&column.values)).collect();
        let mut headings = vec![Node::new("th").with("scope", "col").saying(self.heading())];
        for (column, tint) in self.columns.iter().zip(&tints) {
            let mut heading = Node::new(column.selector("th")).with("scope", "col").holding([math(&column.name)]);
            if column.kind == Cells::Vectors {
                heading.children.push(Node::new("small").saying(format!(" ±{}", rounded(tint.top, 2))));
            } else if let Some(word) = column.word() {
                heading.children.insert(0, Node::new("small").saying(format!("{word} ")));
            }
            headings.push(heading);
        }
        let head = Node::new("thead").holding([Node::new("tr").holding(headings)]);
        let body = Node::new("tbody").holding(self.page(spec).map(|row| self.row(row, spec, &tints)));
        let table = Node::new("table.numbers").holding([head, body]);
        Node::new("div.rows").holding([table]).holding(self.pager(spec))
    }

    fn row(&self, row: usize, spec: &StepsSpec, tints: &[Tint]) -> Node {
        let is_chosen = row == self.chosen_row(spec);
        let name = [Node::new("small").saying(format!("{row} ")), Node::new("bdi").saying(&self.labels[row])];
        let mut cells = vec![Node::new("th").with("scope", "row").holding(name)];
        for (column, &tint) in self.columns.iter().zip(tints) {
            let values = self.cell(column, row);
            let cell = Node::new(column.selector("td"));
            cells.push(match column.kind {
                Cells::Vectors => cell.holding([titled_strip(values, tint)]),
                Cells::Numbers => cell.saying(number(values[0])),
                Cells::Weights => {
                    let share = if values[0].is_finite() { 100.0 * values[0] } else { 0.0 };
                    cell.with("style", format!("--share: {share:.1}%")).saying(number(values[0]))
                }
            });
        }
        let node = Node::new("tr").with("aria-current", is_chosen).with("tabindex", if is_chosen { 0 } else { -1 });
        node.holding(cells).choosing(self.choice(row))
    }

    fn pager(&self, spec: &StepsSpec) -> Option<Node> {
        let page = self.page(spec);
        let count = self.labels.len();
        if page.len() == count {
            return None;
        }
        let earlier = page.start.checked_sub(1).map(|row| self.choice(row));
        let later = (page.end < count).then(|| self.choice(page.end));
        let place = t!("{page} to {last} of {count}", page = page.start, last = page.end - 1, count);
        let mut parts = vec![
            Node::button(t("Earlier"), earlier),
            Node::button(t("Later"), later),
            Node::new("span.hint").saying(place),
        ];
        if let Some(column) = self.columns.iter().rfind(|column| column.kind != Cells::Vectors) {
            let largest = (0..count).max_by(|&a, &b| column.values[a].total_cmp(&column.values[b]));
            parts.push(Node::button(t("Strongest key"), largest.map(Choice::Key)));
        }
        Some(Node::new("div.row").holding(parts))
    }
}

impl Column {
    fn selector(&self, tag: &str) -> &'static str {
        match (tag, self.kind) {
            ("th", Cells::Vectors) => "th.wide",
            ("th", Cells::Weights) => "th.shares",
            ("th", Cells::Numbers) => "th",
            (_, Cells::Vectors) => "td.wide",
            (_, Cells::Weights) => "td.weight",
            (_, Cells::Numbers) => "td",
        }
    }

    /// What a column of numbers is called in words.
    fn word(&self) -> Option<&'static str> {
        Some(match plain(&self.name).as_str() {
            "s_ij" => t("score"),
            "t_ij" => t("scaled"),
            "B_ij" => t("bias"),
            "m_ij" => t_as("of scores", "masked"),
            "w_ij" => t("weight"),
            _ => return None,
        })
    }
}
