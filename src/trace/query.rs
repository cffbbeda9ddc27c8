//! One query's way from vectors to weights, step by step.

use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};
use crate::input::token::Token;
use crate::kernel::dot;
use crate::trace::Trace;

/// The numbers of one row. The vectors travel apart, as `Vectors`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct QueryDetail {
    pub query: Token,
    pub keys: Vec<KeyDetail>,
    /// d_k
    pub width: usize,
    /// What the scores were multiplied by.
    pub scale: f32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeyDetail {
    pub token: Token,
    /// q·k
    pub score: f32,
    pub scaled: f32,
    pub masked: bool,
    pub weight: f32,
}

/// The query, each key, and each key times the query, dimension by dimension.
pub type Vectors = [Vec<f32>; 3];

impl Trace {
    pub(crate) fn query_detail(
        &self,
        layer: usize,
        head: usize,
        item: usize,
        query: usize,
    ) -> Result<(QueryDetail, Vectors)> {
        let record = self.record_for("The Q·K view")?;
        self.check(layer, head, item)?;
        ensure!(query < self.shape.queries, InvalidInput, "There is no query {query}.");
        let head = record.head(layer, head, item);
        let (q, scale) = (head.q.row(query), head.scale);
        let describe = |(key, token): (usize, &Token)| {
            let score = dot(q, head.k.row(key));
            KeyDetail { token: token.clone(), score, scaled: score * scale, masked: true, weight: 0.0 }
        };
        let mut keys: Vec<KeyDetail> = self.keys_of(item).iter().enumerate().map(describe).collect();
        head.for_each_row(query..query + 1, &mut |row| {
            for (key, weight) in row.cells() {
                (keys[key].masked, keys[key].weight) = (head.masks.hides(query, key), weight);
            }
        });
        let products = head.k.data.iter().zip(q.iter().cycle()).map(|(k, q)| k * q).collect();
        let detail = QueryDetail { query: self.queries_of(item)[query].clone(), keys, width: q.len(), scale };
        Ok((detail, [q.to_vec(), head.k.data.clone(), products]))
    }
}
