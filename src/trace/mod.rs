//! Attention from either source, a model's run or an imported file, behind one way to read it.

pub mod ablation;
pub mod flow;
pub mod query;
mod record;
mod rounding;
mod run;
pub mod stats;
mod summary;
pub mod survey;

pub use run::RunOptions;
pub use stats::{HeadStats, Label, LayerStats};

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use crate::config::Attention;
use crate::diagnosis;
use crate::diagnosis::Finding;
use crate::error::{Result, ensure, fail};
use crate::input::token::{self, Kind, Token};
use crate::limits::{self, counted};
use crate::nn::Row;
use crate::trace::record::Record;
use crate::trace::rounding::Rounding;
use crate::trace::survey::HeadSurvey;

/// Attention as a file held it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Maps {
    pub items: usize,
    pub layers: usize,
    pub heads: usize,
    pub queries: usize,
    pub keys: usize,
    /// [item][layer][head][query][key]
    pub values: Vec<f32>,
    /// Each item's tokens as they were given. May be empty.
    pub tokens: Vec<Vec<String>>,
    /// For each item, which keys are padding.
    pub padding: Vec<Vec<bool>>,
    pub causal: bool,
    pub stored_shape: Vec<usize>,
    /// What each axis of `stored_shape` was taken for.
    pub axes: String,
    /// Whether they could have been taken otherwise.
    pub axes_assumed: bool,
}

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
        let Self { items, layers, heads, queries, keys } = *self;
        let [layers, heads, keys] = [counted(layers, "layer"), counted(heads, "head"), counted(keys, "key")];
        let queries = if queries == 1 { "1 query".to_owned() } else { format!("{queries} queries") };
        write!(formatter, "{layers} × {heads} × {queries} × {keys}")?;
        if items > 1 { write!(formatter, " in a batch of {items}") } else { Ok(()) }
    }
}

#[derive(Debug)]
enum Source {
    Run(Box<Record>),
    File(Vec<f32>),
}

/// Every layer's and head's attention on one input.
#[derive(Debug)]
pub struct Trace {
    pub(crate) shape: Shape,
    source: Source,
    /// Each item's queries.
    query_tokens: Vec<Vec<Token>>,
    /// Each item's keys, unless they are its queries.
    key_tokens: Option<Vec<Vec<Token>>>,
    pub(crate) causal: bool,
    pub(crate) rounding: Rounding,
    /// What was noticed while reading the input.
    pub(crate) notes: Vec<Finding>,
    surveys: Vec<OnceLock<Vec<HeadSurvey>>>,
}

impl Trace {
    pub(super) fn of_run(record: Record, query_tokens: Vec<Vec<Token>>, notes: Vec<Finding>) -> Self {
        let (config, sequences) = (&record.encoder.config, &record.batch.sequences);
        let (items, queries) = (sequences.items(), sequences.tokens);
        let slots = if let Attention::Linformer { k, .. } = config.attention { Some(k) } else { None };
        Self {
            shape: Shape { items, layers: config.layers, heads: config.heads, queries, keys: slots.unwrap_or(queries) },
            query_tokens,
            key_tokens: slots.map(|slots| vec![Token::numbered(slots, "slot "); items]),
            causal: config.causal,
            rounding: Rounding::Exact,
            notes,
            surveys: (0..config.layers).map(|_| OnceLock::new()).collect(),
            source: Source::Run(Box::new(record)),
        }
    }

    pub(crate) fn imported(maps: Maps) -> Self {
        let Maps { items, layers, heads, queries, keys, .. } = maps;
        let labels = |item: usize, count: usize| match maps.tokens.get(item) {
            Some(pieces) if pieces.len() == count => token::from_pieces(pieces),
            _ => Token::numbered(count, ""),
        };
        let padded = |item: usize| {
            let mut tokens = labels(item, keys);
            let padding = tokens.iter_mut().zip(maps.padding.get(item).into_iter().flatten()).filter(|pair| *pair.1);
            padding.for_each(|(token, _)| token.kind = Kind::Padding);
            tokens
        };
        let key_tokens = (0..items).map(padded).collect();
        let (query_tokens, key_tokens) = match queries == keys {
            true => (key_tokens, None),
            false => ((0..items).map(|item| labels(item, queries)).collect(), Some(key_tokens)),
        };
        Self {
            shape: Shape { items, layers, heads, queries, keys },
            query_tokens,
            key_tokens,
            causal: maps.causal,
            rounding: Rounding::of(&maps.values),
            notes: diagnosis::notes::on_axes(&maps).into_iter().collect(),
            surveys: (0..layers).map(|_| OnceLock::new()).collect(),
            source: Source::File(maps.values),
        }
    }

    /// Runs the next layer, if this is a run with one left.
    pub(crate) fn advance(&mut self) -> bool {
        if let Source::Run(record) = &mut self.source { record.advance() } else { false }
    }

    pub(crate) fn record(&self) -> Option<&Record> {
        if let Source::Run(record) = &self.source { Some(record) } else { None }
    }

    /// The run, for something that imported attention cannot give.
    pub(crate) fn record_for(&self, what: &str) -> Result<&Record> {
        let Some(record) = self.record() else {
            fail!(Unsupported, "{what} needs the model's weights, and an attention file has only the maps.")
        };
        Ok(record)
    }

    pub(crate) fn queries_of(&self, item: usize) -> &[Token] {
        &self.query_tokens[item]
    }

