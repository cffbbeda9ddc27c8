//! Heatmaps, with their labels and legends.

use std::collections::BTreeMap;

use super::{FONT, GREY, LINE, MARGIN, Svg, anchored, label_width, turned};
use crate::figure::element::Element;
use crate::figure::palette::{Colours, NAN_COLOUR, Palette, Rgb, Scale, hex};
use crate::figure::{Figure, MASKED, stands_upright};
use crate::language::t;

/// Longer maps are pooled to this many cells a side, which is more than print resolves.
const MOST_CELLS: usize = 512;

/// Heatmaps side by side. There must be at least one.
pub fn heatmaps(figures: &[Figure], scale: Scale, colours: Colours, caption: &str) -> String {
    let mut svg = Svg::default();
    for figure in figures {
        let left = svg.width + MARGIN;
        heatmap(&mut svg, left, figure, &Palette::of(figure, scale).themed(colours, false));
    }
    svg.finish(&figures[0], caption)
}

/// The edge of a cell, if there are `count` of them.
fn cell_size(count: usize) -> f32 {
    let count = count as f32;
    (300.0 / count).clamp(LINE, 28.0).min(900.0 / count)
}

fn heatmap(svg: &mut Svg, left: f32, figure: &Figure, palette: &Palette) {
    let (rows, columns) = figure.size();
    let cell_width = cell_size(columns);
    let cell_height = cell_size(rows);
    let x = left + LINE + label_width(&figure.queries);
    let y = MARGIN + 2.5 * LINE + label_width(&figure.keys);
    let width = columns as f32 * cell_width;
    let height = rows as f32 * cell_height;

    svg.title(left, &figure.title);
    svg.add(anchored(x + width / 2.0, MARGIN + 2.0 * LINE, "middle", t("Keys")).with("fill", GREY));
    svg.add(turned(left + 8.0, y + height / 2.0, "middle", t("Queries")).with("fill", GREY));
    for (row, line) in figure.queries.iter().enumerate().step_by((LINE / cell_height).ceil() as usize) {
        svg.add(anchored(x - 5.0, y + (row as f32 + 0.5) * cell_height + 4.0, "end", line.label()));
    }
    for (column, line) in figure.keys.iter().enumerate().step_by((LINE / cell_width).ceil() as usize) {
        key_label(svg, x + (column as f32 + 0.5) * cell_width, y - 5.0, &line.label());
    }

    let pool = cells(svg, [x, y, width, height], figure, palette, MOST_CELLS);
    legend(svg, x, y + height + LINE, figure, palette);
    if pool > 1 {
        let kept = match figure.signed {
            true => t!("Each cell is the furthest from 0 of {pool} × {pool}", pool),
            false => t!("Each cell is the largest of {pool} × {pool}", pool),
        };
        svg.caption(x, y + height + 5.5 * LINE, &kept);
    }
}

/// Fills a rectangle with a map of at most `most` cells a side. Returns how many were pooled into one along each.
pub(super) fn cells(
    svg: &mut Svg,
    [x, y, width, height]: [f32; 4],
    figure: &Figure,
    palette: &Palette,
    most: usize,
) -> usize {
    let (rows, columns) = figure.size();
    let pool = rows.max(columns).div_ceil(most);
    let across = width / columns.div_ceil(pool) as f32;
    let down = height / rows.div_ceil(pool) as f32;
    let cells = Element::new("g")
        .with("transform", format!("translate({x:.1} {y:.1}) scale({across} {down})"))
        .with("shape-rendering", "crispEdges");
    let filled = |(colour, path)| Element::new("path").with("fill", hex(colour)).with("d", path);
    svg.add(cells.holding(paths(figure, palette, pool).into_iter().map(filled)));
    // Low weights are nearly white, so the map needs an edge.
    let edge = Element::new("path").with("d", format!("M{x:.1} {y:.1}h{width:.1}v{height:.1}h-{width:.1}z"));
    svg.add(edge.with("fill", "none").with("stroke", "#999").with("stroke-width", 0.5));
    svg.grow_to(x + width, y + height);
    pool
}

/// Above the column whose centre is `x`, ending at `y`.
fn key_label(svg: &mut Svg, x: f32, y: f32, text: &str) {
    if !stands_upright(text) {
        return svg.add(turned(x + 4.0, y, "start", text));
    }
    for (place, char) in text.chars().rev().enumerate() {
        svg.add(anchored(x, y - place as f32 * 1.1 * FONT, "middle", char));
    }
}

/// One path for each colour, with neighbours of the same colour joined.
fn paths(figure: &Figure, palette: &Palette, pool: usize) -> BTreeMap<Rgb, String> {
    let columns = figure.keys.len();
    let mut paths = BTreeMap::<Rgb, String>::new();
    for (y, band) in figure.cells.chunks(pool * columns).enumerate() {
        let mut pooled = vec![MASKED; columns.div_ceil(pool)];
        for (index, &cell) in band.iter().enumerate() {
            let kept = &mut pooled[index % columns / pool];
            *kept = figure.stronger(*kept, cell);
        }
        let colours: Vec<Rgb> = pooled.iter().map(|&cell| palette.colour(cell)).collect();
        let mut x = 0;
        for run in colours.chunk_by(|a, b| a == b) {
            *paths.entry(run[0]).or_default() += &format!("M{x} {y}h{0}v1h-{0}z", run.len());
            x += run.len();
        }
    }
    paths
}

pub(super) fn legend(svg: &mut Svg, x: f32, y: f32, figure: &Figure, palette: &Palette) {
    const WIDTH: f32 = 160.0;
    const STEPS: usize = 64;
    for step in 0..STEPS {
        let share = step as f32 / STEPS as f32;
        let colour = palette.at(step as f32 / (STEPS - 1) as f32);
        // Each step reaches to the end and is painted over, so that no seams show.
        svg.rectangle([x + share * WIDTH, y, (1.0 - share) * WIDTH, 10.0], colour);
    }
    for ((share, anchor), tick) in [(0.0, "start"), (0.5, "middle"), (1.0, "end")].into_iter().zip(palette.ticks()) {
        svg.add(anchored(x + share * WIDTH, y + 23.0, anchor, tick));
    }
    svg.caption(x, y + 40.0, palette.description());

    let mut left = x + WIDTH + 16.0;
    for (name, colour, is_present) in
        [(t("Masked"), palette.masked, figure.has_masked()), ("NaN", NAN_COLOUR, figure.has_nan())]
    {
        if is_present {
            svg.rectangle([left, y, 10.0, 10.0], colour);
            svg.caption(left + 14.0, y + 9.0, name);
            left += 70.0;
        }
    }
}
