//! A picture into patches.

use super::resample::{self, Axis, Pixel};
use crate::config::{ImageConfig, ImageProcessor, Resize};
use crate::error::{Result, ensure};
use crate::kernel::Matrix;
use crate::language::t;
use crate::limits;

/// A picture as a canvas gives it: red, green, blue and alpha bytes, row by row.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Image {
    pub data: Vec<u8>,
    pub width: usize,
    pub height: usize,
}

/// [patches, 3 · patch²], each patch channel by channel, as a convolution's weights are laid out.
pub fn patches(image: &Image, config: &ImageConfig) -> Result<Matrix> {
    check(image)?;
    let processor = config.processor.unwrap_or(ImageProcessor::plain(config.size));
    let square = processed(image, processor, config.size)?;
    let side = config.side();
    let patch = config.patch;
    Ok(Matrix::from_fn(side * side, 3 * patch * patch, |index, cell| {
        let channel = cell / (patch * patch);
        let y = index / side * patch + cell / patch % patch;
        let x = index % side * patch + cell % patch;
        let brightness = f32::from(square[y * config.size + x][channel]) / 255.0;
        (brightness - config.mean[channel]) / config.std[channel]
    }))
}

/// The shares of a picture's width and height that the model sees, about its centre. Past 1 it sees black.
pub fn seen_shares(image: &Image, config: &ImageConfig) -> [f64; 2] {
    let processor = config.processor.unwrap_or(ImageProcessor::plain(config.size));
    resized_size(image, processor.resize).map(|length| config.size as f64 / length as f64)
}

fn check(image: &Image) -> Result<()> {
    let Image { width, height, ref data } = *image;
    let pixels = limits::product(&[width, height]);
    ensure!(
        pixels <= limits::PIXELS,
        TooLarge,
        "{width} × {height} pixels are past the limit of {limit} million.",
        width,
        height,
        limit = limits::PIXELS / 1_000_000
    );
    ensure!(
        pixels > 0 && data.len() as u64 == 4 * pixels,
        InvalidInput,
        "A picture of {width} × {height} pixels needs four bytes (RGBA) for each, and at least one pixel; this has {count} bytes.",
        width,
        height,
        count = data.len()
    );
    Ok(())
}

/// The picture laid over white, if there is room for it and for `more_bytes` of resizing.
fn on_white(image: &Image, more_bytes: u64) -> Result<Vec<Pixel>> {
    let bytes = limits::product(&[3, image.width, image.height]);
    limits::reserve(t("This picture"), bytes + more_bytes, limits::WORKING_BYTES)?;
    let blend = |value: u8, alpha: u8| {
        let darkness = u32::from(255 - value) * u32::from(alpha);
        255 - ((darkness + 127) / 255) as u8
    };
    let (pixels, _) = image.data.as_chunks();
    Ok(pixels.iter().map(|&[red, green, blue, alpha]| [red, green, blue].map(|value| blend(value, alpha))).collect())
}

/// The model's square, as its image processor makes it.
fn processed(image: &Image, processor: ImageProcessor, size: usize) -> Result<Vec<Pixel>> {
    let [width, height] = resized_size(image, processor.resize);
    ensure!(
        processor.crop || [width, height] == [size as u64; 2],
        InvalidInput,
        "This model's image processor makes {width} × {height} pixels of this picture and does not crop, but the model takes {size} × {size}.",
        width,
        height,
        size
    );
    ensure!(
        width.saturating_mul(height) <= limits::PIXELS,
        TooLarge,
        "This model would resize the picture to {width} × {height} pixels, past the limit of {limit} million.",
        width,
        height,
        limit = limits::PIXELS / 1_000_000
    );
    let across = Axis { source: image.width, resized: width, window: size };
    let down = Axis { source: image.height, resized: height, window: size };
    let source = on_white(image, resample::working_bytes(across, down))?;
    Ok(resample::resize(&source, across, down, processor.filter))
}

/// The width and the height.
fn resized_size(image: &Image, resize: Resize) -> [u64; 2] {
    let original = [image.width as u64, image.height as u64];
    match resize {
        Resize::None => original,
        Resize::Exactly { width, height } => [width as u64, height as u64],
        Resize::ShortestEdge(edge) => {
            let shortest = image.width.min(image.height) as u64;
            original.map(|length| length * edge as u64 / shortest)
        }
    }
}