    pub(crate) fn keys_of(&self, item: usize) -> &[Token] {
        &self.key_tokens.as_ref().unwrap_or(&self.query_tokens)[item]
    }

    /// Whether key i is the same token as query i.
    pub(crate) fn is_square(&self) -> bool {
        self.key_tokens.is_none()
    }

    /// Whether only some pairs were computed.
    pub(crate) fn has_pattern(&self) -> bool {
        self.record().is_some_and(|record| {
            !matches!(record.encoder.config.attention, Attention::Full {} | Attention::Linformer { .. })
        })
    }

    /// One past the last key that `query` may see. With fewer queries than keys, they are the last ones, as with a KV cache.
    pub(crate) fn horizon(&self, query: usize) -> usize {
        let Shape { queries, keys, .. } = self.shape;
        if self.causal { keys.min(query + 1 + keys.saturating_sub(queries)) } else { keys }
    }

    /// Calls `visit` on some rows of one map. The indices must be in range.
    pub(crate) fn rows(&self, layer: usize, head: usize, item: usize, rows: Range<usize>, visit: &mut dyn FnMut(Row)) {
        let keys = self.shape.keys;
        if let Some(map) = self.held(layer, head, item) {
            rows.for_each(|query| visit(Row { query, weights: &map[query * keys..][..keys], keys: None }));
        } else if let Some(record) = self.record() {
            record.head(layer, head, item).for_each_row(rows, visit);
        }
    }

    /// A map that is in memory, and need not be computed.
    fn held(&self, layer: usize, head: usize, item: usize) -> Option<&[f32]> {
        let Shape { layers, heads, queries, keys, .. } = self.shape;
        match &self.source {
            Source::Run(record) => record.map(layer, head, item),
            Source::File(values) => {
                Some(&values[((item * layers + layer) * heads + head) * queries * keys..][..queries * keys])
            }
        }
    }

    /// One query's weight on every key.
    pub(crate) fn row(&self, layer: usize, head: usize, item: usize, query: usize) -> Vec<f32> {
        let mut weights = vec![0.0; self.shape.keys];
        self.rows(layer, head, item, query..query + 1, &mut |row| row.spread(&mut weights));
        weights
    }

    /// The measurements of a layer's heads, taken when first asked for.
    pub(crate) fn survey(&self, layer: usize) -> &[HeadSurvey] {
        self.surveys[layer].get_or_init(|| survey::layer(self, layer))
    }

    pub(crate) fn check(&self, layer: usize, head: usize, item: usize) -> Result<()> {
        let Shape { items, layers, heads, .. } = self.shape;
        for (name, index, count) in [("layer", layer, layers), ("head", head, heads), ("item", item, items)] {
            ensure!(index < count, InvalidInput, "There is no {name} {index}: they run from 0 to {}.", count - 1);
        }
        Ok(())
    }

    /// Refuses to hold `count` whole maps at once if they would not fit.
    pub(crate) fn reserve_maps(&self, count: usize) -> Result<()> {
        let bytes = limits::product(&[4, count, self.shape.queries, self.shape.keys]);
        limits::reserve("So much attention at once", bytes, limits::WORKING_BYTES)
    }

    /// The number of layers.
    pub fn layers(&self) -> usize {
        self.shape.layers
    }

    /// The number of heads in each layer.
    pub fn heads(&self) -> usize {
        self.shape.heads
    }

    /// The rows of each map.
    pub fn queries(&self) -> usize {
        self.shape.queries
    }

    /// The columns of each map.
    pub fn keys(&self) -> usize {
        self.shape.keys
    }

    /// The size of the batch.
    pub fn items(&self) -> usize {
        self.shape.items
    }

    /// Labels for the first item's tokens. Empty for vectors, and for a file that names none.
    pub fn tokens(&self) -> Vec<String> {
        let named = |tokens: &&[Token]| {
            !self.ids().is_empty() || tokens.iter().any(|token| !matches!(token.kind, Kind::Numbered | Kind::Padding))
        };
        let tokens = [self.queries_of(0), self.keys_of(0)].into_iter().find(named).unwrap_or_default();
        tokens.iter().map(|token| token.text.clone()).collect()
    }

    /// The first item's token ids, if the input had any.
    pub fn ids(&self) -> &[u32] {
        self.record().map_or(&[], |record| &record.batch.ids[..record.batch.ids.len() / self.shape.items])
    }

    /// One head's map: queries × keys, row by row.
    pub fn attention(&self, layer: usize, head: usize, item: usize) -> Result<Vec<f32>> {
        self.map(layer, head, item).map(Cow::into_owned)
    }

    /// The same, with no copy if the map is in memory.
    pub(crate) fn map(&self, layer: usize, head: usize, item: usize) -> Result<Cow<'_, [f32]>> {
        self.check(layer, head, item)?;
        if let Some(map) = self.held(layer, head, item) {
            return Ok(map.into());
        }
        self.reserve_maps(1)?;
        let Shape { queries, keys, .. } = self.shape;
        let mut map = vec![0.0; queries * keys];
        self.rows(layer, head, item, 0..queries, &mut |row| row.spread(&mut map[row.query * keys..][..keys]));
        Ok(map.into())
    }

    /// The encoder's output: tokens × d_model.
    pub fn output(&self, item: usize) -> Result<&[f32]> {
        self.check(0, 0, item)?;
        let record = self.record_for("The output")?;
        Ok(record.state.band(record.batch.sequences.rows(item)))
    }
}
