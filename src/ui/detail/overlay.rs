//! A picture or a spectrogram, with one query's weights laid over it.

use std::sync::Arc;

use attnscope::internal::figure::palette::{Palette, Scale};
use attnscope::internal::figure::{Figure, extent, label, line_at};
use attnscope::internal::input::seen_shares;
use attnscope::internal::input::token::Kind;
use attnscope::internal::page::Shown;
use attnscope::internal::worker::events::Overview;
use attnscope::{Image, SiteKind};
use leptos::html::Canvas;
use leptos::prelude::*;

use super::spoken::{self, Word};
use crate::app::{App, Hover, SELECTION};
use crate::host;
use crate::widgets::canvas::{self, Surface};
use crate::widgets::{decimal, memo, switch};

#[derive(Clone, Copy, PartialEq)]
pub enum Media {
    /// `side` is the patches along one edge.
    Picture {
        side: usize,
    },
    Sound {
        bands: usize,
    },
    /// A sound as a decoder's cross-attention hears it.
    Speech {
        bands: usize,
    },
}

impl Media {
    pub fn of(overview: &Overview) -> Option<Self> {
        if overview.site == SiteKind::Cross {
            return overview.bands.map(|bands| Self::Speech { bands });
        }
        // Linformer's keys are no part of the input.
        if !overview.is_square {
            return None;
        }
        let picture = overview.side.map(|side| Self::Picture { side });
        picture.or(overview.bands.map(|bands| Self::Sound { bands }))
    }

    fn token_kind(self) -> Kind {
        match self {
            Self::Picture { .. } => Kind::Patch,
            Self::Sound { .. } | Self::Speech { .. } => Kind::Frame,
        }
    }
}

/// One query's weights on the patches or the frames.
#[derive(Clone, PartialEq)]
struct Weights {
    values: Vec<f32>,
    /// The position in the sequence of the first patch or frame.
    start: usize,
    /// Which of them the query is, if it is one.
    query: Option<usize>,
    /// For speech: every word, and the position of the query.
    spoken: Option<(Vec<Word>, usize)>,
}

impl Weights {
    fn new(figure: &Figure, media: Media, query: usize) -> Option<Self> {
        let row = figure.row(line_at(&figure.queries, query));
        let cells = figure.keys.iter().zip(row).filter(|(line, _)| line.token.kind == media.token_kind());
        let start = cells.clone().next()?.0.index;
        let values: Vec<f32> = cells.map(|(_, weight)| weight.max(0.0)).collect();
        if matches!(media, Media::Speech { .. }) {
            let chosen = figure.queries[line_at(&figure.queries, query)].index;
            return Some(Self { values, start, query: None, spoken: Some((spoken::words(figure), chosen)) });
        }
        let query = query.checked_sub(start).filter(|&place| place < values.len());
        Some(Self { values, start, query, spoken: None })
    }

    fn least(&self) -> f32 {
        self.values.iter().copied().fold(1.0, f32::min)
    }

    fn legend(&self, media: Media) -> String {
        let most = decimal(extent(&self.values));
        match media {
            Media::Picture { .. } => {
                format!("Its weights run from {} (dark) to {most} (clear).", decimal(self.least()))
            }
            Media::Sound { .. } => format!("The bars are its weights along the spectrogram; the tallest is {most}."),
            Media::Speech { .. } => {
                format!("Each word stands amid the weights of the query that writes it. The tallest bar is {most}.")
            }
        }
    }
}

pub fn overlay(app: App) -> impl IntoView {
    switch(app.result(Media::of), move |media| media.map(|media| figure(app, media)))
}

fn figure(app: App, media: Media) -> impl IntoView {
    let weights = memo(move || app.with_figure(|figure| Weights::new(figure, media, app.focus.get().0)).flatten());
    let background = Memo::new_with_compare(move |_| background(&*app.shown.get()?, media), |_, _| true);
    let element = NodeRef::<Canvas>::new();
    let size = canvas::watch_size(element);
    canvas::paint(app, element, size, move |surface| {
        if let (Some(background), Some(weights)) = (&*background.read(), &*weights.read()) {
            draw(surface, media, background, weights);
        }
    });

    let pointed = move |event: &web_sys::MouseEvent| {
        let (x, y) = canvas::pointer(event, element);
        let (width, height) = size.get_untracked();
        let weights = weights.get_untracked()?;
        let cell = |share: f64, count: usize| ((share * count as f64) as usize).min(count - 1);
        let place = match media {
            Media::Picture { side } => cell(y / height, side) * side + cell(x / width, side),
            Media::Sound { .. } => cell(x / width, weights.values.len()),
            Media::Speech { .. } => {
                let frame = cell(x / width, weights.values.len());
                let (words, _) = weights.spoken?;
                return words.iter().min_by_key(|word| word.frame.abs_diff(frame)).map(|word| word.query);
            }
        };
        Some(weights.start + place)
    };
    let on_move =
        move |event: leptos::ev::PointerEvent| app.point_at(pointed(&event).map(|query| Hover { query, key: None }));
    let on_click = move |event| {
        if let Some(query) = pointed(&event) {
            app.edit(SELECTION, |selection| selection.query = query);
        }
    };
    let (class, name, invitation) = match media {
        Media::Picture { .. } => ("picture", "The picture, lit by the chosen query's weights", "Point at a patch. "),
        Media::Sound { .. } => {
            ("sound", "The spectrogram, with the chosen query's weights above it", "Point at a moment. ")
        }
        Media::Speech { .. } => {
            ("sound spoken", "The spectrogram, with each written word above it", "Point at a word. ")
        }
    };
    view! {
        <figure class="media">
            <canvas class=class node_ref=element role="img" aria-label=name aria-describedby="readout"
                on:pointermove=on_move on:pointerleave=move |_| app.point_at(None) on:click=on_click />
            <figcaption class="hint">{invitation}{move || weights.read().as_ref().map(|weights| weights.legend(media))}</figcaption>
        </figure>
    }
}

