//! The Q·K table: one query against every key.

use super::{GREY, LINE, MARGIN, Svg, anchored, label, label_width, text_width};
use crate::figure::palette::Palette;
use crate::figure::{Figure, extent};
use crate::language::t;
use crate::trace::query::QueryDetail;

const ROW: f32 = LINE + 4.0;
const STRIP: f32 = 128.0;
const NUMBER: f32 = 64.0;
const GAP: f32 = 12.0;

/// `vectors` are the query, every key, and every key times the query.
pub fn query_table(figure: &Figure, detail: &QueryDetail, vectors: [&[f32]; 3], caption: &str) -> String {
    let [query, keys, products] = vectors;
    let vector_palette = Palette::signed(extent(query).max(extent(keys)));
    let product_palette = Palette::signed(extent(products));
    let keys_left = MARGIN + label_width(&figure.keys).max(text_width(t("Key")) + GAP) + GAP;
    let products_left = keys_left + STRIP + GAP;
    let number_right = |column: usize| products_left + STRIP + NUMBER * (column + 1) as f32;

    let mut svg = Svg::default();
    svg.title(MARGIN, &t!("{title}, query “{query}”", title = figure.title, query = label(&detail.query)));
    let mut y = MARGIN + 2.5 * LINE;
    svg.caption(MARGIN, y, "q");
    strip(&mut svg, keys_left, y, query, &vector_palette);

    y += 1.5 * ROW;
    svg.caption(MARGIN, y, t("Key"));
    svg.caption(keys_left, y, "k");
    svg.caption(products_left, y, "q × k");
    for (column, name) in detail.step_names().iter().enumerate() {
        svg.add(anchored(number_right(column), y, "end", *name).with("fill", GREY));
    }
    for (index, key) in detail.keys.iter().enumerate() {
        y += ROW;
        let dimensions = index * detail.width..(index + 1) * detail.width;
        svg.add(anchored(MARGIN, y, "start", label(&key.token)));
        strip(&mut svg, keys_left, y, &keys[dimensions.clone()], &vector_palette);
        strip(&mut svg, products_left, y, &products[dimensions], &product_palette);
        let numbers = key.steps(|number| format!("{number:.3}"), "−∞");
        for (column, number) in numbers.iter().enumerate() {
            svg.add(anchored(number_right(column), y, "end", number));
        }
    }
    svg.grow_to(number_right(detail.step_names().len() - 1), y + LINE / 2.0);

    let [_, _, vector_end] = vector_palette.ticks();
    let [_, _, product_end] = product_palette.ticks();
    svg.footnote(&t!(
        "Red is below zero and blue above: to ±{vector_end} in q and k, ±{product_end} in their product.",
        vector_end,
        product_end
    ));
    svg.finish(figure, caption)
}

/// A vector as a row of colours, beside text whose baseline is `y`.
fn strip(svg: &mut Svg, left: f32, y: f32, values: &[f32], palette: &Palette) {
    let step = STRIP / values.len() as f32;
    for (index, &value) in values.iter().enumerate() {
        let start = index as f32 * step;
        // Each reaches to the end and is painted over, so that no seams show.
        svg.rectangle([left + start, y - 10.0, STRIP - start, 12.0], palette.colour(value));
    }
}
