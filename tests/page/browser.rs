//! A stand-in for the browser. It carries out effects as `src/ui/host` does, but only when it is told to, so that a
//! test decides what overtakes what.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use attnscope::internal::worker::events::{Drawn, Event, Outcome, Reply};
use attnscope::internal::worker::requests::{FileKind, Key, Request};
use attnscope::internal::worker::{Attachment, CachedModel, Fetched, FetchedFrom, HubAddress, Session};
use attnscope::{Error, Model, Options};

use super::*;

/// A clock that moves whenever it is read, so that runs take "time" and training stops between steps.
fn clock() -> f64 {
    thread_local!(static NOW: Cell<f64> = const { Cell::new(0.0) });
    NOW.set(NOW.get() + 17.0);
    NOW.get()
}

fn parse(json: &str) -> Box<StoredState> {
    serde_json::from_str(json).unwrap()
}

/// What outlives a visit.
#[derive(Clone, Default)]
pub struct Disk {
    /// The state that all of the browser's tabs share.
    pub state: Option<String>,
    pub files: BTreeMap<Key, Vec<File>>,
    pub models: Vec<HubAddress>,
    pub is_full: bool,
    /// Whether a reload came while a file was being written.
    pub was_cut_off: bool,
    /// Whether the host has changed its models since they were cached.
    pub is_outdated: bool,
}

/// Work of the browser's own, which ends in its own time.
enum Task {
    Load { id: u32, key: Key, origin: Origin, read_as: ReadAs },
    Keep(Key),
    Download { id: u32, key: Key, address: HubAddress, may_download: bool },
    ListCached { id: u32 },
}

pub struct Browser {
    pub state: State,
    pub disk: Disk,
    pub history: Vec<String>,
    /// The addresses that Forward leads to, the next one last.
    ahead: Vec<String>,
    /// Whether another tab is open, which may need any of the files.
    pub has_company: bool,
    pub downloads: Vec<File>,
    /// The models that were fetched from the Hub, and not from the cache.
    pub fetched: Vec<String>,
    pub session: Session,
    held: BTreeMap<Key, Vec<File>>,
    tasks: Vec<Task>,
    replies: VecDeque<Reply>,
    visit: Key,
}

impl Browser {
    /// A first visit, once it has come to rest.
    pub fn open(fragment: &str) -> Self {
        Self::visit(Disk::default(), fragment, false, 0)
    }

    pub fn visit(disk: Disk, fragment: &str, reloaded: bool, visit: Key) -> Self {
        let saved = disk.state.as_deref().filter(|_| reloaded).map(parse);
        Self::start(disk, saved, fragment, visit, false)
    }

    /// A reload has what the tab itself `saved`.
    fn start(disk: Disk, saved: Option<Box<StoredState>>, fragment: &str, visit: Key, has_company: bool) -> Self {
        let shared = disk.state.as_deref().map(parse);
        let mut browser = Self {
            state: State::new(visit * 10_000, String::new()),
            disk,
            history: vec![fragment.to_owned()],
            ahead: Vec::new(),
            has_company,
            downloads: Vec::new(),
            fetched: Vec::new(),
            session: Session::new(clock),
            held: BTreeMap::new(),
            tasks: Vec::new(),
            replies: VecDeque::new(),
            visit,
        };
        let reloaded = saved.is_some();
        browser.send(Action::Start { saved, shared, fragment: fragment.into(), reloaded });
        let kept: Vec<Key> = browser.state.saved().keys().collect();
        browser.disk.files.retain(|key, _| has_company || kept.contains(key));
        browser.settle();
        browser
    }

    /// Writes the shared state.
    pub fn save(&mut self) {
        self.disk.was_cut_off |= self.tasks.iter().any(|task| matches!(task, Task::Keep(_)));
        let others = self.disk.state.as_deref().map(parse);
        let saved = others.map_or_else(|| self.state.saved(), |others| self.state.saved_with(*others));
        self.disk.state = Some(serde_json::to_string(&saved).unwrap());
    }

    pub fn reload(&mut self) {
        self.save();
        let saved = parse(&serde_json::to_string(&self.state.saved()).unwrap());
        let history = self.history.clone();
        *self = Self::start(self.disk.clone(), Some(saved), self.address(), self.visit + 1, self.has_company);
        self.history.splice(..0, history[..history.len() - 1].iter().cloned());
    }

