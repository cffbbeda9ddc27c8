//! x = embedding[id] · √d_model + position + type
//!
//! Some models then normalise it, and project it to d_model from a narrower width.

use crate::config::Config;
use crate::kernel::{Matrix, add_scaled};
use crate::model::Batch;
use crate::model::positions::PositionTable;
use crate::nn::wiring::PositionAxis;
use crate::nn::{Gradients, Id, LayerNorm, Layout, Linear, Pass, Role};

#[derive(Debug)]
pub struct TokenStem {
    width: usize,
    pub embedding: Id,
    /// What each embedding is multiplied by.
    scale: f32,
    positions: PositionTable,
    padding: Option<UnnumberedPadding>,
    /// The table in which token types are looked up.
    types: Option<Id>,
    type_count: usize,
    norm: Option<LayerNorm>,
    projection: Option<Linear>,
}

/// Padding that takes up no place: the tokens after it count on as if it were not there.
#[derive(Debug, Clone, Copy)]
struct UnnumberedPadding {
    id: u32,
    /// The one position vector of all tokens with that id.
    position: Id,
}

impl UnnumberedPadding {
    /// The place of each token of an item. None for the padding.
    fn places(self, ids: &[u32]) -> Vec<Option<usize>> {
        let mut places = Vec::new();
        let mut next = 0;
        for &id in ids {
            if id == self.id {
                places.push(None);
            } else {
                places.push(Some(next));
                next += 1;
            }
        }
        places
    }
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
        let d_model = config.d_model;
        let width = config.architecture.embedding_width.unwrap_or(d_model);
        let config = &Config { d_model: width, ..config.clone() };
        // A decoder shares the encoder's table, if there is one.
        let embedding = match layout.slot("tokens.embedding") {
            Some(shared) => shared.id,
            None => layout.add("tokens.embedding".into(), Role::Embedding, config.vocab_size, width),
        };
        let positions = PositionTable::new(layout, "tokens", config, config.max_tokens, None);
        let padding = config.architecture.id_without_position.map(|id| {
            let position = layout.add("tokens.padding_position".into(), Role::Table, 1, width);
            UnnumberedPadding { id, position }
        });
        let mut type_count = config.architecture.token_types;
        let mut types = (type_count > 0).then(|| layout.add("tokens.types".into(), Role::Table, type_count, width));
        if config.inputs.text.types_are_words {
            types = Some(embedding);
            type_count = config.vocab_size;
        }
        Self {
            width,
            embedding,
            scale: if config.scale_embedding { (width as f32).sqrt() } else { 1.0 },
            positions,
            padding,
            types,
            type_count,
            norm: config.architecture.embedding_norm.then(|| LayerNorm::new(layout, "tokens.norm", config.norm_spec())),
            projection: config
                .architecture
                .embedding_width
                .map(|_| Linear::new(layout, "tokens.projection", width, d_model)),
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
            let vector = pass.weights.row(lookup.table, lookup.row, self.width);
            add_scaled(x.row_mut(lookup.token), lookup.factor, &vector);
        }
        self.add_positions(batch, &mut x, pass);
        x
    }

    /// The position vectors that this pass adds to one item. `None` if the model has none.
    pub fn positions_of(&self, item: usize, batch: &Batch, pass: &Pass) -> Option<Matrix> {
        let tokens = batch.text_tokens();
        let in_order = self.positions.added_to(item, tokens, pass)?;
        let Some(padding) = self.unnumbered_padding(pass) else { return Some(in_order) };
        let mut added = Matrix::zeros(tokens, self.width);
        for (token, place) in padding.places(&batch.ids[item * tokens..][..tokens]).into_iter().enumerate() {
            let vector = match place {
                Some(place) => in_order.row(place),
                None => &pass.weights[padding.position],
            };
            added.row_mut(token).copy_from_slice(vector);
        }
        Some(added)
    }

    /// A pass that does not number the tokens has no padding to skip.
    fn unnumbered_padding(&self, pass: &Pass) -> Option<UnnumberedPadding> {
        self.padding.filter(|_| pass.wiring.input.positions == PositionAxis::Tokens)
    }

    fn add_positions(&self, batch: &Batch, x: &mut Matrix, pass: &Pass) {
        if self.unnumbered_padding(pass).is_none() {
            return self.positions.forward(x, pass);
        }
        for item in 0..batch.sequences.items() {
            if let Some(added) = self.positions_of(item, batch, pass) {
                x.add_at(item * added.rows, 0, &added);
            }
        }
    }

    fn positions_backward(&self, batch: &Batch, dx: &Matrix, pass: &Pass, gradients: &mut Gradients) {
        let Some(padding) = self.unnumbered_padding(pass) else {
            return self.positions.backward(dx, pass, gradients);
        };
        let tokens = batch.text_tokens();
        let mut d_in_order = Matrix::zeros(dx.rows, dx.cols);
        for (item, ids) in batch.ids.chunks(tokens).enumerate() {
            let first = item * tokens;
            for (token, place) in padding.places(ids).into_iter().enumerate() {
                let d_vector = match place {
                    Some(place) => d_in_order.row_mut(first + place),
                    None => gradients.of(padding.position, pass.weights),
                };
                add_scaled(d_vector, 1.0, dx.row(first + token));
            }
        }
        self.positions.backward(&d_in_order, pass, gradients);
    }

    pub fn forward(&self, batch: &Batch, pass: &Pass) -> Matrix {
        let x = self.normed_sum(batch, pass);
        match &self.projection {
            Some(projection) => projection.forward(&x, pass.weights),
            None => x,
        }
    }

    fn normed_sum(&self, batch: &Batch, pass: &Pass) -> Matrix {
        let x = self.sum(batch, pass);
        match &self.norm {
            Some(norm) => norm.forward(&x, pass.weights),
            None => x,
        }
    }

    pub fn backward(&self, batch: &Batch, mut dx: Matrix, pass: &Pass, gradients: &mut Gradients) {
        if let Some(projection) = &self.projection {
            dx = projection.backward(&self.normed_sum(batch, pass), &dx, pass.weights, gradients);
        }
        if let Some(norm) = &self.norm {
            dx = norm.backward(&self.sum(batch, pass), dx, pass.weights, gradients);
        }
        self.positions_backward(batch, &dx, pass, gradients);
        for lookup in self.lookups(batch) {
            let d_table = gradients.of(lookup.table, pass.weights);
            let d_vector = &mut d_table[lookup.row * self.width..][..self.width];
            add_scaled(d_vector, lookup.factor, dx.row(lookup.token));
        }
    }
}
