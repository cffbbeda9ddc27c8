//! A finished run, and what the page says about it. Nothing here can read the controls.

use std::sync::Arc;

use super::{HeadId, ModelName, Plan, site_name};
use crate::config::{Attention, Bug, Config};
use crate::diagnosis::Finding;
use crate::diagnosis::Verdict;
use crate::input::Image;
use crate::limits::counted;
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
            let kind = if site == SiteKind::SelfAttention { String::new() } else { format!("{site} attention, ") };
            names
                .extend(self.silenced_in(site).iter().map(|(layer, head)| format!("{kind}layer {layer}, head {head}")));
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
        let compared = match &self.plan.reference_name {
            Some(other) => format!(", compared with {other}"),
            None => String::new(),
        };
        format!("{}{}{compared}", self.model, self.details())
    }

    /// What was done to the model, and the size of the result.
    pub(super) fn details(&self) -> String {
        let mut details = String::new();
        if let Some(bug) = self.planted() {
            details += &format!(", with the bug {bug}");
        }
        match self.silenced_names().len() {
            0 => {}
            1 => details += ", with one head silenced",
            count => details += &format!(", with {count} heads silenced"),
        }
        if self.overview.sites.len() > 1 {
            details += &format!(", {} attention", site_name(self.overview.site).to_lowercase());
        }
        format!("{details}: {}", self.overview.size)
    }

    /// "no-scale planted in layer 1"
    fn planted(&self) -> Option<String> {
        let options = &self.run()?.options;
        let place = options.bug_layer.map(|layer| format!(" in layer {layer}")).unwrap_or_default();
        Some(format!("{} planted{place}", options.bug?))
    }

    /// What a report says of the run: a heading and its text for each line.
    pub fn description(&self) -> Vec<(String, String)> {
        let mut lines = Vec::new();
        let mut add = |heading: &str, text: String| lines.push((heading.to_owned(), text));
        match self.run().zip(self.overview.model.as_ref()) {
            None => add("Attention file", self.model.to_string()),
            Some((run, info)) => {
                add("Model", self.model.to_string());
                add("Design", describe_design(&info.config, self.model == ModelName::Untrained));
                add("Input", describe_input(&run.input, &self.plan.input_file));
                match self.overview.decoded.as_ref().map(|decoded| &decoded.written) {
                    Some(Some(text)) => add("Target", format!("“{text}”, which the model wrote")),
                    Some(None) => add("Target", format!("“{}”", run.target)),
                    None => {}
                }
                add("Masks", describe_masks(&info.config, run.padding));
                add("Bug", self.planted().unwrap_or_else(|| "None planted".to_owned()));
                let silenced = self.silenced_names();
                if !silenced.is_empty() {
                    add("Silenced", silenced.join("; "));
                }
            }
        }
        if let Some(other) = &self.plan.reference_name {
            add("Compared with", other.clone());
        }
        lines
    }
}

fn describe_design(config: &Config, is_random: bool) -> String {
    let Config { d_model, d_ff, norm, activation, positions, seed, .. } = config;
    let seed = if is_random { format!(", seed {seed}") } else { String::new() };
    format!("d_model {d_model}, d_ff {d_ff}, LayerNorm {norm}, activation {activation}, positions {positions}{seed}")
}

fn describe_input(input: &InputSpec, file: &str) -> String {
    match input {
        InputSpec::Text { text, pair } if pair.trim().is_empty() => format!("“{text}”"),
        InputSpec::Text { text, pair } => format!("“{text}” and “{pair}”"),
        InputSpec::Texts { texts, pair } => {
            let pair = if pair.trim().is_empty() { String::new() } else { format!(", each with “{pair}”") };
            format!("A batch of {}: “{}”{pair}", counted(texts.len(), "text"), texts.join("”, “"))
        }
        InputSpec::Ids(ids) => format!("The token ids {ids:?}"),
        InputSpec::Random { items, tokens, seed, lengths } => {
            let lengths = if lengths.is_empty() { String::new() } else { format!(", lengths {lengths:?}") };
            format!(
                "Random vectors: {} of {}{lengths}, seed {seed}",
                counted(*items, "item"),
                counted(*tokens, "token")
            )
        }
        InputSpec::File { .. } => format!("The input in {file}"),
        InputSpec::Picture { text, .. } | InputSpec::Sound { text, .. } if text.trim().is_empty() => file.to_owned(),
        InputSpec::Picture { text, .. } | InputSpec::Sound { text, .. } => format!("{file} and “{text}”"),
    }
}

fn describe_masks(config: &Config, padding: usize) -> String {
    let pattern = match &config.attention {
        Attention::Full {} => "Full attention".to_owned(),
        Attention::Local { radius } => format!("A local window of radius {radius}"),
        Attention::Strided { stride } => format!("Strided, with a stride of {stride}"),
        Attention::GlobalLocal { radius, global } => format!("Global positions {global:?} and a radius of {radius}"),
        Attention::Linformer { k, .. } => format!("Linformer with {}", counted(*k, "slot")),
        Attention::Lsh { buckets, chunk, rounds } => {
            format!("LSH with {buckets} buckets, chunks of {chunk} and {}", counted(*rounds, "round"))
        }
    };
    let causal = if config.causal { "causal" } else { "not causal" };
    format!("{pattern}, {causal}, {} added", counted(padding, "padding token"))
}
