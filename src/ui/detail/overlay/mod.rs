//! A picture or a spectrogram, with one query's weights laid over it.

mod picture;
mod sound;
mod spoken;

use std::sync::Arc;

use attnscope::internal::figure::palette::{Colours, Palette, Scale};
use attnscope::internal::figure::{Figure, line_at};
use attnscope::internal::input::seen_shares;
use attnscope::internal::input::token::Kind;
use attnscope::internal::language::{joined, t};
use attnscope::internal::page::{Selection, Shown};
use attnscope::internal::worker::events::Overview;
use attnscope::{Image, SiteKind};
use leptos::html::Canvas;
use leptos::prelude::*;

use crate::app::{App, Hover, SELECTION};
use crate::host;
use crate::widgets::canvas::{self, Surface};
use crate::widgets::{decimal, memo, switch, when};
use spoken::Word;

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
    scale: Scale,
    /// The position in the sequence of the first patch or frame.
    start: usize,
    /// Which of them the query is, if it is one.
    query: Option<usize>,
    /// For speech: every word, and the position of the query.
    spoken: Option<(Vec<Word>, usize)>,
}

impl Weights {
    fn new(figure: &Figure, media: Media, query: usize, scale: Scale) -> Option<Self> {
        let row = figure.row(line_at(&figure.queries, query));
        let cells = figure.keys.iter().zip(row).filter(|(line, _)| line.token.kind == media.token_kind());
        let start = cells.clone().next()?.0.index;
        let values: Vec<f32> = cells.map(|(_, weight)| weight.max(0.0)).collect();
        if matches!(media, Media::Speech { .. }) {
            let chosen = figure.queries[line_at(&figure.queries, query)].index;
            return Some(Self { values, scale, start, query: None, spoken: Some((spoken::words(figure), chosen)) });
        }
        let query = query.checked_sub(start).filter(|&place| place < values.len());
        Some(Self { values, scale, start, query, spoken: None })
    }

    /// The weight of a bar of full height.
    fn full(&self) -> f32 {
        self.scale.full_weight(&self.values)
    }

    fn legend(&self, media: Media) -> String {
        let full = decimal(self.full());
        match media {
            Media::Picture { .. } => {
                let total: f32 = self.values.iter().sum();
                t!("The colours are its weights, which add up to {total:.2} on the picture.", total)
            }
            Media::Sound { .. } => t!("The bars are its weights; one of full height is {full}.", full),
            Media::Speech { .. } => {
                t!(
                    "A word stands amid the weights of the query before it, which writes it. A bar of full height is {full}.",
                    full
                )
            }
        }
    }

    /// The query that an arrow key leads to.
    fn neighbour(&self, media: Media, pressed: &str) -> Option<usize> {
        let row = if let Media::Picture { side } = media { side as isize } else { 1 };
        let step = match pressed {
            "ArrowLeft" => -1,
            "ArrowRight" => 1,
            "ArrowUp" => -row,
            "ArrowDown" => row,
            _ => return None,
        };
        if let Some((words, chosen)) = &self.spoken {
            let place = words.partition_point(|word| word.query < *chosen);
            return Some(words.get(place.saturating_add_signed(step))?.query);
        }
        let Some(place) = self.query else { return Some(self.start) };
        let next = place.checked_add_signed(step).filter(|&next| next < self.values.len());
        Some(self.start + next.unwrap_or(place))
    }
}

pub fn overlay(app: App) -> impl IntoView {
    switch(app.result(Media::of), move |media| media.map(|media| figure(app, media)))
}