    /// Closes this tab, and opens the site again at this address.
    pub fn reopen(&mut self, fragment: &str) {
        self.save();
        *self = Self::start(self.disk.clone(), None, fragment, self.visit + 1, self.has_company);
    }

    /// Opens another tab beside this one. Only one of them has the disk at a time: see [`Self::hand_over`].
    pub fn open_another_tab(&mut self) -> Self {
        self.save();
        self.has_company = true;
        Self::start(self.disk.clone(), None, "", self.visit + 500, true)
    }

    /// The user goes on in the other tab.
    pub fn hand_over(&mut self, other: &mut Self) {
        self.save();
        other.disk = self.disk.clone();
    }

    pub fn back(&mut self) {
        if self.history.len() > 1 {
            self.ahead.extend(self.history.pop());
            self.send(Action::FollowLink(self.address().to_owned()));
        }
    }

    pub fn forward(&mut self) {
        if let Some(fragment) = self.ahead.pop() {
            self.history.push(fragment.clone());
            self.send(Action::FollowLink(fragment));
        }
    }

    pub fn paste_link(&mut self, fragment: &str) {
        self.ahead.clear();
        self.history.push(fragment.to_owned());
        self.send(Action::FollowLink(fragment.to_owned()));
    }

    pub fn crash_engine(&mut self) {
        self.session = Session::new(clock);
        self.replies.clear();
        self.tasks.retain(|task| matches!(task, Task::Load { .. } | Task::Keep(_)));
        self.send(Action::EngineRestarted);
    }

    /// Sends an action, and waits for nothing.
    pub fn send(&mut self, action: Action) {
        for effect in update(&mut self.state, action) {
            match effect {
                Effect::Send { id, request } => self.post(id, request),
                Effect::Load { id, key, origin, read_as } => self.tasks.push(Task::Load { id, key, origin, read_as }),
                Effect::Hold { key, bytes } => _ = self.held.insert(key, vec![File::new("", bytes)]),
                Effect::Keep(key) => self.tasks.push(Task::Keep(key)),
                Effect::Discard(key) => {
                    self.held.remove(&key);
                    self.disk.files.retain(|other, _| *other != key || self.has_company);
                }
                Effect::Download { name, bytes, .. } => self.downloads.push(File::new(name, bytes)),
                Effect::Address { fragment, push } => {
                    if push {
                        self.ahead.clear();
                    } else {
                        self.history.pop();
                    }
                    self.history.push(fragment);
                }
            }
        }
    }

    /// Sends an action, and waits until all that follows from it is done.
    pub fn act(&mut self, action: Action) {
        self.send(action);
        self.settle();
    }

    pub fn settle(&mut self) {
        for _ in 0..100_000 {
            if self.is_idle() {
                return;
            }
            self.deliver(0);
            self.finish_task(0);
            self.step_engine();
        }
        panic!("the page never comes to rest");
    }

    pub fn is_idle(&self) -> bool {
        self.replies.is_empty() && self.tasks.is_empty() && !self.session.is_busy()
    }

    pub fn step_engine(&mut self) {
        self.replies.extend(self.session.step());
    }

    /// Delivers a reply to one of the requests that have some waiting. One request's replies stay in order.
    pub fn deliver(&mut self, choice: usize) {
        let Some(chosen) = self.replies.get(choice % self.replies.len().max(1)) else { return };
        let first = self.replies.iter().position(|reply| reply.id == chosen.id).unwrap();
        let reply = self.replies.remove(first).unwrap();
        self.send(Action::Reply(reply));
    }

    pub fn finish_task(&mut self, choice: usize) {
        if self.tasks.is_empty() {
            return;
        }
        match self.tasks.remove(choice % self.tasks.len()) {
            Task::Load { id, key, origin, read_as } => self.load(id, key, &origin, read_as),
            Task::Keep(key) => {
                if let Some(files) = self.held.get(&key).filter(|_| !self.disk.is_full) {
                    self.disk.files.insert(key, files.clone());
                }
                self.send(Action::Kept { key, kept: self.disk.files.contains_key(&key) });
            }
            Task::Download { id, key, address, may_download } => {
                let reply = self.download(id, key, address, may_download);
                self.replies.push_back(reply);
            }
            Task::ListCached { id } => {
                let models =
                    self.disk.models.iter().map(|address| CachedModel { address: address.clone(), bytes: 1 }).collect();
                self.replies.push_back(Reply::done(id, Event::Cached(models)));
            }
        }
    }

