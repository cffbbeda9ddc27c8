//! A checkpoint's task head: the small network that turns the encoder's output into an answer.

use serde::{Deserialize, Serialize};

use super::Activation;

/// logits = output(norm(activation(dense(pooled state)))), where all but the output may be left out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskConfig {
    pub kind: TaskKind,
    pub hidden: Option<HiddenLayer>,
    /// Whether the output's weights are the table of word embeddings.
    pub tied: bool,
    /// The name of each class. Empty if the answers are the tokens of the vocabulary.
    pub labels: Vec<String>,
    pub scoring: Scoring,
}

/// What a task head answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskKind {
    /// The token that belongs at a position.
    MaskedWord,
    /// The token that follows a position.
    NextToken,
    /// A class for the token at a position.
    TokenClass,
    /// A class for the whole input.
    SequenceClass(Pooling),
}

/// How a whole sequence becomes one vector.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pooling {
    First,
    /// The last token that is not padding.
    Last,
    /// The mean over the tokens that are not padding.
    Mean,
    /// The first token, and beside it the mean of the others.
    FirstAndMean,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HiddenLayer {
    /// `None` stands for tanh, which only task heads use.
    pub activation: Option<Activation>,
    /// Whether a LayerNorm follows.
    pub norm: bool,
}

/// What the logits mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scoring {
    /// Exactly one answer is right, so the probabilities sum to 1.
    Softmax,
    /// Each answer is right or wrong by itself: there is only one logit, or several labels may apply.
    Sigmoid,
    /// They are predicted numbers, and have no probabilities.
    Regression,
}

impl TaskKind {
    /// Whether its answers are the tokens of the vocabulary.
    pub fn answers_with_tokens(self) -> bool {
        matches!(self, Self::MaskedWord | Self::NextToken)
    }

    /// Whether it has an answer for each position, and not one for the whole input.
    pub fn reads_one_token(self) -> bool {
        !matches!(self, Self::SequenceClass(_))
    }
}
