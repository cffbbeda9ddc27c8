//! A finished run, and what the page says about it. Nothing here can read the controls.

use std::sync::Arc;

use super::{HeadId, ModelName, Plan};
use crate::config::{Attention, Bug, Config};
use crate::diagnosis::Finding;
use crate::diagnosis::Verdict;
use crate::input::Image;
use crate::language::{count, t, tn};
use crate::trace::SiteKind;
use crate::worker::events::{Grid, Overview};
use crate::worker::requests::{InputSpec, ModelRun};

#[derive(Debug)]
pub struct Shown {
    /// The id of the request that made it.
    pub id: u32,
    pub plan: Plan,
    pub model: ModelName,
    /// Without its grid.
    pub overview: Overview,
    pub grid: Arc<Grid>,
    pub spectrogram: Vec<f32>,
    pub picture: Option<Arc<Image>>,
}

impl Shown {
    /// `None` for an attention file.
    pub fn run(&self) -> Option<&ModelRun> {
        self.plan.target.subject.run()
    }

    /// The silenced heads of the grid.
    pub fn silenced(&self) -> &[HeadId] {
        self.silenced_in(self.overview.site)
    }

    fn silenced_in(&self, site: SiteKind) -> &[HeadId] {
        let Some(run) = self.run() else { return &[] };
        match site {
            SiteKind::SelfAttention => &run.options.ablate,
            SiteKind::Decoder => &run.options.ablate_decoder,
            SiteKind::Cross => &run.options.ablate_cross,
        }
    }

    /// "layer 0, head 3" for each silenced head of any kind.
    fn silenced_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for &site in SiteKind::ALL {
            names.extend(self.silenced_in(site).iter().map(|(layer, head)| match site {
                SiteKind::SelfAttention => t!("layer {layer}, head {head}", layer, head),
                SiteKind::Decoder => t!("decoder attention, layer {layer}, head {head}", layer, head),
                SiteKind::Cross => t!("cross attention, layer {layer}, head {head}", layer, head),
            }));
        }
        names
    }

    /// An item's number, and in a batch of texts its first words.
    pub fn item_name(&self, item: usize) -> String {
        const CHARACTERS: usize = 20;
        match self.run().map(|run| &run.input) {
            // A bug that swaps the axes makes items of positions.
            Some(InputSpec::Texts { texts, .. })
                if self.run().is_some_and(|run| run.options.bug != Some(Bug::BatchFirst)) =>
            {
                let text = texts.get(item).map_or("", |text| text.trim());
                let start: String = text.chars().take(CHARACTERS).collect();
                format!("{item} {start}{}", if start.len() < text.len() { "…" } else { "" })
            }
            _ => item.to_string(),
        }
    }

    pub fn verdict(&self) -> Verdict {
        self.overview.verdict.clone()
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.overview.verdict.findings.clone()
    }

    /// The error or warning that the verdict names.
    pub fn first_alarm(&self) -> Option<Finding> {
        self.overview.verdict.first().cloned()
    }

    /// That alarm, at the place to look at. A mistake after a layer's maps shows only in the next layer's.
    pub fn where_alarm_shows(&self) -> Option<Finding> {
        let alarm = self.first_alarm()?;
        let first_difference = self.overview.checked.as_ref().and_then(|checked| checked.first_difference);
        Some(match first_difference.filter(|_| alarm.row.is_none()) {
            Some((layer, head, item)) => Finding { layer: Some(layer), head: Some(head), item: Some(item), ..alarm },
            None => alarm,
        })
    }

    /// The line above the picture.
    pub fn name(&self) -> String {
        let run = self.described(self.model.to_string());
        match &self.plan.reference_name {
            Some(other) => t!("{run}, compared with {other}", run, other),
            None => run,
        }
    }

    /// A name for the model, with what was done to it and the size of the result.
    pub(super) fn described(&self, mut model: String) -> String {
        model = match self.run().map(|run| (run.options.bug, run.options.bug_layer)) {
            Some((Some(bug), None)) => t!("{model}, with the bug {bug} planted", model, bug),
            Some((Some(bug), Some(layer))) => {
                t!("{model}, with the bug {bug} planted in layer {layer}", model, bug, layer)
            }
            _ => model,
        };
        let count = self.silenced_names().len();
        if count > 0 {
            model = tn!("{model}, with one head silenced", "{model}, with {count} heads silenced", count, model);
        }
        let size = &self.overview.size;
        match self.overview.site {
            _ if self.overview.sites.len() < 2 => t!("{model}: {size}", model, size),
            SiteKind::SelfAttention => t!("{model}, encoder attention: {size}", model, size),
            SiteKind::Decoder => t!("{model}, decoder attention: {size}", model, size),
            SiteKind::Cross => t!("{model}, cross attention: {size}", model, size),
        }
    }

    /// "no-scale planted in layer 1"
    fn planted(&self) -> Option<String> {
        let options = &self.run()?.options;
        let bug = options.bug?;
        Some(
            options
                .bug_layer
                .map_or_else(|| t!("{bug} planted", bug), |layer| t!("{bug} planted in layer {layer}", bug, layer)),
        )
    }

    /// What a report says of the run: a heading and its text for each line.
    pub fn description(&self) -> Vec<(String, String)> {
        let mut lines = Vec::new();
        let mut add = |heading: &str, text: String| lines.push((heading.to_owned(), text));
        match self.run().zip(self.overview.model.as_ref()) {
            None => add(t("Attention file"), self.model.to_string()),
            Some((run, info)) => {
                add(t("Model"), self.model.to_string());
                add(t("Design"), describe_design(&info.config, self.model == ModelName::Untrained));
                add(t("Input"), describe_input(&run.input, &self.plan.input_file));
                match self.overview.decoded.as_ref().map(|decoded| &decoded.written) {
                    Some(Some(text)) => add(t("Target"), t!("“{text}”, which the model wrote", text)),
                    Some(None) => add(t("Target"), format!("“{}”", run.target)),
                    None => {}
                }
                add(t("Masks"), describe_masks(&info.config, run.padding));
                add(t("Bug"), self.planted().unwrap_or_else(|| t("None planted").to_owned()));
                let silenced = self.silenced_names();
                if !silenced.is_empty() {
                    add(t("Silenced"), silenced.join("; "));
                }
            }
        }
        if let Some(other) = &self.plan.reference_name {
            add(t("Compared with"), other.clone());
        }
        lines
    }
}

