//! Line charts, three to a row.

use super::{LINE, MARGIN, Svg, text_width};
use crate::figure::chart::{Chart, HEIGHT, WIDTH};
use crate::figure::element::{Element, svg_text};

const IN_A_ROW: usize = 3;
/// The room for a chart's title and key.
const HEADING: f32 = 3.0 * LINE;

pub fn charts(title: &str, charts: &[Chart], caption: &str) -> String {
    let mut svg = Svg::default();
    for (index, chart) in charts.iter().enumerate() {
        let x = MARGIN + (index % IN_A_ROW) as f32 * (WIDTH + MARGIN);
        let y = MARGIN + (index / IN_A_ROW) as f32 * (HEADING + HEIGHT + MARGIN);
        svg.add(svg_text(x, y + LINE, chart.title).with("font-size", 14).with("font-weight", "bold"));
        let mut left = x;
        for (name, colour) in chart.key() {
            svg.rectangle([left, y + 1.7 * LINE, 10.0, 10.0], colour);
            svg.caption(left + 14.0, y + 1.7 * LINE + 9.0, name);
            left += 20.0 + text_width(name);
        }
        let place = format!("translate({x} {})", y + HEADING);
        svg.add(Element::new("g").with("transform", place).holding([chart.plot()]));
        svg.grow_to(x + WIDTH, y + HEADING + HEIGHT + LINE);
    }
    svg.finish_as(title, caption)
}
