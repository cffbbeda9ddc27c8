//! Turns settings into requests, and replies into what is shown.

use std::sync::Arc;
use std::time::Duration;

use attnscope::RunOptions;
use attnscope::internal::worker::events::{Event, Outcome, Reply};
use attnscope::internal::worker::requests::{Against, InputSpec, Request, RunRequest, Source, Subject};
use leptos::prelude::*;

use super::settings::{InputKind, Pattern, Tab, numbers};
use super::{App, Place, Settings, Shown, Thumbnails, link};
use crate::engine::{self, Status};
use crate::{browser, media};

/// Safari throws if the address changes more than 100 times in 30 seconds.
const ADDRESS_DELAY: Duration = Duration::from_millis(350);
const RUN_PLACES: [Place; 3] = [Place::Model, Place::Masks, Place::Input];

type Refusal = (Place, String);

pub fn connect(app: App) {
    engine::start(move |status| on_status(app, status));
    follow_link(app);
    window_event_listener(leptos::ev::hashchange, move |_| follow_link(app));
    let pending = StoredValue::new(false);
    let publish_soon = move || {
        if !pending.try_update_value(|pending| std::mem::replace(pending, true)).unwrap_or(true) {
            let publish = move || {
                pending.set_value(false);
                app.settings.with_untracked(link::publish);
            };
            set_timeout(publish, ADDRESS_DELAY);
        }
    };
    Effect::watch(move || app.settings.track(), move |(), _, _| publish_soon(), false);
    media::offer_samples(app);

    let (request, latest) = (Memo::new(move |_| request(app)), StoredValue::new(0));
    Effect::new(move || match request.get() {
        Ok(Some(request)) => {
            app.running.set(true);
            let subject = request.subject.clone();
            latest.set_value(engine::send(&Request::Run(Box::new(request)), move |reply| {
                on_run(app, &subject, reply.id == latest.get_value(), reply)
            }));
        }
        Ok(None) => {}
        Err(refusal) => untrack(|| refuse(app, refusal)),
    });

    let drawing = Memo::new(move |_| app.drawing());
    Effect::new(move || {
        if let (Some(_), drawing) = (app.shown.get(), drawing.get()) {
            app.ask(Place::View, &Request::Show(drawing), move |event, reply| {
                let Event::Figures(mut figures) = event else { return };
                figures.iter_mut().zip(reply.arrays).for_each(|(figure, cells)| figure.cells = cells);
                if app.figures.try_update(|shown| shown.replace(Arc::new(figures))).flatten().is_none() {
                    set_timeout(browser::keep_offline, Duration::from_secs(1));
                }
            });
        }
    });
}

fn follow_link(app: App) {
    match link::decode(&link::fragment()) {
        Ok(settings) => {
            app.report(Place::Link, None);
            app.settings.set(settings);
            app.hub.follow_link(app);
        }
        Err(cause) => app.report(
            Place::Link,
            Some(format!("This link could not be read, because {cause}. Its settings were not applied.")),
        ),
    }
}

fn on_status(app: App, status: Status) {
    match status {
        Status::Ready(name) => app.engine.set(name),
        Status::Restarted => {
            let lost =
                if app.training.run.with_untracked(Option::is_some) { " The training run was lost." } else { "" };
            app.report(
                Place::Engine,
                Some(format!("The engine stopped, and was started again with your settings.{lost}")),
            );
            app.training.reset(app);
            app.pinned.set(None);
            app.files.restore(app);
            app.hub.restore(app);
            app.revision.update(|revision| *revision += 1);
        }
        Status::Broken(cause) => {
            app.report(Place::Engine, Some(format!("The engine cannot run: {cause}. Reload the page to try again.")))
        }
    }
}

