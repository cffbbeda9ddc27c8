//! x = embedding[id] · √d_model + position + type

use crate::config::Config;
use crate::kernel::{Matrix, add_scaled};
use crate::model::Batch;
use crate::model::positions::PositionTable;
use crate::nn::{Gradients, Id, LayerNorm, Layout, Pass, Role};

#[derive(Debug)]
pub struct TokenStem {
    width: usize,
    embedding: Id,
    /// What each embedding is multiplied by.
    scale: f32,
    pub positions: PositionTable,
    types: Option<Id>,
    type_count: usize,
    norm: Option<LayerNorm>,
}

/// A row of some table, which is added to one token.
struct Lookup {
    token: usize,
    table: Id,
    row: usize,
    factor: f32,
}

impl TokenStem {
    pub fn new(layout: &mut Layout, config: &Config) -> Self {
        let width = config.d_model;
        let type_count = config.extras.token_types;
        Self {
            width,
            embedding: layout.add("tokens.embedding".into(), Role::Embedding, config.vocab_size, width),
            scale: if config.scale_embedding { (width as f32).sqrt() } else { 1.0 },
            positions: PositionTable::new(layout, "tokens", config, config.max_tokens, None),
            types: (type_count > 0).then(|| layout.add("tokens.types".into(), Role::Table, type_count, width)),
            type_count,
            norm: config.extras.embedding_norm.then(|| LayerNorm::new(layout, "tokens.norm", config.norm_spec())),
        }
    }

    fn lookups(&self, batch: &Batch) -> Vec<Lookup> {
        let mut lookups = Vec::new();
        for (token, &id) in batch.ids.iter().enumerate() {
            lookups.push(Lookup { token, table: self.embedding, row: id as usize, factor: self.scale });
        }
        if let Some(table) = self.types {
            for (token, &token_type) in batch.types.iter().enumerate() {
                // A model with one type gives it to both sentences.
                let row = (token_type as usize).min(self.type_count - 1);
                lookups.push(Lookup { token, table, row, factor: 1.0 });
            }
        }
        lookups
    }

    fn sum(&self, batch: &Batch, pass: &Pass) -> Matrix {
        let mut x = Matrix::zeros(batch.ids.len(), self.width);
        for lookup in self.lookups(batch) {
            let vector = &pass.weights[lookup.table][lookup.row * self.width..][..self.width];
            add_scaled(x.row_mut(lookup.token), lookup.factor, vector);
        }
        self.positions.forward(&mut x, pass);
        x
    }

    pub fn forward(&self, batch: &Batch, pass: &Pass) -> Matrix {
        let x = self.sum(batch, pass);
        match &self.norm {
            Some(norm) => norm.forward(&x, pass.weights),
            None => x,
        }
    }

    pub fn backward(&self, batch: &Batch, mut dx: Matrix, pass: &Pass, gradients: &mut Gradients) {
        if let Some(norm) = &self.norm {
            dx = norm.backward(&self.sum(batch, pass), dx, pass.weights, gradients);
        }
        self.positions.backward(&dx, pass, gradients);
        for lookup in self.lookups(batch) {
            let d_table = gradients.of(lookup.table, pass.weights);
            let d_vector = &mut d_table[lookup.row * self.width..][..self.width];
            add_scaled(d_vector, lookup.factor, dx.row(lookup.token));
        }
    }
}
