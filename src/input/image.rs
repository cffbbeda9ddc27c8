//! A picture into patches.

use rgb::Rgb;

use crate::config::ImageConfig;
use crate::error::{Error, Result, ensure};
use crate::kernel::Matrix;
use crate::limits;

/// A picture as a canvas gives it: red, green, blue and alpha bytes, row by row.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Image {
    pub data: Vec<u8>,
    pub width: usize,
    pub height: usize,
}

/// The picture on white, squeezed to the model's square with an antialiased bilinear filter, as ViT's processor does.
fn resized(image: &Image, size: usize) -> Result<Vec<Rgb<u8>>> {
    let Image { width, height, ref data } = *image;
    let pixels = limits::product(&[width, height]);
    ensure!(
        pixels <= limits::PIXELS,
        TooLarge,
        "{width} × {height} pixels are past the limit of {} million.",
        limits::PIXELS / 1_000_000
    );
    ensure!(
        pixels > 0 && data.len() as u64 == 4 * pixels,
        InvalidInput,
        "A picture of {width} × {height} pixels needs four bytes (RGBA) for each, and at least one pixel; this has {} bytes.",
        data.len()
    );
    // The filter's own working space is three floats for each source row at the new width.
    limits::reserve("This picture", 3 * pixels + limits::product(&[12, size, height]), limits::WORKING_BYTES)?;
    let on_white = |&[red, green, blue, alpha]: &[u8; 4]| {
        Rgb::from([red, green, blue].map(|value| 255 - ((u32::from(255 - value) * u32::from(alpha) + 127) / 255) as u8))
    };
    let source: Vec<Rgb<u8>> = data.as_chunks().0.iter().map(on_white).collect();
    if (width, height) == (size, size) {
        return Ok(source);
    }
    let mut target = vec![Rgb::default(); size * size];
    resize::new(width, height, size, size, resize::Pixel::RGB8, resize::Type::Triangle)
        .and_then(|mut resizer| resizer.resize(&source, &mut target))
        .map_err(|error| Error::InvalidInput(format!("The picture cannot be resized: {error}")))?;
    Ok(target)
}

/// [patches, 3 · patch²], each patch channel by channel, as a convolution's weights are laid out.
pub fn patches(image: &Image, config: &ImageConfig) -> Result<Matrix> {
    let pixels = resized(image, config.size)?;
    let (side, patch) = (config.side(), config.patch);
    Ok(Matrix::from_fn(side * side, 3 * patch * patch, |index, cell| {
        let (channel, y, x) = (cell / (patch * patch), cell / patch % patch, cell % patch);
        let pixel: [u8; 3] = pixels[(index / side * patch + y) * config.size + index % side * patch + x].into();
        (f32::from(pixel[channel]) / 255.0 - config.mean[channel]) / config.std[channel]
    }))
}
