//! Draws the part of a heatmap that is in sight. The work depends on the canvas's size, not on the map's.

use std::ops::Range;

use attnscope::internal::figure::palette::{Palette, hex, series_colour};
use attnscope::internal::figure::{Figure, Line, MASKED, Role, line_at, stands_upright};
use attnscope::internal::input::token::Kind;
use attnscope::internal::language::t;

use super::frame::{BUCKET, Frame, TITLE};
use super::levels::{COARSEST, Levels};
use crate::widgets::canvas::{self, Surface};

/// The least room for a label.
const LINE: f64 = 13.0;
const BAR: f64 = 36.0;
/// Cells at least this wide have their weight written in them.
const NUMBERED: f64 = 34.0;

pub fn map(surface: &Surface, frame: &Frame, levels: &Levels, palette: &Palette) {
    let figure = levels.figure();
    surface.within(frame.area, || {
        cells(surface, frame, levels, palette);
        if frame.cell_width >= NUMBERED && frame.cell_height >= LINE {
            numbers(surface, frame, figure, palette);
        }
        segment_lines(surface, frame, figure);
    });
    outline(surface, frame);
    labels(surface, frame, figure);
    if figure.role != Role::Difference {
        row_measures(surface, frame, figure);
    }
}

fn cells(surface: &Surface, frame: &Frame, levels: &Levels, palette: &Palette) {
    // The finest level at which no cell is thinner than a pixel, so that none can be skipped.
    let thinnest = frame.cell_width.min(frame.cell_height) * surface.ratio;
    let level = ((1.0 / thinnest).log2().ceil().max(0.0) as usize).min(COARSEST);
    let coarse = |range: Range<usize>| range.start >> level..range.end.div_ceil(1 << level);
    let rows = coarse(frame.visible_rows());
    let columns = coarse(frame.visible_columns());

    let all_cells = levels.cells(level);
    let width = levels.width(level);
    let in_sight = rows.clone().flat_map(|row| &all_cells[row * width..][columns.clone()]);
    let pixels = canvas::opaque(in_sight.map(|&cell| palette.colour(cell)));
    let x = frame.x(columns.start << level);
    let y = frame.y(rows.start << level);
    let area = [x, y, frame.x(columns.end << level) - x, frame.y(rows.end << level) - y];
    surface.stretch(&pixels, columns.len(), area, false);
}

/// Low weights are nearly the page's colour, so the map needs an edge.
fn outline(surface: &Surface, frame: &Frame) {
    let [x, y, width, height] = frame.area;
    surface.pen.set_stroke_style_str("#8888");
    surface.pen.set_line_width(1.0);
    surface.pen.stroke_rect(x - 0.5, y - 0.5, width + 1.0, height + 1.0);
}

fn numbers(surface: &Surface, frame: &Frame, figure: &Figure, palette: &Palette) {
    surface.pen.set_font("11px system-ui, sans-serif");
    for row in frame.visible_rows() {
        for column in frame.visible_columns() {
            let cell = figure.row(row)[column];
            if cell == MASKED || cell.abs() < 0.005 {
                continue;
            }
            let [red, green, blue] = palette.colour(cell).map(f32::from);
            let ink = if 0.25 * red + 0.65 * green + 0.1 * blue > 128.0 { "#000" } else { "#fff" };
            let mut text = format!("{cell:.2}");
            if cell.abs() < 1.0 {
                text = text.replace("0.", ".");
            }
            let centre = (frame.x(column) + frame.cell_width / 2.0, frame.y(row) + frame.cell_height / 2.0);
            surface.write(&text, ink, centre, "center", 0.0);
        }
    }
}

/// Lines between sentence A and sentence B, or between the media and the text.
fn segment_lines(surface: &Surface, frame: &Frame, figure: &Figure) {
    let [x, y, width, height] = frame.area;
    let second_segment = |lines: &[Line]| lines.iter().position(|line| line.token.segment > 0);
    if let Some(row) = second_segment(&figure.queries) {
        surface.fill(&surface.ink.text, [x, frame.y(row) - 0.75, width, 1.5]);
    }
    if let Some(column) = second_segment(&figure.keys) {
        surface.fill(&surface.ink.text, [frame.x(column) - 0.75, y, 1.5, height]);
    }
}

fn shortened(line: &Line) -> String {
    let text = line.label();
    let most = if line.writes.is_some() { 24 } else { 14 };
    let mut width = 0;
    for (end, char) in text.char_indices() {
        width += if char < '\u{2e80}' { 1 } else { 2 };
        if width > most {
            return format!("{}…", &text[..end]);
        }
    }
    text
}

/// The lines that get a label: round times for sound, and as many as fit for everything else.
fn labelled(visible: Range<usize>, cell_size: f64, lines: &[Line]) -> impl Iterator<Item = usize> + use<> {
    let mut step = (LINE / cell_size).ceil() as usize;
    if lines[0].token.kind == Kind::Frame {
        step = [5, 10, 25, 50, 100, 250].into_iter().find(|round| round / 2 >= step).unwrap_or(step);
    }
    (visible.start.next_multiple_of(step)..visible.end).step_by(step)
}

