//! A spectrogram with its two axes and one query's weights above it, and the player of its sound.

use attnscope::Image;
use attnscope::internal::input::audio::band_of;
use attnscope::internal::language::t;
use attnscope::internal::page::State;
use leptos::prelude::*;
use web_sys::Url;

use super::{Weights, spoken};
use crate::app::App;
use crate::widgets::canvas::Surface;
use crate::widgets::react;
use crate::{browser, host};

/// The room for the frequencies, to the left. The stylesheet's `.track` leaves the same.
pub const FREQUENCIES: f64 = 44.0;
const TIMES: f64 = 18.0;
const BARS: f64 = 56.0;
const POSITIONS_A_SECOND: f64 = 50.0;

pub fn draw(surface: &Surface, spectrogram: &Image, weights: &Weights) {
    let width = surface.width - FREQUENCIES;
    let step = width / weights.values.len() as f64;
    let bottom = surface.height - TIMES;
    let top = if weights.spoken.is_some() { BARS + spoken::HEIGHT } else { BARS };

    surface.pen.save();
    let _ = surface.pen.translate(FREQUENCIES, 0.0);
    if let Some((words, chosen)) = &weights.spoken {
        spoken::draw(surface, words, *chosen, step, width);
    }
    surface.stretch(&spectrogram.data, spectrogram.width, [0.0, top, width, bottom - top], true);
    let full = weights.full();
    for (position, weight) in weights.values.iter().enumerate() {
        let height = (BARS - 4.0) * f64::from(weight / full);
        surface.fill(&surface.ink.accent, [position as f64 * step, top - 2.0 - height, step.max(1.0), height]);
    }
    if let Some(position) = weights.query {
        surface.fill("#ff7a45", [(position as f64 + 0.5) * step - 1.0, 0.0, 2.0, bottom]);
    }
    surface.pen.set_font("10.5px system-ui, sans-serif");
    surface.write(t("Weight"), &surface.ink.muted, (-4.0, top - BARS / 2.0), "right", 0.0);
    frequency_axis(surface, spectrogram.height, top, bottom);
    time_axis(surface, step * POSITIONS_A_SECOND, width, bottom);
    surface.pen.restore();
}

fn frequency_axis(surface: &Surface, bands: usize, top: f64, bottom: f64) {
    for (hertz, name) in [(300.0, "300 Hz"), (1000.0, "1 kHz"), (2000.0, "2 kHz"), (4000.0, "4 kHz"), (7000.0, "7 kHz")]
    {
        let share = (band_of(hertz, bands) + 0.5) / bands as f64;
        let y = bottom - share * (bottom - top);
        surface.fill(&surface.ink.muted, [-3.0, y - 0.5, 3.0, 1.0]);
        surface.write(name, &surface.ink.muted, (-5.0, y), "right", 0.0);
    }
}

/// `second` is the width of one.
fn time_axis(surface: &Surface, second: f64, width: f64, y: f64) {
    let apart = [0.1, 0.2, 0.5, 1.0, 2.0, 5.0].into_iter().find(|apart| apart * second > 50.0).unwrap_or(10.0);
    let mut time = 0.0;
    while time * second < width - 30.0 {
        surface.fill(&surface.ink.muted, [time * second, y, 1.0, 5.0]);
        surface.write(&format!("{time:.1} s"), &surface.ink.muted, (time * second + 3.0, y + 10.0), "left", 0.0);
        time += apart;
    }
}

/// The browser's own player. While it plays, `played` is the share of the sound that is behind it.
pub fn player(app: App, played: RwSignal<Option<f64>>) -> AnyView {
    let sound = app.watch(State::shown_sound);
    let address = RwSignal::new(None::<String>);
    let release = move || address.try_get_untracked().flatten().map(|old| Url::revoke_object_url(&old));
    react(move || {
        let wanted = sound.get()?;
        leptos::task::spawn_local(async move {
            let file = host::file(wanted.0, &wanted.1).await;
            // The view may be gone by now, or show another sound.
            if sound.try_get_untracked() == Some(Some(wanted)) {
                release();
                address.set(file.and_then(|file| Url::create_object_url_with_blob(&file).ok()));
                played.set(None);
            }
        });
        Some(())
    });
    on_cleanup(move || _ = release());
    let on_time = move |event: web_sys::Event| {
        let player = event_target::<web_sys::Element>(&event);
        let seconds = |name| browser::field(&player, name).as_f64().unwrap_or(0.0);
        let share = seconds("currentTime") / seconds("duration");
        played.try_set((share > 0.0 && share < 1.0).then_some(share));
    };
    view! { <audio controls aria-label=t("Play the sound") src=address on:timeupdate=on_time /> }.into_any()
}
