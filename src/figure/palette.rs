//! From a weight to a colour. The page and the exported figures share it.

use std::sync::LazyLock;

use macro_rules_attribute::apply;

use super::{Figure, MASKED, Role, extent};
use crate::config::choice;
use crate::language::t;

/// What the ends of the palette stand for.
#[apply(choice)]
pub enum Scale {
    /// 0 to the map's largest weight, but never so stretched that a flat map shows a pattern. See [`auto_top`].
    Auto,
    /// 0 to the map's largest weight.
    Head,
    /// 0 to 1.
    Fixed,
    /// 1e-4 to 1, by powers of ten.
    Log,
}

/// The colours of weights. Both grow steadily darker or lighter, so they also read in grey and to colour-blind eyes.
#[apply(choice)]
pub enum Colours {
    /// From nearly white to dark blue, and from dark to bright on a dark page.
    Standard,
    Viridis,
}

pub type Rgb = [u8; 3];

/// None of these is in any palette.
const MASKED_AMONG_DARK: Rgb = [148, 152, 160];
const MASKED_AMONG_PALE: Rgb = [204, 207, 214];
pub const NAN_COLOUR: Rgb = [255, 64, 96];

/// For heads drawn together as arcs: Tableau 10, and six more so that sixteen heads each have their own.
pub fn series_colour(index: usize) -> Rgb {
    const MORE: [Rgb; 6] = [[0, 190, 255], [214, 39, 200], [150, 205, 0], [110, 80, 255], [0, 140, 120], [175, 25, 60]];
    let index = index % (colorous::TABLEAU10.len() + MORE.len());
    match colorous::TABLEAU10.get(index) {
        Some(colour) => colour.as_array(),
        None => MORE[index - colorous::TABLEAU10.len()],
    }
}

/// On the automatic scale, a weight gets the strongest colour only if it is this many times the mean.
const TIMES_THE_MEAN: f32 = 12.0;

/// The weight at the end of the automatic scale.
///
/// A flat map's weights are all near their mean, so they get nearly one colour. The mean falls as the input grows, so
/// the small weights of a long input still show. Cells without weight do not count, or a mask would lower it.
pub fn auto_top(cells: &[f32]) -> f32 {
    let mut sum = 0.0_f64;
    let mut count = 0_u32;
    for &cell in cells {
        if cell > 0.0 && cell < f32::INFINITY {
            sum += f64::from(cell);
            count += 1;
        }
    }
    let mean = (sum / f64::from(count.max(1))) as f32;
    (TIMES_THE_MEAN * mean).min(1.0).max(extent(cells))
}

impl Scale {
    /// The weight that is drawn at full strength, in the views that have no choice but to stretch or not.
    pub fn full_weight(self, cells: &[f32]) -> f32 {
        if self == Self::Auto { auto_top(cells) } else { extent(cells) }
    }
}

impl Figure {
    /// The same for a figure, which has both numbers already.
    pub fn full_weight(&self, scale: Scale) -> f32 {
        if scale == Scale::Auto { self.auto_top } else { self.most }
    }
}

const DECADES: f32 = 4.0;
const STEPS: usize = 256;

fn table(gradient: colorous::Gradient) -> [Rgb; STEPS] {
    std::array::from_fn(|step| gradient.eval_rational(step, STEPS).as_array())
}

static STANDARD: LazyLock<[Rgb; STEPS]> = LazyLock::new(|| table(colorous::BLUES));
static STANDARD_ON_DARK: LazyLock<[Rgb; STEPS]> =
    LazyLock::new(|| table_of([[30, 36, 50], [64, 140, 230], [238, 246, 255]]));
static VIRIDIS: LazyLock<[Rgb; STEPS]> = LazyLock::new(|| table(colorous::VIRIDIS));
static DIVERGING: LazyLock<[Rgb; STEPS]> = LazyLock::new(|| table(colorous::RED_BLUE));
static DIVERGING_ON_DARK: LazyLock<[Rgb; STEPS]> =
    LazyLock::new(|| table_of([[255, 118, 100], [38, 42, 52], [100, 185, 255]]));