    fn post(&mut self, id: u32, request: Request) {
        match request {
            Request::Download { key, address, may_download } => {
                self.tasks.push(Task::Download { id, key, address, may_download })
            }
            Request::Cached { remove } => {
                self.disk.models.retain(|address| Some(address) != remove.as_ref());
                self.tasks.push(Task::ListCached { id });
            }
            // Every other download is already too far on to be stopped.
            Request::Cancel(other) if other % 2 == 0 && self.stop_download(other) => {}
            request => self.session.submit(id, request, Attachment::default()),
        }
    }

    fn stop_download(&mut self, id: u32) -> bool {
        let is_it = |task: &mut Task| matches!(task, Task::Download { id: other, .. } if *other == id);
        let stopped = self.tasks.extract_if(.., is_it).count() > 0;
        if stopped {
            self.replies.push_back(Reply::new(id, Outcome::Cancelled));
        }
        stopped
    }

    fn download(&mut self, id: u32, key: Key, address: HubAddress, may_download: bool) -> Reply {
        let Ok(folder) = std::fs::read_dir(fixture_path(&address.repository)) else {
            return Reply::failed(id, &Error::Network("The Hub has no such model.".into()));
        };
        let names = folder.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let files: Vec<File> = names.map(|name| fixture(&format!("{}/{name}", address.repository))).collect();
        let model = Model::load(&files, &Options::default()).unwrap();
        let source = match (self.disk.models.contains(&address), self.disk.is_outdated, may_download) {
            (true, false, _) => FetchedFrom::Cache,
            (true, true, false) => FetchedFrom::CacheOutdated,
            (_, _, true) => FetchedFrom::Host,
            (false, _, false) => return Reply::failed(id, &Error::Network("There is no whole copy.".into())),
        };
        if source == FetchedFrom::Host {
            self.fetched.push(address.repository.clone());
            self.disk.is_outdated = false;
            self.disk.models.retain(|other| *other != address);
            self.disk.models.extend((!self.disk.is_full).then_some(address));
        }
        Reply::done(id, self.session.put_pretrained(key, model, Fetched { kept: !self.disk.is_full, source }))
    }

    fn load(&mut self, id: u32, key: Key, origin: &Origin, read_as: ReadAs) {
        let files = match (origin, self.held.get(&key).or(self.disk.files.get(&key))) {
            (Origin::Site(path), _) if path.ends_with(".npy") => vec![fixture(&format!("../../www/{path}"))],
            (Origin::Site(_), _) => vec![File::new("", vec![90; 16])],
            (Origin::Files(infos), Some(files)) => {
                infos.iter().zip(files).map(|(info, file)| File::new(&info.name, file.bytes.clone())).collect()
            }
            _ => return self.send(Action::Reply(Reply::failed(id, &Error::BadFile("It is gone.".into())))),
        };
        // A picture here is four pixels, and a sound is a sample for each byte.
        let bytes = files[0].bytes.clone();
        let floats = bytes.iter().map(|&byte| f32::from(byte) / 255.0).cycle().take(800).collect();
        let request = match read_as {
            ReadAs::Files(kind) => Request::Open { key, kind },
            ReadAs::Picture => Request::Picture { key, width: 2, height: 2 },
            ReadAs::Pixels { width, height } => Request::Picture { key, width, height },
            ReadAs::Sound => Request::Sound { key, rate: 16_000 },
        };
        self.session.submit(id, request, Attachment { bytes, floats, files });
    }

    fn hold(&mut self, files: Vec<File>) -> (Key, Origin) {
        let key = self.state.new_key();
        let infos = files.iter().map(|file| FileInfo { name: file.name.clone(), bytes: file.bytes.len() as u64 });
        let origin = Origin::Files(infos.collect());
        self.held.insert(key, files);
        (key, origin)
    }

    /// The action of dropping files.
    pub fn dropping(&mut self, files: Vec<File>) -> Action {
        let (key, origin) = self.hold(files);
        Action::AddFiles { key, origin, kind: None }
    }

