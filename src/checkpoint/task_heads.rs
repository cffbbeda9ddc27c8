//! Finds a checkpoint's task head among its tensors.
//!
//! A head that is missing or unknown never keeps the model from loading, since attention does not need it. The model
//! then records why it has no answers.

use std::collections::BTreeMap;

use super::families::Family;
use super::families::heads::{ActivationFrom, Form};
use super::plan::{Plan, Target};
use super::settings::Settings;
use crate::config::{Activation, Config, HiddenLayer, Pooling, Scoring, TaskConfig, TaskKind};
use crate::language::t;
use crate::model::Encoder;

/// More classes than any checkpoint has.
const MOST_LABELS: usize = 1 << 20;

/// The error completes the sentence "This model has no task head: …".
type OrReason<T> = Result<T, String>;

/// What a checkpoint says and holds.
pub struct CheckpointContents<'a> {
    pub family: &'a Family,
    /// config.json
    pub settings: &'a Settings,
    /// The name of every tensor.
    pub names: &'a [&'a str],
    /// Their shapes. Empty if only an index of shards has been read.
    pub shapes: &'a [&'a [usize]],
}

/// Gives the encoder the checkpoint's task head and adds its tensors to the plan, or else records why there is none.
pub fn add(contents: &CheckpointContents, encoder: &mut Encoder, plan: &mut Plan) {
    if encoder.config.left_out.task_head.is_some() {
        return;
    }
    if encoder.config.architecture.decoder.is_some() {
        encoder.config.left_out.task_head = contents.check_writes().err();
        return;
    }
    match contents.plan_head(encoder, plan) {
        Ok(targets) => plan.extend(targets),
        Err(reason) => {
            encoder.set_task(None).expect("the model was valid without a head");
            encoder.config.left_out.task_head = Some(reason);
        }
    }
}

