//! Fits a norm's eps as a free number, for code that has none of the usual ones.

use super::mistakes::Trial;
use super::replay::{Fit, Replay};
use super::variants::{Choice, Variant};
use crate::error::Result;

/// The powers of two between which it is sought. Below them, one of the usual values is near enough.
const POWERS: std::ops::RangeInclusive<i32> = -16..=12;
/// Each halves the range that is left.
const HALVINGS: usize = 14;

/// Tries each power of two, and closes in on the best. `start` stays if no eps gets further.
pub async fn fit_freely(replay: &mut Replay<'_>, start: Fit) -> Result<Fit> {
    if replay.setting.space.others(start.trial.variant, Choice::Eps).is_empty() {
        return Ok(start);
    }
    let mut best = start.clone();
    for power in POWERS {
        try_eps(replay, &mut best, 2_f64.powi(power)).await?;
    }
    let mut factor = 2_f64;
    for _ in 0..HALVINGS {
        factor = factor.sqrt();
        let eps = best.trial.variant.eps;
        let has_moved =
            try_eps(replay, &mut best, eps * factor).await? || try_eps(replay, &mut best, eps / factor).await?;
        // Near the right eps, the distance falls in step with the range. Anywhere else it soon stops falling.
        if !has_moved && best.reach == start.reach && f64::from(best.misfit()) > 5.0 * factor.ln() {
            break;
        }
    }
    // People write round numbers.
    for digits in 0..3 {
        let eps = format!("{:.digits$e}", best.trial.variant.eps).parse().unwrap_or(best.trial.variant.eps);
        let fit = replay.fit(with_eps(&best, eps)).await?;
        if fit.reach >= best.reach && fit.reach > start.reach {
            return Ok(fit);
        }
    }
    Ok(if best.reach > start.reach { best } else { start })
}

fn with_eps(fit: &Fit, eps: f64) -> Trial {
    Trial { variant: Variant { eps, ..fit.trial.variant }, ..fit.trial.clone() }
}

/// Returns whether it is the new best.
async fn try_eps(replay: &mut Replay<'_>, best: &mut Fit, eps: f64) -> Result<bool> {
    let fit = replay.fit(with_eps(best, eps)).await?;
    let is_better = fit.reach > best.reach || (fit.reach == best.reach && fit.misfit() < best.misfit());
    if is_better {
        *best = fit;
    }
    Ok(is_better)
}
