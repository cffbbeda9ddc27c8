//! Reads the files of one drop, and describes what they hold: weights, an input, attention, or some of each.

use super::events::{FileMasks, ModelInfo, Opened, OpenedArray, OpenedWeights};
use super::requests::FileKind;
use crate::Model;
use crate::checkpoint::{self, Proposal, Roles};
use crate::config::Options;
use crate::error::{Error, Result, ensure};
use crate::formats::File;
use crate::import::{self, Dropped, ImportOptions, Imported, SavedInput};
use crate::language::{all_of, count, t};

pub enum Weights {
    /// The files said everything.
    Whole(Box<Model>),
    /// They are read again whenever the user's answers change.
    Bare(Vec<File>),
}

/// A checkpoint that the browser has streamed in, and what was dropped with it.
pub struct StreamedCheckpoint {
    pub name: String,
    pub model: Result<Model>,
    /// Its config.json, and the files that are no part of it.
    pub others: Vec<File>,
    /// Why some more could not be read.
    pub unread: Vec<String>,
}

#[derive(Default)]
pub struct Files {
    pub weights: Option<Weights>,
    /// All but the weights.
    pub rest: Dropped,
}

impl Files {
    pub fn of_model(model: Model) -> Self {
        Self { weights: Some(Weights::Whole(Box::new(model))), ..Self::default() }
    }

    /// `kind` is what the user was asked for. The files must hold that, and may hold more.
    pub fn open(files: Vec<File>, kind: Option<FileKind>) -> Result<(Self, Opened)> {
        let name = names(&files);
        let mut rest = import::classify_as(files, kind.and_then(FileKind::role_of_floats))?;
        let weight_files = std::mem::take(&mut rest.weights);
        let mut opened = describe(&rest);
        let mut weights = None;
        if !weight_files.is_empty() {
            match open_weights(weight_files, &rest.beside_weights) {
                Ok((read, description)) => {
                    weights = Some(read);
                    opened.weights = Some(description);
                }
                Err(error) => opened.failures.push((FileKind::Weights, error.to_string())),
            }
        }
        check_usable(&opened, kind, &name)?;
        Ok((Self { weights, rest }, opened))
    }

    pub fn of_checkpoint(streamed: StreamedCheckpoint) -> Result<(Self, Opened)> {
        let StreamedCheckpoint { name, model, others, unread } = streamed;
        let mut files = Self::default();
        match import::classify_as(others, None) {
            Ok(rest) => files.rest = rest,
            Err(error) => files.rest.damaged.push(error.to_string()),
        }
        files.rest.weights.clear();
        files.rest.damaged.extend(unread);
        let mut opened = describe(&files.rest);
        match model {
            Ok(model) => {
                let info = Some(ModelInfo::of(&model));
                opened.weights = Some(OpenedWeights { name: name.clone(), model: info, ..OpenedWeights::default() });
                files.weights = Some(Weights::Whole(Box::new(model)));
            }
            Err(error) => opened.failures.insert(0, (FileKind::Weights, error.to_string())),
        }
        check_usable(&opened, None, &name)?;
        Ok((files, opened))
    }
}

/// Refuses a drop of which nothing could be read, or which lacks what was asked for.
fn check_usable(opened: &Opened, asked: Option<FileKind>, name: &str) -> Result<()> {
    let kinds = opened.kinds();
    let is_useless = kinds.is_empty() && opened.output.is_none();
    let failure = opened.failures.iter().find(|(kind, _)| is_useless || Some(*kind) == asked);
    if let Some((_, message)) = failure {
        return Err(Error::BadFile(message.clone()));
    }
    let Some(asked) = asked else { return Ok(()) };
    let held: Vec<&str> = kinds.iter().map(|kind| kind.in_words()).collect();
    let held = if held.is_empty() { t("an output").to_owned() } else { all_of(&held) };
    ensure!(
        kinds.contains(&asked),
        BadFile,
        "{name} holds {held}, not {in_words}. Drop it on the page.",
        name,
        held,
        in_words = asked.in_words()
    );
    Ok(())
}

