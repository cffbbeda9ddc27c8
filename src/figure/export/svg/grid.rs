//! Every head as a small map, with a row for each layer.

use super::heatmap::{cells, legend};
use super::{GREY, LINE, MARGIN, Svg, anchored};
use crate::diagnosis::HeadStats;
use crate::error::Result;
use crate::figure::palette::{Colours, Palette, Scale};
use crate::figure::{Figure, FigureSpec};
use crate::language::t;
use crate::trace::Trace;

const SIDE: f32 = 84.0;
const GAP: f32 = 10.0;
/// A small map has at most so many cells a side.
const MOST_CELLS: usize = 48;

/// Each map has the colours that it has by itself, and its head's label below it.
pub fn grid(trace: &Trace, item: usize, scale: Scale, colours: Colours, caption: &str) -> Result<String> {
    let palette = |figure: &Figure| Palette::of(figure, scale).themed(colours, false);
    let mut svg = Svg::default();
    let left = MARGIN + 4.0 * LINE;
    let mut y = MARGIN + 3.0 * LINE;
    svg.title(MARGIN, t("Every layer and head"));
    let mut last = None;
    for layer in 0..trace.layers() {
        svg.add(anchored(left - GAP, y + SIDE / 2.0, "end", t!("Layer {layer}", layer)));
        for (head, HeadStats { label, .. }) in trace.head_stats(layer).into_iter().enumerate() {
            let figure = trace.figure(&FigureSpec { item, ..FigureSpec::of_head(layer, head) })?;
            let x = left + head as f32 * (SIDE + GAP);
            cells(&mut svg, [x, y, SIDE, SIDE], &figure, &palette(&figure), MOST_CELLS);
            svg.add(anchored(x + SIDE / 2.0, y + SIDE + 12.0, "middle", label.title()).with("fill", GREY));
            if layer == 0 {
                svg.add(anchored(x + SIDE / 2.0, y - 6.0, "middle", t!("Head {head}", head)));
            }
            last = Some(figure);
        }
        y += SIDE + GAP + LINE;
    }
    let figure = Figure { title: t("Every layer and head").into(), ..last.expect("a trace has a head") };
    svg.grow_to(left, y);
    if matches!(scale, Scale::Fixed | Scale::Log) {
        legend(&mut svg, left, y, &figure, &palette(&figure));
    } else {
        svg.footnote(t("Rows are queries and columns keys. Each map has its own colour scale."));
    }
    Ok(svg.finish(&figure, caption))
}
