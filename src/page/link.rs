//! The settings of one run, in the address after the "#" so that no host ever sees them.
//!
//! A link is a flat list of names and values, and holds only what differs from the defaults. Version 2 added the
//! sorting, the zoom, the site, the bug's layer, the comparison, `lengths` and `through`.
//! Version 5 added `colours`, and how to train a model again. In version 1, rollout ended at `layer`. Until version 4, the colours were stretched unless a link said otherwise.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::training::LinkedTraining;
use super::{Arrangement, Design, Input, InputKind, Masks, Reference, Selection, Tab, View, Zoom};
use crate::config::Bug;
use crate::figure::palette::Scale;
use crate::language::t;
use crate::worker::requests::Key;

const VERSION: u32 = 5;

/// The names that the default link does not have, since their defaults are "not set".
const OPTIONAL_NAMES: &[&str] = &[
    "dFf",
    "token",
    "site",
    "through",
    "label",
    "bug",
    "bugLayer",
    "pair",
    "trained",
    "files",
    "media",
    "pinned",
    "sweepBug",
    "sweepLayer",
    "task",
    "replay",
    "example",
];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Link {
    pub fields: Fields,
    pub design: Design,
    pub masks: Masks,
    pub selection: Selection,
    pub zoom: Zoom,
    pub arrangement: Arrangement,
    pub training: LinkedTraining,
}

/// The settings that a link spells otherwise than the state does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Fields {
    pub tab: Tab,
    /// The pretrained model. The endpoint is empty for the Hub itself.
    pub model: String,
    pub endpoint: String,

    pub bug: Option<Bug>,
    pub bug_layer: Option<usize>,
    /// "layer.head" for each silenced head.
    pub silenced: String,
    pub silenced_decoder: String,
    pub silenced_cross: String,
    pub compare: Reference,

    pub input: InputKind,
    pub text: String,
    /// Whether the text is a batch, with an item on each line.
    pub lines: bool,
    pub pair: Option<String>,
    pub caption: String,
    pub target: String,
    pub ids: String,
    pub batch: usize,
    pub tokens: usize,
    pub lengths: String,

    // The keys of what cannot travel. The browser that made the link finds them, and any other says what is missing.
    pub trained: Option<Key>,
    pub files: Option<Key>,
    pub media: Option<Key>,
    pub pinned: Option<Key>,
}

impl Default for Fields {
    fn default() -> Self {
        let Input { kind, text, caption, ids, batch, tokens, .. } = Input::default();
        Self {
            tab: Tab::Build,
            model: String::new(),
            endpoint: String::new(),
            bug: None,
            bug_layer: None,
            silenced: String::new(),
            silenced_decoder: String::new(),
            silenced_cross: String::new(),
            compare: Reference::Nothing,
            input: kind,
            text,
            lines: false,
            pair: None,
            caption,
            target: String::new(),
            ids,
            batch,
            tokens,
            lengths: String::new(),
            trained: None,
            files: None,
            media: None,
            pinned: None,
        }
    }
}

type Pair = (String, String);

/// The name and the value of each field that is set, as text.
pub(super) fn pairs_of(part: &impl Serialize) -> Vec<Pair> {
    let encoded = serde_urlencoded::to_string(part).unwrap_or_default();
    serde_urlencoded::from_str(&encoded).unwrap_or_default()
}

/// Those that differ from the defaults.
pub(super) fn changed_pairs<T: Serialize + Default>(part: &T) -> Vec<Pair> {
    let defaults = pairs_of(&T::default());
    let mut pairs = pairs_of(part);
    pairs.retain(|pair| !defaults.contains(pair));
    pairs
}

/// Each part reads its own names and passes over the others.
fn part_of<T: DeserializeOwned>(encoded: &str) -> Option<T> {
    serde_urlencoded::from_str(encoded).ok()
}

impl Link {
    fn pairs(&self) -> Vec<Pair> {
        let mut pairs = pairs_of(&self.fields);
        pairs.extend(pairs_of(&self.design));
        pairs.extend(pairs_of(&self.masks));
        pairs.extend(pairs_of(&self.selection));
        pairs.extend(pairs_of(&self.zoom));
        pairs.extend(pairs_of(&self.arrangement));
        pairs.extend(pairs_of(&self.training));
        pairs
    }

    fn from_pairs(pairs: &[Pair]) -> Option<Self> {
        let encoded = serde_urlencoded::to_string(pairs).ok()?;
        let link = Self {
            fields: part_of(&encoded)?,
            design: part_of(&encoded)?,
            masks: part_of(&encoded)?,
            selection: part_of(&encoded)?,
            zoom: part_of(&encoded)?,
            arrangement: part_of(&encoded)?,
            training: part_of(&encoded)?,
        };
        (link.has_possible_numbers() && link.training.is_possible()).then_some(link)
    }

    fn has_possible_numbers(&self) -> bool {
        let Zoom { factor, x, y } = self.zoom;
        let Arrangement { most_entropy, least_weight, .. } = self.arrangement;
        let Design { eps, dropout, rotary_base, .. } = self.design;
        let numbers = [eps, dropout, rotary_base, factor, x, y, most_entropy.into(), least_weight.into()];
        factor >= 1.0 && numbers.iter().all(|number| number.is_finite())
    }

    /// The part of the address after "#". Empty for the default settings.
    pub fn encode(&self) -> String {
        let defaults = Self::default().pairs();
        let mut changed = self.pairs();
        changed.retain(|pair| !defaults.contains(pair));
        if changed.is_empty() {
            return String::new();
        }
        format!("v={VERSION}&{}", serde_urlencoded::to_string(changed).unwrap_or_default())
    }

    /// The error completes the sentence "This link could not be read, because…".
    pub fn decode(fragment: &str) -> Result<Self, String> {
        let mut pairs: Vec<Pair> = serde_urlencoded::from_str(fragment).map_err(|error| error.to_string())?;
        let mut version = 1;
        for (_, value) in pairs.extract_if(.., |(name, _)| name == "v") {
            let known = value.parse().ok().filter(|number| (1..=VERSION).contains(number));
            version = known.ok_or(t!(
                "it has version “{value}”, and this page reads up to version {version}",
                value,
                version = VERSION
            ))?;
        }

        let defaults = Self::default().pairs();
        for pair @ (name, value) in &pairs {
            let is_known = OPTIONAL_NAMES.contains(&name.as_str()) || defaults.iter().any(|known| known.0 == *name);
            if !is_known || Self::from_pairs(std::slice::from_ref(pair)).is_none() {
                let start: String = format!("{name}={value}").chars().take(60).collect();
                return Err(t!("“{start}” is not a setting that this page knows", start));
            }
        }
        let mut link = Self::from_pairs(&pairs).ok_or(t("it gives a setting twice"))?;
        let names_scale = pairs.iter().any(|(name, _)| name == "scale");
        if version < 4 && !names_scale && !fragment.is_empty() {
            link.selection.scale = Scale::Head;
        }
        // Until version 5, a tab with no model showed Build's, whose settings such a link has.
        let lacks_model = link.fields.model.is_empty() && link.fields.files.is_none();
        if version < 5 && lacks_model && pairs.iter().any(|(name, _)| name != "tab") {
            link.fields.tab = Tab::Build;
        }
        if version == 1 && link.selection.view == View::Rollout {
            link.selection.through = Some(link.selection.layer);
        }
        Ok(link)
    }
}
