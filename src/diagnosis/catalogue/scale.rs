//! Mistakes in what the scores are divided by.

use super::entry::{Entry, Planting, Size, Sweep};
use super::need::Need;
use crate::config::Cause;
use crate::diagnosis::finding::Rule;
use crate::diagnosis::observation::Observation;
use crate::language::msg;

const SCALED_SCORES: Need =
    Need { what: msg("a model that scales its scores"), is_met: |run| run.config.score_scale() != 1.0 };
const OTHER_HEAD_WIDTH: Need = Need {
    what: msg("heads whose width is not d_model"),
    is_met: |run| run.config.head_width() != run.config.d_model || run.config.architecture.unscaled_scores,
};

pub const ENTRIES: &[Entry] = &[
    Entry {
        title: msg("Scores not divided by √d_k"),
        advice: msg("Unscaled scores grow with the head's width, and push the softmax towards one-hot rows that pass \
                 almost no gradient. Divide them by √d_k."),
        wrong: "scores = q @ k.transpose(-2, -1)",
        right: "scores = q @ k.transpose(-2, -1) / math.sqrt(d_k)",
        planting: Planting::Layer(|layer, _| layer.scale = Some(1.0)),
        needs: Some(SCALED_SCORES),
        explains: &[Rule::Saturated, Rule::ScoreScale, Rule::OneHot],
        is_shown_by: |seen| seen.divides_scores_by(|_, _| 1.0),
        is_suggested_by: |seen| matches!(seen, Observation::OnlyFirstLayer | Observation::OneHotForNoKnownReason),
        steps: &["scale"],
        sweep: Some(Sweep {
            along: Size::Width,
            moral: msg(
                "q·k is a sum of d_k products, so it spreads as √d_k. Left undivided, the wider the head, the more \
                 the softmax picks a few keys by chance, before anything is learned.",
            ),
        }),
        ..Entry::new(Cause::NoScale)
    },
    Entry {
        title: msg("Scores divided by √d_model"),
        advice: msg("The scores come out too small, so attention is flatter than it should be. Divide by the root of \
                 one head's width, d_model / heads."),
        wrong: "scores = q @ k.transpose(-2, -1) / math.sqrt(d_model)",
        right: "scores = q @ k.transpose(-2, -1) / math.sqrt(d_k)",
        planting: Planting::Layer(|layer, config| layer.scale = Some(1.0 / (config.d_model as f32).sqrt())),
        needs: Some(OTHER_HEAD_WIDTH),
        explains: &[Rule::ScoreScale],
        is_shown_by: |seen| seen.divides_scores_by(|d_model, _| d_model.sqrt()),
        steps: &["scale"],
        notation: Some("√{d_{model}}"),
        ..Entry::new(Cause::ScaleDModel)
    },
    Entry {
        title: msg("Scores divided by d_k, not its root"),
        advice: msg("The scores come out too small, so attention is flatter than it should be. Divide by √d_k."),
        wrong: "scores = q @ k.transpose(-2, -1) / d_k",
        right: "scores = q @ k.transpose(-2, -1) / math.sqrt(d_k)",
        planting: Planting::Layer(|layer, config| layer.scale = Some(1.0 / config.head_width() as f32)),
        explains: &[Rule::ScoreScale],
        is_shown_by: |seen| seen.divides_scores_by(|_, d_k| d_k),
        steps: &["scale"],
        notation: Some("d_k"),
        ..Entry::new(Cause::NoRoot)
    },
];
