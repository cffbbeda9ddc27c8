//! Why two traces differ. The search is `explain`'s, with the variant fixed to that of a run.

use super::gaps::{FirstGap, Gaps};
use crate::checkpoint::Reading;
use crate::diagnosis::catalogue::InputKind;
use crate::diagnosis::evidence::{Evidence, Fact};
use crate::diagnosis::finding::Rule;
use crate::diagnosis::observation::Observation;
use crate::diagnosis::replayed::{Change, Difference, Replayed, Step};
use crate::diagnosis::search::budget::SearchBudget;
use crate::diagnosis::search::kept::Kept;
use crate::diagnosis::search::naming::{Named, Reproduction};
use crate::diagnosis::search::replay::Replay;
use crate::diagnosis::search::rounds::Rounds;
use crate::diagnosis::search::saved::{Grouping, Saved};
use crate::diagnosis::search::setting::{Axes, Plan, Setting};
use crate::diagnosis::search::variants::{SearchSpace, Variant};
use crate::error::Result;
use crate::input::Prepared;
use crate::language::t;
use crate::limits;
use crate::nn::{Sequences, Wiring};
use crate::trace::{Record, SiteKind, Trace};

/// Empty if the two agree.
pub async fn behind(gaps: &Gaps, ours: &Trace, theirs: &Trace, budget: &SearchBudget) -> Result<Vec<Evidence>> {
    let Some(gap) = &gaps.first else { return Ok(Vec::new()) };
    let found = find(gap, ours, theirs, budget).await?;
    let place =
        |evidence| Evidence { site: ours.kind(), layer: Some(gap.layer), row: gap.difference.row(), ..evidence };
    Ok(found.into_iter().map(place).collect())
}

async fn find(gap: &FirstGap, ours: &Trace, theirs: &Trace, budget: &SearchBudget) -> Result<Vec<Evidence>> {
    let differs = Replayed::Differs(gap.difference);
    let bare = Evidence::replayed(Rule::Mismatch, gap.layer, differs.clone());
    let expected = |rule, change| {
        let evidence = Evidence::replayed(rule, gap.layer, Replayed::Changed(change));
        Ok(vec![Evidence { is_expected: true, ..evidence.stating(Fact::Replayed(differs.clone())) }])
    };
    let runs = ours.record().zip(theirs.record());
    if matches!(gap.difference, Difference::BothNan(_)) {
        return Ok(vec![bare]);
    }
    if let Some(change) = runs.and_then(|(ours, theirs)| change_between(ours, theirs)) {
        return expected(Rule::Mismatch, change);
    }

    budget.begin_part(0.5);
    let our_side = reproduce(ours, theirs, budget).await?;
    budget.begin_part(1.0);
    let sides = [our_side, reproduce(theirs, ours, budget).await?];
    let mistakes = unshared_mistakes(&sides, &differs);
    if !mistakes.is_empty() {
        return Ok(mistakes);
    }
    let were_tried = sides.iter().all(Option::is_some);
    let are_understood =
        if were_tried { sides.iter().flatten().all(|side| side.left.is_none()) } else { runs.is_some() };
    if are_understood && silenced_heads(ours) != silenced_heads(theirs) {
        return expected(Rule::Silenced, Change::SilencedHeads);
    }
    // All that is left to set two runs apart is their padding, which some models do not ignore.
    if are_understood && runs.is_some() && ours.keys() != theirs.keys() {
        return expected(Rule::Mismatch, Change::Input);
    }
    Ok(vec![match tiled_key_heads(&gap.agreeing_heads, ours.site(gap.layer).shape.heads) {
        Some(key_heads) => bare.observing(Observation::TiledHeadsAgree { key_heads }),
        None => bare.stating(Fact::Replayed(Replayed::NoMistakeFits { were_tried })),
    }])
}

fn change_between(ours: &Record, theirs: &Record) -> Option<Change> {
    let changes = [
        (Change::Weights, !ours.encoder.has_weights_of(&theirs.encoder)),
        (Change::Settings, ours.encoder.config != theirs.encoder.config),
        (Change::Input, !ours.input().is_same_input(theirs.input())),
    ];
    changes.into_iter().find(|&(_, is_made)| is_made).map(|(change, _)| change)
}

/// In self-attention, and in cross-attention.
fn silenced_heads(trace: &Trace) -> [Vec<(usize, usize)>; 2] {
    let wiring = trace.record().map(|record| &record.wiring);
    wiring.map_or_else(Default::default, |wiring| [wiring.silenced.clone(), wiring.silenced_cross.clone()])
}

