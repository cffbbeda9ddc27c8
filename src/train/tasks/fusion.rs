//! "colours at b3 a1 d2", beside a grid of coloured squares. Each place's word must answer with that square's colour.
//!
//! Places are named as in a spreadsheet: a1 is the top left and d1 the top right.
//! Ids are the places, the colours, and then the question's other words.

use rand::RngExt;
use rand::seq::SliceRandom;

use super::{Question, Questions, Sample};
use crate::config::ImageConfig;
use crate::error::Result;
use crate::input::{self, Image};
use crate::kernel::Matrix;
use crate::nn::Sequences;
use crate::nn::random::Generator;

const SIDE: usize = 4;
const PATCHES: usize = SIDE * SIDE;
/// Pixels along a patch's edge.
const PATCH: usize = 4;
pub const COLOURS: [(&str, [u8; 3]); 6] = [
    ("red", [220, 40, 40]),
    ("green", [40, 180, 60]),
    ("blue", [40, 80, 220]),
    ("yellow", [240, 210, 40]),
    ("white", [245, 245, 245]),
    ("black", [20, 20, 20]),
];
const OPENING: [&str; 2] = ["colours", "at"];
/// Places in one question. With only one, a batch holds too few answers to learn from in a few hundred steps.
const ASKED: usize = 3;
/// The mean squared distance, in normalised pixels, within which a user's patch counts as a colour.
const ALIKE: f32 = 0.1;

pub fn vocabulary() -> Vec<String> {
    let places = (1..=SIDE).flat_map(|row| ('a'..='z').take(SIDE).map(move |col| format!("{col}{row}")));
    places.chain(COLOURS.iter().map(|colour| colour.0).chain(OPENING).map(String::from)).collect()
}

pub fn image_config() -> ImageConfig {
    ImageConfig::new(SIDE * PATCH, PATCH)
}

pub fn sequences(items: usize) -> Sequences {
    Sequences { grid: Some(SIDE), ..Sequences::full(items, 1 + PATCHES + OPENING.len() + ASKED) }
}

pub fn draw(generator: &mut Generator) -> Sample {
    let picture: Vec<u32> = (0..PATCHES).map(|_| generator.random_range(0..COLOURS.len() as u32)).collect();
    let mut places: Vec<u32> = (0..PATCHES as u32).collect();
    places.shuffle(generator);
    let opening = ((PATCHES + COLOURS.len()) as u32..).take(OPENING.len());
    let ids: Vec<u32> = opening.chain(places.into_iter().take(ASKED)).collect();
    Sample { questions: solve(&ids, |patch| Some(picture[patch])), ids, picture }
}

fn solve(ids: &[u32], colour_of: impl Fn(usize) -> Option<u32>) -> Questions {
    let ask = |&id: &u32| {
        let patch = Some(id as usize).filter(|&patch| patch < PATCHES)?;
        Some(Question { answer: colour_of(patch).map(|colour| PATCHES as u32 + colour), right_key: Some(1 + patch) })
    };
    std::iter::repeat_n(None, 1 + PATCHES).chain(ids.iter().map(ask)).collect()
}

/// The questions about a picture that a user gave.
pub fn read(patches: &Matrix, ids: &[u32], media_tokens: usize) -> Questions {
    let fits = |palette: &Palette| media_tokens == 1 + PATCHES && patches.cols == palette.0.cols;
    let Some(palette) = Palette::new().ok().filter(fits) else { return Vec::new() };
    solve(ids, |patch| palette.colour_of(patches.row(patch)))
}

pub fn paint(picture: &[u32]) -> Image {
    let size = SIDE * PATCH;
    let pixel = |index: usize| {
        let colour = picture[index / size / PATCH * SIDE + index % size / PATCH];
        let [red, green, blue] = COLOURS[colour as usize].1;
        [red, green, blue, u8::MAX]
    };
    Image { data: (0..size * size).flat_map(pixel).collect(), width: size, height: size }
}

/// Row c is a patch of colour c, after the same preprocessing as a user's picture.
#[derive(Debug)]
pub struct Palette(Matrix);

impl Palette {
    pub fn new() -> Result<Self> {
        let picture: Vec<u32> = (0..COLOURS.len() as u32).cycle().take(PATCHES).collect();
        input::patches(&paint(&picture), &image_config()).map(Self)
    }

    pub fn patches(&self, samples: &[Sample]) -> Matrix {
        let mut data = Vec::with_capacity(samples.len() * self.0.data.len());
        for &colour in samples.iter().flat_map(|sample| &sample.picture) {
            data.extend_from_slice(self.0.row(colour as usize));
        }
        Matrix::new(samples.len() * PATCHES, self.0.cols, data)
    }

    fn colour_of(&self, patch: &[f32]) -> Option<u32> {
        let distance =
            |colour: u32| self.0.row(colour as usize).iter().zip(patch).map(|(a, b)| (a - b).powi(2)).sum::<f32>();
        (0..COLOURS.len() as u32).find(|&colour| distance(colour) < ALIKE * patch.len() as f32)
    }
}
