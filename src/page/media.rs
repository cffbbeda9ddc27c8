//! Changes of the input, and pictures and sounds as input.

use super::outbox::Purpose;
use super::{Input, InputKind, Origin, Place, ReadAs, State, Tab};
use crate::language::t;
use crate::worker::requests::{InputSpec, Key};

const SAMPLE_PICTURE: Key = 1;
const SAMPLE_SOUND: Key = 2;

/// The key of the site's own picture or sound.
pub fn sample_key(kind: InputKind) -> Key {
    if kind == InputKind::Picture { SAMPLE_PICTURE } else { SAMPLE_SOUND }
}

/// Where a sample comes from and how it is read, if the key is a sample's.
pub fn sample(key: Key) -> Option<(Origin, ReadAs)> {
    match key {
        SAMPLE_PICTURE => Some((Origin::Site("samples/cat.jpg".into()), ReadAs::Picture)),
        SAMPLE_SOUND => Some((Origin::Site("samples/speech.wav".into()), ReadAs::Sound)),
        _ => None,
    }
}

/// A picture or a sound that is being decoded. The input changes only once that has worked.
pub struct IncomingMedia {
    pub key: Key,
    pub tab: Tab,
    kind: InputKind,
}

impl State {
    /// Where to find the sound of the run that is shown, to play it.
    pub fn shown_sound(&self) -> Option<(Key, Origin)> {
        let InputSpec::Sound { key, .. } = self.shown()?.run()?.input else { return None };
        Some((key, self.assets.all.get(&key)?.origin.clone()))
    }

    pub(super) fn set_input(&mut self, input: Input) {
        let tab = self.tabs.in_view();
        if input.kind != self.tabs.input().kind {
            self.abandon_media(tab);
        }
        self.abandon_example(tab);
        // A position means another token now.
        if input != *self.tabs.input() {
            self.tabs.work_mut().selection.token = None;
        }
        *self.tabs.input_of_mut(tab) = input;
    }

    pub(super) fn add_media(&mut self, key: Key, origin: Origin, kind: InputKind) {
        let tab = self.tabs.in_view();
        self.abandon_media(tab);
        let name = origin.name();
        let reading = if kind == InputKind::Picture { ReadAs::Picture } else { ReadAs::Sound };
        // Added even if it is refused, so that its content is discarded with everything else that is unused.
        self.assets.add(key, origin, reading);

        if self.tabs.shows_attention_file() || !self.tabs.input_kinds().contains(&kind) {
            let message = match kind {
                InputKind::Picture => t!(
                    "{name} was not opened: the model in view takes no picture. An untrained encoder under Build does, \
                     and so does ViT under Pretrained.",
                    name
                ),
                _ => t!(
                    "{name} was not opened: the model in view takes no sound. An untrained encoder under Build does, \
                     and so does Whisper under Pretrained.",
                    name
                ),
            };
            return self.report(Place::Media, message);
        }
        self.abandon_example(tab);
        self.tabs.chosen = tab;
        self.assets.incoming_media.push(IncomingMedia { key, tab, kind });
    }

    pub(super) fn use_sample_media(&mut self) {
        let tab = self.tabs.in_view();
        self.abandon_media(tab);
        self.abandon_example(tab);
        self.tabs.input_of_mut(tab).set_media(None);
    }

    pub(super) fn on_media_loaded(&mut self, key: Key) {
        let Some(index) = self.assets.incoming_media.iter().position(|media| media.key == key) else { return };
        let IncomingMedia { tab, kind, .. } = self.assets.incoming_media.remove(index);
        let input = self.tabs.input_of_mut(tab);
        input.kind = kind;
        input.set_media(Some(key));
    }

    /// A picture or a sound that is still on its way must not overwrite what the user did since.
    pub(super) fn abandon_media(&mut self, tab: Tab) {
        self.assets.incoming_media.retain(|media| media.tab != tab);
        self.runs.missing_sample = None;
        self.dismiss(Place::Media);
    }

    /// Nor must an example of a task.
    pub(super) fn abandon_example(&mut self, tab: Tab) {
        self.outbox.withdraw(|purpose| matches!(purpose, Purpose::Example(target, _) if target == tab));
    }
}