fn describe_design(config: &Config, is_random: bool) -> String {
    let Config { d_model, d_ff, norm, activation, positions, seed, .. } = config;
    let design = t!(
        "d_model {d_model}, d_ff {d_ff}, LayerNorm {norm}, activation {activation}, positions {positions}",
        d_model,
        d_ff,
        norm,
        activation,
        positions
    );
    if is_random { t!("{design}, seed {seed}", design, seed) } else { design }
}

fn describe_input(input: &InputSpec, file: &str) -> String {
    match input {
        InputSpec::Text { text, pair } if pair.trim().is_empty() => format!("“{text}”"),
        InputSpec::Text { text, pair } => t!("“{text}” and “{pair}”", text, pair),
        InputSpec::Texts { texts, pair } => {
            let batch =
                t!("A batch of {size}: “{texts}”", size = count::texts(texts.len()), texts = texts.join("”, “"));
            if pair.trim().is_empty() { batch } else { t!("{batch}, each with “{pair}”", batch, pair) }
        }
        InputSpec::Ids(ids) => t!("The token ids {ids}", ids = format!("{ids:?}")),
        InputSpec::Random { items, tokens, seed, lengths } => {
            let (items, tokens) = (count::items(*items), count::tokens(*tokens));
            match lengths.is_empty() {
                true => t!("Random vectors: {items} of {tokens}, seed {seed}", items, tokens, seed),
                false => t!(
                    "Random vectors: {items} of {tokens}, lengths {lengths}, seed {seed}",
                    items,
                    tokens,
                    lengths = format!("{lengths:?}"),
                    seed
                ),
            }
        }
        InputSpec::File { .. } => t!("The input in {file}", file),
        InputSpec::Picture { text, .. } | InputSpec::Sound { text, .. } if text.trim().is_empty() => file.to_owned(),
        InputSpec::Picture { text, .. } | InputSpec::Sound { text, .. } => t!("{file} and “{text}”", file, text),
    }
}

fn describe_masks(config: &Config, padding: usize) -> String {
    let pattern = match &config.attention {
        Attention::Full {} => t("Full attention").to_owned(),
        Attention::Local { radius } => t!("A local window of radius {radius}", radius),
        Attention::Strided { stride } => t!("Strided, with a stride of {stride}", stride),
        Attention::GlobalLocal { radius, global } => {
            t!("Global positions {global} and a radius of {radius}", global = format!("{global:?}"), radius)
        }
        Attention::Linformer { k, .. } => t!("Linformer with {slots}", slots = count::slots(*k)),
        Attention::Lsh { buckets, chunk, rounds } => {
            t!(
                "LSH with {buckets} buckets, chunks of {chunk} and {rounds}",
                buckets,
                chunk,
                rounds = count::rounds(*rounds)
            )
        }
    };
    let padding = count::padding_tokens(padding);
    if config.causal {
        t!("{pattern}, causal, {padding} added", pattern, padding)
    } else {
        t!("{pattern}, not causal, {padding} added", pattern, padding)
    }
}
