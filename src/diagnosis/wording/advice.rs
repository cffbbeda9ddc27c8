//! What to do about a finding whose cause is not known. The catalogue has the advice for each known one.

use crate::diagnosis::finding::Rule;
use crate::diagnosis::observation::Observation;
use crate::language::{count, t};

pub fn for_observation(seen: &Observation) -> Option<String> {
    let advice = match *seen {
        Observation::NearlyUniform { training_steps: steps @ 1.., .. } => &t!(
            "After {steps} of training, the heads have not learned where to look, or the task does not need them to.",
            steps = count::steps(steps)
        ),
        Observation::PaddingKeysBoosted => {
            t("Masked scores are probably filled with a large positive number, such as 1e9 in place of -1e9. \
             If they are not, the mask is the wrong way round.")
        }
        Observation::HiddenByOtherMask { .. } => t(
            "One item's mask is applied to another. Give each its own: scores.masked_fill(is_padding[:, None, None, :], -inf).",
        ),
        Observation::OnlyFirstLayer => t(
            "That points at the size of layer 0's input. Most often the embeddings are scaled up twice: nn.Embedding starts with \
             σ = 1, so if it is multiplied by √d_model, start it with σ = 1/√d_model.",
        ),
        Observation::SilentHead => {
            t("That is no fault if it was switched off on purpose, as with head_mask in transformers. \
             Otherwise its mask hides every key, or its map was never filled in.")
        }
        Observation::SumsScatterAroundOne => {
            t("Dropout leaves such sums when the heads are averaged, as nn.MultiheadAttention does by default. \
             Call model.eval(), and pass average_attn_weights=False to see each head.")
        }
        Observation::PartialRows { also_unmasked: false, .. } => {
            t("Learned sinks, as in gpt-oss, do this, and so does a mask that is applied after the softmax. \
             An item with no padding would tell them apart: such a mask leaves its last row whole.")
        }
        Observation::EmptyItem { .. } => {
            t("Its rows are all zeros here, and NaN under a softmax with no guard. Drop empty items from the batch.")
        }
        Observation::StatesNotFinite => t(
            "The states overflowed, or a weight of this layer is not finite. Check its LayerNorm and its feed-forward weights.",
        ),
        Observation::PaddingRowsNan | Observation::SameRowsNanInEveryHead => t(
            "A row whose keys are all masked with −∞ makes the softmax divide 0 by 0, and the NaN spreads to later layers. \
             Mask only keys, not padding queries, and let each token see itself. Check the input with torch.isfinite too.",
        ),
        Observation::EqualSumsAboveOne => t("Something multiplies the weights after the softmax. Try a longer input."),
        Observation::OnePaddingKey => {
            t("The padding mask has no effect. Pad an item with two tokens or more to see why.")
        }
        Observation::LargeInput { .. } => t(
            "Such states make the scores huge, and almost no gradient passes the softmax. If embeddings are multiplied \
             by √d_model, start them with σ = 1/√d_model (embedding “scaled”).",
        ),
        Observation::ScaleIsRight => t(
            "So the sharpness comes from the weights and the input. A model that has learned to pick one key is one-hot by design. \
             In an untrained one little gradient passes such rows, and smaller starting weights or embeddings would train better.",
        ),
        Observation::RowsAgreeOnKeys | Observation::RowsPickOwnKeys => t(
            "That is how a model looks that was trained to pick the largest number, or to reverse its input. If yours was not, \
             check that scores are divided by √d_k and that LayerNorm is applied: the maps alone cannot tell.",
        ),
        Observation::ExactlyUniform => t(
            "Even an untrained encoder varies a little. Either all scores are equal, as with zero weights or equal tokens, \
             or every key is masked with one finite number.",
        ),
        Observation::SoftmaxHasSink => {
            t("That is a learned sink, as in gpt-oss. It takes the rest of each row's weight.")
        }
        Observation::ScoreScale(_) => {
            t("Divide the scores by √d_k, where d_k is the width of one head, unless this temperature is meant.")
        }
        Observation::ReadTokensFirst { .. } => {
            t("That is PyTorch's default. If you meant the first axis for the batch, the layers need batch_first=True.")
        }
        Observation::AllMapsNan => t("Look for a mask that is multiplied by −∞, since 0 · ∞ is NaN: use masked_fill."),
        _ => return None,
    };
    Some(advice.to_owned())
}

pub fn for_rule(rule: Rule) -> &'static str {
    match rule {
        Rule::NonFinite => t(
            "The scores overflowed, a row has every key masked with −∞, a mask was multiplied by −∞, or the NaN came from the \
             weights or an earlier step. Check the input and the weights with torch.isfinite, and subtract each row's maximum in the softmax.",
        ),
        Rule::RawScores => t(
            "Weights are never negative, so these look like scores from before the softmax. Save softmax(scores, dim=-1).",
        ),
        Rule::AllOneRow => {
            t("The softmax ran over an axis of length 1, such as the batch. Take it over the keys, with dim=-1.")
        }
        Rule::WrongAxis => t(
            "This head's columns each sum to 1: its softmax ran over the queries, or its map was transposed when it was saved.",
        ),
        Rule::ZeroRow => {
            t("Every key is masked for this query, so it gathers nothing. Let each token see at least itself. \
             If it is padding, mark it as padding and it will not be judged.")
        }
        Rule::RowSum => t(
            "Most often the mask is applied after the softmax. Set masked scores to −∞ before it, and change nothing after it. \
             Learned sinks lower the sums too, but only a row with no masked key can show them.",
        ),
        Rule::PaddingLeak => t(
            "The padding mask does not hide these keys. Use scores.masked_fill(is_padding[:, None, None, :], -inf) before the softmax.",
        ),
        Rule::FutureLeak => t(
            "The causal mask is missing or off by one. Block every key after the query: torch.triu(ones, diagonal=1).",
        ),
        Rule::NoRows => t("Check the mask: in attention_mask, 1 marks a real token and 0 marks padding."),
        Rule::PartialRows => t(
            "That is right for a model with learned sinks, such as gpt-oss, and for maps that were saved without some of their \
             columns. In any other model it is a fault: the maps alone cannot tell.",
        ),
        Rule::Saturated => t(
            "Scores that are too large do this, and then almost no gradient passes the softmax. So do embeddings that are scaled up \
             twice. A model that was trained on a task with one right key for each query is one-hot by design, and is fine.",
        ),
        Rule::Design => t("The code is a library's, so this is probably how the model was designed."),
        Rule::NoPositions => t("The model cannot tell where a token stands. Add a different vector at each position."),
        Rule::Uniform => t("This is right for an untrained encoder; attention becomes sparse only with training. \
             If this model should be trained, either its weights did not load or its task needs no sharp attention."),
        Rule::IdenticalLayers => t(
            "They are deep copies of one block, as nn.TransformerEncoder and many tutorials make them. Training makes them differ, \
             but it is better to initialise each again. If this model should be trained, either its weights did not \
             load or its layers share them.",
        ),
        Rule::TokenCollapse => t(
            "Later layers can hardly tell them apart. This is common in deep untrained Post-LN stacks, where Pre-LN or DeepNorm \
             slows it, and in models whose states share one very large dimension.",
        ),
        _ => t("Compare these maps with those of a reference that has the same weights."),
    }
}
