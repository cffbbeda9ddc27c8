//! Sound into a log-mel spectrogram, as Whisper computes it.

use std::f64::consts::PI;

use rustfft::FftPlanner;
use rustfft::num_complex::Complex;

use crate::config::AudioConfig;
use crate::error::{Result, ensure};
use crate::kernel::{Matrix, dot, larger};

/// Samples a second.
pub const RATE: usize = 16_000;
pub const SECONDS: usize = 30;
/// Samples in one frame, and from the start of one frame to the next.
const WINDOW: usize = 400;
const HOP: usize = 160;
/// The frequencies of a frame, from 0 to half the rate.
const BINS: usize = WINDOW / 2 + 1;

/// Mono samples between −1 and 1.
#[derive(Debug, Clone, PartialEq)]
pub struct Audio {
    pub samples: Vec<f32>,
    pub rate: usize,
}

impl Audio {
    /// How many of the encoder's positions the clip covers.
    pub fn positions(&self) -> usize {
        let per_second = (AudioConfig::POSITIONS / SECONDS) as u64;
        (self.samples.len() as u64 * per_second).div_ceil(self.rate as u64) as usize
    }

    /// At 16 kHz, and topped up with silence to 30 seconds.
    fn standard(&self) -> Result<Vec<f32>> {
        let Self { ref samples, rate } = *self;
        ensure!(
            (1000..=384_000).contains(&rate),
            InvalidInput,
            "sampleRate must be from 1000 to 384000, not {rate}.",
            rate
        );
        ensure!(!samples.is_empty(), InvalidInput, "The sound has no samples.");
        ensure!(samples.iter().all(|sample| sample.is_finite()), InvalidInput, "The sound holds NaN or infinity.");
        ensure!(
            samples.len() <= SECONDS * rate,
            TooLarge,
            "The sound lasts {rate:.1} seconds, and the model hears at most {seconds} seconds. Trim it first.",
            rate = (10.0 * samples.len() as f64 / rate as f64).ceil() / 10.0,
            seconds = SECONDS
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
    let mut planner = FftPlanner::new();
    planner.plan_fft_forward(spectrum.len()).process(&mut spectrum);
    // A real sound's negative frequencies mirror the positive ones, so these alone give half of it, in the real part.
    let mut resampled = spectrum;
    resampled.truncate(seconds * rate.min(RATE) / 2);
    resampled.resize(seconds * RATE, Complex::ZERO);
    resampled[0] /= 2.0;
    planner.plan_fft_inverse(resampled.len()).process(&mut resampled);
    let new_length = (samples.len() as u64 * RATE as u64).div_ceil(rate as u64);
    resampled.truncate(new_length as usize);
    resampled.iter().map(|sample| 2.0 * sample.re / (seconds * rate) as f32).collect()
}

/// Slaney's mel scale is linear up to 1 kHz, which is 15 mels. Above, 27 mels multiply the frequency by 6.4.
const MELS_AT_1_KHZ: f64 = 15.0;

fn log_step() -> f64 {
    6.4_f64.ln() / 27.0
}

fn mel_to_hertz(mel: f64) -> f64 {
    if mel < MELS_AT_1_KHZ { mel * 200.0 / 3.0 } else { 1000.0 * ((mel - MELS_AT_1_KHZ) * log_step()).exp() }
}

fn hertz_to_mel(hertz: f64) -> f64 {
    if hertz < 1000.0 { hertz * 3.0 / 200.0 } else { MELS_AT_1_KHZ + (hertz / 1000.0).ln() / log_step() }
}

/// Where a frequency lies in a spectrogram, counted in bands. The centre of the lowest is 0.
pub fn band_of(hertz: f64, bands: usize) -> f64 {
    hertz_to_mel(hertz) / hertz_to_mel(RATE as f64 / 2.0) * (bands + 1) as f64 - 1.0
}

/// Triangular filters of equal area, evenly spaced in mels. [bands, frequencies]
fn mel_filters(bands: usize) -> Matrix {
    let highest_mel = hertz_to_mel(RATE as f64 / 2.0);
    let corner = |index: usize| mel_to_hertz(highest_mel * index as f64 / (bands + 1) as f64);
    Matrix::from_fn(bands, BINS, |band, bin| {
        let [low, centre, high] = [band, band + 1, band + 2].map(corner);
        let hertz = (bin * RATE / WINDOW) as f64;
        let rising = (hertz - low) / (centre - low);
        let falling = (high - hertz) / (high - centre);
        let height = rising.min(falling).max(0.0);
        (height * 2.0 / (high - low)) as f32
    })
}

/// Fades a frame in and out, so that its edges add no frequencies of their own.
fn hann_window() -> Vec<f32> {
    let height = |offset: usize| (PI * offset as f64 / WINDOW as f64).sin().powi(2);
    (0..WINDOW).map(|offset| height(offset) as f32).collect()
}

/// Windows are centred on their frame, and reflected at both ends of the sound.
fn sample_in_frame(samples: &[f32], frame: usize, offset: usize) -> f32 {
    let last = samples.len() - 1;
    let reflected_at_start = (frame * HOP + offset).abs_diff(WINDOW / 2);
    samples[last - last.abs_diff(reflected_at_start)]
}

/// [3000 frames, bands]
pub fn spectrogram(audio: &Audio, config: &AudioConfig) -> Result<Matrix> {
    let samples = audio.standard()?;
    let fft = FftPlanner::new().plan_fft_forward(WINDOW);
    let filters = mel_filters(config.bands);
    let hann = hann_window();
    let mut spectrum = [Complex::ZERO; WINDOW];
    let mut scratch = vec![Complex::ZERO; fft.get_inplace_scratch_len()];
    let mut logs = Matrix::zeros(samples.len() / HOP, config.bands);
    for frame in 0..logs.rows {
        for (offset, value) in spectrum.iter_mut().enumerate() {
            *value = Complex::from(hann[offset] * sample_in_frame(&samples, frame, offset));
        }
        fft.process_with_scratch(&mut spectrum, &mut scratch);
        let power: Vec<f32> = spectrum[..BINS].iter().map(Complex::norm_sqr).collect();
        for (band, log) in logs.row_mut(frame).iter_mut().enumerate() {
            *log = dot(filters.row(band), &power).max(1e-10).log10();
        }
    }
    // Keep the loudest 80 dB, and bring them near the range from −1 to 1.
    let loudest = logs.data.iter().copied().fold(f32::MIN, larger);
    for log in &mut logs.data {
        *log = (log.max(loudest - 8.0) + 4.0) / 4.0;
    }
    Ok(logs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_frequency_axis_points_at_the_band_that_hears_a_frequency_best() {
        for bands in [80, 128] {
            let filters = mel_filters(bands);
            for hertz in [520, 1000, 2000, 4000, 7000] {
                let response = |band: &usize| filters.row(*band)[hertz * WINDOW / RATE];
                let best = (0..bands).max_by(|a, b| response(a).total_cmp(&response(b))).unwrap();
                assert!((band_of(hertz as f64, bands) - best as f64).abs() < 0.55, "{hertz} Hz");
            }
        }
    }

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
