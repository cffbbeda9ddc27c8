//! From a weight to a colour. The page and the exported figures share it.

use std::sync::LazyLock;

use super::{Figure, MASKED, Role};
use crate::config::choice;

choice! {
    /// What the ends of the palette stand for.
    Scale {
        /// 0 to the map's largest weight.
        Head = "head",
        /// 0 to 1.
        Fixed = "fixed",
        /// 1e-4 to 1, by powers of ten.
        Log = "log",
    }
}

pub type Rgb = [u8; 3];

/// Neither is in any palette, and both stand out from its dark end, which means zero.
pub const MASKED_COLOUR: Rgb = [148, 152, 160];
pub const NAN_COLOUR: Rgb = [255, 64, 96];
/// For heads drawn together as arcs (Tableau 10).
pub fn series_colour(index: usize) -> Rgb {
    colorous::TABLEAU10[index % colorous::TABLEAU10.len()].as_array()
}

const DECADES: f32 = 4.0;
const STEPS: usize = 256;

fn table(gradient: colorous::Gradient) -> [Rgb; STEPS] {
    std::array::from_fn(|step| gradient.eval_rational(step, STEPS).as_array())
}

static SEQUENTIAL: LazyLock<[Rgb; STEPS]> = LazyLock::new(|| table(colorous::VIRIDIS));
static DIVERGING: LazyLock<[Rgb; STEPS]> = LazyLock::new(|| table(colorous::RED_BLUE));

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Palette {
    colours: &'static [Rgb; STEPS],
    log: bool,
    signed: bool,
    top: f32,
    role: Role,
}

impl Palette {
    /// For weights, the largest of which is `most`.
    pub fn new(scale: Scale, most: f32) -> Self {
        let top = if scale == Scale::Head && most > 0.0 { most } else { most.max(1.0) };
        Self { colours: &SEQUENTIAL, log: scale == Scale::Log, signed: false, top, role: Role::Alone }
    }

    /// For values from −`most` (red) to `most` (blue).
    pub fn signed(most: f32) -> Self {
        Self { colours: &DIVERGING, log: false, signed: true, top: most.max(1e-4), role: Role::Alone }
    }

    /// For a figure. A difference is never stretched below the 1e-4 that counts as a mismatch.
    pub fn of(figure: &Figure, scale: Scale) -> Self {
        let palette = if figure.signed { Self::signed(figure.most) } else { Self::new(scale, figure.most) };
        Self { role: figure.role, ..palette }
    }

    /// Where a value stands between the palette's ends, from 0 to 1.
    #[inline]
    pub fn position(&self, value: f32) -> f32 {
        let ratio = value / self.top;
        let position = match (self.signed, self.log) {
            (true, _) => 0.5 + 0.5 * ratio,
            (_, true) if ratio > 0.0 => 1.0 + ratio.log10() / DECADES,
            _ => ratio,
        };
        position.clamp(0.0, 1.0)
    }

    /// The colour that far between the palette's ends.
    #[inline]
    pub fn at(&self, position: f32) -> Rgb {
        self.colours[(position * (STEPS - 1) as f32 + 0.5) as usize]
    }

    #[inline]
    pub fn colour(&self, value: f32) -> Rgb {
        match value {
            MASKED => MASKED_COLOUR,
            _ if !value.is_finite() => NAN_COLOUR,
            _ => self.at(self.position(value)),
        }
    }

    /// The values at the palette's start, middle and end.
    pub fn ticks(&self) -> [String; 3] {
        let values = match (self.signed, self.log) {
            (true, _) => [-1.0, 0.0, 1.0],
            (_, true) => [10_f32.powf(-DECADES), 10_f32.powf(-DECADES / 2.0), 1.0],
            _ => [0.0, 0.5, 1.0],
        };
        values.map(|share| match share * self.top {
            0.0 => "0".to_owned(),
            value if value.abs() < 0.009_5 => format!("{value:.1e}").replace(".0e", "e"),
            value => format!("{value:.2}"),
        })
    }

    /// The scale in words, so that stretched noise is not taken for structure.
    pub fn description(&self) -> &'static str {
        match (self.signed, self.log) {
            _ if self.role == Role::Difference => "Blue is more in this run, red more in the other",
            (true, _) => "Linear scale, centred on 0",
            (_, true) => "Log scale",
            _ if self.top == 1.0 => "Linear scale, fixed from 0 to 1",
            _ if self.role == Role::Compared => "Linear scale, shared by both runs",
            _ => "Linear scale, stretched to this map's maximum",
        }
    }
}

/// "#rrggbb"
pub fn hex([red, green, blue]: Rgb) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}
