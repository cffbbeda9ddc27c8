//! x = embedding[id] · √d_model + position + type

use super::Batch;
use crate::config::Config;
use crate::kernel::{Matrix, add_scaled};
use crate::model::positions::Places;
use crate::nn::{Gradients, Id, LayerNorm, Layout, Pass, Role};

#[derive(Debug)]
pub struct TokenStem {
    embedding: Id,
    pub places: Places,
    types: Option<Id>,
    norm: Option<LayerNorm>,
}

impl TokenStem {
    pub fn new(layout: &mut Layout, config: &Config) -> Self {
        let (width, types) = (config.d_model, config.extras.token_types);
        Self {
            embedding: layout.add("tokens.embedding".into(), Role::Embedding, config.vocab_size, width),
            places: Places::new(layout, "tokens", config, config.max_tokens, None),
            types: (types > 0).then(|| layout.add("tokens.types".into(), Role::Table, types, width)),
            norm: config.extras.embedding_norm.then(|| LayerNorm::new(layout, "tokens.norm", width)),
        }
    }

    /// Each looked-up vector: the token that it is added to, its table, its row there, and its factor.
    fn lookups(&self, batch: &Batch, config: &Config) -> impl Iterator<Item = (usize, Id, usize, f32)> {
        let scale = if config.scale_embedding { (config.d_model as f32).sqrt() } else { 1.0 };
        let words = batch.ids.iter().enumerate().map(move |(token, &id)| (token, self.embedding, id as usize, scale));
        // A model with one type gives it to both sentences.
        let last = config.extras.token_types.saturating_sub(1);
        let types = batch.types.iter().enumerate();
        words.chain(types.filter_map(move |(token, &kind)| Some((token, self.types?, last.min(kind as usize), 1.0))))
    }

    fn sum(&self, batch: &Batch, pass: &Pass) -> Matrix {
        let width = pass.config.d_model;
        let mut x = Matrix::zeros(batch.ids.len(), width);
        for (token, table, row, factor) in self.lookups(batch, pass.config) {
            add_scaled(x.row_mut(token), factor, &pass.weights[table][row * width..][..width]);
        }
        self.places.forward(&mut x, pass);
        x
    }

    pub fn forward(&self, batch: &Batch, pass: &Pass) -> Matrix {
        let x = self.sum(batch, pass);
        self.norm.as_ref().map(|norm| norm.forward(&x, pass)).unwrap_or(x)
    }

    pub fn backward(&self, batch: &Batch, mut dx: Matrix, pass: &Pass, gradients: &mut Gradients) {
        if let Some(norm) = &self.norm {
            dx = norm.backward(&self.sum(batch, pass), dx, pass, gradients);
        }
        self.places.backward(&dx, pass, gradients);
        for (token, table, row, factor) in self.lookups(batch, pass.config) {
            add_scaled(&mut gradients.of(table, pass.weights)[row * dx.cols..][..dx.cols], factor, dx.row(token));
        }
    }
}
