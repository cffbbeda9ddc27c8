//! A map ready to draw: its cells, its labels, and a statement of what was done to it.

pub mod arcs;
mod axis;
pub mod chart;
mod compare;
pub(crate) mod element;
pub mod export;
pub mod palette;
mod text;
mod zoom;

use macro_rules_attribute::apply;
use serde::{Deserialize, Serialize};

use crate::config::choice;
use crate::diagnosis::Rule;
use crate::error::{Result, ensure};
use crate::input::token::{Kind, Token};
use crate::kernel::summarize;
use crate::language::t;
pub use crate::trace::thumbnail::{MASKED, larger};
use crate::trace::{SiteKind, Trace};
use axis::Axis;
pub use text::{label, own_text, stands_upright};
pub use zoom::Zoom;

/// What a figure's cells hold.
#[apply(choice)]
pub enum Measure {
    Attention,
    NormWeighted,
    Rollout,
}

/// Which heads a figure shows, and how they are joined.
#[apply(choice)]
pub enum Pool {
    Head,
    LayerMean,
    LayerMax,
    ModelMean,
    ModelMax,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct FigureSpec {
    pub item: usize,
    pub layer: usize,
    pub head: usize,
    pub measure: Measure,
    pub pool: Pool,
    pub hide_special: bool,
    pub merge_pieces: bool,
}

impl FigureSpec {
    /// One head's attention, as it is.
    pub fn of_head(layer: usize, head: usize) -> Self {
        Self {
            item: 0,
            layer,
            head,
            measure: Measure::Attention,
            pool: Pool::Head,
            hide_special: false,
            merge_pieces: false,
        }
    }

    fn is_one_head(&self) -> bool {
        self.pool == Pool::Head && self.measure != Measure::Rollout
    }
}

/// A row or a column.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub token: Token,
    /// In cross-attention, the token that this row writes. The row looks for that one's source, and not for its own.
    pub writes: Option<String>,
    /// The position in the sequence; of the first piece, if several were merged.
    pub index: usize,
    /// A row's normalised entropy.
    pub entropy: Option<f32>,
    pub fault: Option<Rule>,
    /// Under LSH, the token's bucket in each round.
    pub buckets: Vec<usize>,
}

impl Line {
    /// "has ▸ Haus", or just the token's label.
    pub fn label(&self) -> String {
        match &self.writes {
            Some(written) => format!("{} ▸ {written}", label(&self.token)),
            None => label(&self.token),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    pub title: String,
    /// It gives arcs their colour, whichever heads are drawn with it.
    pub head: usize,
    /// What was hidden, merged or cropped.
    pub notes: Vec<String>,
    pub queries: Vec<Line>,
    pub keys: Vec<Line>,
    pub role: Role,
    /// Whether its cells can have either sign: differences, or scores that were saved in place of weights.
    pub signed: bool,
    /// The largest finite size of a cell.
    pub most: f32,
    /// Where the automatic colour scale ends.
    pub auto_top: f32,
    /// Row by row, with [`MASKED`] where nothing may be. They travel to the page apart from the rest.
    #[serde(skip)]
    pub cells: Vec<f32>,
}

/// What a figure is among those that are shown with it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Alone,
    /// One of two runs that share a scale.
    Compared,
    /// The first of those minus the second.
    Difference,
}

/// The row or column that holds a position, or else the nearest one before it.
pub fn line_at(lines: &[Line], position: usize) -> usize {
    lines.partition_point(|line| line.index <= position).saturating_sub(1)
}

/// The largest finite magnitude.
pub fn extent(cells: &[f32]) -> f32 {
    cells
        .iter()
        .map(|cell| cell.abs())
        .fold(0.0, |most, size| if size > most && size < f32::INFINITY { size } else { most })
}

pub fn has_negative(cells: &[f32]) -> bool {
    cells.iter().any(|&cell| cell < 0.0 && cell != MASKED)
}

impl Figure {
    pub fn row(&self, row: usize) -> &[f32] {
        &self.cells[row * self.keys.len()..][..self.keys.len()]
    }

    /// (rows, columns)
    pub fn size(&self) -> (usize, usize) {
        (self.queries.len(), self.keys.len())
    }

    pub fn has_masked(&self) -> bool {
        self.cells.contains(&MASKED)
    }

    pub fn has_nan(&self) -> bool {
        self.cells.iter().any(|&cell| !cell.is_finite() && cell != MASKED)
    }

    /// Of two cells that share a pixel, the one to show. A negative one counts by its size.
    #[inline]
    pub fn stronger(&self, a: f32, b: f32) -> f32 {
        if self.signed && a.is_finite() && b.is_finite() { if b.abs() > a.abs() { b } else { a } } else { larger(a, b) }
    }
}

impl Trace {
    pub(crate) fn figure(&self, spec: &FigureSpec) -> Result<Figure> {
        self.check(spec.layer, spec.head, spec.item)?;
        self.reserve_maps(3)?;
        let site = self.site(spec.layer);
        let queries = Axis::new(site.queries_of(spec.item), spec);
        let keys = Axis::new(site.keys_of(spec.item), spec);
        let mut map = self.pooled(spec)?;
        self.mark_masked(&mut map, spec);
        let cells = axis::regroup(map, &queries, &keys);

        let mut rows = queries.lines();
        let columns = keys.lines();
        for (line, cells) in rows.iter_mut().zip(cells.chunks_exact(columns.len())) {
            line.entropy = entropy(cells);
        }
        if self.kind() == SiteKind::Cross {
            for (line, group) in rows.iter_mut().zip(&queries.groups) {
                line.writes = queries.text_after(group);
            }
        }
        let mut notes = self.figure_notes(spec);
        if rows.iter().any(|line| line.writes.is_some()) {
            notes.push(t("Each row reads the token before ▸, and writes the one after it.").to_owned());
        }
        if spec.is_one_head() {
            let faults = self.row_faults(spec.layer, spec.head, spec.item);
            let buckets = self.record().map(|record| record.head(spec.layer, spec.head, spec.item).buckets());
            for (line, group) in rows.iter_mut().zip(&queries.groups) {
                line.fault = faults[group.clone()].iter().flatten().min().copied();
                line.buckets = buckets.iter().flatten().filter_map(|round| round.get(line.index).copied()).collect();
            }
        }
        Ok(Figure {
            title: title(spec),
            head: spec.head,
            notes,
            queries: rows,
            keys: columns,
            role: Role::Alone,
            signed: has_negative(&cells),
            most: extent(&cells),
            auto_top: palette::auto_top(&cells),
            cells,
        })
    }

