//! A small line chart.

use leptos::prelude::*;

const WIDTH: f32 = 320.0;
const HEIGHT: f32 = 150.0;
const LEFT: f32 = 42.0;
const BOTTOM: f32 = 20.0;
const EDGE: f32 = 10.0;
/// More points than this are thinned, and fewer than `DOTTED` are each marked.
const MOST_POINTS: usize = 300;
const DOTTED: usize = 25;

#[derive(Clone, PartialEq)]
pub struct Series {
    pub name: String,
    pub points: Vec<(f32, f32)>,
}

impl Series {
    pub fn new(name: impl Into<String>, points: impl IntoIterator<Item = (usize, f32)>) -> Self {
        Self { name: name.into(), points: points.into_iter().map(|(x, y)| (x as f32, y)).collect() }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Axis {
    /// From 0 to 1.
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

pub fn chart(
    title: &'static str,
    along: &'static str,
    axis: Axis,
    series: impl Fn() -> Vec<Series> + Send + Sync + 'static,
) -> AnyView {
    let series = super::memo(series);
    let key = move || key(&series.read());
    let summary = move || {
        let ending = |line: &Series| Some(format!("{} ends at {}", line.name, super::decimal(line.points.last()?.1)));
        let endings: Vec<String> = series.read().iter().filter_map(ending).take(4).collect();
        format!("{title} by {along}: {}", endings.join(", "))
    };
    view! {
        <figure class="chart">
            <figcaption><b>{title}</b>{key}</figcaption>
            <svg viewBox=format!("0 0 {WIDTH} {HEIGHT}") role="img" aria-label=summary>{move || plot(&series.read(), along, axis)}</svg>
        </figure>
    }
    .into_any()
}

/// With many lines, only the first and the last are named; the colours run between them.
fn key(series: &[Series]) -> impl IntoView + use<> {
    let count = series.len();
    let mut entries = Vec::new();
    for (index, line) in series.iter().enumerate() {
        let is_named = count <= 4 || index == 0 || index == count - 1;
        if count > 1 && is_named {
            entries.push(view! { <span><i style:background=colour(index, count) />{line.name.clone()}</span> });
        }
    }
    entries
}

fn colour(index: usize, count: usize) -> String {
    format!("color-mix(in oklch, var(--first), var(--last) {}%)", 100 * index / (count - 1).max(1))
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

fn plot(series: &[Series], along: &'static str, axis: Axis) -> impl IntoView + use<> {
    let bounds = Bounds::of(series, axis);
    let rule = |share: f32| {
        let height = bounds.low + share * (bounds.high - bounds.low);
        let y = bounds.y(height);
        view! {
            <path class="rule" d=format!("M{LEFT} {y}H{}", WIDTH - EDGE) />
            <text x=LEFT - 6.0 y=y + 4.0 text-anchor="end">{tick(axis.value(height))}</text>
        }
    };
    let line = |(index, line): (usize, &Series)| {
        let points = placed_points(line, axis, bounds);
        let path = if points.is_empty() { String::new() } else { format!("M{}", points.join("L")) };
        let is_dotted = (1..DOTTED).contains(&points.len());
        let dots = if is_dotted { format!("M{}h0", points.join("h0M")) } else { String::new() };
        view! { <g style:stroke=colour(index, series.len())><path class="line" d=path /><path class="dots" d=dots /></g> }
    };
    view! {
        {[0.0, 0.5, 1.0].into_iter().map(rule).collect_view()}
        <text x=LEFT y=HEIGHT - 4.0 text-anchor="middle">"0"</text>
        <text x=(LEFT + WIDTH) / 2.0 y=HEIGHT - 4.0 text-anchor="middle">{along}</text>
        <text x=WIDTH - EDGE + 4.0 y=HEIGHT - 4.0 text-anchor="end">{bounds.last_x.to_string()}</text>
        {series.iter().enumerate().map(line).collect_view()}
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
