//! Pretrained models: the short list, the download under way, and what the browser has cached.

use attnscope::internal::worker::events::{Event, ModelInfo, Outcome};
use attnscope::internal::worker::requests::Request;
use attnscope::internal::worker::{DEFAULT_ENDPOINT, HubAddress};
use leptos::prelude::*;

use super::settings::{InputKind, Tab};
use super::{App, Place};
use crate::{browser, engine};

pub struct Listed {
    pub repository: &'static str,
    pub name: &'static str,
    pub about: &'static str,
    pub megabytes: u32,
}

const fn listed(repository: &'static str, name: &'static str, about: &'static str, megabytes: u32) -> Listed {
    Listed { repository, name, about, megabytes }
}

pub const MINILM: &Listed = &LIST[0];
pub const LIST: [Listed; 9] = [
    listed("sentence-transformers/all-MiniLM-L6-v2", "MiniLM", "6 layers, sentence embeddings", 91),
    listed("google/bert_uncased_L-2_H-128_A-2", "BERT tiny", "2 layers, the quickest to fetch", 18),
    listed("distilbert/distilbert-base-uncased", "DistilBERT", "6 layers", 268),
    listed("google-bert/bert-base-uncased", "BERT base", "12 layers, as in the papers", 441),
    listed("google-bert/bert-base-chinese", "BERT Chinese", "12 layers, reads 中文", 412),
    listed("FacebookAI/roberta-base", "RoBERTa", "12 layers, byte-level tokens", 500),
    listed("distilbert/distilgpt2", "DistilGPT-2", "6 layers, causal", 354),
    listed("google/vit-base-patch16-224", "ViT", "12 layers, for pictures", 346),
    listed("openai/whisper-tiny", "Whisper tiny", "4 layers, for sound; 151 MB from a host without ranges", 33),
];

#[derive(Clone, PartialEq)]
pub struct Download {
    pub id: u32,
    pub file: String,
    pub loaded: u64,
    pub total: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Hub {
    /// The user's own setting. A link never changes it.
    pub endpoint: RwSignal<String>,
    pub loaded: RwSignal<Option<(HubAddress, ModelInfo)>>,
    pub download: RwSignal<Option<Download>>,
    /// What each cached model's addresses start with, and its size.
    pub cached: RwSignal<Vec<(String, u64)>>,
    /// A model that a link names, waiting for the user's click.
    pub offered: RwSignal<Option<HubAddress>>,
}

impl Hub {
    pub fn new() -> Self {
        let (loaded, download, cached, offered) = Default::default();
        Self { endpoint: browser::remembered("endpoint"), loaded, download, cached, offered }
    }

    pub fn address(self, model: &str) -> attnscope::Result<HubAddress> {
        self.endpoint.with(|endpoint| HubAddress::parse(model, Some(endpoint), None))
    }

    pub fn is_cached(self, address: &HubAddress) -> bool {
        self.cached.with(|cached| cached.iter().any(|model| model.0 == address.url("")))
    }

    /// Shows the Pretrained tab, and fetches a model by its name or address.
    pub fn open(self, app: App, model: &str) {
        app.change(|settings| settings.tab = Tab::Pretrained);
        match untrack(|| self.address(model)) {
            Ok(address)
                if self.loaded.with_untracked(|loaded| loaded.as_ref().is_some_and(|loaded| loaded.0 == address)) =>
            {
                self.adopt(app)
            }
            Ok(address) => self.fetch(app, address),
            Err(error) => app.report(Place::Hub, Some(error.to_string())),
        }
    }

    pub fn fetch(self, app: App, address: HubAddress) {
        app.report(Place::Hub, None);
        self.offered.set(None);
        let id = engine::send(&Request::Download(address.clone()), move |reply| {
            let current = self
                .download
                .with_untracked(|download| download.as_ref().is_some_and(|download| download.id == reply.id));
            match reply.outcome {
                Outcome::Progress(Event::Downloading { file, loaded, total }) if current => {
                    return self.download.set(Some(Download { id: reply.id, file, loaded, total }));
                }
                Outcome::Done(Event::Downloaded(info)) => {
                    self.loaded.set(Some((address.clone(), *info)));
                    self.adopt(app);
                    app.revision.update(|revision| *revision += 1);
                    self.list(app, None, || ());
                }
                Outcome::Failed { message, .. } => app.report(Place::Hub, Some(message)),
                _ => {}
            }
            if current {
                self.download.set(None);
            }
        });
        self.download.set(Some(Download { id, file: String::new(), loaded: 0, total: None }));
    }

    /// Puts the loaded model in the link, and gives it an input that it can take.
    fn adopt(self, app: App) {
        let Some((address, info)) = self.loaded.get_untracked() else { return };
        app.training.give_text_back(app);
        app.change(|settings| {
            let revision = if address.revision == "main" {
                String::new()
            } else {
                format!("/tree/{}", address.revision.replace('/', "%2F"))
            };
            settings.model = address.repository + &revision;
            settings.endpoint = if address.endpoint == DEFAULT_ENDPOINT { String::new() } else { address.endpoint };
        });
        suit_input(app, &info);
    }

    /// Removes a model from the cache if one is given, lists the rest, and then calls `then`.
    pub fn list(self, app: App, remove: Option<String>, then: impl Fn() + 'static) {
        engine::send(
            &Request::Cached { remove },
            app.handler(Place::Export, move |event, _| {
                if let Event::Cached(models) = event {
                    self.cached.set(models);
                    then();
                }
            }),
        );
    }

    /// Opens the link's model at once if that takes no download, and otherwise offers it.
    pub fn follow_link(self, app: App) {
        let (tab, model, endpoint) =
            app.settings.with_untracked(|settings| (settings.tab, settings.model.clone(), settings.endpoint.clone()));
        self.offered.set(None);
        if tab != Tab::Pretrained || model.is_empty() {
            return;
        }
        let endpoint = if endpoint.is_empty() { self.endpoint.get_untracked() } else { endpoint };
        match HubAddress::parse(&model, Some(&endpoint), None) {
            Ok(address) => self.list(app, None, move || match untrack(|| self.is_cached(&address)) {
                true => self.fetch(app, address.clone()),
                false => self.offered.set(Some(address.clone())),
            }),
            Err(error) => app.report(Place::Link, Some(format!("This link's model cannot be opened. {error}"))),
        }
    }

    /// Gives a new worker the model again.
    pub fn restore(self, app: App) {
        self.loaded.set(None);
        self.follow_link(app);
    }
}

/// Changes the kind of input if the model cannot take the present one.
pub fn suit_input(app: App, info: &ModelInfo) {
    let suitable = suitable_inputs(info);
    if app.settings.with_untracked(|settings| !suitable.contains(&settings.input)) {
        app.change(|settings| settings.input = suitable[0]);
    }
}

/// The kinds of input that a model takes, the most natural first.
pub fn suitable_inputs(info: &ModelInfo) -> Vec<InputKind> {
    let (config, extras) = (&info.config, &info.config.extras);
    let kinds = [
        (InputKind::Text, info.reads_text),
        (InputKind::Picture, extras.image.is_some()),
        (InputKind::Sound, extras.audio.is_some()),
        (InputKind::Ids, config.vocab_size > 0),
        (InputKind::Random, true),
        (InputKind::Vectors, true),
    ];
    kinds.iter().filter(|kind| kind.1).map(|kind| kind.0).collect()
}