/// Saves the overlay of the selected query, with a caption that says what it is of.
pub fn export(app: App) -> Option<()> {
    const WIDTH: f64 = 560.0;
    const LINE: f64 = 18.0;
    let shown = app.shown.get_untracked()?;
    let drawn = app.drawn.get_untracked()?;
    let figure = drawn.figures.first()?;
    let media = Media::of(&shown.overview)?;
    let query = app.peek(|state| state.shown_work().selection.query);
    let weights = Weights::new(figure, media, query)?;
    let line = &figure.queries[line_at(&figure.queries, query)];
    let caption = [format!("{}, query “{}”", figure.title, label(&line.token)), weights.legend(media), shown.name()];

    let height = if matches!(media, Media::Picture { .. }) { WIDTH } else { 260.0 };
    let (element, mut surface) = Surface::on_paper(WIDTH, height + LINE * (caption.len() + 1) as f64);
    surface.height = height;
    draw(&surface, media, &background(&shown, media)?, &weights);
    surface.pen.set_fill_style_str(&surface.ink.text);
    for (index, text) in caption.iter().enumerate() {
        surface.pen.fill_text_with_max_width(text, 8.0, height + LINE * (index + 1) as f64, WIDTH - 16.0).ok()?;
    }
    leptos::task::spawn_local(host::save_canvas(app, format!("overlay-query-{}.png", line.index), element));
    Some(())
}

/// The picture itself, or the sound's spectrogram as one.
struct Background {
    image: Arc<Image>,
    /// The shares of its width and height that the model sees. An image processor may crop it.
    seen: [f64; 2],
}

fn background(shown: &Shown, media: Media) -> Option<Background> {
    let (Media::Sound { bands } | Media::Speech { bands }) = media else {
        let image = shown.picture.clone()?;
        let seen = seen_shares(&image, shown.overview.model.as_ref()?.config.extras.image.as_ref()?);
        return Some(Background { image, seen });
    };
    let values = &shown.spectrogram;
    let frames = values.len() / bands;
    let palette = Palette::new(Scale::Fixed, 1.0);
    // Whisper keeps eight decades below the loudest value, which its scaling makes a range of 2.
    let loudest = values.iter().copied().fold(f32::MIN, f32::max);
    let mut colours = Vec::with_capacity(values.len());
    for band in (0..bands).rev() {
        for frame in 0..frames {
            colours.push(palette.colour(1.0 + (values[frame * bands + band] - loudest) / 2.0));
        }
    }
    let image = Image { data: canvas::opaque(colours.into_iter()), width: frames, height: bands };
    Some(Background { image: image.into(), seen: [1.0; 2] })
}

fn draw(surface: &Surface, media: Media, background: &Background, weights: &Weights) {
    match media {
        Media::Picture { side } => draw_picture(surface, background, side, weights),
        Media::Sound { .. } | Media::Speech { .. } => draw_sound(surface, &background.image, weights),
    }
}

fn draw_picture(surface: &Surface, Background { image, seen }: &Background, side: usize, weights: &Weights) {
    let whole = [0.0, 0.0, surface.width, surface.height];
    let width = surface.width / seen[0];
    let height = surface.height / seen[1];
    let uncropped = [(surface.width - width) / 2.0, (surface.height - height) / 2.0, width, height];
    surface.fill("#000", whole);
    surface.within(whole, || surface.stretch(&image.data, image.width, uncropped, image.width > 64));
    let least = weights.least();
    let most = extent(&weights.values);
    let shade = |weight: &f32| [12, 6, 32, (215.0 * (most - weight) / (most - least)) as u8];
    let shades: Vec<u8> = weights.values.iter().flat_map(shade).collect();
    surface.stretch(&shades, side, whole, false);
    if let Some(patch) = weights.query {
        let size = surface.width / side as f64;
        surface.frame("#fff", [(patch % side) as f64 * size, (patch / side) as f64 * size, size, size]);
    }
}

fn draw_sound(surface: &Surface, spectrogram: &Image, weights: &Weights) {
    const AXIS: f64 = 18.0;
    const BARS: f64 = 56.0;
    const POSITIONS_A_SECOND: f64 = 50.0;
    let step = surface.width / weights.values.len() as f64;
    let bottom = surface.height - AXIS;
    let mut top = BARS;
    if let Some((words, chosen)) = &weights.spoken {
        spoken::draw(surface, words, *chosen, step);
        top += spoken::HEIGHT;
    }
    surface.stretch(&spectrogram.data, spectrogram.width, [0.0, top, surface.width, bottom - top], true);

    let most = extent(&weights.values);
    for (position, weight) in weights.values.iter().enumerate() {
        let height = (BARS - 4.0) * f64::from(weight / most);
        surface.fill(&surface.ink.accent, [position as f64 * step, top - 2.0 - height, step.max(1.0), height]);
    }
    if let Some(position) = weights.query {
        surface.fill("#ff7a45", [(position as f64 + 0.5) * step - 1.0, 0.0, 2.0, bottom]);
    }

    let second = step * POSITIONS_A_SECOND;
    let apart = [0.1, 0.2, 0.5, 1.0, 2.0, 5.0].into_iter().find(|apart| apart * second > 50.0).unwrap_or(10.0);
    let mut time = 0.0;
    while time * second < surface.width - 30.0 {
        surface.fill(&surface.ink.muted, [time * second, bottom, 1.0, 5.0]);
        surface.write(&format!("{time:.1} s"), &surface.ink.muted, (time * second + 3.0, bottom + 10.0), "left", 0.0);
        time += apart;
    }
}
