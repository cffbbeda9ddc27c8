//! One query's way from vectors to weights, step by step.

use crate::error::{Result, ensure};
use crate::input::token::Token;
use crate::kernel::dot;
use crate::language::{t, t_as};
use crate::nn::wiring::PaddingMask;
use crate::trace::Trace;

/// The numbers of one row. The vectors travel apart, as `Vectors`.
#[derive(Debug, Clone, PartialEq)]
pub struct QueryDetail {
    pub query: Token,
    pub keys: Vec<KeyDetail>,
    /// d_k
    pub width: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub struct KeyDetail {
    pub token: Token,
    /// q·k
    pub score: f32,
    pub scaled: f32,
    /// What a relative position bias adds after the scale.
    pub bias: Option<f32>,
    /// What the softmax is given. It is −∞ for a hidden key.
    pub masked: f32,
    pub weight: f32,
}

impl QueryDetail {
    pub fn has_bias(&self) -> bool {
        self.keys.iter().any(|key| key.bias.is_some())
    }

    /// The headings of each key's [`steps`](KeyDetail::steps).
    pub fn step_names(&self) -> Vec<&'static str> {
        let bias = self.has_bias().then(|| t("Bias"));
        [t("Score"), t("Scaled")].into_iter().chain(bias).chain([t_as("of scores", "Masked"), t("Softmax")]).collect()
    }
}

impl KeyDetail {
    pub fn biased(&self) -> f32 {
        self.scaled + self.bias.unwrap_or(0.0)
    }

    /// The numbers from the score to the weight. `written` words each, and `hidden` stands for a masked score.
    pub fn steps(&self, written: impl Fn(f32) -> String, hidden: &str) -> Vec<String> {
        let mut steps = vec![written(self.score), written(self.scaled)];
        steps.extend(self.bias.map(&written));
        steps.push(if self.masked == f32::NEG_INFINITY { hidden.to_owned() } else { written(self.masked) });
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
        let record = self.record_for(t("Following a token's steps"))?;
        self.check(layer, head, item)?;
        let site = self.site(layer);
        ensure!(query < site.shape.queries, InvalidInput, "There is no query {query}.", query);
        let weights = self.row(layer, head, item, query);
        let head = record.head(layer, head, item);
        let mut scores = head.scores(query);
        if head.masks.padding == PaddingMask::Unguarded && query >= head.masks.real_queries {
            // The pass has put what the softmax will make of this row in its place already.
            scores.fill(f32::NEG_INFINITY);
        }
        let q = head.q.row(query);

        let mut keys = Vec::new();
        let mut products = Vec::new();
        for (key, token) in site.keys_of(item).iter().enumerate() {
            let k = head.k.row(key);
            let score = dot(q, k);
            let bias = head.bias_of(query).map(|biases| biases[key]);
            let scaled = score * head.scale;
            keys.push(KeyDetail {
                token: token.clone(),
                score,
                scaled,
                bias,
                masked: scores[key],
                weight: weights[key],
            });
            products.extend(q.iter().zip(k).map(|(q, k)| q * k));
        }
        let token = site.queries_of(item)[query].clone();
        let detail = QueryDetail { query: token, keys, width: q.len() };
        Ok((detail, [q.to_vec(), head.k.data.clone(), products]))
    }
}
