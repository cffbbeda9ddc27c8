//! Which part of a run is looked at, and how.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::input::numbers;
use super::{State, Tab};
use crate::config::Bug;
use crate::diagnosis::{Finding, Spot};
use crate::figure::arcs::Sentences;
use crate::figure::palette::{Colours, Scale};
use crate::figure::{FigureSpec, Measure, Pool, line_at};
use crate::language::t;
use crate::lesson::steps::INPUT;
use crate::lesson::sweep::Axis;
use crate::trace::SiteKind;
use crate::worker::requests::Drawing;

/// (layer, head)
pub type HeadId = (usize, usize);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "kebab-case")]
pub enum View {
    #[default]
    Heatmap,
    Arcs,
    Rollout,
    // Links and stored states know it by the view that it grew from.
    #[serde(rename = "query")]
    Steps,
    Sweep,
}

impl std::fmt::Display for View {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Heatmap => t("Heatmap"),
            Self::Arcs => t("Arcs"),
            Self::Rollout => t("Rollout"),
            Self::Steps => t("Steps"),
            Self::Sweep => t("Sweep"),
        })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "kebab-case")]
pub enum Panel {
    #[default]
    Findings,
    Predictions,
    Layers,
    Training,
    Ablation,
    Compare,
}

impl std::fmt::Display for Panel {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Findings => t("Findings"),
            Self::Predictions => t("Predictions"),
            Self::Layers => t("Layers"),
            Self::Training => t("Training"),
            Self::Ablation => t("Ablation"),
            Self::Compare => t("Compare"),
        })
    }
}

pub fn site_name(site: SiteKind) -> &'static str {
    match site {
        SiteKind::SelfAttention => t("Encoder"),
        SiteKind::Decoder => t("Decoder"),
        SiteKind::Cross => t("Cross"),
    }
}

/// What all views share. It may lie outside the run, and is kept in case the model grows again.
///
/// Its fields' names and defaults are part of the link's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selection {
    pub site: Option<SiteKind>,
    pub item: usize,
    pub layer: usize,
    pub head: usize,
    pub query: usize,
    pub key: usize,
    pub view: View,
    /// The layer that rollout ends at; the last unless set.
    pub through: Option<usize>,
    pub measure: Measure,
    pub pool: Pool,
    pub scale: Scale,
    pub colours: Colours,
    pub hide_special: bool,
    pub merge_pieces: bool,
    pub sentences: Sentences,
    /// The heads that are drawn as arcs beside the selected one, with commas between them.
    pub arcs: String,
    pub panel: Panel,
    /// The position whose answer is read; the usual one unless set.
    pub token: Option<usize>,
    /// The id of the step that is open.
    pub step: String,
    /// What a sweep varies, and its bug and that bug's layer while none is planted.
    pub sweep: Axis,
    pub sweep_bug: Option<Bug>,
    pub sweep_layer: Option<usize>,
}

impl Default for Selection {
    fn default() -> Self {
        Self {
            site: None,
            item: 0,
            layer: 0,
            head: 0,
            query: 0,
            key: 0,
            view: View::Heatmap,
            through: None,
            measure: Measure::Attention,
            pool: Pool::Head,
            scale: Scale::Auto,
            colours: Colours::Standard,
            hide_special: false,
            merge_pieces: false,
            sentences: Sentences::All,
            arcs: String::new(),
            panel: Panel::Findings,
            token: None,
            step: String::new(),
            sweep: Axis::DModel,
            sweep_bug: None,
            sweep_layer: None,
        }
    }
}

impl Selection {
    pub fn drawing(&self) -> Drawing {
        let one_head = FigureSpec { item: self.item, ..FigureSpec::of_head(self.layer, self.head) };
        let summary = FigureSpec {
            measure: self.measure,
            pool: self.pool,
            hide_special: self.hide_special,
            merge_pieces: self.merge_pieces,
            ..one_head
        };
        match self.view {
            View::Heatmap => Drawing::Heatmap(summary),
            View::Arcs => Drawing::Arcs(summary, self.arc_heads()),
            // The steps are of one head's own tokens, so no summary may change the labels around it.
            View::Steps => Drawing::Query(one_head, self.query),
            View::Sweep => Drawing::Heatmap(one_head),
            View::Rollout => {
                let layer = self.through.unwrap_or(usize::MAX);
                Drawing::Heatmap(FigureSpec { layer, measure: Measure::Rollout, pool: Pool::Head, ..summary })
            }
        }
    }

    /// Whether the figure is anything but one head's own weights and tokens.
    pub fn has_summary(&self) -> bool {
        self.pool != Pool::Head || self.measure != Measure::Attention || self.hide_special || self.merge_pieces
    }

