//! From the controls to the run that they describe.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::bugs::needs_padding;
use super::input::numbers;
use super::media::sample_key;
use super::{InputKind, Place, State, Tab};
use crate::config::{Bug, Options};
use crate::diagnosis::Finding;
use crate::language::{count, t};
use crate::trace::RunOptions;
use crate::worker::requests::{Against, InputSpec, Key, ModelRun, ModelSource, Subject, Target};

/// The padding that is added for a bug that shows only where there is some.
const PADDING_FOR_BUGS: usize = 3;

/// What a run is compared with.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "kebab-case")]
pub enum Reference {
    #[default]
    Nothing,
    Pinned,
    File,
    Correct,
    Fitted,
}

impl std::fmt::Display for Reference {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Nothing => t("Nothing"),
            Self::Pinned => t("The pinned run"),
            Self::File => t("Your attention file"),
            Self::Correct => t("The same run without the bug"),
            Self::Fitted => t("A correct encoder with your weights"),
        })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ModelName {
    Untrained,
    Trained {
        steps: usize,
    },
    /// A repository's or a file's name.
    Named(String),
}

impl std::fmt::Display for ModelName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Untrained => formatter.write_str(t("An untrained encoder")),
            Self::Trained { steps } => {
                formatter.write_str(&t!("Your encoder after {steps} of training", steps = count::steps(*steps)))
            }
            Self::Named(name) => write!(formatter, "{name}"),
        }
    }
}

/// A run that others are compared with. It is kept as its subject, from which the engine makes it again when it must.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    /// Tells it from other pins, in a link.
    pub(super) key: Key,
    pub subject: Subject,
    pub(super) model: ModelName,
    /// What follows the model in its name.
    pub(super) details: String,
    pub(super) added_padding: bool,
}

impl Pin {
    pub fn name(&self) -> String {
        format!("{}{}", self.model, self.details)
    }
}

/// A run, and all that is needed to name it.
#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    pub tab: Tab,
    pub target: Target,
    pub model: ModelName,
    /// The name of the picture, the sound or the input file.
    pub input_file: String,
    pub reference: Reference,
    /// The name of what it is compared with.
    pub reference_name: Option<String>,
    /// Whether it has padding that the user did not ask for, so that a bug in the mask can show.
    pub added_padding: bool,
    /// The padding tokens that it would have with no bug, and with one in the padding mask. A sweep makes both runs.
    pub paddings: [usize; 2],
    /// Whether its weights are earlier than the end of their training.
    pub is_replay: bool,
    /// What their training found. A replayed step is part of a run, and is judged with it.
    pub training: Vec<Finding>,
}

impl Plan {
    /// What the engine must hold for it.
    pub fn keys(&self) -> Vec<Key> {
        let mut keys = self.target.subject.keys();
        keys.extend(self.target.against.iter().flat_map(|against| against.subject.keys()));
        keys
    }
}

/// What keeps the controls from describing a run.
pub type Refusal = (Place, String);

impl State {
    /// What the run in view can be compared with.
    pub fn references(&self) -> Vec<Reference> {
        let has_model = !self.tabs.shows_attention_file();
        let mut references = vec![Reference::Nothing];
        if self.pin.is_some() {
            references.push(Reference::Pinned);
        }
        if has_model && self.tabs.in_view() == Tab::Files && self.tabs.files.attention.is_some() {
            references.push(Reference::File);
        }
        if !has_model && self.tabs.files.can_check() {
            references.push(Reference::Fitted);
        }
        if has_model && self.tabs.work().interventions.bug.is_some() {
            references.push(Reference::Correct);
        }
        references
    }

    /// The user's choice among them.
    pub fn reference(&self) -> Reference {
        let chosen = match self.tabs.work().reference {
            // Either way the attention file and the weights are compared, whichever of the two is in view.
            Reference::File | Reference::Fitted if self.tabs.shows_attention_file() => Reference::Fitted,
            Reference::Fitted => Reference::File,
            chosen => chosen,
        };
        if self.references().contains(&chosen) { chosen } else { Reference::Nothing }
    }

    /// The run that the controls describe.
    pub fn plan(&self) -> Result<Plan, Refusal> {
        let added_padding = self.adds_padding(self.tabs.work().interventions.bug);
        let subject = match self.tabs.shows_attention_file() {
            true => self.attention_file()?,
            false => Subject::Run(Box::new(self.model_run(added_padding)?)),
        };
        let input_key = subject.run().and_then(|run| run.input.key());
        let (against, reference_name) = self.against(&subject, added_padding)?.unzip();
        let selection = &self.tabs.work().selection;
        Ok(Plan {
            tab: self.tabs.in_view(),
            target: Target { subject, site: selection.site, item: selection.item, against },
            model: self.model_name(),
            input_file: input_key.map(|key| self.input_name(key)).unwrap_or_default(),
            reference: self.reference(),
            reference_name,
            added_padding,
            paddings: [None, Some(Bug::MaskForgotten)].map(|bug| self.padding_under(bug)),
            is_replay: self.tabs.trained().is_some_and(|run| run.replay.is_some()),
            training: self.tabs.trained().map(|run| run.progress().findings.clone()).unwrap_or_default(),
        })
    }

