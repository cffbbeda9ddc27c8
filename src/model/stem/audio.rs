//! x = GELU(conv(GELU(conv(spectrogram)))) + position, the second convolution halving the length

use crate::config::{Activation, AudioConfig, Config};
use crate::kernel::{Matrix, activate};
use crate::model::positions::PositionTable;
use crate::nn::{Layout, Linear, Pass};

/// Frames under each convolution.
const WIDTH: usize = 3;

#[derive(Debug)]
pub struct AudioStem {
    first: Linear,
    second: Linear,
    pub positions: PositionTable,
}

impl AudioStem {
    pub fn new(layout: &mut Layout, config: &Config, audio: &AudioConfig) -> Self {
        Self {
            first: Linear::new(layout, "audio.first", WIDTH * audio.bands, config.d_model),
            second: Linear::new(layout, "audio.second", WIDTH * config.d_model, config.d_model),
            positions: PositionTable::new(layout, "audio", config, AudioConfig::POSITIONS, None),
        }
    }

    pub fn forward(&self, spectrogram: &Matrix, pass: &Pass) -> Matrix {
        let hidden = convolve(&self.first, spectrogram, 1, pass);
        let mut x = convolve(&self.second, &hidden, 2, pass);
        self.positions.forward(&mut x, pass);
        x
    }
}

/// A zero-padded convolution over time is a linear layer on each window, laid out channel by channel.
fn convolve(layer: &Linear, x: &Matrix, stride: usize, pass: &Pass) -> Matrix {
    let windows = Matrix::from_fn(x.rows / stride, WIDTH * x.cols, |row, col| {
        let channel = col / WIDTH;
        // The window starts one frame before its centre.
        match (row * stride + col % WIDTH).checked_sub(1) {
            Some(frame) if frame < x.rows => x.row(frame)[channel],
            _ => 0.0,
        }
    });
    let y = layer.forward(&windows, pass.weights);
    let mut activated = Matrix::zeros(y.rows, y.cols);
    activate(Activation::Gelu, &y.data, &mut activated.data);
    activated
}