static HEAT: LazyLock<[Rgb; STEPS]> = LazyLock::new(|| table(colorous::YELLOW_ORANGE_RED));

fn table_of(stops: [Rgb; 3]) -> [Rgb; STEPS] {
    std::array::from_fn(|step| between(stops, step as f32 / (STEPS - 1) as f32))
}

/// The colour on the way through three others, at a `position` from 0 to 1.
pub(super) fn between([first, middle, last]: [Rgb; 3], position: f32) -> Rgb {
    let end = if position < 0.5 { first } else { last };
    let share = (2.0 * position - 1.0).abs();
    std::array::from_fn(|channel| (f32::from(middle[channel]) * (1.0 - share) + f32::from(end[channel]) * share) as u8)
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Palette {
    colours: &'static [Rgb; STEPS],
    pub masked: Rgb,
    log: bool,
    signed: bool,
    top: f32,
    role: Role,
    /// Whether the automatic scale has put the top above every weight.
    is_held_back: bool,
}

impl Palette {
    /// For weights up to `full`, which is what [`Scale::full_weight`] gives.
    pub fn new(scale: Scale, full: f32) -> Self {
        let follows_weights = matches!(scale, Scale::Auto | Scale::Head) && full > 0.0;
        let top = if follows_weights { full } else { full.max(1.0) };
        let log = scale == Scale::Log;
        Self {
            colours: &STANDARD,
            masked: MASKED_AMONG_PALE,
            log,
            signed: false,
            top,
            role: Role::Alone,
            is_held_back: false,
        }
    }

    /// For values from −`most` (red) to `most` (blue).
    pub fn signed(most: f32) -> Self {
        Self { colours: &DIVERGING, signed: true, ..Self::new(Scale::Head, most.max(1e-4)) }
    }

    /// For a figure. A difference is never stretched below the 1e-4 that counts as a mismatch.
    pub fn of(figure: &Figure, scale: Scale) -> Self {
        let full = figure.full_weight(scale);
        let palette = if figure.signed { Self::signed(figure.most) } else { Self::new(scale, full) };
        Self { role: figure.role, is_held_back: full > figure.most, ..palette }
    }

    /// For weights that are laid over a picture: from pale yellow to red.
    pub fn of_overlay(weights: &[f32], scale: Scale) -> Self {
        Self { colours: &HEAT, ..Self::new(scale, scale.full_weight(weights)) }
    }

    /// On a dark page zero is dark too, so that what stands out is what is far from zero.
    pub fn themed(self, choice: Colours, is_dark: bool) -> Self {
        let colours = match (self.signed, choice, is_dark) {
            (true, _, true) => &DIVERGING_ON_DARK,
            (false, Colours::Viridis, _) => &VIRIDIS,
            (false, Colours::Standard, true) => &STANDARD_ON_DARK,
            (_, _, false) => return self,
        };
        Self { colours, masked: MASKED_AMONG_DARK, ..self }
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
            MASKED => self.masked,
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
            value if value.abs() < 0.095 => format!("{value:.3}").trim_end_matches('0').to_owned(),
            value => format!("{value:.2}"),
        })
    }

    /// The scale in words, so that stretched noise is not taken for structure.
    pub fn description(&self) -> &'static str {
        match (self.signed, self.log) {
            _ if self.role == Role::Difference => t("Blue is more in this run, red more in the other"),
            (true, _) => t("Linear scale, centred on 0"),
            (_, true) => t("Log scale"),
            _ if self.role == Role::Compared => t("Linear scale, shared by both runs"),
            _ if self.top == 1.0 => t("Linear scale, fixed from 0 to 1"),
            _ if self.is_held_back => t("Linear scale, to 12 × the mean weight"),
            _ => t("Linear scale, stretched to this map's maximum"),
        }
    }
}

/// "#rrggbb"
pub fn hex([red, green, blue]: Rgb) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}