    /// An input may have been dropped together with other files.
    fn input_name(&self, key: Key) -> String {
        match &self.tabs.files.input {
            Some(file) if file.key == key => file.opened.name.clone(),
            _ => self.assets.name(key),
        }
    }

    /// The pinned run may have been given padding for its bug, and can be compared only with a run that has the same.
    fn adds_padding(&self, bug: Option<Bug>) -> bool {
        let for_pin = self.reference() == Reference::Pinned && self.pin.as_ref().is_some_and(|pin| pin.added_padding);
        let can_pad = !self.tabs.shows_attention_file() && self.tabs.takes_padding();
        can_pad && self.chosen_padding() == 0 && (needs_padding(bug) || for_pin)
    }

    /// The padding tokens that the run in view would have with this bug in place of its own.
    fn padding_under(&self, bug: Option<Bug>) -> usize {
        if self.adds_padding(bug) { PADDING_FOR_BUGS } else { self.chosen_padding() }
    }

    /// The padding tokens that the user asked for. The control is not there while the masks are those of files.
    fn chosen_padding(&self) -> usize {
        let is_in_effect = self.tabs.takes_padding() && !self.tabs.has_file_masks();
        if is_in_effect { self.tabs.work().masks.padding } else { 0 }
    }

    /// Gives a typed input the padding of the attention file that it is compared with. Returns the tokens to add.
    fn pad_like_attention(&self, input: &mut InputSpec) -> usize {
        let compared = self.tabs.files.attention_lengths().filter(|_| self.reference() == Reference::File);
        let Some((size, real)) = compared else { return 0 };
        match input {
            InputSpec::Text { .. } if size.items == 1 => size.tokens - real[0],
            InputSpec::Ids(ids) if size.items == 1 && [real[0], size.tokens].contains(&ids.len()) => {
                ids.truncate(real[0]);
                size.tokens - real[0]
            }
            InputSpec::Random { items, tokens, lengths, .. } if (*items, *tokens) == (size.items, size.tokens) => {
                *lengths = real;
                0
            }
            _ => 0,
        }
    }

    fn attention_file(&self) -> Result<Subject, Refusal> {
        let file =
            self.tabs.files.attention.as_ref().ok_or((Place::Model, t("There is no attention file.").to_owned()))?;
        let options = self.tabs.files.import_settings().map_err(|message| (Place::Padding, message))?;
        Ok(Subject::Imported { key: file.key, options })
    }

    fn model_run(&self, added_padding: bool) -> Result<ModelRun, Refusal> {
        let work = self.tabs.work();
        let pattern = work.masks.pattern;
        // A pattern with weights is part of the source. Any other is put on whatever model there is, trained or not.
        let attention = match self.tabs.patterns().contains(&pattern) && !pattern.has_weights() {
            true => Some(work.masks.attention().map_err(|message| (Place::Masks, message))?),
            false => None,
        };
        let mut input = self.input_in_view()?;
        let padding = match added_padding {
            true => PADDING_FOR_BUGS,
            false => self.chosen_padding() + self.pad_like_attention(&mut input),
        };
        let case = if self.tabs.in_view() == Tab::Files { self.case()? } else { None };
        Ok(ModelRun {
            source: case.map_or_else(|| self.source(), |case| ModelSource::Fitted(Box::new(case))),
            input,
            target: if self.tabs.takes_target() {
                self.tabs.input().target.trim_end().to_owned()
            } else {
                String::new()
            },
            padding,
            causal: self.tabs.is_causal(),
            attention,
            options: work.interventions.run_options(self.model_size(), self.tabs.decoder()),
        })
    }

    fn source(&self) -> ModelSource {
        let tabs = &self.tabs;
        if let Some(run) = tabs.trained() {
            return run.source();
        }
        match (tabs.in_view(), &tabs.pretrained.model, &tabs.files.weights) {
            (Tab::Pretrained, Some(model), _) => ModelSource::whole(model.key),
            (Tab::Files, _, Some(weights)) => ModelSource::Loaded {
                key: weights.key,
                options: weights.answers.options.clone(),
                roles: weights.given_roles(),
            },
            _ => ModelSource::Fresh(Options { attention: tabs.work().masks.built_in(), ..tabs.build.design.options() }),
        }
    }

