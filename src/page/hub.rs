//! Pretrained models: the one in use, the download under way, and what the browser has cached.

use super::link::Link;
use super::outbox::Purpose;
use super::{Input, InputKind, MINILM, Origin, Place, ReadAs, State, Tab, Workspace};
use crate::language::t;
use crate::worker::events::{Event, ModelInfo, Outcome, Reply};
use crate::worker::requests::{Key, Request};
use crate::worker::{CachedModel, Fetched, FetchedFrom, HubAddress};

#[derive(Debug, Clone, PartialEq)]
pub struct HubModel {
    pub key: Key,
    pub address: HubAddress,
    pub info: ModelInfo,
    /// How it arrived in this visit. `None` from a reload until the engine has it again.
    pub(super) fetched: Option<Fetched>,
}

/// A model that is wanted and has not arrived. Until it does, the tab keeps the one that it has.
#[derive(Debug, Clone, PartialEq)]
pub struct Choice {
    key: Key,
    pub address: HubAddress,
    /// Whether the user asked for it with a click. A link alone never starts a download.
    agreed: bool,
    /// The link that named it, whose settings are for this model and no other.
    pub(super) link: Option<Box<Link>>,
    pub download: Download,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Download {
    /// Empty until the first bytes come.
    pub file: String,
    pub loaded: u64,
    pub total: Option<u64>,
    /// After a failure, the seconds until the next try.
    pub wait: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct PretrainedTab {
    pub model: Option<HubModel>,
    pub choice: Option<Choice>,
    pub work: Workspace,
    /// Whether it has ever had a model, and so a workspace of its own.
    pub(super) used: bool,
}

impl PretrainedTab {
    pub(super) fn keys(&self) -> impl Iterator<Item = Key> {
        let model = self.model.as_ref().map(|model| model.key);
        model.into_iter().chain(self.choice.as_ref().map(|choice| choice.key))
    }

    pub(super) fn forget(&mut self, key: Key) {
        self.model.take_if(|model| model.key == key);
        self.choice.take_if(|choice| choice.key == key);
    }

    /// Changes what the model in use cannot take.
    pub(super) fn suit_work(&mut self) {
        if let Some(model) = &self.model {
            self.work.suit(Some(&model.info));
        }
    }

    fn has(&self, address: &HubAddress) -> bool {
        self.model.as_ref().is_some_and(|model| model.address == *address)
    }

    /// The model in use, if it is a cached copy and the host has other files now.
    pub fn outdated(&self) -> Option<&HubAddress> {
        let model = self.model.as_ref()?;
        (model.fetched?.source == FetchedFrom::CacheOutdated).then_some(&model.address)
    }
}

impl State {
    /// Where a model is, under the user's endpoint.
    pub fn hub_address(&self, name: &str) -> Result<HubAddress, String> {
        HubAddress::parse(name, Some(&self.endpoint), None).map_err(|error| error.to_string())
    }

    /// The host that the user's endpoint names.
    pub fn hub_host(&self) -> String {
        self.hub_address(MINILM.repository).map_or(t("the Hub").to_owned(), |address| address.host().to_owned())
    }

    /// Whether the model in use will be there after a reload. `None` until that is known.
    pub fn about_model_copy(&self) -> Option<String> {
        let model = self.tabs.pretrained.model.as_ref()?;
        let name = model.address.name();
        let is_kept = self.is_cached(&model.address)?;
        Some(match model.fetched?.source {
            _ if !is_kept => {
                t!("{name} is not kept in this browser, so after a reload it must be downloaded again.", name)
            }
            FetchedFrom::Host | FetchedFrom::Cache => t!("{name} is kept in this browser.", name),
            FetchedFrom::CacheUnchecked => {
                t!("{name} is kept in this browser. The host could not be asked for a newer one.", name)
            }
            FetchedFrom::CacheOutdated => t!("{name} is kept in this browser, but the host has a newer one.", name),
        })
    }

    pub fn cached_models(&self) -> &[CachedModel] {
        self.cached.as_deref().unwrap_or_default()
    }

    /// `None` while the cache is being listed.
    pub fn is_cached(&self, address: &HubAddress) -> Option<bool> {
        Some(self.cached.as_ref()?.iter().any(|model| model.address.url("") == address.url("")))
    }

    /// The model that a link names, if it waits for the user's click.
    pub fn offer(&self) -> Option<&HubAddress> {
        let choice = self.tabs.pretrained.choice.as_ref()?;
        let waits = !choice.agreed && self.is_cached(&choice.address) == Some(false);
        (waits && self.tabs.chosen == Tab::Pretrained).then_some(&choice.address)
    }

    /// The model that is being fetched.
    pub fn downloading(&self) -> Option<&Choice> {
        let choice = self.tabs.pretrained.choice.as_ref()?;
        (choice.agreed || self.outbox.is_pending(Purpose::Load(choice.key))).then_some(choice)
    }

    pub(super) fn choose_model(&mut self, name: &str) {
        self.tabs.chosen = Tab::Pretrained;
        match self.hub_address(name) {
            Ok(address) => self.open_model(address),
            Err(message) => self.report(Place::Hub, message),
        }
    }

    pub(super) fn open_model(&mut self, address: HubAddress) {
        self.tabs.chosen = Tab::Pretrained;
        self.dismiss(Place::Hub);
        self.want_model(address, true, None);
    }

    pub(super) fn try_model(&mut self, name: &str) {
        let Input { text, one_text, pair, paired, .. } = self.tabs.input().clone();
        let input = &mut self.tabs.pretrained.work.input;
        *input = Input { kind: InputKind::Text, text, one_text, pair, paired, ..input.clone() };
        // The model that is there stays until the new one has come, and may not read text.
        self.tabs.pretrained.suit_work();
        self.choose_model(name);
    }

    pub(super) fn accept_offer(&mut self) {
        if let Some(choice) = &mut self.tabs.pretrained.choice {
            choice.agreed = true;
        }
    }

    /// Replaces any earlier choice, whose download then stops since nothing refers to it.
    pub(super) fn want_model(&mut self, address: HubAddress, agreed: bool, link: Option<Box<Link>>) {
        let earlier = self.tabs.pretrained.choice.take().filter(|choice| choice.address == address);
        let tab = &self.tabs.pretrained;
        let is_in_engine = tab.model.as_ref().is_some_and(|model| self.assets.is_in_engine(model.key));
        // A click is leave to download, which the model in use may need after a reload or to be brought up to date.
        let needs_fetching = agreed && (!is_in_engine || tab.outdated().is_some());
        if tab.has(&address) && !needs_fetching {
            if let Some(link) = link {
                self.apply_to_pretrained(&link);
            }
        } else if let Some(earlier) = earlier {
            let agreed = agreed || earlier.agreed;
            self.tabs.pretrained.choice = Some(Choice { agreed, link: link.or(earlier.link), ..earlier });
        } else {
            let key = self.assets.create(Origin::Hub(address.clone()), ReadAs::Files(None));
            self.tabs.pretrained.choice = Some(Choice { key, address, agreed, link, download: Download::default() });
        }
    }

    pub(super) fn sync_hub(&mut self) {
        if self.tabs.chosen == Tab::Pretrained {
            self.need_cached_list();
        }
        let Some(choice) = self.tabs.pretrained.choice.clone() else { return };
        if choice.agreed || self.is_cached(&choice.address) == Some(true) {
            self.download(choice.key, choice.address, choice.agreed);
        }
    }

    /// Gives the engine a model that it has had before, as after a reload, if that takes no download.
    pub(super) fn load_cached_model(&mut self, key: Key, address: HubAddress) {
        self.need_cached_list();
        match self.is_cached(&address) {
            None => {}
            Some(true) => self.download(key, address, false),
            Some(false) => {
                let offer = self.tabs.pretrained.has(&address) && self.tabs.pretrained.choice.is_none();
                let link = Box::new(self.link_of(Tab::Pretrained));
                self.forget_asset(key);
                if offer {
                    self.want_model(address, false, Some(link));
                }
            }
        }
    }

    /// The engine fetches one model at a time, so this waits for any other.
    fn download(&mut self, key: Key, address: HubAddress, may_download: bool) {
        let is_model = |key| self.assets.all.get(&key).is_some_and(|asset| matches!(asset.origin, Origin::Hub(_)));
        if !self.outbox.any_pending(|purpose| matches!(purpose, Purpose::Load(other) if is_model(other))) {
            self.outbox.send(Purpose::Load(key), Request::Download { key, address, may_download });
        }
    }

    pub(super) fn on_download_progress(&mut self, key: Key, event: Event) {
        if let Event::Downloading { file, loaded, total, wait } = event
            && let Some(choice) = &mut self.tabs.pretrained.choice
            && choice.key == key
        {
            choice.download = Download { file, loaded, total, wait };
        }
    }

    pub(super) fn on_downloaded(&mut self, key: Key, info: ModelInfo, fetched: Fetched) {
        for tabs in self.all_tabs_mut() {
            if let Some(model) = tabs.pretrained.model.as_mut().filter(|model| model.key == key) {
                model.fetched = Some(fetched);
                model.info = info.clone();
            }
        }
        let Some(choice) = self.tabs.pretrained.choice.take_if(|choice| choice.key == key) else { return };
        self.assets.incoming_media.retain(|media| media.tab != Tab::Pretrained);
        let first_workspace = self.tabs.first_workspace();
        let tab = &mut self.tabs.pretrained;
        if !tab.used {
            tab.work = first_workspace;
            tab.used = true;
        }
        if tab.has(&choice.address) {
            tab.work.suit(Some(&info));
        } else {
            tab.work.welcome(Some(&info));
            self.runs.awaits_first_cross = choice.link.is_none();
        }
        tab.model = Some(HubModel { key, address: choice.address, info, fetched: Some(fetched) });
        if let Some(link) = choice.link {
            self.apply_to_pretrained(&link);
        }
        // Only the cache itself can say whether it took the model.
        self.cached = None;
        self.list_cached(None);
    }

    fn apply_to_pretrained(&mut self, link: &Link) {
        self.apply_workspace(link, Tab::Pretrained);
        let tab = &mut self.tabs.pretrained;
        if tab.work.input.kind == InputKind::File {
            tab.work.input.kind = InputKind::Random;
        }
        tab.work.suit(tab.model.as_ref().map(|model| &model.info));
    }

    fn need_cached_list(&mut self) {
        if self.cached.is_none() && !self.outbox.is_pending(Purpose::ListCached) {
            self.list_cached(None);
        }
    }

    /// Removes a model from the cache if one is given, and lists the rest.
    pub(super) fn list_cached(&mut self, remove: Option<HubAddress>) {
        self.outbox.withdraw(|purpose| purpose == Purpose::ListCached);
        self.outbox.send(Purpose::ListCached, Request::Cached { remove });
    }

    pub(super) fn on_cached(&mut self, reply: Reply) {
        self.cached = match reply.outcome {
            Outcome::Done(Event::Cached(models)) => Some(models),
            _ => Some(Vec::new()),
        };
    }
}
