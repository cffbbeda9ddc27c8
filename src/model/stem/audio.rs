//! x = GELU(conv(GELU(conv(spectrogram)))) + position, the second convolution halving the length

use crate::config::{Activation, AudioConfig, Config};
use crate::kernel::{Matrix, activate};
use crate::model::positions::Places;
use crate::nn::{Layout, Linear, Pass};

/// Frames under each convolution.
const WIDTH: usize = 3;

#[derive(Debug)]
pub struct AudioStem {
    first: Linear,
    second: Linear,
    pub places: Places,
}

impl AudioStem {
    pub fn new(layout: &mut Layout, config: &Config, audio: &AudioConfig) -> Self {
        Self {
            first: Linear::new(layout, "audio.first", WIDTH * audio.bands, config.d_model),
            second: Linear::new(layout, "audio.second", WIDTH * config.d_model, config.d_model),
            places: Places::new(layout, "audio", config, AudioConfig::POSITIONS, None),
        }
    }

    pub fn forward(&self, spectrogram: &Matrix, pass: &Pass) -> Matrix {
        let mut x = convolve(&self.second, &convolve(&self.first, spectrogram, 1, pass), 2, pass);
        self.places.forward(&mut x, pass);
        x
    }
}

/// A zero-padded convolution over time is a linear layer on each window, laid out channel by channel.
fn convolve(layer: &Linear, x: &Matrix, stride: usize, pass: &Pass) -> Matrix {
    let windows = Matrix::from_fn(x.rows / stride, WIDTH * x.cols, |row, col| {
        let frame = (row * stride + col % WIDTH).checked_sub(1).filter(|&frame| frame < x.rows);
        frame.map_or(0.0, |frame| x.row(frame)[col / WIDTH])
    });
    let y = layer.forward(&windows, pass.weights);
    let mut activated = Matrix::zeros(y.rows, y.cols);
    activate(Activation::Gelu, &y.data, &mut activated.data);
    activated
}
