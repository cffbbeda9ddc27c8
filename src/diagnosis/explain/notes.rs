//! What a fit had to assume, and what it has not shown.

use super::plans::{ModelSource, Planner};
use super::table;
use crate::config::Positions;
use crate::diagnosis::catalogue::{Form, InputKind, Shows};
use crate::diagnosis::replayed::{Note, Table};
use crate::diagnosis::search::distance::Tolerance;
use crate::diagnosis::search::mistakes::{Mistake, Trial};
use crate::diagnosis::search::replay::{Fit, Replay, is_tie};
use crate::diagnosis::search::setting::{Axes, Setting};
use crate::diagnosis::search::variants::{Choice, LARGEST_USUAL_EPS, Variant};
use crate::error::Result;

/// What the user's own table of positions holds, if the input meets one.
pub fn saved_table(setting: &Setting, variant: Variant, planner: &Planner) -> Option<Table> {
    let is_users = matches!(planner.source, ModelSource::Own(_)) && setting.plan.sines_first.is_none();
    let is_added = variant.positions == Positions::Learned && setting.plan.input != InputKind::States;
    if is_users && is_added { table::of(&setting.encoder) } else { None }
}

/// The choices of which another value fits as well. `best` agrees throughout.
pub async fn undetermined(replay: &mut Replay<'_>, best: &Fit) -> Result<Vec<Choice>> {
    let mut undetermined = Vec::new();
    // Any eps is as good as the next smaller one, once both are far below the states' variance.
    for choice in Choice::all().filter(|&choice| choice != Choice::Eps) {
        for variant in replay.setting.space.others(best.trial.variant, choice) {
            let fit = replay.fit(Trial { variant, ..best.trial.clone() }).await?;
            if is_tie(&fit, best, replay) {
                undetermined.push(choice);
                break;
            }
        }
    }
    Ok(undetermined)
}

/// Whether the numbers tell the fitted eps from one that is ten times smaller or larger.
pub async fn eps_is_settled(replay: &mut Replay<'_>, best: &Fit) -> Result<bool> {
    let mut is_settled = !replay.setting.space.others(best.trial.variant, Choice::Eps).is_empty();
    for factor in [0.1, 10.0] {
        let variant = Variant { eps: factor * best.trial.variant.eps, ..best.trial.variant };
        is_settled = is_settled && !is_tie(&replay.fit(Trial { variant, ..best.trial.clone() }).await?, best, replay);
    }
    Ok(is_settled)
}

/// A form of each mistake that would leave these numbers as they are. `best` agrees throughout, and makes none.
pub async fn invisible(replay: &mut Replay<'_>, best: &Fit) -> Result<Vec<Form>> {
    let setting = replay.setting;
    let mut invisible: Vec<Form> = Vec::new();
    // Code may do as it likes with the rows of padding.
    for form in setting.forms(best.trial.variant).into_iter().filter(|form| form.entry().shows != Shows::InPaddingRows)
    {
        let mistakes = vec![Mistake { form, layers: 0..setting.layers() }];
        let fit = replay.fit(Trial { mistakes, ..best.trial.clone() }).await?;
        if is_tie(&fit, best, replay) && invisible.iter().all(|other| other.bug != form.bug) {
            invisible.push(form);
        }
    }
    Ok(invisible)
}

/// How the files had to be read.
pub fn readings(replay: &Replay, best: &Fit, planner: &Planner, is_noisy: bool) -> Vec<Note> {
    let setting = replay.setting;
    let plan = &setting.plan;
    let saved = plan.grouping.first_layer..plan.grouping.first_layer + plan.grouping.layers;
    let unused_output = planner.output.as_ref().filter(|_| setting.outputs.is_empty());
    let changed_roles: Vec<String> = planner.changed_roles(plan);
    let has_own_positions = plan.sines_first.is_some() && best.trial.variant.positions == Positions::Learned;
    let is_coarse = replay.tolerance != Tolerance::F32;
    let notes = [
        (plan.input == InputKind::Embeddings).then_some(Note::VectorsAsEmbeddings),
        planner.projection.clone().map(Note::Projected),
        has_own_positions.then_some(Note::SinesBeforeCosines),
        (!changed_roles.is_empty()).then_some(Note::Roles(changed_roles)),
        setting.maps_are_averaged().then_some(Note::MapsAveraged { heads: plan.heads }),
        (saved.len() < setting.layers()).then_some(Note::SomeLayers { saved, all: setting.layers() }),
        (best.trial.variant.eps > LARGEST_USUAL_EPS && setting.space.fixed.eps.is_none())
            .then_some(Note::LargeEps { eps: best.trial.variant.eps, d_model: setting.encoder.config.d_model }),
        setting.padding_is_guessed.then_some(Note::PaddingGuessed),
        unused_output.map(|output| Note::OutputNotCompared(output.shape.clone())),
        (best.is_whole() && best.skips_final_norm).then_some(Note::OutputBeforeFinalNorm),
        is_coarse.then_some(if is_noisy { Note::Scatter } else { Note::Coarse(replay.tolerance.base) }),
    ];
    notes.into_iter().flatten().collect()
}

/// What the files lack for a whole check. Beside a fault, these would only distract.
pub fn gaps(setting: &Setting, planner: &Planner) -> Vec<Note> {
    let notes = [
        setting.has_twin_norms().then_some(Note::NormsAlike),
        (!setting.circumstances().has_padding() && setting.plan.axes != Axes::Mixed).then_some(Note::NoPadding),
        planner.output.is_none().then_some(Note::NoOutput),
    ];
    notes.into_iter().flatten().collect()
}
