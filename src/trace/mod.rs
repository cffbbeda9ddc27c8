//! What was measured: a list of attention sites, from a model's run or from a file, behind one way to read them.
//!
//! Nothing here judges. The rules are in `diagnosis`.

pub mod ablation;
pub mod connections;
mod decoding;
pub mod effects;
pub mod flow;
pub mod induction;
pub mod measured;
pub mod predictions;
pub mod query;
mod record;
mod remark;
mod rerun;
mod rollout;
mod rounding;
mod run;
mod site;
mod sorting;
pub mod survey;
pub mod thumbnail;
pub mod view;

pub use decoding::Decoding;
pub use effects::EffectOptions;
pub use predictions::{Prediction, PredictionOptions};
pub use record::Record;
pub use remark::*;
pub use rounding::Rounding;
pub use run::{AfterEncoder, RunOptions};
pub use site::{Causal, SavedSite, Site, SiteKind, SiteShape};

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::error::{Result, ensure, fail};
use crate::input::token::{Kind, Token};
use crate::language::{count, t};
use crate::limits::{self};
use crate::nn::Row;
use survey::HeadSurvey;

/// The number of layers, and the size of layer 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Shape {
    pub items: usize,
    pub layers: usize,
    pub heads: usize,
    pub queries: usize,
    pub keys: usize,
}

impl std::fmt::Display for Shape {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let layers = count::layers(self.layers);
        let heads = count::heads(self.heads);
        let queries = count::queries(self.queries);
        let keys = count::keys(self.keys);
        let shape = format!("{layers} × {heads} × {queries} × {keys}");
        formatter.write_str(&if self.items > 1 {
            t!("{shape} in a batch of {items}", items = self.items, shape)
        } else {
            shape
        })
    }
}

/// Every layer's and head's attention on one input.
#[derive(Debug)]
pub struct Trace {
    pub(crate) shape: Shape,
    kind: SiteKind,
    /// One for each layer.
    sites: Vec<Site>,
    origin: Origin,
    /// What was noticed while reading the input.
    pub(crate) remarks: Vec<Remark>,
    /// A decoder's attention and cross-attention, where a file or a run has them beside this.
    pub(crate) others: Vec<Arc<Self>>,
}

/// Where a trace came from, and what is known beside its maps for that reason.
#[derive(Debug)]
enum Origin {
    /// A model ran here, so there are scores, Q, K and states.
    Run(Box<Record>, AfterEncoder),
    /// Only the maps were saved.
    File,
    /// Python watched a live model. What it measured covers `others` too.
    Capture(Box<measured::Measured>),
}

fn check_item(item: usize, items: usize) -> Result<()> {
    ensure!(item < items, InvalidInput, "There is no item {item}: they run from 0 to {last}.", item, last = items - 1);
    Ok(())
}

impl Trace {
    fn new(kind: SiteKind, sites: Vec<Site>, origin: Origin) -> Self {
        let SiteShape { items, heads, queries, keys } = sites[0].shape;
        let shape = Shape { items, layers: sites.len(), heads, queries, keys };
        Self { shape, kind, sites, origin, remarks: Vec::new(), others: Vec::new() }
    }

    /// The first kind of attention that `saved` has becomes the trace itself. There must be at least one site.
    pub(crate) fn from_saved(mut saved: Vec<SavedSite>, remarks: Vec<Remark>) -> Self {
        let mut traces = Vec::new();
        for &kind in SiteKind::ALL {
            let sites: Vec<Site> = saved.extract_if(.., |site| site.kind == kind).map(Site::of_file).collect();
            if !sites.is_empty() {
                traces.push(Self::new(kind, sites, Origin::File));
            }
        }
        let first = traces.remove(0);
        Self { remarks, others: traces.into_iter().map(Arc::new).collect(), ..first }
    }

    /// Makes a file a capture.
    pub(crate) fn attach(&mut self, measured: measured::Measured) {
        self.origin = Origin::Capture(Box::new(measured));
    }

    /// Runs the next layer, or has the decoder write a token. Returns false if there was nothing left to do.
    pub(crate) fn advance(&mut self) -> bool {
        let Origin::Run(record, after) = &mut self.origin else { return false };
        if record.advance() {
            return true;
        }
        let Some(mut decoding) = after.decoding.take() else { return false };
        if decoding.advance(record) {
            after.decoding = Some(decoding);
        } else {
            self.remarks.extend(decoding.remarks());
            self.others = decoding.into_traces(after.given.is_some());
        }
        true
    }

    /// Whether a run's decoder has work left.
    pub(crate) fn is_decoding(&self) -> bool {
        matches!(&self.origin, Origin::Run(_, after) if after.decoding.is_some())
    }