    fn arc_heads(&self) -> Vec<usize> {
        numbers(&self.arcs).unwrap_or_default()
    }

    /// Draws a head as arcs, or stops drawing it.
    pub fn toggle_arcs(&mut self, head: usize) {
        let mut heads = self.arc_heads();
        toggle(&mut heads, head);
        self.set_arcs(&heads);
    }

    /// Draws these heads as arcs, beside the selected one.
    pub fn set_arcs(&mut self, heads: &[usize]) {
        let names: Vec<String> = heads.iter().map(usize::to_string).collect();
        self.arcs = names.join(",");
    }
}

/// Adds an entry to a list, or takes it out if it is there.
pub fn toggle<T: PartialEq>(list: &mut Vec<T>, entry: T) {
    if list.contains(&entry) {
        list.retain(|other| *other != entry);
    } else {
        list.push(entry);
    }
}

impl State {
    /// The panels that apply to what is in view.
    pub fn panels(&self) -> Vec<Panel> {
        let applies = |panel: &Panel| match panel {
            Panel::Training => self.tabs.in_view() == Tab::Build,
            Panel::Predictions => self.shown().is_some_and(|shown| shown.overview.gives_answers),
            Panel::Ablation => self.has_weights_in_view(),
            Panel::Findings | Panel::Layers | Panel::Compare => true,
        };
        Panel::VARIANTS.iter().copied().filter(applies).collect()
    }

    /// The one that is open. The chosen one comes back once it applies again.
    pub fn panel(&self) -> Panel {
        Some(self.tabs.work().selection.panel).filter(|panel| self.panels().contains(panel)).unwrap_or_default()
    }

    /// The views that apply, and the chosen one, which says why if it does not.
    pub fn views(&self) -> Vec<View> {
        let applies = |view: &View| match view {
            _ if *view == self.tabs.work().selection.view => true,
            View::Steps => self.has_weights_in_view(),
            View::Sweep => self.tabs.uses_design(),
            View::Heatmap | View::Arcs | View::Rollout => true,
        };
        View::VARIANTS.iter().copied().filter(applies).collect()
    }

    fn has_weights_in_view(&self) -> bool {
        !self.tabs.shows_attention_file() || self.tabs.files.weights.is_some()
    }

    pub(super) fn select(&mut self, mut selection: Selection) {
        let before = &self.tabs.work().selection;
        if selection.view == View::Steps && before.view != View::Steps && selection.step.is_empty() {
            selection.step = INPUT.to_owned();
        }
        let cell_moved = selection.query != before.query || selection.key != before.key;
        let mut zoom = self.tabs.work().zoom;
        // Whatever moves the selected cell, the keyboard or a finding, it stays in sight.
        if cell_moved && let Some(figure) = self.drawn().and_then(|drawn| drawn.figures.first()) {
            let row = line_at(&figure.queries, selection.query);
            let column = line_at(&figure.keys, selection.key);
            zoom = zoom.including(row, column, figure.size());
        }
        let work = self.tabs.work_mut();
        work.selection = selection;
        work.zoom = zoom;
    }

    pub(super) fn select_head(&mut self, (layer, head): HeadId) {
        self.stop_following();
        let selection = &mut self.tabs.work_mut().selection;
        selection.layer = layer;
        selection.head = head;
        selection.pool = Pool::Head;
        if selection.view == View::Rollout {
            selection.through = Some(layer);
        }
        // A sweep shows no head.
        if selection.view == View::Sweep {
            selection.view = View::Heatmap;
        }
    }

    pub(super) fn go_to(&mut self, finding: &Finding) {
        let before = &self.tabs.work().selection;
        self.go_to_spot(Spot {
            site: finding.site,
            item: finding.item.unwrap_or(before.item),
            layer: finding.layer.unwrap_or(before.layer),
            head: finding.head.or(self.first_head_with(finding)).unwrap_or(before.head),
            query: finding.row.unwrap_or(before.query),
        });
    }

    pub(super) fn go_to_spot(&mut self, Spot { site, layer, head, item, query }: Spot) {
        self.stop_following();
        let has_other_sites = self.shown().is_some_and(|shown| shown.overview.sites.len() > 1);
        self.select(Selection {
            site: has_other_sites.then_some(site),
            item,
            layer,
            head,
            query,
            view: View::Heatmap,
            measure: Measure::Attention,
            pool: Pool::Head,
            hide_special: false,
            ..self.tabs.work().selection.clone()
        });
    }

    /// For a finding that names only a layer.
    fn first_head_with(&self, finding: &Finding) -> Option<usize> {
        let layer = self.shown()?.grid.layers.get(finding.layer?)?;
        layer.heads.iter().position(|head| head.fault == Some(finding.rule))
    }
}