impl CheckpointContents<'_> {
    /// A decoder scores the next token by itself. But that is not the answer of one that was trained for another task.
    fn check_writes(&self) -> OrReason<()> {
        let classes: Vec<String> = self.setting("architectures")?.unwrap_or_default();
        match classes.iter().find(|class| class.contains("For") && !class.ends_with("ForConditionalGeneration")) {
            Some(class) => Err(not_computed(class)),
            None => Ok(()),
        }
    }

    fn plan_head(&self, encoder: &mut Encoder, body: &Plan) -> OrReason<Plan> {
        if let Some(reason) = &encoder.config.left_out.decoder {
            return Err(t!("its decoder was left out, because {reason}", reason));
        }
        let form = self.form(&encoder.config)?;
        let task = self.task(&form, &encoder.config, body)?;
        let mut added = encoder.set_task(Some(task.clone()));
        if added.is_err() && task.kind.answers_with_tokens() && self.says_tied()? {
            // The file's second copy of the embeddings does not fit, and config.json says that it is only a copy.
            added = encoder.set_task(Some(TaskConfig { tied: true, ..task }));
        }
        added.map_err(|error| t!("the checkpoint's is too large. {error}", error = without_full_stop(&error)))?;

        let mut targets = Plan::new();
        for slot in &encoder.parts.layout.slots {
            let Some((module, part)) = slot.name.strip_prefix("task.").and_then(|name| name.split_once('.')) else {
                continue;
            };
            let candidates = tensor_names(&form, module, part);
            let stored = candidates.iter().find_map(|name| self.stored_name(name, body));
            let Some(stored) = stored else {
                if part == "bias" && form.may_lack_biases {
                    continue;
                }
                let missing = candidates[0].trim_start_matches('*');
                return Err(t!("config.json names one, but the weights lack {missing}", missing));
            };
            if let Some(shape) = self.shape_of(stored).filter(|shape| *shape != slot.shape()) {
                return Err(t!(
                    "{stored} has shape {shape}, and config.json implies {other_shape}",
                    stored,
                    shape = format!("{shape:?}"),
                    other_shape = format!("{:?}", slot.shape())
                ));
            }
            targets.insert(stored.to_owned(), Target::new(slot.clone()));
        }
        Ok(targets)
    }

    /// The head that `architectures` names. Where it names none, a head over the vocabulary is known by its tensors.
    fn form(&self, config: &Config) -> OrReason<Form> {
        let forms = self.family.heads;
        let classes: Vec<String> = self.setting("architectures")?.unwrap_or_default();
        for class in &classes {
            if let Some(form) = forms.iter().find(|form| form.classes.iter().any(|end| class.ends_with(end))) {
                return Ok(*form);
            }
        }
        if let Some(class) = classes.iter().find(|class| class.contains("For")) {
            return Err(not_computed(class));
        }

        let kind = if config.causal { TaskKind::NextToken } else { TaskKind::MaskedWord };
        let is_stored = |form: &&Form| self.has_module(form.hidden.map_or(form.output, |hidden| hidden.dense));
        match forms.iter().find(is_stored) {
            None => Err(t("the checkpoint holds only the layers").to_owned()),
            Some(_) => forms.iter().filter(is_stored).find(|form| form.kind == kind).copied().ok_or_else(|| {
                t("config.json does not say, under architectures, what the weights after the layers are for").to_owned()
            }),
        }
    }

    fn task(&self, form: &Form, config: &Config, body: &Plan) -> OrReason<TaskConfig> {
        let mut hidden = None;
        if let Some(names) = form.hidden {
            let activation = self.activation(names.activation, config)?;
            hidden = Some(HiddenLayer { activation, norm: names.norm.is_some() });
        }
        let mut task =
            TaskConfig { kind: form.kind, hidden, tied: false, labels: Vec::new(), scoring: Scoring::Softmax };
        if form.kind.answers_with_tokens() {
            // As in transformers, weights that the file holds win over what config.json says of tying.
            let is_word_table = body.contains_key(&format!("{}.weight", form.output));
            task.tied = (is_word_table || !self.has_module(form.output)) && self.says_tied()?;
            return Ok(task);
        }

        task.labels = match form.label {
            Some(label) => vec![label.to_owned()],
            None => self.labels()?,
        };
        let is_of_sequence = !form.kind.reads_one_token();
        let problem: Option<String> = self.setting("problem_type")?;
        task.scoring = match problem.as_deref() {
            Some("regression") if is_of_sequence => Scoring::Regression,
            Some("multi_label_classification") if is_of_sequence => Scoring::Sigmoid,
            _ if task.labels.len() == 1 => Scoring::Sigmoid,
            _ => Scoring::Softmax,
        };
        if let Some(key) = form.pooling_key
            && self.setting::<String>(key)?.as_deref() == Some("mean")
        {
            task.kind = TaskKind::SequenceClass(Pooling::Mean);
        }
        Ok(task)
    }

    /// `None` stands for tanh.
    fn activation(&self, from: ActivationFrom, config: &Config) -> OrReason<Option<Activation>> {
        match from {
            ActivationFrom::Tanh => Ok(None),
            ActivationFrom::Always(activation) => Ok(Some(activation)),
            ActivationFrom::Layers => Ok(Some(config.activation)),
            ActivationFrom::Key(key) => match super::description::activation(self.settings, (key, "gelu")) {
                Ok(activation) => Ok(Some(activation)),
                Err(_) => Err(t!("its {key} is not one that is computed here", key)),
            },
        }
    }

    /// The name of each class, with transformers' own where config.json has none.
    fn labels(&self) -> OrReason<Vec<String>> {
        let named: BTreeMap<String, serde_json::Value> = self.setting("id2label")?.unwrap_or_default();
        let count = match self.setting("num_labels")? {
            Some(count) => count,
            None if named.is_empty() => 2,
            None => named.len(),
        };
        if !(1..=MOST_LABELS).contains(&count) {
            return Err(t!("config.json gives it {count} classes", count));
        }
        let label = |id: usize| match named.get(&id.to_string()) {
            Some(serde_json::Value::String(label)) => label.clone(),
            Some(other) => other.to_string(),
            None => format!("LABEL_{id}"),
        };
        Ok((0..count).map(label).collect())
    }

    fn says_tied(&self) -> OrReason<bool> {
        Ok(self.setting("tie_word_embeddings")?.unwrap_or(self.family.ties_by_default))
    }

    fn setting<T: serde::de::DeserializeOwned>(&self, key: &str) -> OrReason<Option<T>> {
        self.settings.get(key).map_err(|error| t!("in config.json, {error}", error = without_full_stop(&error)))
    }

    fn shape_of(&self, stored: &str) -> Option<&[usize]> {
        let index = self.names.iter().position(|name| *name == stored)?;
        self.shapes.get(index).copied()
    }

    /// Whether the weights of a module outside the body are there.
    fn has_module(&self, module: &str) -> bool {
        self.stored_name(&format!("{module}.weight"), &Plan::new()).is_some() && !module.starts_with('*')
    }

    /// The file's name for a tensor. One that starts with `*` has the prefix that all names in `body` have.
    fn stored_name(&self, wanted: &str, body: &Plan) -> Option<&str> {
        let is_it = |name: &str| match wanted.strip_prefix('*') {
            Some(end) => name.strip_suffix(end).is_some_and(|prefix| body.keys().all(|key| key.starts_with(prefix))),
            None => super::names::modern(name) == wanted,
        };
        self.names.iter().copied().find(|name| is_it(name))
    }
}

/// The names that a checkpoint may give to a part of one of our modules: `dense`, `norm` or `output`.
fn tensor_names(form: &Form, module: &str, part: &str) -> Vec<String> {
    let theirs = match (module, form.hidden) {
        ("dense", Some(hidden)) => hidden.dense,
        ("norm", Some(hidden)) => hidden.norm.unwrap_or_default(),
        _ => form.output,
    };
    let mut names = vec![format!("{theirs}.{part}")];
    if (module, part) == ("output", "bias") {
        names.extend(form.output_bias.map(str::to_owned));
    }
    names
}

fn not_computed(class: &str) -> String {
    t!("the head of a {class} is not one that is computed here", class)
}

fn without_full_stop(error: &crate::error::Error) -> String {
    error.to_string().trim_end_matches('.').to_owned()
}
