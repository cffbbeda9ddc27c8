//! Pictures and sounds, decoded by the browser. An error follows the file's name.

use attnscope::Image;
pub use attnscope::internal::input::audio::RATE;
use attnscope::internal::input::audio::SECONDS;
use attnscope::internal::language::t;
use leptos::prelude::window;
use web_sys::{AudioBuffer, Blob, ImageBitmap, OfflineAudioContext};

use crate::browser::{Thrown, wait};
use crate::widgets::canvas;

/// Larger photos are shrunk to this first. Models see 224 pixels or so, and the page shows no more than this.
const LONGEST_SIDE: f64 = 1024.0;
/// Thirty seconds take less than this in any format, and decoding an hour would take gigabytes.
const SOUND_BYTES: f64 = 50e6;

pub async fn decode_picture(file: &Blob) -> Result<Image, String> {
    pixels(file).await.map_err(|_| t("this browser cannot decode it as a picture.").into())
}

pub async fn decode_sound(file: &Blob) -> Result<Vec<f32>, String> {
    if file.size() > SOUND_BYTES {
        return Err(t!(
            "it is over 50 MB, and the model hears at most {seconds} seconds. Trim it first.",
            seconds = SECONDS
        ));
    }
    let samples = samples(file).await.map_err(|_| t("this browser cannot decode it as sound."))?;
    if samples.len() > SECONDS * RATE {
        return Err(t!(
            "it lasts {length:.1} seconds, and the model hears at most {seconds} seconds. Trim it first.",
            length = samples.len() as f32 / RATE as f32,
            seconds = SECONDS
        ));
    }
    Ok(samples)
}

/// Upright, since the browser follows EXIF, and on white.
async fn pixels(file: &Blob) -> Thrown<Image> {
    let bitmap: ImageBitmap = wait(window().create_image_bitmap_with_blob(file)?).await?;
    let scale = (LONGEST_SIDE / f64::from(bitmap.width().max(bitmap.height()))).min(1.0);
    let [width, height] = [bitmap.width(), bitmap.height()].map(|side| (f64::from(side) * scale).round().max(1.0));
    let pen = canvas::pen(&canvas::offscreen(width as usize, height as usize));
    js_sys::Reflect::set(&pen, &"imageSmoothingQuality".into(), &"high".into())?;
    pen.set_fill_style_str("#fff");
    pen.fill_rect(0.0, 0.0, width, height);
    pen.draw_image_with_image_bitmap_and_dw_and_dh(&bitmap, 0.0, 0.0, width, height)?;
    bitmap.close();
    let data = pen.get_image_data(0.0, 0.0, width, height)?.data().0;
    Ok(Image { data, width: width as usize, height: height as usize })
}

/// Mono, at 16 kHz: a context decodes to its own rate.
async fn samples(file: &Blob) -> Thrown<Vec<f32>> {
    let context = OfflineAudioContext::new_with_number_of_channels_and_length_and_sample_rate(1, 1, RATE as f32)?;
    let bytes = wait(file.array_buffer()).await?;
    let sound: AudioBuffer = wait(context.decode_audio_data(&bytes)?).await?;
    let channels = sound.number_of_channels();
    let mut mono = vec![0.0; sound.length() as usize];
    for channel in 0..channels {
        for (sum, sample) in mono.iter_mut().zip(sound.get_channel_data(channel)?) {
            *sum += sample / channels as f32;
        }
    }
    Ok(mono)
}