    pub fn drop_files(&mut self, files: Vec<File>) {
        let action = self.dropping(files);
        self.act(action);
    }

    /// Chooses files with a card's own button.
    pub fn choose_as(&mut self, kind: FileKind, files: Vec<File>) {
        let (key, origin) = self.hold(files);
        self.act(Action::AddFiles { key, origin, kind: Some(kind) });
    }

    pub fn dropping_media(&mut self, kind: InputKind, shade: u8) -> Action {
        let pixels = vec![shade, 0, 0, 255, 0, shade, 0, 255, 0, 0, shade, 255, 9, 9, 9, 255];
        let (key, origin) = self.hold(vec![File::new("mine", pixels)]);
        Action::AddMedia { key, origin, kind }
    }

    pub fn drop_fixtures(&mut self, paths: &[&str]) {
        self.drop_files(paths.iter().map(|path| fixture(path)).collect());
    }
}

/// What a user does and sees.
impl Browser {
    pub fn edit_input(&mut self, change: impl FnOnce(&mut Input)) {
        let mut input = self.state.tabs.input().clone();
        change(&mut input);
        self.act(Action::SetInput(input));
    }

    pub fn edit_masks(&mut self, change: impl FnOnce(&mut Masks)) {
        let mut masks = self.state.tabs.work().masks.clone();
        change(&mut masks);
        self.act(Action::SetMasks(masks));
    }

    pub fn edit_design(&mut self, change: impl FnOnce(&mut Design)) {
        let mut design = self.state.tabs.build.design.clone();
        change(&mut design);
        self.act(Action::SetDesign(design));
    }

    pub fn select(&mut self, change: impl FnOnce(&mut Selection)) {
        let mut selection = self.state.tabs.work().selection.clone();
        change(&mut selection);
        self.act(Action::Select(selection));
    }

    pub fn answer_heads(&mut self, heads: usize) {
        let options = Options { heads: Some(heads), ..Options::default() };
        self.act(Action::AnswerWeights(WeightAnswers { options, ..WeightAnswers::default() }));
    }

    pub fn train(&mut self, steps: usize) {
        self.send(training_field("steps", &steps.to_string()));
        self.send(training_field("batch", "2"));
        self.act(command(TrainingCommand::Start));
    }

    pub fn export(&mut self, format: Format) -> File {
        self.act(Action::Export(format));
        self.downloads.pop().unwrap_or_else(|| panic!("no {format:?}: {:?}", self.state.problems()))
    }

    pub fn export_text(&mut self, format: Format) -> String {
        String::from_utf8(self.export(format).bytes).unwrap()
    }

    pub fn address(&self) -> &str {
        self.history.last().unwrap()
    }

    pub fn shown(&self) -> &Arc<Shown> {
        self.state.shown().unwrap()
    }

    pub fn drawn(&self) -> &Arc<Drawn> {
        self.state.drawn().unwrap()
    }

    pub fn name(&self) -> String {
        self.shown().name()
    }

    pub fn problem(&self, place: Place) -> String {
        self.state.problem_at(place).unwrap_or_else(|| panic!("none at {place:?}: {:?}", self.state.problems()))
    }

    /// The name, the verdict and every number of the picture, in a form that compares NaN with NaN.
    pub fn view(&self) -> Sight {
        let figures = &self.drawn().figures;
        Sight {
            name: self.name(),
            verdict: self.shown().verdict().detail,
            titles: figures.iter().map(|figure| figure.title.clone()).collect(),
            lesson: self.lesson_text(),
            checksum: figures.iter().flat_map(|figure| &figure.cells).fold(0, mix),
            zoom: Some(self.state.shown_work().zoom).filter(|zoom| !zoom.is_whole()),
            arrangement: self.state.shown_work().arrangement,
        }
    }
}

fn mix(sum: u64, cell: &f32) -> u64 {
    sum.wrapping_mul(1_000_003).wrapping_add(if cell.is_nan() { 1 } else { cell.to_bits().into() })
}

#[derive(Debug, PartialEq)]
pub struct Sight {
    name: String,
    verdict: String,
    titles: Vec<String>,
    pub lesson: String,
    checksum: u64,
    zoom: Option<Zoom>,
    arrangement: Arrangement,
}
