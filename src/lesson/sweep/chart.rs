//! One of a sweep's two charts, as SVG. Its colours are those of an export, and the page's styles replace them.

use super::{Axis, Band, Point, SEEDS, Sweep};
use crate::diagnosis::Spread;
use crate::figure::element::svg_text;
use crate::kernel::{larger, smaller};
use crate::language::t;
use crate::lesson::{Choice, Node};

pub const WIDTH: f32 = 400.0;
pub const HEIGHT: f32 = 290.0;
const LEFT: f32 = 52.0;
const RIGHT: f32 = WIDTH - 6.0;
const TOP: f32 = 24.0;
const BOTTOM: f32 = HEIGHT - 58.0;
const WIDEST_SEED_GAP: f32 = 8.0;
const GREY: &str = "#555";

pub fn colour(is_planted: bool) -> &'static str {
    if is_planted { "#d9600f" } else { "#2563c9" }
}

/// The axes, which both charts share.
pub struct Scales {
    /// The keys at the bottom and at the top, and between two rules.
    low: f32,
    high: f32,
    step: f32,
    /// Where the correct model would be if every row were flat, and the one with the bug, whose mask may differ.
    flat: [Option<f32>; 2],
    smallest: usize,
    largest: usize,
    /// The seeds of one size stand this far apart, so that each can be clicked.
    seed_gap: f32,
}

impl Scales {
    pub fn of(sweep: &Sweep) -> Self {
        let flat_of = |is_planted| sweep.curve(is_planted).map(|(_, spread)| spread.flat).reduce(larger);
        let flat = [flat_of(false), flat_of(true)];
        let typical = || sweep.runs.iter().filter_map(|(_, spread)| Some(spread.as_ref()?.typical));
        let values = || typical().chain(flat.into_iter().flatten());
        let most = values().fold(1.0, larger);
        let least = values().fold(most, smaller);
        // Differences are magnified only where the whole range would hide them.
        let least = if least < 0.7 * most { 0.0 } else { least.min(0.97 * most) };

        let power = 10_f32.powf(((most - least) / 6.0).log10().floor());
        let steps = [1.0, 2.0, 5.0, 10.0].map(|factor| factor * power);
        let step = steps.into_iter().find(|step| (most - least) / step <= 7.0).unwrap_or(10.0 * power);
        let low = (least / step).floor() * step;
        let smallest = sweep.sizes.first().copied().unwrap_or(1);
        let largest = sweep.sizes.last().copied().unwrap_or(1);
        let mut scales = Self { low, high: most, step, flat, smallest, largest, seed_gap: WIDEST_SEED_GAP };
        for pair in sweep.sizes.windows(2) {
            let room = scales.x(pair[1]) - scales.x(pair[0]);
            scales.seed_gap = scales.seed_gap.min(room / (SEEDS + 1) as f32);
        }
        scales
    }

    pub fn flat(&self, is_planted: bool) -> Option<f32> {
        self.flat[usize::from(is_planted)]
    }

    pub fn is_magnified(&self) -> bool {
        self.low > 0.0
    }

    /// Each doubling takes the same room.
    fn x(&self, size: usize) -> f32 {
        let doublings = |size: usize| (size as f32 / self.smallest as f32).log2();
        let share = if self.largest > self.smallest { doublings(size) / doublings(self.largest) } else { 0.5 };
        let margin = 3.0 * WIDEST_SEED_GAP;
        LEFT + margin + share * (RIGHT - LEFT - 2.0 * margin)
    }

    fn y(&self, keys: f32) -> f32 {
        BOTTOM - (keys - self.low) / (self.high - self.low) * (BOTTOM - TOP)
    }

    /// "x y" for each band.
    fn places(&self, bands: &[Band], keys: fn(&Band) -> f32) -> Vec<String> {
        bands.iter().map(|band| format!("{:.1} {:.1}", self.x(band.size), self.y(keys(band)))).collect()
    }
}

fn label(x: f32, y: f32, anchor: &str, text: impl Into<String>) -> Node {
    svg_text(x, y, text).with("text-anchor", anchor).with("fill", GREY)
}

fn rule(selector: &str, y: f32, colour: &str) -> Node {
    Node::new(selector).with("d", format!("M{LEFT} {y:.1}H{RIGHT}")).with("stroke", colour)
}