    fn figure_notes(&self, spec: &FigureSpec) -> Vec<String> {
        let site = self.site(spec.layer);
        let mut notes = Vec::new();
        if spec.hide_special {
            notes.push(t("Special tokens hidden, so rows sum to less than 1.").to_owned());
        }
        if spec.merge_pieces {
            notes.push(t("Word pieces merged: summed over keys, averaged over queries.").to_owned());
        }
        if site.queries_of(spec.item).iter().any(|token| token.kind == Kind::Silence) {
            notes.push(t("Cropped to the clip: the rest of each row is on the silence after it.").to_owned());
        }
        if self.record().is_some() && !site.is_square() && self.kind() != SiteKind::Cross {
            notes.push(t("Columns are Linformer's slots, each a mix of all tokens.").to_owned());
        }
        if spec.measure == Measure::Rollout && self.rollout_group() > 1 {
            notes.push(t!(
                "Every {rollout_group} neighbouring keys show their mean.",
                rollout_group = self.rollout_group()
            ));
        }
        notes
    }

    fn pooled(&self, spec: &FigureSpec) -> Result<Vec<f32>> {
        let one = |layer, head| match spec.measure {
            Measure::Attention => self.attention(layer, head, spec.item),
            Measure::NormWeighted => self.norm_weighted(layer, head, spec.item),
            Measure::Rollout => self.rollout_picture(layer, spec.item),
        };
        if spec.pool == Pool::Head || spec.measure == Measure::Rollout {
            return one(spec.layer, spec.head);
        }
        let whole_model = matches!(spec.pool, Pool::ModelMean | Pool::ModelMax);
        ensure!(
            !whole_model || self.has_one_shape(),
            Unsupported,
            "Layers of different shapes cannot be shown as one map."
        );
        let layers = if whole_model { 0..self.layers() } else { spec.layer..spec.layer + 1 };
        let shape = self.site(spec.layer).shape;
        let is_mean = matches!(spec.pool, Pool::LayerMean | Pool::ModelMean);
        let share = 1.0 / (layers.len() * shape.heads) as f32;

        // Saved scores can all be negative.
        let start = if is_mean { 0.0 } else { MASKED };
        let mut pooled = vec![start; shape.queries * shape.keys];
        for layer in layers {
            for head in 0..shape.heads {
                for (cell, weight) in pooled.iter_mut().zip(one(layer, head)?) {
                    *cell = if is_mean { *cell + share * weight } else { larger(*cell, weight) };
                }
            }
        }
        Ok(pooled)
    }

    /// Tells zeros that a mask or a pattern demands from zeros that the head chose.
    fn mark_masked(&self, map: &mut [f32], spec: &FigureSpec) {
        let site = self.site(spec.layer);
        let keys = site.shape.keys;
        let mut mark = |query: usize, listed: Option<&[usize]>| {
            let mut listed = listed.map(|keys| keys.iter().peekable());
            for (key, cell) in map[query * keys..][..keys].iter_mut().enumerate() {
                let is_computed = listed.as_mut().is_none_or(|listed| listed.next_if_eq(&&key).is_some());
                if *cell == 0.0 && (!is_computed || site.hides(spec.item, query, key)) {
                    *cell = MASKED;
                }
            }
        };
        if self.has_pattern() {
            self.all_rows(spec.layer, spec.head, spec.item, &mut |row| mark(row.query, row.keys));
        } else {
            (0..site.shape.queries).for_each(|query| mark(query, None));
        }
    }
}

/// The normalised entropy of a row as it is shown. With s its sum, H(w/s) = H(w)/s + ln s.
fn entropy(cells: &[f32]) -> Option<f32> {
    let shown: Vec<f32> = cells.iter().copied().filter(|&cell| cell != MASKED).collect();
    let summary = summarize(&shown, 0);
    let entropy = (summary.entropy / summary.sum + summary.sum.ln()) / (shown.len() as f32).ln();
    (entropy.is_finite() && summary.least >= 0.0).then(|| entropy.clamp(0.0, 1.0))
}

fn title(&FigureSpec { layer, head, measure, pool, .. }: &FigureSpec) -> String {
    let heads = match pool {
        Pool::Head => t!("Layer {layer}, head {head}", layer, head),
        Pool::LayerMean => t!("Layer {layer}, mean over heads", layer),
        Pool::LayerMax => t!("Layer {layer}, maximum over heads", layer),
        Pool::ModelMean => t("Mean over all layers and heads").to_owned(),
        Pool::ModelMax => t("Maximum over all layers and heads").to_owned(),
    };
    match measure {
        Measure::Attention => heads,
        Measure::NormWeighted => t!("{heads}, norm-weighted", heads),
        Measure::Rollout => t!("Rollout through layer {layer}", layer),
    }
}
