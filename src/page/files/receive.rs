//! Files on their way in: from a drop, through the engine, to their cards.

use super::{AttentionFile, FilesTab, InputFile, OutputFile, UndecidedFile, WeightAnswers, WeightsFile};
use crate::import::ArrayRole;
use crate::language::{Message, joined, msg, t};
use crate::page::outbox::Purpose;
use crate::page::{FileInfo, InputKind, Origin, Place, ReadAs, Reference, State, Tab};
use crate::trace::measured::ComparedSide;
use crate::worker::events::{Event, Opened, OpenedArray, OpenedWeights, Outcome, Reply};
use crate::worker::requests::{FileKind, Key, Request};

const NO_FILES: Message =
    msg("No files came. The folder is empty, or it holds only hidden files or symbolic links, which a \
    browser does not follow. For links, as in Hugging Face's cache, copy the folder with cp -rL first.");
const ONLY_BLOBS: Message =
    msg("This is a folder of Hugging Face's cache. Its files have their names from symbolic links, \
    which a browser does not follow. Copy the folder under snapshots with cp -rL, and drop the copy.");

/// Files that are being read.
pub struct IncomingFiles {
    pub key: Key,
    /// A sample's padding mask. `None` for the user's own files.
    sample_mask: Option<String>,
    /// The kinds of file that a later drop has already given.
    overtaken: Vec<FileKind>,
}

/// Why a choice of files is not worth reading.
fn why_unreadable(files: &[FileInfo]) -> Option<&'static str> {
    let is_in =
        |folder: &'static str| move |file: &FileInfo| file.name.split('/').rev().skip(1).any(|part| part == folder);
    let has_only_blobs =
        files.iter().any(is_in("blobs")) && !files.iter().any(|file| crate::formats::names_arrays(&file.name));
    if files.is_empty() {
        Some(NO_FILES.text())
    } else if has_only_blobs {
        Some(ONLY_BLOBS.text())
    } else {
        None
    }
}

fn is_saved_again(earlier: &OpenedArray, later: &OpenedArray) -> bool {
    earlier.name == later.name && earlier.shape == later.shape
}

impl FilesTab {
    fn take_input(&mut self, key: Key, opened: OpenedArray) {
        // The same code, run again, most likely has its axes as before.
        let has_same_shape = self.input.as_ref().is_some_and(|earlier| earlier.opened.shape == opened.shape);
        self.work.input.tokens_first &= has_same_shape && opened.masks.real_keys.is_empty();
        self.work.input.kind = InputKind::File;
        self.input = Some(InputFile { key, opened });
    }

    fn take_attention(&mut self, key: Key, opened: OpenedArray) {
        let earlier = self.attention.take();
        // An output that came first waits for its maps. One that had maps belongs to those.
        if earlier.is_some() {
            self.output = None;
        }
        let answers = earlier.filter(|file| is_saved_again(&file.opened, &opened)).map(|file| file.answers);
        self.attention = Some(AttentionFile { key, opened, answers: answers.unwrap_or_default() });
        self.work.interventions.restore_heads();
    }

    /// Gives the undecided array to a card. `None` removes it.
    pub(in crate::page) fn decide(&mut self, kind: Option<FileKind>) {
        let Some(UndecidedFile { key, as_input, as_attention }) = self.undecided.take() else { return };
        match kind {
            Some(FileKind::Input) => self.take_input(key, as_input),
            Some(FileKind::Attention) => self.take_attention(key, as_attention),
            _ => return,
        }
        self.drop_unfit_padding();
        self.set_checking(true);
    }

    /// Another drop may settle it: by the weights' width, or else by filling one of its two cards.
    fn decide_by_others(&mut self, drop: Key) {
        let Some(file) = &self.undecided else { return };
        let model = self.weights.as_ref().and_then(|weights| weights.opened.model.as_ref());
        let role = model.map(|model| ArrayRole::of_square(&file.as_input.shape, model.config.d_model));
        let newer = |kind| self.key_of(kind) == Some(drop);
        match role {
            _ if newer(FileKind::Input) && newer(FileKind::Attention) => self.decide(None),
            Some(ArrayRole::Map) | None if newer(FileKind::Input) => self.decide(Some(FileKind::Attention)),
            _ if newer(FileKind::Attention) => self.decide(Some(FileKind::Input)),
            Some(ArrayRole::Map) => self.decide(Some(FileKind::Attention)),
            Some(_) if self.input.is_none() => self.decide(Some(FileKind::Input)),
            _ => {}
        }
    }
}

