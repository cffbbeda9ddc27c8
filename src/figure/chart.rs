//! A small line chart. The page and the exported figures share it.

use super::element::{Element, svg_text};
use super::palette::{Rgb, between, hex};

pub const WIDTH: f32 = 320.0;
pub const HEIGHT: f32 = 150.0;
const LEFT: f32 = 42.0;
const BOTTOM: f32 = 20.0;
const EDGE: f32 = 10.0;
/// More points than this are thinned, and fewer than `DOTTED` are each marked.
const MOST_POINTS: usize = 300;
const DOTTED: usize = 25;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Chart {
    pub title: &'static str,
    /// What the x axis counts.
    pub along: &'static str,
    pub axis: Axis,
    pub series: Vec<Series>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Series {
    pub name: String,
    pub points: Vec<(f32, f32)>,
}

impl Series {
    pub fn new(name: impl Into<String>, points: impl IntoIterator<Item = (usize, f32)>) -> Self {
        Self { name: name.into(), points: points.into_iter().map(|(x, y)| (x as f32, y)).collect() }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Axis {
    /// From 0 to 1.
    #[default]
    Unit,
    /// From 0 to the largest value.
    FromZero,
    /// Whole powers of ten.
    Log,
}

/// The least round number that is not below `value`.
fn round_up(value: f32) -> f32 {
    let power = 10_f32.powf(value.log10().floor());
    [1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 10.0]
        .into_iter()
        .map(|step| step * power)
        .find(|&round| round >= value)
        .unwrap_or(1.0)
}

fn tick(value: f32) -> String {
    let plain = value == 0.0 || (0.001..1e4).contains(&value);
    if plain {
        format!("{value:.4}").trim_end_matches('0').trim_end_matches('.').to_owned()
    } else {
        format!("{value:.0e}")
    }
}

impl Chart {
    /// Each named line and its colour. With many lines, only the first and the last are named.
    pub fn key(&self) -> Vec<(&str, Rgb)> {
        let count = self.series.len();
        let mut entries = Vec::new();
        for (index, line) in self.series.iter().enumerate() {
            let is_named = count <= 4 || index == 0 || index == count - 1;
            if count > 1 && is_named {
                entries.push((line.name.as_str(), colour(index, count)));
            }
        }
        entries
    }

    /// The rules, the labels and the lines, within [`WIDTH`] and [`HEIGHT`].
    pub(crate) fn plot(&self) -> Element {
        let bounds = Bounds::of(&self.series, self.axis);
        let label = |x, y, anchor: &str, text: String| svg_text(x, y, text).with("text-anchor", anchor);
        let mut parts = Vec::new();
        for share in [0.0, 0.5, 1.0] {
            let height = bounds.low + share * (bounds.high - bounds.low);
            let y = bounds.y(height);
            let rule = format!("M{LEFT} {y}H{}", WIDTH - EDGE);
            parts.push(Element::new("path.rule").with("stroke", "#ddd").with("d", rule));
            parts.push(label(LEFT - 6.0, y + 4.0, "end", tick(self.axis.value(height))));
        }
        parts.push(label(LEFT, HEIGHT - 4.0, "middle", "0".to_owned()));
        parts.push(label((LEFT + WIDTH) / 2.0, HEIGHT - 4.0, "middle", self.along.to_owned()));
        parts.push(label(WIDTH - EDGE + 4.0, HEIGHT - 4.0, "end", bounds.last_x.to_string()));

        for (index, line) in self.series.iter().enumerate() {
            let stroke = |path: String, width: f32| {
                let line = Element::new("path").with("d", path).with("fill", "none").with("stroke-width", width);
                line.with("stroke", hex(colour(index, self.series.len())))
            };
            let points = placed_points(line, self.axis, bounds);
            if !points.is_empty() {
                parts.push(stroke(format!("M{}", points.join("L")), 1.8));
            }
            if (1..DOTTED).contains(&points.len()) {
                parts.push(stroke(format!("M{}h0", points.join("h0M")), 6.0));
            }
        }
        Element::new("g").with("stroke-linecap", "round").with("stroke-linejoin", "round").holding(parts)
    }

    /// The plot, to go inside an `<svg>`.
    pub fn markup(&self) -> String {
        self.plot().to_xml()
    }
}

/// From blue through purple to orange. Each shows on white and on a dark page.
fn colour(index: usize, count: usize) -> Rgb {
    between([[59, 125, 221], [184, 84, 190], [226, 110, 30]], index as f32 / (count - 1).max(1) as f32)
}

impl Axis {
    /// How far up a value stands: itself, or its logarithm.
    fn height(self, value: f32) -> f32 {
        if self == Self::Log { value.log10() } else { value }
    }

    fn value(self, height: f32) -> f32 {
        if self == Self::Log { 10_f32.powf(height) } else { height }
    }
}

/// What the edges of the plot stand for.
#[derive(Clone, Copy)]
struct Bounds {
    /// The heights at the bottom and at the top.
    low: f32,
    high: f32,
    last_x: f32,
}

impl Bounds {
    fn of(series: &[Series], axis: Axis) -> Self {
        let mut least = f32::MAX;
        let mut most = f32::MIN;
        let mut last_x: f32 = 1.0;
        for &(x, y) in series.iter().flat_map(|line| &line.points) {
            let height = axis.height(y);
            if height.is_finite() {
                least = least.min(height);
                most = most.max(height);
                last_x = last_x.max(x);
            }
        }
        match axis {
            Axis::Log if least <= most => {
                // An even number of decades, so that the middle rule is a power of ten too.
                let low = least.floor();
                let decades = 2.0 * ((most - low) / 2.0).ceil().max(1.0);
                Self { low, high: low + decades, last_x }
            }
            Axis::FromZero if most > 0.0 => Self { low: 0.0, high: round_up(most), last_x },
            _ => Self { low: 0.0, high: 1.0, last_x },
        }
    }

    fn x(self, x: f32) -> f32 {
        LEFT + x / self.last_x * (WIDTH - LEFT - EDGE)
    }

    fn y(self, height: f32) -> f32 {
        EDGE + (self.high - height) / (self.high - self.low) * (HEIGHT - BOTTOM - EDGE)
    }
}

/// "x y" for each point that is drawn, from the last back, so that thinning always keeps the last.
fn placed_points(line: &Series, axis: Axis, bounds: Bounds) -> Vec<String> {
    let stride = line.points.len().div_ceil(MOST_POINTS).max(1);
    let mut points = Vec::new();
    for &(x, value) in line.points.iter().rev().step_by(stride) {
        let y = bounds.y(axis.height(value));
        if y.is_finite() {
            points.push(format!("{:.1} {y:.1}", bounds.x(x)));
        }
    }
    points
}
