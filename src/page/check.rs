//! The check of a user's code, and what the page shows while a tab has no run.

use super::outbox::Purpose;
use super::plan::Refusal;
use super::{OpenQuestion, Place, Shown, State, Tab, Tabs};
use crate::config::Options;
use crate::language::{Message, msg, t};
use crate::worker::requests::{Case, FileKind, InputSpec, Subject};

/// How far a check has come.
#[derive(Debug, Clone, PartialEq)]
pub struct CheckProgress {
    /// From 0 to 1.
    pub share: f32,
    pub doing: String,
}

const NO_MODEL: Message =
    msg("Choose a model from the list, or give its name on the Hub. Its attention is then shown here.");
const MODEL_ON_OFFER: Message = msg("The link's model is not here yet. Download it to see what the link shows.");
const MODEL_ON_ITS_WAY: Message = msg("The model is on its way.");
const NO_FILES: Message =
    msg("Drop your model's attention to have it diagnosed, or its weights to run them. With the weights, \
    an input and the attention, the page looks for the mistake in your code.");
const ONLY_AN_OUTPUT: Message = msg("Your model's output is here. Drop its weights, its input and its attention too.");

impl State {
    /// What the chosen tab must be given, if it has nothing to show. Another model's run is not shown in its place.
    pub fn what_is_missing(&self) -> Option<&'static str> {
        let Tabs { pretrained, files, .. } = &self.tabs;
        match self.tabs.chosen {
            Tab::Pretrained => match &pretrained.choice {
                _ if self.offer().is_some() => Some(MODEL_ON_OFFER.text()),
                Some(choice) if choice.link.is_some() || pretrained.model.is_none() => Some(MODEL_ON_ITS_WAY.text()),
                _ => pretrained.model.is_none().then_some(NO_MODEL.text()),
            },
            Tab::Files if files.has_any_file() => None,
            Tab::Files => Some(if files.output.is_some() { ONLY_AN_OUTPUT.text() } else { NO_FILES.text() }),
            Tab::Build => None,
        }
    }

    /// What the user must answer before the tab in view can run.
    pub fn open_question(&self) -> Option<OpenQuestion> {
        self.tabs.files.open_question().filter(|_| self.tabs.in_view() == Tab::Files)
    }

    /// Whether there is a model to give an input to, and to intervene in.
    pub fn has_model_in_view(&self) -> bool {
        !self.tabs.shows_attention_file() && self.open_question().is_none() && self.what_is_missing().is_none()
    }

    /// All three files with the user's answers. `None` while one is missing.
    pub(super) fn case(&self) -> Result<Option<Case>, Refusal> {
        let files = &self.tabs.files;
        let (Some(weights), Some(attention), true) = (&files.weights, &files.attention, files.can_check()) else {
            return Ok(None);
        };
        Ok(Some(Case {
            weights: weights.key,
            options: Options { causal: files.stated_causal(), ..weights.answers.options.clone() },
            roles: weights.given_roles(),
            input: self.input_of_file()?,
            attention: attention.key,
            import: files.import_settings().map_err(|message| (Place::Padding, message))?,
            output: files.output.as_ref().map(|file| file.key),
        }))
    }

    pub(super) fn input_of_file(&self) -> Result<InputSpec, Refusal> {
        let files = &self.tabs.files;
        let file = files.input.as_ref().ok_or((Place::Input, t("There is no input file.").to_owned()))?;
        let lengths = files.input_lengths().map_err(|message| (Place::Padding, message))?;
        Ok(InputSpec::File { key: file.key, tokens_first: files.work.input.tokens_first, lengths })
    }

    /// While the user's files have no run, another model's must not stand in for it.
    pub(super) fn sync_stand_in(&mut self) {
        let is_held_up = self.run_problem().is_some() || self.check_progress().is_some();
        let is_foreign = self.shown().is_some_and(|shown| !self.is_of_these_files(shown));
        let must_go = self.open_question().is_some() || (is_held_up && is_foreign);
        if must_go && self.tabs.in_view() == Tab::Files && self.shown().is_some() {
            self.stop_ranking();
            self.outbox.withdraw(|purpose| matches!(purpose, Purpose::Detail(_) | Purpose::Export));
            self.details = Default::default();
            self.runs.clear_shown();
        }
    }

    fn is_of_these_files(&self, shown: &Shown) -> bool {
        let key_of = |kind| self.tabs.files.key_of(kind);
        let has_same_files = match &shown.plan.target.subject {
            Subject::Imported { key, .. } => key_of(FileKind::Attention) == Some(*key),
            Subject::Run(run) => {
                let reads_file = matches!(run.input, InputSpec::File { .. });
                let has_same_input = !reads_file || run.input.key() == key_of(FileKind::Input);
                has_same_input && run.source.key() == key_of(FileKind::Weights)
            }
            Subject::Fitted(_) => false,
        };
        shown.plan.tab == Tab::Files && has_same_files
    }
}