/// A mistake that both sides make is not why they differ.
fn unshared_mistakes([ours, theirs]: &[Option<Reproduction>; 2], differs: &Replayed) -> Vec<Evidence> {
    let mut mistakes = Vec::new();
    for (side, other, is_of_other_side) in [(ours, theirs, false), (theirs, ours, true)] {
        let Some(side) = side else { continue };
        let is_shared = |named: &Named| other.as_ref().is_some_and(|other| other.named.contains(named));
        for named in side.named.iter().filter(|named| !is_shared(named) && is_borne_out(named, side)) {
            let mut evidence = side.evidence(named, differs.clone());
            evidence.facts.extend(side.left.map(|step| Fact::Replayed(Replayed::DifferenceLeft(step))));
            evidence.facts.extend(is_of_other_side.then_some(Fact::Replayed(Replayed::OnOtherSide)));
            mistakes.push(Evidence { is_of_other_side, ..evidence });
        }
    }
    mistakes
}

/// No other design was tried, so a mistake that one could pass for must give the next layer too.
fn is_borne_out(named: &Named, side: &Reproduction) -> bool {
    let ends_at_once = matches!(side.left, Some(Step::Maps(layer)) if layer <= named.layers.start + 2);
    !(named.form.entry().passes_for_a_design && ends_at_once)
}

/// What it takes to give one side's numbers, with its own weights or else with the `other` side's.
///
/// `None` if neither is a run, and for cross-attention.
async fn reproduce(side: &Trace, other: &Trace, budget: &SearchBudget) -> Result<Option<Reproduction>> {
    let Some(run) = side.record().or(other.record()).filter(|_| side.kind() != SiteKind::Cross) else {
        return Ok(None);
    };
    let rows = limits::product(&[side.items(), side.queries().max(other.queries())]);
    let states = Kept::bytes_per_token(&run.encoder.config);
    limits::reserve(
        t("This comparison"),
        rows.saturating_mul(run.encoder.block_bytes() + states),
        limits::WORKING_BYTES,
    )?;

    let saved = Saved::new(side);
    let setting_of = |plan: &Plan| Ok(setting(run, side, plan));
    let mut rounds = Rounds::new(&setting_of, &saved, budget);
    let plans = plans(run, side);
    if plans.is_empty() {
        return Ok(None);
    }
    let best = rounds.run(&plans, &[]).await?;
    let mut replay = Replay::new(&best.setting, &saved, budget, rounds.tolerance);
    Reproduction::of(&mut replay, best.fit().clone()).await.map(Some)
}

/// The ways to read the run's input that give as many items as `side` has.
fn plans(run: &Record, side: &Trace) -> Vec<Plan> {
    let sequences = &run.input().sequences;
    let mut axes = Vec::from_iter((side.items() == sequences.items()).then_some(Axes::BatchFirst));
    // A decoder's batch is tied to the encoder's, so its axes cannot be swapped alone.
    let could_be_swapped = (side.items(), side.queries()) == (sequences.tokens, sequences.items());
    axes.extend((could_be_swapped && !run.encoder.config.architecture.is_decoder).then_some(Axes::Mixed));

    let heads = side.heads();
    let grouping = Grouping { first_layer: 0, layers: side.layers(), items: side.items(), maps_each: heads };
    let input = InputKind::of(run.input());
    let plan = |axes| Plan { reading: Reading::default(), heads, grouping, axes, input, sines_first: None };
    axes.into_iter().map(plan).collect()
}

fn setting(run: &Record, side: &Trace, plan: &Plan) -> Setting {
    let config = &run.encoder.config;
    let batch = run.input().clone();
    let [silenced, silenced_cross] = silenced_heads(side);
    Setting {
        plan: plan.clone(),
        encoder: run.encoder.clone(),
        space: SearchSpace::new(config, &Variant::of(config).options(), plan.input),
        wiring: Wiring { silenced, silenced_cross, ..Wiring::new(config) },
        sequences: match plan.axes {
            Axes::Mixed => Sequences::full(batch.sequences.tokens, batch.sequences.items()),
            _ => batch.sequences.clone(),
        },
        prepared: Prepared { batch, tokens: Vec::new(), unknown: Vec::new(), cut_from: None },
        input_was_saved: false,
        has_mask: true,
        padding_is_guessed: false,
        outputs: Vec::from_iter(side.record().map(|record| record.state.clone())),
        kept: Kept::new(config),
    }
}

/// Query head h should use key head h / groups. Tiling gives it h mod key_heads, which for a few heads is the same.
fn tiled_key_heads(agreeing: &[usize], heads: usize) -> Option<usize> {
    (2..heads).filter(|&key_heads| heads.is_multiple_of(key_heads)).find(|&key_heads| {
        let groups = heads / key_heads;
        (0..heads).all(|head| agreeing.contains(&head) == (head / groups == head % key_heads))
    })
}