impl State {
    pub fn is_reading_files(&self) -> bool {
        !self.assets.incoming_files.is_empty()
    }

    pub(in crate::page) fn add_files(&mut self, key: Key, origin: Origin, kind: Option<FileKind>) {
        let refusal = match &origin {
            Origin::Files(files) => why_unreadable(files),
            _ => None,
        };
        // Added even if it is refused, so that its content is discarded with everything else that is unused.
        self.assets.add(key, origin, ReadAs::Files(kind));
        match refusal {
            Some(reason) => self.report(Place::Files, reason),
            None => self.expect_files(key, None),
        }
    }

    pub(in crate::page) fn open_sample(&mut self, path: String, mask: String) {
        let key = self.assets.create(Origin::Site(path), ReadAs::Files(Some(FileKind::Attention)));
        self.expect_files(key, Some(mask));
    }

    fn expect_files(&mut self, key: Key, sample_mask: Option<String>) {
        // What is dropped during the tour is the user's own work, which the tour's end must not take away.
        self.end_tour();
        self.tabs.chosen = Tab::Files;
        self.dismiss(Place::Files);
        self.runs.awaits_first_check = true;
        self.assets.incoming_files.push(IncomingFiles { key, sample_mask, overtaken: Vec::new() });
    }

    /// Nothing changes if the files were only given to the engine again.
    pub(in crate::page) fn on_files_opened(&mut self, key: Key, mut opened: Opened) {
        let Some(index) = self.assets.incoming_files.iter().position(|files| files.key == key) else { return };
        let incoming = self.assets.incoming_files.remove(index);
        if opened.side == Some(ComparedSide::Reference) {
            return self.pin_file(key, opened.attention.map(|file| file.name).unwrap_or_default());
        }
        // Its reference was given just before it, and may still be on its way.
        let is_compared = opened.side.is_some() && (self.pin.is_some() || index > 0);
        for kind in incoming.overtaken {
            opened.forget(kind);
        }
        for earlier in &mut self.assets.incoming_files[..index] {
            earlier.overtaken.extend(opened.kinds());
        }
        if let Some(refusal) = self.why_weights_stay(key, &opened) {
            return self.report(Place::Files, refusal);
        }
        if !self.tabs.files.used {
            self.tabs.files.work = self.tabs.first_workspace();
            self.tabs.files.clear_masks();
            self.tabs.files.used = true;
        }
        self.take_failures(&opened.failures);
        self.take_files(key, opened);
        if is_compared {
            self.tabs.files.work.reference = Reference::Pinned;
        }

        if let Some(mask) = incoming.sample_mask.filter(|_| self.tabs.files.key_of(FileKind::Attention) == Some(key)) {
            let files = &mut self.tabs.files;
            files.clear_masks();
            files.work.input.lengths = mask;
            files.set_checking(false);
        }
    }

    /// Weights that make no encoder were most likely dropped by mistake, unless they were chosen on their card.
    fn why_weights_stay(&self, key: Key, opened: &Opened) -> Option<String> {
        let new = opened.weights.as_ref().filter(|_| opened.kinds() == [FileKind::Weights])?;
        let fault = new.fault_of_roles.as_ref()?;
        let old = self.tabs.files.weights.as_ref().filter(|old| old.opened.model.is_some())?;
        let was_dropped = self.assets.all.get(&key)?.read_as == ReadAs::Files(None);
        (was_dropped && !old.is_saved_again_as(new)).then(|| {
            let name = &old.opened.name;
            t!("{fault} So {name} stays. To give the new tensors their roles yourself, use Replace.", fault, name)
        })
    }

