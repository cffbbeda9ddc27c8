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
/// The colour of a patch that has only the background.
const EMPTY: u32 = COLOURS.len() as u32;
const FIRST_COLOUR_ID: u32 = PATCHES as u32;
const FIRST_OPENING_ID: u32 = FIRST_COLOUR_ID + COLOURS.len() as u32;
const OPENING: [&str; 2] = ["where", "are"];
/// The share of a colour's distance from the background within which a user's patch counts as that colour.
const ALIKE: f32 = 0.4;

pub fn vocabulary() -> Vec<String> {
    let mut words = Vec::new();
    for row in 1..=SIDE {
        words.extend(('a'..='z').take(SIDE).map(|col| format!("{col}{row}")));
    }
    words.extend(COLOURS.map(|(name, _)| name.to_owned()));
    words.extend(OPENING.map(String::from));
    words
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
    let opening = (FIRST_OPENING_ID..).take(OPENING.len());
    let colours = (FIRST_COLOUR_ID..).take(COLOURS.len());
    let mut ids: Vec<u32> = opening.chain(colours).collect();
    ids[OPENING.len()..].shuffle(generator);
    Sample { questions: solve(&picture, &ids), ids, picture }
}

fn solve(picture: &[u32], ids: &[u32]) -> Questions {
    // Nothing is asked at [CLS] or at a patch.
    let mut questions = vec![None; 1 + picture.len()];
    for id in ids {
        let is_colour = (FIRST_COLOUR_ID..FIRST_OPENING_ID).contains(id);
        questions.push(is_colour.then(|| locate(id - FIRST_COLOUR_ID, picture)));
    }
    questions
}

/// There is an answer only if exactly one patch has the colour.
fn locate(colour: u32, picture: &[u32]) -> Question {
    let patches: Vec<usize> = (0..picture.len()).filter(|&patch| picture[patch] == colour).collect();
    if let [patch] = patches[..] { Question::at(1 + patch, patch as u32) } else { Question::default() }
}

/// The questions about a picture that a user gave.
pub fn read(patches: &Matrix, ids: &[u32], media_tokens: usize) -> Questions {
    let Ok(palette) = Palette::new() else { return Vec::new() };
    if media_tokens != 1 + PATCHES || patches.cols != palette.0.cols {
        return Vec::new();
    }
    let picture: Vec<u32> = (0..PATCHES).map(|patch| palette.colour_of(patches.row(patch))).collect();
    solve(&picture, ids)
}

pub fn paint(picture: &[u32]) -> Image {
    let size = SIDE * PATCH;
    let mut data = Vec::new();
    for y in 0..size {
        for x in 0..size {
            let colour = picture[y / PATCH * SIDE + x / PATCH];
            let [red, green, blue] = COLOURS.get(colour as usize).map_or(BACKGROUND, |&(_, channels)| channels);
            data.extend([red, green, blue, u8::MAX]);
        }
    }
    Image { data, width: size, height: size }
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
        let background = self.0.row(EMPTY as usize);
        let is_alike = |&colour: &u32| {
            let pure = self.0.row(colour as usize);
            distance(pure, patch) < ALIKE * distance(pure, background)
        };
        (0..EMPTY).find(is_alike).unwrap_or(EMPTY)
    }
}

fn distance(a: &[f32], b: &[f32]) -> f32 {
    let squares = a.iter().zip(b).map(|(a, b)| (a - b).powi(2));
    squares.sum::<f32>().sqrt()
}
