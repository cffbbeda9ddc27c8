//! What the user has brought. The worker holds the contents; the page holds their answers about them.

use std::collections::BTreeMap;
use std::sync::Arc;

use attnscope::internal::checkpoint::{Proposal, Roles};
use attnscope::internal::worker::events::{Event, Opened, OpenedArray, OpenedWeights};
use attnscope::internal::worker::requests::{Request, Shelf, Source};
use attnscope::{Image, ImportOptions, Options};
use leptos::prelude::*;
use wasm_bindgen::JsValue;

use super::hub::suit_input;
use super::settings::{InputKind, Tab, entries};
use super::{App, Place, Slot};
use crate::engine::{self, Attachment};

/// What the user typed about an attention file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AttentionAnswers {
    pub axes: String,
    pub tokens: String,
    /// 1 for a real token and 0 for padding; a line for each item.
    pub mask: String,
    pub causal: bool,
}

/// The request that last filled each shelf, so that a new worker can be given the same.
#[derive(Clone, Copy)]
struct Deliveries(StoredValue<BTreeMap<&'static str, (Request, Attachment)>, LocalStorage>);

impl Default for Deliveries {
    fn default() -> Self {
        Self(StoredValue::new_local(BTreeMap::new()))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Files {
    pub weights: RwSignal<Option<OpenedWeights>>,
    /// The answers to what the weights could not say.
    pub options: RwSignal<Options>,
    pub roles: RwSignal<Option<Roles>>,
    pub roles_confirmed: RwSignal<bool>,

    pub vectors: RwSignal<Option<OpenedArray>>,
    pub tokens_first: RwSignal<bool>,
    pub lengths: RwSignal<String>,

    pub attention: RwSignal<Option<OpenedArray>>,
    pub answers: RwSignal<AttentionAnswers>,
    /// Whether to show the attention file by itself, though there are weights to compare it with.
    pub alone: RwSignal<bool>,

    pub picture: Slot<Image>,
    /// The sound's length in seconds.
    pub sound: RwSignal<Option<f32>>,
    /// Whether the picture or the sound is the user's, which a link cannot carry.
    pub own_media: RwSignal<bool>,
    pub reading: RwSignal<bool>,
    deliveries: Deliveries,
}

type Refusal = (Place, String);

impl Files {
    /// Sends `{ name: File }` to the worker. `answers` apply to any attention among them.
    pub fn open(self, app: App, files: JsValue, shelf: Option<Shelf>, answers: AttentionAnswers) {
        app.change(|settings| settings.tab = Tab::Files);
        self.reading.set(true);
        let (request, attachment) = (Request::Open(shelf), Some(("files", files)));
        let delivery = (request.clone(), attachment.clone());
        let done = app.handler(Place::Files, move |event, _| {
            let Event::Opened(opened) = event else { return };
            let filled = [
                ("weights", opened.weights.is_some()),
                ("vectors", opened.vectors.is_some()),
                ("attention", opened.attention.is_some()),
            ];
            self.deliveries.0.update_value(|deliveries| {
                deliveries.extend(filled.iter().filter(|shelf| shelf.1).map(|shelf| (shelf.0, delivery.clone())))
            });
            self.take(app, *opened, answers.clone());
        });
        engine::send_with(&request, attachment, move |reply| {
            self.reading.set(false);
            done(reply);
        });
    }

    fn take(self, app: App, Opened { weights, vectors, attention }: Opened, answers: AttentionAnswers) {
        if let Some(weights) = weights {
            self.roles.set(weights.proposal.as_ref().map(Proposal::roles));
            self.roles_confirmed.set(false);
            self.options.set(Options::default());
            self.alone.set(false);
            app.training.give_text_back(app);
            match &weights.model {
                Some(info) => suit_input(app, info),
                None => app.change(|settings| settings.input = InputKind::Random),
            }
            self.weights.set(Some(weights));
        }
        if vectors.is_some() {
            self.vectors.set(vectors);
            self.lengths.set(String::new());
            app.change(|settings| settings.input = InputKind::Vectors);
        }
        if attention.is_some() {
            self.attention.set(attention);
            self.answers.set(answers);
        }
        app.revision.update(|revision| *revision += 1);
    }

    /// Gives the worker a picture or a sound.
    pub fn deliver(self, app: App, name: &'static str, request: Request, attachment: Attachment) {
        engine::send_with(&request, attachment.clone(), drop);
        self.deliveries.0.update_value(|deliveries| _ = deliveries.insert(name, (request, attachment)));
        app.revision.update(|revision| *revision += 1);
    }

    pub fn set_picture(self, app: App, image: Image) {
        let request = Request::Picture { width: image.width, height: image.height };
        self.deliver(app, "picture", request, Some(("bytes", js_sys::Uint8Array::from(image.data.as_slice()).into())));
        self.picture.set(Some(Arc::new(image)));
    }

    pub fn restore(self, app: App) {
        for (request, attachment) in self.deliveries.0.get_value().into_values() {
            engine::send_with(&request, attachment, move |_| app.revision.update(|revision| *revision += 1));
        }
    }

    /// What the My files tab shows, if it has enough for anything.
    pub fn source(self) -> Result<Option<Source>, Refusal> {
        let (options, roles) = (self.options.get(), self.roles.get());
        let answered = |weights: &OpenedWeights| {
            (!weights.needs_heads || options.heads.is_some()) && (roles.is_none() || self.roles_confirmed.get())
        };
        let imported = self.import_options()?;
        Ok(match self.weights.with(|weights| weights.as_ref().is_some_and(answered)) {
            true if !(self.alone.get() && imported.is_some()) => Some(Source::Own { options, roles }),
            _ => imported.map(Source::Imported),
        })
    }

    /// The layers and heads of the weights.
    pub fn size(self) -> (usize, usize) {
        let stored = self.weights.with(|weights| Some(weights.as_ref()?.model.as_ref()?.config.clone()));
        stored.map_or((0, 0), |config| {
            (config.layers, self.options.with(|options| options.heads).unwrap_or(config.heads))
        })
    }

    /// `None` if there is no attention file.
    pub fn import_options(self) -> Result<Option<ImportOptions>, Refusal> {
        let answers = self.answers.get();
        let bit = |entry: &str| match entry {
            "1" | "True" | "true" => Ok(1),
            "0" | "False" | "false" => Ok(0),
            _ => Err((Place::Model, format!("The mask takes 1 for a real token and 0 for padding, not “{entry}”."))),
        };
        let rows = answers.mask.split(['\n', ']']).map(|line| entries(line).map(bit).collect::<Result<Vec<u8>, _>>());
        let mask: Vec<Vec<u8>> = rows.filter(|row| !row.as_ref().is_ok_and(Vec::is_empty)).collect::<Result<_, _>>()?;
        // A Python list of strings is valid JSON5.
        let tokens: Vec<String> = json5::from_str(&answers.tokens)
            .unwrap_or_else(|_| answers.tokens.split_whitespace().map(String::from).collect());
        Ok(self.attention.with(Option::is_some).then(|| ImportOptions {
            tokens: Some(tokens).filter(|tokens| !tokens.is_empty()),
            attention_mask: Some(mask).filter(|mask| !mask.is_empty()),
            causal: answers.causal.then_some(true),
            axes: Some(answers.axes.trim().to_uppercase()).filter(|axes| !axes.is_empty()),
            ..ImportOptions::default()
        }))
    }
}