fn figure(app: App, media: Media) -> impl IntoView {
    let scale = app.watch_work(|work| work.selection.scale);
    let weights =
        memo(move || app.with_figure(|figure| Weights::new(figure, media, app.focus.get().0, scale.get()))?);
    let background = Memo::new_with_compare(move |_| background(&*app.shown.get()?, media), |_, _| true);
    let element = NodeRef::<Canvas>::new();
    let size = canvas::watch_size(element);
    canvas::paint(app, element, size, move |surface| {
        if let (Some(background), Some(weights)) = (&*background.read(), &*weights.read()) {
            draw(surface, media, background, weights);
        }
    });

    let pointed = move |event: &web_sys::MouseEvent| {
        let point = canvas::pointer(event, element);
        let weights = weights.get_untracked()?;
        if let Media::Picture { side } = media {
            return Some(weights.start + picture::patch_at(point, size.get_untracked(), side)?);
        }
        let frames = weights.values.len();
        let share = (point.0 - sound::FREQUENCIES) / (size.get_untracked().0 - sound::FREQUENCIES);
        let frame = ((share * frames as f64) as usize).min(frames - 1);
        match weights.spoken {
            Some((words, _)) => words.iter().min_by_key(|word| word.frame.abs_diff(frame)).map(|word| word.query),
            None => Some(weights.start + frame),
        }
    };
    let on_move =
        move |event: leptos::ev::PointerEvent| app.point_at(pointed(&event).map(|query| Hover { query, key: None }));
    let on_click = move |event| {
        if let Some(query) = pointed(&event) {
            app.edit(SELECTION, |selection| selection.query = query);
        }
    };
    let on_key = move |event: leptos::ev::KeyboardEvent| {
        if let Some(query) = weights.get_untracked().and_then(|weights| weights.neighbour(media, &event.key())) {
            event.prevent_default();
            app.point_at(None);
            app.edit(SELECTION, |selection| selection.query = query);
        }
    };
    let (class, name, how) = match media {
        Media::Picture { .. } => {
            ("picture", t("The picture, coloured by the chosen query's weights"), t("Click a patch to choose another."))
        }
        Media::Sound { .. } => (
            "sound",
            t("The spectrogram, with the chosen query's weights above it"),
            t("Click a moment to choose another."),
        ),
        Media::Speech { .. } => (
            "sound spoken",
            t("The spectrogram, with each written word above it"),
            t("Click a word to choose another."),
        ),
    };
    let caption = move || {
        let legend = weights.read().as_ref()?.legend(media);
        let query = app.with_figure(|figure| figure.queries[line_at(&figure.queries, app.focus.get().0)].label())?;
        Some(joined([&t!("The query is “{query}”.", query), how, &legend]))
    };
    let played = RwSignal::new(None::<f64>);
    let place = move || format!("{}%", 100.0 * played.get().unwrap_or(0.0));
    let is_sound = !matches!(media, Media::Picture { .. });
    view! {
        <figure class="media">
            <div class="stage">
                <canvas class=class node_ref=element tabindex="0" role="img" aria-label=name aria-describedby="readout"
                    on:pointermove=on_move on:pointerleave=move |_| app.point_at(None) on:click=on_click on:keydown=on_key />
                {when(move || played.read().is_some(), move || view! { <div class="track"><i style:left=place /></div> })}
            </div>
            {is_sound.then(|| sound::player(app, played))}
            <figcaption class="hint">{caption}</figcaption>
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
    let Selection { query, scale, .. } = app.peek(|state| state.shown_work().selection.clone());
    let weights = Weights::new(figure, media, query, scale)?;
    let line = &figure.queries[line_at(&figure.queries, query)];
    let mut caption =
        vec![t!("{title}, query “{label}”", title = figure.title, label = line.label()), weights.legend(media)];
    caption.extend(app.peek(|state| state.has_captions).then(|| shown.name()));

    let height = if matches!(media, Media::Picture { .. }) { WIDTH / 2.0 + picture::LEGEND } else { 280.0 };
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
        let seen = seen_shares(&image, shown.overview.model.as_ref()?.config.inputs.image.as_ref()?);
        return Some(Background { image, seen });
    };
    let values = &shown.spectrogram;
    let frames = values.len() / bands;
    let palette = Palette::new(Scale::Fixed, 1.0).themed(Colours::Viridis, false);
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
        Media::Picture { side } => picture::draw(surface, background, side, weights),
        Media::Sound { .. } | Media::Speech { .. } => sound::draw(surface, &background.image, weights),
    }
}