/// Describes all but the weights.
fn describe(rest: &Dropped) -> Opened {
    let mut opened = Opened {
        input: rest.input.as_ref().map(|input| describe_input(input, rest.causal)),
        output: rest.output.as_ref().map(|output| output.shape.clone()),
        is_either: rest.is_either,
        left_out: rest.left_out.clone(),
        ..Opened::default()
    };
    if !rest.attention.is_empty() {
        match rest.read_attention(&ImportOptions::default()) {
            Ok(imported) => {
                opened.side = imported.trace.measured().and_then(|capture| capture.side);
                opened.attention = Some(describe_attention(rest, imported));
            }
            Err(error) => opened.failures.push((FileKind::Attention, error.to_string())),
        }
    }
    // A damaged file may have been meant for either card.
    opened.left_out.retain(|sentence| !rest.damaged.contains(sentence));
    for kind in [FileKind::Input, FileKind::Attention] {
        if !opened.kinds().contains(&kind) {
            opened.failures.extend(rest.damaged.iter().map(|message| (kind, message.clone())));
        }
    }
    if opened.failures.is_empty() {
        opened.left_out.extend(rest.damaged.iter().cloned());
    }
    opened
}

fn describe_input(input: &SavedInput, declared_causal: Option<bool>) -> OpenedArray {
    OpenedArray {
        name: input.name.clone(),
        shape: input.shape.clone(),
        are_ids: input.is_ids(),
        masks: FileMasks { real_keys: input.real_tokens.clone().unwrap_or_default(), causal: false, declared_causal },
        ..OpenedArray::default()
    }
}

fn describe_attention(rest: &Dropped, imported: Imported) -> OpenedArray {
    let Imported { trace, layout } = imported;
    let causal = trace.site(0).is_causal();
    OpenedArray {
        name: names(&rest.attention),
        shape: layout.shape,
        axes: layout.axes,
        masks: FileMasks { real_keys: trace.real_keys(), causal, declared_causal: rest.causal },
        maps: trace.shape,
        are_ids: false,
    }
}

/// What to call some files: by the folder that has them all, or else by the first.
fn names(files: &[File]) -> String {
    fn folder(file: &File) -> Option<&str> {
        Some(file.name.split_once('/')?.0)
    }
    let [first, others @ ..] = files else { return String::new() };
    match folder(first) {
        _ if others.is_empty() => first.name.clone(),
        Some(name) if others.iter().all(|file| folder(file) == Some(name)) => name.to_owned(),
        _ => t!("{name} and {count} more", name = first.name, count = others.len()),
    }
}

fn open_weights(files: Vec<File>, beside: &[String]) -> Result<(Weights, OpenedWeights)> {
    let (opened, model) = describe_weights(&files, None, beside)?;
    let weights = match model {
        Some(model) if !opened.is_bare() => Weights::Whole(Box::new(model)),
        _ => Weights::Bare(files),
    };
    Ok((weights, opened))
}

/// What weights are under the user's roles, or else under the proposed ones. `beside` names their arrays that are no weights.
pub fn describe_weights(
    files: &[File],
    roles: Option<&Roles>,
    beside: &[String],
) -> Result<(OpenedWeights, Option<Model>)> {
    let proposal = checkpoint::propose(files)?;
    let open_choice = proposal.as_ref().filter(|proposal| !proposal.is_certain);
    let mut all_roles = open_choice.map(Proposal::roles).unwrap_or_default();
    all_roles.extend(roles.cloned().unwrap_or_default());
    let roles = (!all_roles.is_empty()).then_some(all_roles);
    let mut loaded = checkpoint::load(files, &Options::default(), roles.as_ref());
    let needs_heads = matches!(loaded, Err(Error::MissingOption(_))) || (loaded.is_err() && roles.is_some());
    if needs_heads {
        // Any number that fits is enough to learn the rest and to offer the right choices.
        let fewest = proposal.as_ref().and_then(|proposal| proposal.head_counts.first().copied());
        let fewest_heads = Options { heads: fewest.or(Some(1)), ..Options::default() };
        loaded = checkpoint::load(files, &fewest_heads, roles.as_ref());
    }

    let mut opened = OpenedWeights { name: names(files), needs_heads, proposal, ..OpenedWeights::default() };
    let checkpoint = match loaded {
        Ok(checkpoint) => checkpoint,
        Err(error) if roles.is_some() => {
            opened.fault_of_roles = Some(error.to_string());
            return Ok((opened, None));
        }
        Err(error) => return Err(error),
    };
    opened.assumed.clone_from(&checkpoint.assumed);
    opened.unused = checkpoint.unused.iter().filter(|name| !beside.contains(name)).cloned().collect();
    if let [first, ..] = &checkpoint.unused_in_layers[..] {
        let tensors = count::tensors(checkpoint.unused_in_layers.len());
        let warning = t!(
            "No role was found for {tensors} inside the layers, such as {first}. Runs here leave that out.",
            tensors,
            first
        );
        opened.warnings.push(warning);
    }
    let model = Model::from(checkpoint);
    opened.model = Some(ModelInfo::of(&model));
    Ok((opened, Some(model)))
}
