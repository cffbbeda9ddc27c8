//! Arcs between two columns of tokens.

use super::{GREY, LINE, MARGIN, Svg, anchored, label_width};
use crate::figure::Figure;
use crate::figure::arcs::{Columns, KEPT_IN_A_CROWD, Sentences, full_weight, is_crowd};
use crate::figure::element::Element;
use crate::figure::palette::{Scale, hex, series_colour};
use crate::language::t;

/// The room between the two columns.
const SPAN: f32 = 220.0;

/// Arcs from queries to keys, a colour for each figure. There must be at least one.
pub fn arcs(figures: &[Figure], sentences: Sentences, scale: Scale, caption: &str) -> String {
    let mut svg = Svg::default();
    let first = &figures[0];
    let columns = Columns::new(first, sentences);
    let left = MARGIN + label_width(&first.queries).max(50.0);
    let right = left + SPAN;
    let middle = left + SPAN / 2.0;
    let top = MARGIN + 3.5 * LINE;
    let y = |place: usize| top + place as f32 * (LINE + 4.0);

    svg.title(MARGIN, if figures.len() == 1 { &first.title } else { t("Several heads") });
    svg.add(anchored(left - 5.0, top - 1.2 * LINE, "end", t("Queries")).with("fill", GREY));
    svg.caption(right + 5.0, top - 1.2 * LINE, t("Keys"));
    for (place, &row) in columns.queries.iter().enumerate() {
        svg.add(anchored(left - 5.0, y(place) + 4.0, "end", first.queries[row].label()));
    }
    for (place, &column) in columns.keys.iter().enumerate() {
        svg.add(anchored(right + 5.0, y(place) + 4.0, "start", first.keys[column].label()));
    }

    let most = full_weight(figures, scale);
    for arc in columns.arcs(figures, 0..columns.queries.len()) {
        let offset = arc.offset(figures.len(), LINE);
        let from = y(arc.from) + offset;
        let to = y(arc.to) + offset;
        let curve = format!("M{left:.1} {from}C{middle:.1} {from} {middle:.1} {to} {right:.1} {to}");
        let colour = hex(series_colour(figures[arc.series].head));
        let opacity = arc.weight / most;
        let path = Element::new("path").with("d", curve).with("fill", "none").with("stroke", colour);
        svg.add(path.with("stroke-width", 2).with("stroke-opacity", format!("{opacity:.3}")));
    }
    svg.grow_to(right + label_width(&first.keys), y(columns.places()));

    for figure in figures {
        svg.rectangle([MARGIN, svg.height - 9.0, 10.0, 10.0], series_colour(figure.head));
        svg.caption(MARGIN + 14.0, svg.height, &figure.title);
    }
    svg.footnote(&t!("A solid line is a weight of {most:.2}. The faintest are left out.", most));
    if is_crowd(figures) {
        svg.footnote(&t!(
            "Each query has only its {kept_in_a_crowd} strongest arcs.",
            kept_in_a_crowd = KEPT_IN_A_CROWD
        ));
    }
    svg.finish(first, caption)
}
