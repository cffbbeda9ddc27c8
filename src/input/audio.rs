//! Sound into a log-mel spectrogram, as Whisper computes it.

use rustfft::FftDirection;
use rustfft::num_complex::Complex;

use super::fourier::plan;
use crate::config::AudioConfig;
use crate::error::{Result, ensure};
use crate::kernel::Matrix;

/// Samples a second.
pub const RATE: usize = 16_000;
pub const SECONDS: usize = 30;
const WINDOW: usize = 400;
const HOP: usize = 160;

/// Mono samples between −1 and 1.
#[derive(Debug, Clone, PartialEq)]
pub struct Audio {
    pub samples: Vec<f32>,
    pub rate: usize,
}

impl Audio {
    /// How many of the encoder's positions the clip covers.
    pub fn positions(&self) -> usize {
        (self.samples.len() as u64 * (AudioConfig::POSITIONS / SECONDS) as u64).div_ceil(self.rate as u64) as usize
    }

    /// At 16 kHz, and topped up with silence to 30 seconds.
    fn standard(&self) -> Result<Vec<f32>> {
        let Self { ref samples, rate } = *self;
        ensure!((1000..=384_000).contains(&rate), InvalidInput, "sampleRate must be from 1000 to 384000, not {rate}.");
        ensure!(!samples.is_empty(), InvalidInput, "The sound has no samples.");
        ensure!(samples.iter().all(|sample| sample.is_finite()), InvalidInput, "The sound holds NaN or infinity.");
        ensure!(
            samples.len() <= SECONDS * rate,
            TooLarge,
            "The sound lasts {:.1} seconds, and the model hears at most {SECONDS} seconds. Trim it first.",
            samples.len() as f64 / rate as f64
        );
        let mut standard = if rate == RATE { samples.clone() } else { resample(samples, rate) };
        standard.resize(SECONDS * RATE, 0.0);
        Ok(standard)
    }
}

/// Band-limited resampling: the same spectrum, cut or extended to the new rate.
fn resample(samples: &[f32], rate: usize) -> Vec<f32> {
    // Whole seconds make both lengths whole, and at least one of silence keeps the end from wrapping into the start.
    let seconds = samples.len().div_ceil(rate) + 1;
    let mut spectrum: Vec<Complex<f32>> = samples.iter().map(Complex::from).collect();
    spectrum.resize(seconds * rate, Complex::ZERO);
    plan(spectrum.len(), FftDirection::Forward).process(&mut spectrum);
    // A real sound's negative frequencies mirror the positive ones, so these alone give half of it, in the real part.
    let mut resampled = spectrum;
    resampled.truncate(seconds * rate.min(RATE) / 2);
    resampled.resize(seconds * RATE, Complex::ZERO);
    resampled[0] /= 2.0;
    plan(resampled.len(), FftDirection::Inverse).process(&mut resampled);
    resampled.truncate((samples.len() as u64 * RATE as u64).div_ceil(rate as u64) as usize);
    resampled.iter().map(|sample| 2.0 * sample.re / (seconds * rate) as f32).collect()
}

/// Slaney's triangular filters of equal area: linear below 1 kHz, logarithmic above. [bands, frequencies]
fn mel_filters(bands: usize) -> Matrix {
    let step = 6.4_f64.ln() / 27.0;
    let top = 15.0 + (RATE as f64 / 2000.0).ln() / step;
    let edge = |index: usize| match top * index as f64 / (bands + 1) as f64 {
        mel @ ..15.0 => mel * 200.0 / 3.0,
        mel => 1000.0 * ((mel - 15.0) * step).exp(),
    };
    Matrix::from_fn(bands, WINDOW / 2 + 1, |band, bin| {
        let (low, centre, high, hertz) = (edge(band), edge(band + 1), edge(band + 2), (bin * RATE / WINDOW) as f64);
        let height = ((hertz - low) / (centre - low)).min((high - hertz) / (high - centre)).max(0.0);
        (height * 2.0 / (high - low)) as f32
    })
}

/// [3000 frames, bands]
pub fn spectrogram(audio: &Audio, config: &AudioConfig) -> Result<Matrix> {
    let samples = audio.standard()?;
    let (fft, filters) = (plan(WINDOW, FftDirection::Forward), mel_filters(config.bands));
    let hann: Vec<f32> =
        (0..WINDOW).map(|i| (std::f64::consts::PI * i as f64 / WINDOW as f64).sin().powi(2) as f32).collect();
    let (mut window, last) = ([Complex::ZERO; WINDOW], samples.len() - 1);
    let mut scratch = vec![Complex::ZERO; fft.get_inplace_scratch_len()];
    let mut logs = Matrix::zeros(samples.len() / HOP, config.bands);
    for frame in 0..logs.rows {
        for (offset, value) in window.iter_mut().enumerate() {
            // Windows are centred on their frame, and reflected at both ends of the sound.
            let at = (frame * HOP + offset).abs_diff(WINDOW / 2);
            *value = (hann[offset] * samples[last - last.abs_diff(at)]).into();
        }
        fft.process_with_scratch(&mut window, &mut scratch);
        let power: Vec<f32> = window[..=WINDOW / 2].iter().map(Complex::norm_sqr).collect();
        for (band, log) in logs.row_mut(frame).iter_mut().enumerate() {
            *log = crate::kernel::dot(filters.row(band), &power).max(1e-10).log10();
        }
    }
    let floor = logs.data.iter().copied().fold(f32::MIN, f32::max) - 8.0;
    logs.data.iter_mut().for_each(|log| *log = (log.max(floor) + 4.0) / 4.0);
    Ok(logs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tone_is_the_same_at_any_rate() {
        let tone =
            |rate: usize| (0..rate).map(|i| (i as f32 * 440.0 * std::f32::consts::TAU / rate as f32).sin()).collect();
        let expected: Vec<f32> = tone(RATE);
        for rate in [8000, 10_007, 11_025, 44_100, 48_000] {
            let resampled = Audio { samples: tone(rate), rate }.standard().unwrap();
            assert!((1000..15_000).all(|i| (resampled[i] - expected[i]).abs() < 2e-3), "{rate} Hz");
        }
    }
}
