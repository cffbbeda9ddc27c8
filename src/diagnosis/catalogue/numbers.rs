//! Mistakes that put noise or NaN into the numbers.

use super::entry::{Entry, Planting};
use crate::config::Cause;
use crate::diagnosis::finding::Rule;
use crate::diagnosis::observation::Observation;
use crate::language::msg;
use crate::nn::Dropout;

pub const ENTRIES: &[Entry] = &[
    Entry {
        title: msg("Dropout left on"),
        advice: msg(
            "A module starts in training mode, where dropout zeroes weights at random. Call model.eval(), and \
                 pass training=self.training to F.dropout. In training, save the weights from before the dropout.",
        ),
        wrong: "output = model(x)",
        right: "output = model.eval()(x)  # and F.dropout(…, training=self.training)",
        planting: Planting::Layer(|layer, config| {
            layer.weight_dropout = Some(Dropout { rate: 0.1, seed: config.seed, step: 0 })
        }),
        can_explain_files: false,
        explains: &[Rule::Dropout, Rule::RowSum, Rule::ZeroRow],
        is_shown_by: |seen| {
            matches!(seen, Observation::DropoutRate { .. }) || seen.is_clue(&["dropout-ran", "dropout-in-eval"])
        },
        is_suggested_by: |seen| matches!(seen, Observation::SumsScatterAroundOne | Observation::EqualSumsAboveOne),
        steps: &["dropout"],
        ..Entry::new(Cause::DropoutOn)
    },
    Entry {
        title: msg("Overflow in 16 bits"),
        advice: msg("f16 ends at 65,504. A larger q·k becomes ∞, a fill such as −1e10 becomes −∞, and the softmax \
                 turns either into NaN. Compute the scores in f32, and fill with torch.finfo(dtype).min."),
        wrong: "scores = q @ k.transpose(-2, -1) / math.sqrt(d_k)",
        right: "scores = q.float() @ k.float().transpose(-2, -1) / math.sqrt(d_k)",
        explains: &[Rule::NonFinite],
        is_shown_by: |seen| matches!(seen, Observation::NanInSomeHeadsOfF16),
        is_suggested_by: |seen| matches!(seen, Observation::AllMapsNan),
        ..Entry::new(Cause::HalfOverflow)
    },
    Entry {
        title: msg("NaN in the input"),
        advice: msg(
            "One NaN reaches every token of its item, even from padding: a mask gives it a weight of 0, and 0 \
                 · NaN is NaN. Pad with zeros, and check the vectors and the embedding table with torch.isfinite.",
        ),
        wrong: "output = encoder(x)",
        right: "output = encoder(x.nan_to_num())",
        planting: Planting::Input(|input| input.has_nan = true),
        can_explain_files: false,
        explains: &[Rule::NonFinite],
        is_shown_by: |seen| matches!(seen, Observation::InputNotFinite),
        steps: &["input"],
        ..Entry::new(Cause::NanInput)
    },
];
