//! "where are blue red green", beside a grid with three coloured squares. Each colour's word must name its place.
//!
//! Places are named as in a spreadsheet: a1 is the top left and d1 the top right.
//! Ids are the places, the colours, and then the question's other words.

use rand::seq::SliceRandom;

use super::{Question, Questions, Sample};
use crate::config::ImageConfig;
use crate::error::Result;
use crate::input::{self, Image};
use crate::kernel::Matrix;
use crate::nn::Sequences;
use crate::nn::random::Generator;

const SIDE: usize = 4;
pub const PATCHES: usize = SIDE * SIDE;
/// Pixels along a patch's edge.
const PATCH: usize = 4;
const COLOURS: [(&str, [u8; 3]); 3] = [("red", [230, 30, 30]), ("green", [30, 200, 30]), ("blue", [30, 60, 230])];
/// Mid-grey is 0 once normalised, so an empty patch is only its position.
const BACKGROUND: [u8; 3] = [128; 3];
const EMPTY: u32 = COLOURS.len() as u32;
const OPENING: [&str; 2] = ["where", "are"];
/// The share of a colour's distance from the background within which a user's patch counts as that colour.
const ALIKE: f32 = 0.4;

pub fn vocabulary() -> Vec<String> {
    let places = (1..=SIDE).flat_map(|row| ('a'..='z').take(SIDE).map(move |col| format!("{col}{row}")));
    places.chain(COLOURS.iter().map(|colour| colour.0).chain(OPENING).map(String::from)).collect()
}

pub fn image_config() -> ImageConfig {
    // Half of ViT's σ, so that a fresh projection makes a colour about as large as a position.
    ImageConfig { std: [0.25; 3], ..ImageConfig::new(SIDE * PATCH, PATCH) }
}

pub fn sequences(items: usize) -> Sequences {
    Sequences { grid: Some(SIDE), ..Sequences::full(items, 1 + PATCHES + OPENING.len() + COLOURS.len()) }
}

/// Asks for every colour: with one answer in each sample, a few hundred steps are often too few.
pub fn draw(generator: &mut Generator) -> Sample {
    let mut picture: Vec<u32> = (0..PATCHES as u32).map(|patch| patch.min(EMPTY)).collect();
    picture.shuffle(generator);
    let opening = (PATCHES as u32 + EMPTY..).take(OPENING.len());
    let mut ids: Vec<u32> = opening.chain((PATCHES as u32..).take(COLOURS.len())).collect();
    ids[OPENING.len()..].shuffle(generator);
    Sample { questions: solve(&picture, &ids), ids, picture }
}

fn solve(picture: &[u32], ids: &[u32]) -> Questions {
    let ask = |id: &u32| {
        let colour = id.checked_sub(PATCHES as u32).filter(|&colour| colour < EMPTY)?;
        let mut places = (0..picture.len()).filter(|&patch| picture[patch] == colour);
        let only = places.next().filter(|_| places.next().is_none());
        Some(only.map(|patch| Question::at(1 + patch, patch as u32)).unwrap_or_default())
    };
    std::iter::repeat_n(None, 1 + picture.len()).chain(ids.iter().map(ask)).collect()
}

/// The questions about a picture that a user gave.
pub fn read(patches: &Matrix, ids: &[u32], media_tokens: usize) -> Questions {
    let fits = |palette: &Palette| media_tokens == 1 + PATCHES && patches.cols == palette.0.cols;
    let Some(palette) = Palette::new().ok().filter(fits) else { return Vec::new() };
    solve(&(0..PATCHES).map(|patch| palette.colour_of(patches.row(patch))).collect::<Vec<_>>(), ids)
}

pub fn paint(picture: &[u32]) -> Image {
    let size = SIDE * PATCH;
    let pixel = |index: usize| {
        let colour = picture[index / size / PATCH * SIDE + index % size / PATCH];
        let [red, green, blue] = COLOURS.get(colour as usize).map_or(BACKGROUND, |colour| colour.1);
        [red, green, blue, u8::MAX]
    };
    Image { data: (0..size * size).flat_map(pixel).collect(), width: size, height: size }
}

/// Row c is a patch of colour c, after the same preprocessing as a user's picture.
#[derive(Debug)]
pub struct Palette(Matrix);

impl Palette {
    pub fn new() -> Result<Self> {
        let picture: Vec<u32> = (0..PATCHES as u32).collect();
        input::patches(&paint(&picture), &image_config()).map(Self)
    }

    pub fn patches(&self, samples: &[Sample]) -> Matrix {
        let mut data = Vec::with_capacity(samples.len() * self.0.data.len());
        for &colour in samples.iter().flat_map(|sample| &sample.picture) {
            data.extend_from_slice(self.0.row(colour as usize));
        }
        Matrix::new(samples.len() * PATCHES, self.0.cols, data)
    }

    fn colour_of(&self, patch: &[f32]) -> u32 {
        let distance = |colour: u32, other: &[f32]| {
            self.0.row(colour as usize).iter().zip(other).map(|(a, b)| (a - b).powi(2)).sum::<f32>().sqrt()
        };
        let alike = |&colour: &u32| distance(colour, patch) < ALIKE * distance(colour, self.0.row(EMPTY as usize));
        (0..EMPTY).find(alike).unwrap_or(EMPTY)
    }
}
