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
    let series = Memo::new(move |_| series());
    // With many lines, only the first and the last are named; the colours run between them.
    let key = move || {
        let series = series.read();
        let named = series
            .iter()
            .enumerate()
            .filter(|(index, _)| series.len() > 1 && (series.len() <= 4 || index % (series.len() - 1) == 0));
        named.map(|(index, line)| view! { <span><i style:background=colour(index, series.len()) />{line.name.clone()}</span> }).collect_view()
    };
    let summary = move || {
        let last = |line: &Series| Some(format!("{} ends at {}", line.name, super::decimal(line.points.last()?.1)));
        format!("{title} by {along}: {}", series.read().iter().filter_map(last).take(4).collect::<Vec<_>>().join(", "))
    };
    view! {
        <figure class="chart">
            <figcaption><b>{title}</b>{key}</figcaption>
            <svg viewBox=format!("0 0 {WIDTH} {HEIGHT}") role="img" aria-label=summary>{move || plot(&series.read(), along, axis)}</svg>
        </figure>
    }
    .into_any()
}

fn colour(index: usize, count: usize) -> String {
    format!("color-mix(in oklch, var(--first), var(--last) {}%)", 100 * index / (count - 1).max(1))
}

fn plot(series: &[Series], along: &'static str, axis: Axis) -> impl IntoView + use<> {
    let height = move |y: f32| if axis == Axis::Log { y.log10() } else { y };
    let points = || {
        series.iter().flat_map(|line| &line.points).map(|&(x, y)| (x, height(y))).filter(|point| point.1.is_finite())
    };
    let (least, most) = points().fold((f32::MAX, f32::MIN), |(least, most), (_, y)| (least.min(y), most.max(y)));
    let (low, high) = match axis {
        Axis::Log if least <= most => {
            (least.floor(), least.floor() + ((most - least.floor()) / 2.0).ceil().max(1.0) * 2.0)
        }
        Axis::FromZero if most > 0.0 => (0.0, round_up(most)),
        _ => (0.0, 1.0),
    };
    let last = points().map(|point| point.0).fold(1.0, f32::max);
    let place = move |x: f32, y: f32| {
        (LEFT + x / last * (WIDTH - LEFT - EDGE), EDGE + (high - y) / (high - low) * (HEIGHT - BOTTOM - EDGE))
    };
    let rule = |share: f32| {
        let value = low + share * (high - low);
        let y = place(0.0, value).1;
        view! {
            <path class="rule" d=format!("M{LEFT} {y}H{}", WIDTH - EDGE) />
            <text x=LEFT - 6.0 y=y + 4.0 text-anchor="end">{tick(if axis == Axis::Log { 10_f32.powf(value) } else { value })}</text>
        }
    };
    let line = |(index, line): (usize, &Series)| {
        let thinned = line.points.iter().rev().step_by(line.points.len().div_ceil(MOST_POINTS).max(1));
        let placed: Vec<String> = thinned
            .map(|&(x, y)| place(x, height(y)))
            .filter(|point| point.1.is_finite())
            .map(|(x, y)| format!("{x:.1} {y:.1}"))
            .collect();
        let path = |joint: &str, end: &str| {
            if placed.is_empty() { String::new() } else { format!("M{}{end}", placed.join(joint)) }
        };
        view! {
            <g style:stroke=colour(index, series.len())>
                <path class="line" d=path("L", "") />
                <path class="dots" d=if placed.len() < DOTTED { path("h0M", "h0") } else { String::new() } />
            </g>
        }
    };
    view! {
        {[0.0, 0.5, 1.0].into_iter().map(rule).collect_view()}
        <text x=LEFT y=HEIGHT - 4.0 text-anchor="middle">"0"</text>
        <text x=(LEFT + WIDTH) / 2.0 y=HEIGHT - 4.0 text-anchor="middle">{along}</text>
        <text x=WIDTH - EDGE + 4.0 y=HEIGHT - 4.0 text-anchor="end">{last.to_string()}</text>
        {series.iter().enumerate().map(line).collect_view()}
    }
}