    pub(crate) fn record(&self) -> Option<&Record> {
        let Origin::Run(record, _) = &self.origin else { return None };
        Some(record)
    }

    /// What the run of a model that has answers was given.
    fn given(&self) -> Option<&predictions::Given> {
        let Origin::Run(_, after) = &self.origin else { return None };
        after.given.as_deref()
    }

    pub(crate) fn measured(&self) -> Option<&measured::Measured> {
        let Origin::Capture(measured) = &self.origin else { return None };
        Some(measured)
    }

    /// How coarsely the maps of all layers together were stored.
    pub(crate) fn rounding(&self) -> Rounding {
        Rounding::of_all(self.sites.iter().flat_map(Site::saved_values))
    }

    /// The run, for something that imported attention cannot give.
    pub(crate) fn record_for(&self, what: &str) -> Result<&Record> {
        let Some(record) = self.record() else {
            fail!(Unsupported, "{what} needs the model's weights, and an attention file has only the maps.", what)
        };
        Ok(record)
    }

    pub(crate) fn kind(&self) -> SiteKind {
        self.kind
    }

    pub(crate) fn site(&self, layer: usize) -> &Site {
        &self.sites[layer]
    }

    pub(crate) fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// This trace, and then its decoder's and its cross-attention.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Self> + Clone {
        std::iter::once(self).chain(self.others.iter().map(Arc::as_ref))
    }

    pub(crate) fn other(&self, kind: SiteKind) -> Option<&Arc<Self>> {
        self.others.iter().find(|other| other.kind == kind)
    }

    /// For each item, whether each key of layer 0 is real.
    pub(crate) fn real_keys(&self) -> Vec<Vec<bool>> {
        let of_item = |item| self.site(0).keys_of(item).iter().map(Token::is_real).collect();
        (0..self.items()).map(of_item).collect()
    }

    /// Whether every layer has the shape of layer 0.
    pub(crate) fn has_one_shape(&self) -> bool {
        self.sites.iter().all(|site| site.shape == self.sites[0].shape)
    }

    /// Whether only some pairs were computed.
    pub(crate) fn has_pattern(&self) -> bool {
        let Some(record) = self.record() else { return false };
        let tokens = record.batch.sequences.tokens;
        record.encoder.parts.blocks.iter().any(|block| block.attention.sublayer.is_sparse(tokens))
    }

    /// Where the text starts, if it shares its sequence with a picture or a sound.
    pub(crate) fn fusion_split(&self) -> Option<usize> {
        let batch = &self.record()?.batch;
        let is_fused = batch.media.is_some() && !batch.ids.is_empty();
        (is_fused && self.sites[0].is_square()).then(|| batch.media_tokens())
    }

    /// Calls `visit` on some rows of one map. The indices must be in range.
    pub(crate) fn rows(&self, layer: usize, head: usize, item: usize, rows: Range<usize>, visit: &mut dyn FnMut(Row)) {
        let keys = self.sites[layer].shape.keys;
        if let Some(map) = self.map_in_memory(layer, head, item) {
            for query in rows {
                visit(Row { query, weights: &map[query * keys..][..keys], keys: None });
            }
        } else if let Some(record) = self.record() {
            record.head(layer, head, item).for_each_row(rows, visit);
        }
    }

    pub(crate) fn all_rows(&self, layer: usize, head: usize, item: usize, visit: &mut dyn FnMut(Row)) {
        self.rows(layer, head, item, 0..self.sites[layer].shape.queries, visit);
    }

    fn map_in_memory(&self, layer: usize, head: usize, item: usize) -> Option<&[f32]> {
        match self.record() {
            Some(record) => record.map(layer, head, item),
            None => Some(self.sites[layer].saved_map(head, item)),
        }
    }

    /// One query's weight on every key.
    pub(crate) fn row(&self, layer: usize, head: usize, item: usize, query: usize) -> Vec<f32> {
        self.whole_rows(layer, head, item, query..query + 1).into_owned()
    }

    /// The measurements of a layer's heads, taken when first asked for.
    pub(crate) fn survey(&self, layer: usize) -> &[HeadSurvey] {
        let cell = &self.sites[layer].survey;
        if let Some(survey) = cell.get() {
            return survey;
        }
        // While rayon waits for a task, its thread takes up others, which may ask for this very survey.
        // So no lock is held during the work. Two threads may both measure, and the first result is kept.
        let survey = survey::layer(self, layer);
        cell.get_or_init(|| survey)
    }

    pub(crate) fn check(&self, layer: usize, head: usize, item: usize) -> Result<()> {
        let SiteShape { items, heads, .. } = self.shape_of(layer)?;
        ensure!(
            head < heads,
            InvalidInput,
            "There is no head {head}: they run from 0 to {last}.",
            head,
            last = heads - 1
        );
        check_item(item, items)
    }

    /// Refuses to hold `count` of the largest maps at once if they would not fit.
    pub(crate) fn reserve_maps(&self, count: usize) -> Result<()> {
        let sizes = self.sites.iter().map(|site| limits::product(&[4, count, site.shape.queries, site.shape.keys]));
        limits::reserve(t("So much attention at once"), sizes.max().unwrap_or(0), limits::WORKING_BYTES)
    }

    /// The number of layers.
    pub fn layers(&self) -> usize {
        self.shape.layers
    }

    /// The number of heads in layer 0. In a file, other layers may differ: see [`shape_of`](Self::shape_of).
    pub fn heads(&self) -> usize {
        self.shape.heads
    }

    /// The rows of each map in layer 0.
    pub fn queries(&self) -> usize {
        self.shape.queries
    }

    /// The columns of each map in layer 0.
    pub fn keys(&self) -> usize {
        self.shape.keys
    }

    /// The size of the batch in layer 0.
    pub fn items(&self) -> usize {
        self.shape.items
    }

    /// The size of one layer.
    pub fn shape_of(&self, layer: usize) -> Result<SiteShape> {
        let last = self.sites.len() - 1;
        ensure!(layer <= last, InvalidInput, "There is no layer {layer}: they run from 0 to {last}.", layer, last);
        Ok(self.sites[layer].shape)
    }

    /// The decoder's self-attention, if the model has one, or the file holds it beside the encoder's.
    pub fn decoder(&self) -> Option<&Self> {
        self.other(SiteKind::Decoder).map(Arc::as_ref)
    }

    /// Cross-attention, if the model has a decoder, or the file holds it beside another kind.
    pub fn cross(&self) -> Option<&Self> {
        self.other(SiteKind::Cross).map(Arc::as_ref)
    }

    /// Labels for the first item's tokens. Empty for vectors, and for a file that names none.
    pub fn tokens(&self) -> Vec<String> {
        let site = &self.sites[0];
        let has_name = |token: &Token| !matches!(token.kind, Kind::Numbered | Kind::Padding);
        let candidates = match self.record() {
            Some(_) => [site.queries_of(0), site.keys_of(0)],
            None => [site.keys_of(0), site.queries_of(0)],
        };
        for tokens in candidates {
            if !self.ids().is_empty() || tokens.iter().any(has_name) {
                return tokens.iter().map(|token| token.text.clone()).collect();
            }
        }
        Vec::new()
    }

    /// The first item's token ids, if the input had any.
    pub fn ids(&self) -> &[u32] {
        self.record().map_or(&[], |record| &record.batch.ids[..record.batch.text_tokens()])
    }

    /// One head's map: queries × keys, row by row.
    pub fn attention(&self, layer: usize, head: usize, item: usize) -> Result<Vec<f32>> {
        self.check(layer, head, item)?;
        self.reserve_maps(1)?;
        self.map(layer, head, item).map(Cow::into_owned)
    }

    /// The same, with no copy if the map is in memory.
    pub(crate) fn map(&self, layer: usize, head: usize, item: usize) -> Result<Cow<'_, [f32]>> {
        self.check(layer, head, item)?;
        if self.map_in_memory(layer, head, item).is_none() {
            self.reserve_maps(1)?;
        }
        Ok(self.whole_map(layer, head, item))
    }

    /// The indices must be in range, and the map must fit in memory.
    pub(crate) fn whole_map(&self, layer: usize, head: usize, item: usize) -> Cow<'_, [f32]> {
        self.whole_rows(layer, head, item, 0..self.sites[layer].shape.queries)
    }

    /// The same for some of its rows.
    pub(crate) fn whole_rows(&self, layer: usize, head: usize, item: usize, rows: Range<usize>) -> Cow<'_, [f32]> {
        let keys = self.sites[layer].shape.keys;
        if let Some(map) = self.map_in_memory(layer, head, item) {
            return map[rows.start * keys..rows.end * keys].into();
        }
        let first = rows.start;
        let mut cells = vec![0.0; rows.len() * keys];
        self.rows(layer, head, item, rows, &mut |row| row.spread(&mut cells[(row.query - first) * keys..][..keys]));
        cells.into()
    }

    /// The encoder's output: tokens × d_model. Of a decoder or its cross-attention, the decoder's last states.
    pub fn output(&self, item: usize) -> Result<&[f32]> {
        self.check(0, 0, item)?;
        let record = self.record_for(t("The output"))?;
        Ok(record.state.band(record.batch.sequences.rows(item)))
    }
}