    /// The layers of the model in view, and the heads of each.
    pub fn model_size(&self) -> (usize, usize) {
        let tabs = &self.tabs;
        if tabs.uses_design() {
            return (tabs.build.design.layers, tabs.build.design.heads);
        }
        let weights = tabs.files.weights.as_ref().filter(|_| tabs.in_view() == Tab::Files);
        let of_maps = tabs.files.attention.as_ref().map(|file| file.maps().heads);
        let answered_heads = weights
            .and_then(|weights| weights.answers.options.heads.or(of_maps.filter(|_| weights.opened.needs_heads)));
        match tabs.loaded_model() {
            Some(info) => (info.config.layers, answered_heads.unwrap_or(info.config.heads)),
            None => {
                let proposal = weights.and_then(|weights| weights.opened.proposal.as_ref());
                (proposal.map_or(0, |proposal| proposal.layers), answered_heads.unwrap_or(0))
            }
        }
    }

    pub(super) fn model_name(&self) -> ModelName {
        let tabs = &self.tabs;
        if let Some(run) = tabs.trained() {
            return ModelName::Trained { steps: run.step_in_view() };
        }
        let name = match tabs.in_view() {
            _ if tabs.uses_design() => None,
            Tab::Pretrained => tabs.pretrained.model.as_ref().map(|model| model.address.name()),
            _ if tabs.shows_attention_file() => tabs.files.attention.as_ref().map(|file| file.opened.name.clone()),
            _ => tabs.files.weights.as_ref().map(|file| file.opened.name.clone()),
        };
        name.map_or(ModelName::Untrained, ModelName::Named)
    }

    fn input_in_view(&self) -> Result<InputSpec, Refusal> {
        if self.tabs.input().kind != InputKind::File {
            return self.input_spec().map_err(|message| (Place::Input, message));
        }
        if self.tabs.files.pads_on_the_left() {
            return Err((
                Place::Padding,
                t("There is padding before a real token, and a run here pads only at the end.").into(),
            ));
        }
        self.input_of_file()
    }

    fn input_spec(&self) -> Result<InputSpec, String> {
        let input = self.tabs.input();
        let media = input.own_media().unwrap_or(sample_key(input.kind));
        let caption = if self.tabs.takes_caption() { input.caption.clone() } else { String::new() };
        Ok(match input.kind {
            InputKind::Text => {
                let pair = if input.paired { input.pair.clone() } else { String::new() };
                if input.has_several_texts() {
                    InputSpec::Texts { texts: input.lines().into_iter().map(str::to_owned).collect(), pair }
                } else {
                    InputSpec::Text { text: input.text.clone(), pair }
                }
            }
            InputKind::Ids => InputSpec::Ids(numbers(&input.ids)?),
            InputKind::Random => {
                let seed = if self.tabs.uses_design() { self.tabs.build.design.seed } else { input.seed };
                InputSpec::Random {
                    items: input.batch,
                    tokens: input.tokens,
                    seed: seed as u64,
                    lengths: if self.tabs.has_file_masks() { Vec::new() } else { numbers(&input.lengths)? },
                }
            }
            InputKind::Picture | InputKind::Sound if self.runs.missing_sample == Some(media) => {
                return Err(t("There is no sample to run. Choose a file of your own, or try Sample again.").into());
            }
            InputKind::Picture => InputSpec::Picture { key: media, text: caption },
            InputKind::Sound => InputSpec::Sound { key: media, text: caption },
            InputKind::File => self.input_of_file().map_err(|(_, message)| message)?,
        })
    }

    /// What to compare a subject with, and that thing's name.
    fn against(&self, subject: &Subject, added_padding: bool) -> Result<Option<(Against, String)>, Refusal> {
        let against = |subject, title: &str| Against { subject, title: title.to_owned() };
        Ok(match (self.reference(), &self.pin, &self.tabs.files.attention) {
            (Reference::Pinned, Some(pin), _) => {
                let mut pinned = pin.subject.clone();
                if added_padding
                    && let Subject::Run(run) = &mut pinned
                    && run.padding == 0
                {
                    run.padding = PADDING_FOR_BUGS;
                }
                Some((against(pinned, t("Pinned run")), t("the pinned run").to_owned()))
            }
            (Reference::File, _, Some(file)) => {
                Some((against(self.attention_file()?, t("Your attention")), file.opened.name.clone()))
            }
            (Reference::Fitted, ..) => self.case()?.map(|case| {
                let weights = self.tabs.files.weights.as_ref().map(|file| file.opened.name.as_str());
                let name = t!("a correct encoder with {weights}", weights = weights.unwrap_or_default());
                (against(Subject::Fitted(Box::new(case)), t("A correct encoder")), name)
            }),
            (Reference::Correct, ..) => {
                let mut correct = subject.clone();
                if let Subject::Run(run) = &mut correct {
                    run.options = RunOptions { bug: None, bug_layer: None, ..run.options.clone() };
                }
                Some((against(correct, t("Without the bug")), t("the same run without the bug").to_owned()))
            }
            _ => None,
        })
    }
}