/// `None` while the input is still being fetched or decoded.
fn request(app: App) -> Result<Option<RunRequest>, Refusal> {
    let settings = app.settings.read();
    let fresh = || app.training.source(&settings).unwrap_or_else(|| Source::Fresh(settings.options()));
    let source = match settings.tab {
        Tab::Build => fresh(),
        Tab::Pretrained if app.hub.loaded.with(Option::is_some) => Source::Pretrained,
        Tab::Pretrained => fresh(),
        Tab::Files => app.files.source()?.unwrap_or_else(fresh),
    };
    let own_pattern = settings.pattern == Pattern::Full
        || (settings.pattern_has_weights() && matches!(source, Source::Fresh(_) | Source::Trained { .. }));
    let attention = Some(settings.attention().map_err(|problem| (Place::Masks, problem))?).filter(|_| !own_pattern);
    let input =
        if let Source::Imported(_) = source { Some(InputSpec::Ids(Vec::new())) } else { input(app, &settings)? };
    let against = match source {
        _ if app.pinned.with(Option::is_some) => Some(Against::Pinned),
        Source::Own { .. } => app.files.import_options()?.map(Against::Imported),
        _ => None,
    };
    let (layers, heads) = match source {
        Source::Fresh(_) | Source::Trained { .. } => (settings.layers, settings.heads),
        Source::Pretrained => app.hub.loaded.with(|loaded| {
            loaded.as_ref().map(|loaded| (loaded.1.config.layers, loaded.1.config.heads)).unwrap_or_default()
        }),
        _ => app.files.size(),
    };
    let ablate = settings.silenced().into_iter().filter(|&(layer, head)| layer < layers && head < heads).collect();
    let (padding, causal, options, revision) = (
        settings.padding_in_use(),
        settings.causal,
        RunOptions { ablate, bug: settings.bug, bug_layer: None },
        app.revision.get(),
    );
    Ok(input.map(|input| RunRequest {
        subject: Subject { source, input, padding, causal, attention, options, revision },
        item: settings.item,
        against,
    }))
}

fn input(app: App, settings: &Settings) -> Result<Option<InputSpec>, Refusal> {
    let (at_input, text) = (|problem| (Place::Input, problem), settings.caption.clone());
    Ok(match settings.input {
        InputKind::Text => {
            Some(InputSpec::Text { text: settings.text.clone(), pair: settings.pair.clone().unwrap_or_default() })
        }
        InputKind::Ids => Some(InputSpec::Ids(numbers(&settings.ids).map_err(at_input)?)),
        InputKind::Random => {
            Some(InputSpec::Random { items: settings.batch, tokens: settings.tokens, seed: settings.seed as u64 })
        }
        InputKind::Picture => app.files.picture.with(Option::is_some).then_some(InputSpec::Picture { text }),
        InputKind::Sound => app.files.sound.with(Option::is_some).then_some(InputSpec::Sound { text }),
        InputKind::Vectors => {
            let lengths = app.files.lengths.with(|lengths| numbers(lengths)).map_err(at_input)?;
            Some(InputSpec::Vectors { tokens_first: app.files.tokens_first.get(), lengths })
        }
    })
}

fn on_run(app: App, subject: &Subject, latest: bool, reply: Reply) {
    let mut arrays = reply.arrays.into_iter();
    let mut array = || arrays.next().unwrap_or_default();
    match reply.outcome {
        Outcome::Progress(Event::Layers(grid)) => {
            return app.thumbnails.set(Some(Arc::new(Thumbnails { grid, cells: array() })));
        }
        Outcome::Done(Event::Ran(overview)) => {
            engine::proved_healthy();
            app.thumbnails.set(Some(Arc::new(Thumbnails { grid: overview.grid.clone(), cells: array() })));
            app.shown.set(Some(Arc::new(Shown {
                subject: subject.clone(),
                overview: *overview,
                spectrogram: array(),
            })));
            if latest {
                RUN_PLACES.into_iter().for_each(|place| app.report(place, None));
            }
        }
        Outcome::Failed { code, message } if latest => refuse(app, (place_of(subject, &code, &message), message)),
        _ => {}
    }
    if latest {
        app.running.set(false);
    }
}

/// The control that most likely caused a failed run.
fn place_of(subject: &Subject, code: &str, message: &str) -> Place {
    let mentions = |words: &[&str]| words.iter().any(|word| message.contains(word));
    match code {
        _ if matches!(subject.source, Source::Imported(_)) => Place::Model,
        _ if mentions(&["Linformer", "attention.", "Global position"]) => Place::Masks,
        "invalid-input" => Place::Input,
        "too-large" if mentions(&["text", "tokens", "sound", "pixels", "batch", "This run"]) => Place::Input,
        _ => Place::Model,
    }
}

/// Leaves the last good picture. If there is none, the settings came from a link, and the defaults are drawn instead.
fn refuse(app: App, (place, message): Refusal) {
    if app.shown.with_untracked(Option::is_none)
        && app.settings.with_untracked(|settings| *settings != Settings::default())
    {
        app.report(
            Place::Link,
            Some(format!("This link's settings do not work here, so the page shows its defaults. {message}")),
        );
        return app.settings.set(Settings::default());
    }
    RUN_PLACES.into_iter().for_each(|other| app.report(other, (other == place).then(|| message.clone())));
    app.running.set(false);
}
