//! Pictures and sounds, decoded by the browser.

use attnscope::Image;
use attnscope::internal::input::audio::{RATE, SECONDS};
use attnscope::internal::worker::requests::Request;
use leptos::prelude::*;
use leptos::task::spawn_local;
use web_sys::{AudioBuffer, Blob, ImageBitmap, OfflineAudioContext};

use crate::browser::{Thrown, fetch_blob, wait};
use crate::state::settings::{InputKind, Tab};
use crate::state::{App, Place, hub};
use crate::widgets::canvas;

/// Larger photos are shrunk to this first. Models see 224 pixels or so, and the page shows no more than this.
const LONGEST_SIDE: f64 = 1024.0;
/// Thirty seconds take less than this in any format, and decoding an hour would take gigabytes.
const SOUND_BYTES: f64 = 50e6;

/// Fetches the sample when a picture or a sound is asked for and there is none.
pub fn offer_samples(app: App) {
    let input = app.setting(|settings| settings.input);
    Effect::new(move || match input.get() {
        InputKind::Picture if app.files.picture.with_untracked(Option::is_none) => open_sample(app, InputKind::Picture),
        InputKind::Sound if app.files.sound.with_untracked(Option::is_none) => open_sample(app, InputKind::Sound),
        _ => app.report(Place::Media, None),
    });
}

pub fn open_sample(app: App, kind: InputKind) {
    let name = if kind == InputKind::Picture { "samples/cat.jpg" } else { "samples/speech.wav" };
    spawn_local(async move {
        match fetch_blob(name).await {
            Ok(blob) => take(app, kind, name, &blob, false).await,
            Err(_) => app.report(Place::Media, Some("The sample could not be fetched.".into())),
        }
    });
}

pub fn open_picture(app: App, name: String, blob: Blob) {
    spawn_local(async move { take(app, InputKind::Picture, &name, &blob, true).await });
}

pub fn open_sound(app: App, name: String, blob: Blob) {
    spawn_local(async move { take(app, InputKind::Sound, &name, &blob, true).await });
}

async fn take(app: App, kind: InputKind, name: &str, blob: &Blob, own: bool) {
    let undecodable = |what| format!("{name}: this browser cannot decode it as {what}.");
    let result = match kind {
        InputKind::Picture => decode_picture(blob)
            .await
            .map(|image| app.files.set_picture(app, image))
            .map_err(|_| undecodable("a picture")),
        _ if blob.size() > SOUND_BYTES => {
            Err(format!("{name}: it is over 50 MB, and the model hears at most {SECONDS} seconds. Trim it first."))
        }
        _ => decode_sound(blob)
            .await
            .map_err(|_| undecodable("sound"))
            .and_then(|samples| set_sound(app, name, &samples)),
    };
    if result.is_ok() {
        app.files.own_media.set(own);
        // A text model cannot take it, and a fresh one can.
        let model = app.shown.get_untracked().and_then(|shown| shown.overview.model.clone());
        let suits = !own || model.is_some_and(|info| hub::suitable_inputs(&info).contains(&kind));
        app.change(|settings| (settings.input, settings.tab) = (kind, if suits { settings.tab } else { Tab::Build }));
    }
    app.report(Place::Media, result.err());
}

fn set_sound(app: App, name: &str, samples: &[f32]) -> Result<(), String> {
    let seconds = samples.len() as f32 / RATE as f32;
    if samples.len() > SECONDS * RATE {
        return Err(format!(
            "{name}: it lasts {seconds:.1} seconds, and the model hears at most {SECONDS} seconds. Trim it first."
        ));
    }
    app.files.deliver(
        app,
        "sound",
        Request::Sound { rate: RATE },
        Some(("floats", js_sys::Float32Array::from(samples).into())),
    );
    app.files.sound.set(Some(seconds));
    Ok(())
}

/// Upright, since the browser follows EXIF, and on white.
async fn decode_picture(blob: &Blob) -> Thrown<Image> {
    let bitmap: ImageBitmap = wait(window().create_image_bitmap_with_blob(blob)?).await?;
    let scale = (LONGEST_SIDE / f64::from(bitmap.width().max(bitmap.height()))).min(1.0);
    let [width, height] = [bitmap.width(), bitmap.height()].map(|side| (f64::from(side) * scale).round().max(1.0));
    let pen = canvas::pen(&canvas::offscreen(width as usize, height as usize));
    js_sys::Reflect::set(&pen, &"imageSmoothingQuality".into(), &"high".into())?;
    pen.set_fill_style_str("#fff");
    pen.fill_rect(0.0, 0.0, width, height);
    pen.draw_image_with_image_bitmap_and_dw_and_dh(&bitmap, 0.0, 0.0, width, height)?;
    bitmap.close();
    Ok(Image {
        data: pen.get_image_data(0.0, 0.0, width, height)?.data().0,
        width: width as usize,
        height: height as usize,
    })
}

/// Mono, at 16 kHz: a context decodes to its own rate.
async fn decode_sound(blob: &Blob) -> Thrown<Vec<f32>> {
    let context = OfflineAudioContext::new_with_number_of_channels_and_length_and_sample_rate(1, 1, RATE as f32)?;
    let sound: AudioBuffer = wait(context.decode_audio_data(&wait(blob.array_buffer()).await?)?).await?;
    let mut mono = vec![0.0; sound.length() as usize];
    for channel in 0..sound.number_of_channels() {
        mono.iter_mut()
            .zip(sound.get_channel_data(channel)?)
            .for_each(|(sum, sample)| *sum += sample / sound.number_of_channels() as f32);
    }
    Ok(mono)
}
