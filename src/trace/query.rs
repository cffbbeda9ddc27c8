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
    /// Whether the vectors have been turned by rotary positions.
    pub is_rotated: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeyDetail {
    pub token: Token,
    /// q·k
    pub score: f32,
    /// What a relative position bias adds after the scale.
    pub bias: Option<f32>,
    /// With the bias.
    pub scaled: f32,
    pub masked: bool,
    pub weight: f32,
}

impl QueryDetail {
    pub fn has_bias(&self) -> bool {
        self.keys.iter().any(|key| key.bias.is_some())
    }

    /// The headings of each key's [`steps`](KeyDetail::steps).
    pub fn step_names(&self) -> &'static [&'static str] {
        if self.has_bias() {
            &["Score", "Scaled", "Bias", "Masked", "Softmax"]
        } else {
            &["Score", "Scaled", "Masked", "Softmax"]
        }
    }
}

impl KeyDetail {
    /// The numbers from the score to the weight. `written` words each, and `hidden` stands for a masked score.
    pub fn steps(&self, written: impl Fn(f32) -> String, hidden: &str) -> Vec<String> {
        let mut steps = vec![written(self.score), written(self.scaled - self.bias.unwrap_or(0.0))];
        steps.extend(self.bias.map(&written));
        steps.push(if self.masked { hidden.to_owned() } else { written(self.scaled) });
        steps.push(written(self.weight));
        steps
    }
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
        let site = self.site(layer);
        ensure!(query < site.shape.queries, InvalidInput, "There is no query {query}.");
        let weights = self.row(layer, head, item, query);
        let head = record.head(layer, head, item);
        let scores = head.scores(query);
        let q = head.q.row(query);

        let mut keys = Vec::new();
        let mut products = Vec::new();
        for (key, token) in site.keys_of(item).iter().enumerate() {
            let k = head.k.row(key);
            let score = dot(q, k);
            let masked = scores[key] == f32::NEG_INFINITY;
            let bias = head.bias_of(query).map(|biases| biases[key]);
            let unmasked = score * head.scale + bias.unwrap_or(0.0);
            // A mask that is filled with a finite number shows in what the softmax is given.
            let scaled = if scores[key].is_finite() { scores[key] } else { unmasked };
            keys.push(KeyDetail { token: token.clone(), score, bias, scaled, masked, weight: weights[key] });
            products.extend(q.iter().zip(k).map(|(q, k)| q * k));
        }
        let token = site.queries_of(item)[query].clone();
        let detail = QueryDetail { query: token, keys, width: q.len(), scale: head.scale, is_rotated: head.is_rotated };
        Ok((detail, [q.to_vec(), head.k.data.clone(), products]))
    }
}