fn labels(surface: &Surface, frame: &Frame, figure: &Figure) {
    let [x, y, width, height] = frame.area;
    let ink = &surface.ink;
    let colour = |line: &Line| match line.token.kind {
        _ if line.fault.is_some() => &ink.error,
        Kind::Special | Kind::Padding => &ink.muted,
        _ => &ink.text,
    };
    for row in labelled(frame.visible_rows(), frame.cell_height, &figure.queries) {
        let line = &figure.queries[row];
        let centre = frame.y(row) + frame.cell_height / 2.0;
        if (y..y + height).contains(&centre) {
            surface.write(&shortened(line), colour(line), (x - 6.0, centre), "right", 0.0);
        }
    }
    // Labels that all fit their columns, as digits and Chinese characters do, need not be turned.
    let all_fit = frame.margins.top - TITLE - 8.0 < frame.cell_width;
    for column in labelled(frame.visible_columns(), frame.cell_width, &figure.keys) {
        let line = &figure.keys[column];
        let centre = frame.x(column) + frame.cell_width / 2.0;
        if !(x..x + width).contains(&centre) {
            continue;
        }
        let text = shortened(line);
        if all_fit {
            surface.write(&text, colour(line), (centre, y - 11.0), "center", 0.0);
        } else if stands_upright(&text) {
            for (place, char) in text.chars().rev().enumerate() {
                surface.write(&char.to_string(), colour(line), (centre, y - 11.0 - 12.0 * place as f64), "center", 0.0);
            }
        } else {
            surface.write(&text, colour(line), (centre, y - 6.0), "left", 90.0);
        }
    }
    let inset = TITLE / 2.0 - 1.0;
    surface.write(t("Keys: what is looked at"), &ink.muted, (x + width / 2.0, inset), "center", 0.0);
    let beside_queries = (x - frame.margins.left + inset, y + height / 2.0);
    surface.write(t("Queries: what is looking"), &ink.muted, beside_queries, "center", 90.0);
}

/// Beside each row: its LSH buckets, its entropy, and a mark if it is faulty.
fn row_measures(surface: &Surface, frame: &Frame, figure: &Figure) {
    let [x, y, width, height] = frame.area;
    let ink = &surface.ink;
    let buckets_left = x + width + 4.0;
    let bars_left = buckets_left + 4.0 + BUCKET * figure.queries[0].buckets.len() as f64;
    let marks_left = bars_left + BAR + 4.0;
    surface.write(t("Entropy"), &ink.muted, (bars_left - 2.0, y - 9.0), "left", 0.0);
    surface.fill(&ink.line, [bars_left, y, BAR, height]);

    let gap = if frame.cell_height > 6.0 { frame.cell_height / 5.0 } else { 0.0 };
    let bar_height = frame.cell_height - 2.0 * gap;
    surface.within([buckets_left, y, surface.width, height], || {
        for row in frame.visible_rows() {
            let line = &figure.queries[row];
            for (round, &bucket) in line.buckets.iter().enumerate() {
                let area = [buckets_left + BUCKET * round as f64, frame.y(row), BUCKET - 1.0, frame.cell_height];
                surface.fill(&hex(series_colour(bucket)), area);
            }
            let top = frame.y(row) + gap;
            if line.fault.is_none() {
                surface.fill(&ink.accent, [bars_left, top, BAR * f64::from(line.entropy.unwrap_or(0.0)), bar_height]);
            } else if frame.cell_height >= LINE {
                surface.write("✕", &ink.error, (marks_left, top + bar_height / 2.0), "left", 0.0);
            } else {
                surface.fill(&ink.error, [marks_left, top, 8.0, bar_height.max(2.0)]);
            }
        }
    });
}

/// Outlines the key that each query of a training task should find.
pub fn right_keys(surface: &Surface, frame: &Frame, figure: &Figure, keys: &[Option<usize>]) {
    surface.within(frame.area, || {
        for (row, line) in figure.queries.iter().enumerate() {
            if let Some(key) = keys.get(line.index).copied().flatten() {
                let [x, y, width, height] = frame.cell(row, line_at(&figure.keys, key));
                surface.frame("#ff7a45", [x + 2.0, y + 2.0, width - 4.0, height - 4.0]);
            }
        }
    });
}

pub fn crosshair(surface: &Surface, frame: &Frame, figure: &Figure, (query, key): (usize, usize)) {
    let [x, y, width, height] = frame.cell(line_at(&figure.queries, query), line_at(&figure.keys, key));
    let [left, top, across, down] = frame.area;
    let label_width = frame.margins.left - TITLE;
    let query_labels = [left - label_width, top, label_width, down];
    let key_labels = [left, TITLE, across, top - TITLE];
    surface.within(query_labels, || surface.fill("#8883", [0.0, y, surface.width, height.max(2.0)]));
    surface.within(key_labels, || surface.fill("#8883", [x, 0.0, width.max(2.0), surface.height]));
    surface.within(frame.area, || {
        // Hairlines along the row and the column, and not a wash over them, which would falsify their colours.
        for edge in [y, y + height - 0.5] {
            surface.fill("#888b", [left, edge, across, 0.5]);
        }
        for edge in [x, x + width - 0.5] {
            surface.fill("#888b", [edge, top, 0.5, down]);
        }
        surface.frame("#fff", [x + 0.5, y + 0.5, width - 1.0, height - 1.0]);
    });
}