impl Sweep {
    /// The content of one chart. `open` is the run that the page is showing, if it is one of the sweep's.
    pub(super) fn chart(&self, is_planted: bool, scales: &Scales, open: Option<Point>) -> Vec<Node> {
        let mut curves = Vec::new();
        if is_planted {
            curves.push(self.line(false, scales).with("stroke-dasharray", "2 5"));
        }
        let bands = self.bands(is_planted);
        let mut outline = scales.places(&bands, |band| band.most);
        outline.extend(scales.places(&bands, |band| band.least).into_iter().rev());
        let band = Node::new("polygon.band").with("points", outline.join(" "));
        curves.push(band.with("fill", colour(is_planted)).with("fill-opacity", 0.18));
        curves.push(self.line(is_planted, scales));

        let mut runs: Vec<(Point, Spread)> = self.curve(is_planted).collect();
        runs.sort_by_key(|(point, _)| (point.size, point.seed));
        let in_tab_order = runs.iter().position(|(point, _)| Some(*point) == open).unwrap_or(0);
        let mut dots = Node::new("g");
        for (place, &(point, spread)) in runs.iter().enumerate() {
            let dot = self.dot(point, spread, scales, Some(point) == open);
            dots.children.push(dot.with("tabindex", if place == in_tab_order { 0 } else { -1 }));
        }
        vec![Node::new("g").holding(self.axes(is_planted, scales)), Node::new("g").holding(curves), dots]
    }

    fn line(&self, is_planted: bool, scales: &Scales) -> Node {
        let places = scales.places(&self.bands(is_planted), |band| band.mean);
        let line = Node::new(if is_planted { "polyline.planted" } else { "polyline.correct" });
        let line = line.with("points", places.join(" ")).with("fill", "none").with("stroke", colour(is_planted));
        line.with("stroke-width", 2).with("stroke-linecap", "round").with("stroke-linejoin", "round")
    }

    fn dot(&self, point: Point, spread: Spread, scales: &Scales, is_open: bool) -> Node {
        let shift = (point.seed - self.first_seed) as f32 - (SEEDS - 1) as f32 / 2.0;
        let x = scales.x(point.size) + shift * scales.seed_gap;
        let state = if point.is_planted { t("with the bug") } else { t("correct") };
        let name = t!(
            "{axis} {size}, seed {seed}, {state}: {spread}",
            axis = point.axis.label(),
            size = point.size,
            seed = point.seed,
            state,
            spread
        );
        // The upright bar is unseen. It makes the dot easier to hit.
        let target = Node::new("rect").with("x", -scales.seed_gap / 2.0).with("y", -14).with("width", scales.seed_gap);
        let target = target.with("height", 28).with("fill", "none").with("pointer-events", "all");
        let mark =
            Node::new("circle").with("r", if is_open { 5.5 } else { 3.2 }).with("fill", colour(point.is_planted));
        Node::new("g.dot")
            .with("transform", format!("translate({x:.1} {:.1})", scales.y(spread.typical)))
            .with("role", "button")
            .with("aria-label", &name)
            .with("aria-current", is_open)
            .holding([Node::new("title").saying(name), target, mark])
            .choosing(Choice::Open(point))
    }

    fn axes(&self, is_planted: bool, scales: &Scales) -> Vec<Node> {
        let mut nodes = Vec::new();
        let decimals = (-scales.step.log10() - 0.01).ceil().max(0.0) as usize;
        let rules = ((scales.high - scales.low) / scales.step + 0.01) as usize;
        // Until a run has a number, there is no scale.
        for index in (0..=rules).filter(|_| self.runs.iter().any(|(_, spread)| spread.is_some())) {
            let keys = scales.low + index as f32 * scales.step;
            nodes.push(rule("path.rule", scales.y(keys), "#e3e5eb"));
            nodes.push(label(LEFT - 6.0, scales.y(keys) + 4.0, "end", format!("{keys:.decimals$}")));
        }
        if let Some(keys) = scales.flat(is_planted) {
            nodes.push(rule("path.limit", scales.y(keys), "#8a90a0"));
            nodes.push(label(RIGHT, scales.y(keys) - 10.0, "end", t("flat: every key alike")));
        }
        if !scales.is_magnified() && scales.high > 1.5 {
            nodes.push(rule("path.limit", scales.y(1.0), "#8a90a0"));
            nodes.push(label(LEFT + 4.0, scales.y(1.0) - 5.0, "start", t("one-hot: a single key")));
        }
        let middle = (TOP + BOTTOM) / 2.0;
        let title = label(11.0, middle, "middle", t("keys that a query spreads over"));
        nodes.push(title.with("transform", format!("rotate(-90 11 {middle})")));

        let axis = self.spec.axis;
        let shows_head_width = axis != Axis::Layers && self.config.head_width == 0;
        for &size in &self.sizes {
            nodes.push(label(scales.x(size), BOTTOM + 20.0, "middle", size.to_string()).with("class", "size"));
            let width = if axis == Axis::DModel { size / self.config.heads } else { self.config.d_model / size };
            nodes.extend(shows_head_width.then(|| label(scales.x(size), BOTTOM + 38.0, "middle", width.to_string())));
        }
        nodes.push(label(LEFT + 2.0, BOTTOM + 20.0, "end", axis.label()).with("class", "size"));
        nodes.extend(shows_head_width.then(|| label(LEFT + 2.0, BOTTOM + 38.0, "end", "d_k")));
        nodes
    }
}
