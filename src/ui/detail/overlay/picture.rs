//! A picture as it is, and beside it the same in grey under one query's weights in colour.

use attnscope::internal::figure::palette::Palette;
use attnscope::internal::language::t;

use super::{Background, Weights};
use crate::widgets::canvas::Surface;

const GAP: f64 = 10.0;
/// The room under the pictures.
pub const LEGEND: f64 = 36.0;
/// How much of the picture the faintest and the strongest weight cover.
const COVER: (f32, f32) = (0.1, 0.9);

/// Where the picture and the overlay stand on a canvas of this size. Both are square.
pub fn panes(width: f64, height: f64) -> [[f64; 4]; 2] {
    let edge = ((width - GAP) / 2.0).min(height - LEGEND).floor();
    let middle = (width / 2.0).round();
    [[middle - GAP / 2.0 - edge, 0.0, edge, edge], [middle + GAP / 2.0, 0.0, edge, edge]]
}

/// The patch under a point of either pane.
pub fn patch_at((x, y): (f64, f64), (width, height): (f64, f64), side: usize) -> Option<usize> {
    let is_inside = |&[left, _, edge, _]: &[f64; 4]| (left..left + edge).contains(&x) && (0.0..edge).contains(&y);
    let [left, _, edge, _] = panes(width, height).into_iter().find(is_inside)?;
    let cell = |offset: f64| (offset / edge * side as f64) as usize;
    Some(cell(y) * side + cell(x - left))
}

pub fn draw(surface: &Surface, background: &Background, side: usize, weights: &Weights) {
    let [plain, covered] = panes(surface.width, surface.height);
    for pane in [plain, covered] {
        draw_picture(surface, background, pane);
    }
    // Without colours of its own, and paler, the picture cannot be taken for a weight.
    let _ = surface.pen.set_global_composite_operation("saturation");
    surface.fill("#888", covered);
    let _ = surface.pen.set_global_composite_operation("source-over");
    surface.fill("#fff5", covered);

    let palette = Palette::of_overlay(&weights.values, weights.scale);
    let pixels: Vec<u8> = weights.values.iter().flat_map(|&weight| tint(&palette, palette.position(weight))).collect();
    surface.stretch(&pixels, side, covered, false);
    legend(surface, &palette, covered);

    let [left, _, edge, _] = plain;
    surface.write(t("What the model sees"), &surface.ink.muted, (left, edge + 12.0), "left", 0.0);
    if let Some(patch) = weights.query {
        let size = edge / side as f64;
        for [left, ..] in [plain, covered] {
            surface.frame("#4df", [left + (patch % side) as f64 * size, (patch / side) as f64 * size, size, size]);
        }
    }
}

fn draw_picture(surface: &Surface, Background { image, seen }: &Background, pane: [f64; 4]) {
    let [left, _, edge, _] = pane;
    let width = edge / seen[0];
    let height = edge / seen[1];
    let uncropped = [left + (edge - width) / 2.0, (edge - height) / 2.0, width, height];
    surface.fill("#000", pane);
    surface.within(pane, || surface.stretch(&image.data, image.width, uncropped, image.width > 64));
}

/// RGBA
fn tint(palette: &Palette, position: f32) -> [u8; 4] {
    let [red, green, blue] = palette.at(position);
    let cover = COVER.0 + (COVER.1 - COVER.0) * position.sqrt();
    [red, green, blue, (255.0 * cover) as u8]
}

/// Under a pane: the tints as they look on the picture's middle grey.
fn legend(surface: &Surface, palette: &Palette, [left, _, edge, _]: [f64; 4]) {
    const STEPS: usize = 64;
    let bar = [left, edge + 6.0, edge, 12.0];
    let pixels: Vec<u8> = (0..STEPS).flat_map(|step| tint(palette, step as f32 / (STEPS - 1) as f32)).collect();
    surface.fill("#b4b4b4", bar);
    surface.stretch(&pixels, STEPS, bar, false);
    for ((share, align), tick) in [(0.0, "left"), (0.5, "center"), (1.0, "right")].into_iter().zip(palette.ticks()) {
        surface.write(&tick, &surface.ink.muted, (left + share * edge, edge + 28.0), align, 0.0);
    }
}