    /// The files that a drop was meant to replace go too, or they would be checked against its others.
    fn take_failures(&mut self, failures: &[(FileKind, String)]) {
        for &(kind, _) in failures {
            self.tabs.files.remove(kind);
        }
        let mut messages: Vec<&str> = failures.iter().map(|(_, message)| message.as_str()).collect();
        messages.sort();
        messages.dedup();
        if !messages.is_empty() {
            self.report(Place::Files, joined(&messages));
        }
    }

    fn take_files(&mut self, key: Key, mut opened: Opened) {
        if self.brings_another_model(&opened) {
            self.tabs.files.clear_masks();
        }
        if opened.input.is_some() {
            self.abandon_example(Tab::Files);
        }
        if let Some(weights) = opened.weights {
            self.take_weights(key, weights);
        }

        let files = &mut self.tabs.files;
        files.left_out = opened.left_out;
        if opened.is_either {
            let readings = opened.input.take().zip(opened.attention.take());
            files.undecided = readings.map(|(as_input, as_attention)| UndecidedFile { key, as_input, as_attention });
        }
        let has_new_size = opened.input.is_some() || opened.attention.is_some();
        if let Some(input) = opened.input {
            files.take_input(key, input);
        }
        if let Some(attention) = opened.attention {
            files.take_attention(key, attention);
        }
        if let Some(shape) = opened.output {
            files.output = Some(OutputFile { key, shape });
        }
        if has_new_size {
            files.drop_unfit_padding();
        }
        if files.attention.is_some() {
            files.set_checking(true);
        }
        files.decide_by_others(key);
    }

    /// The masks that were typed are about the weights, or else about the attention file.
    fn brings_another_model(&self, opened: &Opened) -> bool {
        let files = &self.tabs.files;
        if let Some((old, new)) = files.weights.as_ref().zip(opened.weights.as_ref())
            && !old.is_saved_again_as(new)
        {
            return true;
        }
        let Some((old, new)) = files.attention.as_ref().zip(opened.attention.as_ref()) else { return false };
        let is_sample = self.assets.all.get(&old.key).is_some_and(|asset| matches!(asset.origin, Origin::Site(_)));
        is_sample || (files.weights.is_none() && !is_saved_again(&old.opened, new))
    }

    fn take_weights(&mut self, key: Key, opened: OpenedWeights) {
        self.assets.incoming_media.retain(|media| media.tab != Tab::Files);
        self.abandon_example(Tab::Files);
        if opened.model.as_ref().is_some_and(|model| model.config.training.is_some()) {
            // It reads only the words of its task.
            self.ask_for_example(Tab::Files, key, 0);
        }
        let files = &mut self.tabs.files;
        let answers = match files.weights.take() {
            Some(earlier) if earlier.is_saved_again_as(&opened) => earlier.answers,
            _ => {
                files.work.welcome(opened.model.as_ref());
                self.runs.awaits_first_cross = true;
                WeightAnswers::default()
            }
        };
        files.weights = Some(WeightsFile { key, opened, answers, described_roles: None });
    }

    /// Other roles make another model, with other sizes and other settings to ask for.
    pub(in crate::page) fn sync_weights(&mut self) {
        let Some(weights) = &self.tabs.files.weights else { return };
        let key = weights.key;
        let roles = weights.answers.roles.clone();
        let is_stale = roles != weights.described_roles && self.tabs.chosen == Tab::Files;
        if is_stale && !self.outbox.is_pending(Purpose::Describe(key)) && self.require(key) {
            self.outbox.send(Purpose::Describe(key), Request::Describe { key, roles });
        }
    }

    pub(in crate::page) fn on_weights_described(&mut self, key: Key, reply: Reply) {
        let files = &mut self.tabs.files;
        let Some(weights) = files.weights.as_mut().filter(|weights| weights.key == key) else { return };
        match reply.outcome {
            Outcome::Done(Event::Described(opened, roles)) => {
                weights.opened = *opened;
                weights.described_roles = roles;
            }
            Outcome::Failed(failure) => {
                weights.opened.fault_of_roles = Some(failure.message);
                weights.described_roles.clone_from(&weights.answers.roles);
            }
            _ => {}
        }
        files.suit_input();
    }
}
