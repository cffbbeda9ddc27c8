//! What a search has shown, and what it has not: the other causes that fit as well, and what was never compared.

use super::distance::{MapDistance, Tolerance};
use super::mistakes::{Form, Mistake};
use super::nan::NanSource;
use super::plans::{Planner, Source};
use super::replay::{Fit, Replay, Trial};
use super::rows::is_followed;
use super::saved::Step;
use super::search::Search;
use super::setting::{Axes, Setting};
use super::table::Table;
use super::variants::{Choice, Entrance, Variant};
use crate::config::{Bug, Cause, Config, Positions};
use crate::error::Result;
use crate::kernel::larger;

/// The rows of padding count as reproduced within this distance. They only break ties.
const PADDING_TOLERANCE: f32 = 0.05;

#[derive(Debug)]
pub struct Account {
    /// The correct encoder that comes nearest.
    pub config: Config,
    pub steps: Vec<Step>,
    pub steps_agreeing: usize,
    /// The largest distance among the steps that agree.
    pub distance: f32,
    /// Whether anything that agrees comes after a feed-forward network.
    pub feed_forward_was_compared: bool,
    pub input_is_finite: bool,
    /// The mistakes that it takes to get that far, the earliest first.
    pub named: Vec<Named>,
    pub leftover: Option<Leftover>,
    pub notes: Vec<Note>,
}

impl Account {
    pub fn hidden_by_nan(config: Config, source: NanSource) -> Self {
        Self {
            config,
            steps: Vec::new(),
            steps_agreeing: 0,
            distance: 0.0,
            feed_forward_was_compared: false,
            input_is_finite: source != NanSource::Input,
            named: Vec::new(),
            leftover: None,
            notes: vec![Note::HiddenByNan(source)],
        }
    }

    /// Whether NaN kept the code from being judged.
    pub fn is_unjudged(&self) -> bool {
        self.notes.iter().any(|note| matches!(note, Note::BothNan | Note::HiddenByNan(_)))
    }
}

#[derive(Debug)]
pub struct Named {
    pub form: Form,
    /// The layers that make it.
    pub layers: std::ops::Range<usize>,
    /// Other causes that give the same numbers.
    pub alternatives: Vec<Cause>,
}

/// The first difference that nothing explains.
#[derive(Debug)]
pub struct Leftover {
    pub step: Step,
    pub distance: f32,
    pub allowed: f32,
    /// The heads, and the items of the batch, whose maps agree even there.
    pub agreeing_heads: Vec<usize>,
    pub agreeing_items: Vec<usize>,
    /// What correct scores must be multiplied by, if that is all.
    pub score_factor: Option<f64>,
    pub trials: usize,
    pub was_cut_short: bool,
}

#[derive(Debug, PartialEq)]
pub enum Note {
    /// Other values of these fit as well.
    Undetermined(Vec<Choice>),
    /// With any of these the numbers would be the same.
    Invisible(Vec<Cause>),
    /// Layer 0 has two norms, and their weights are equal.
    NormsAlike,
    NoPadding,
    PaddingGuessed,
    NoOutput,
    /// The output has this shape, which is not that of the states.
    OutputNotCompared(Vec<usize>),
    OutputBeforeFinalNorm,
    MapsAveraged,
    /// The maps are of these layers only.
    SomeLayers(std::ops::Range<usize>),
    /// The input was read as [tokens, batch, …]. It is doubtful if that makes more items than tokens.
    TokensFirst {
        tokens: usize,
        items: usize,
    },
    /// The vectors are scaled or given positions before layer 0.
    VectorsAsEmbeddings,
    /// The vectors go through the linear layer of this name first.
    Projected(String),
    SinesBeforeCosines,
    /// The weights hold the table of positions.
    SavedTable(Table),
    /// These roles differ from what loading assumes.
    Roles(Vec<String>),
    /// The numbers were stored in 16 bits, so this distance is allowed.
    Coarse(f32),
    /// The numbers are f32, and differ as those of coarser arithmetic do.
    Scatter,
    /// A correct encoder gives the same NaN, from an input that is finite.
    BothNan,
    HiddenByNan(NanSource),
    /// With these values in place of the given ones, a correct encoder fits.
    AgreesWithOtherOptions {
        changes: Vec<(Choice, String)>,
    },
}

/// `fits` are the best of a search, the best first.
pub async fn of(replay: Replay<'_>, fits: Vec<Fit>, planner: &Planner<'_>) -> Result<(Account, Variant)> {
    let mut search = Search { replay, is_long_shot: false };
    let mut best = fits[0].clone();
    if best.is_whole() {
        best = search.refine(best).await?;
    }
    let replay = &mut search.replay;
    let setting = replay.setting;
    let mut named = Vec::new();
    // The mistakes of a trial that fails at once have shown nothing.
    if best.reach > 0 {
        for index in 0..best.trial.mistakes.len() {
            named.push(name_mistake(replay, &mut best, index).await?);
        }
    }

    let variant = best.trial.variant;
    replay.switch_to(&best.trial)?;
    let input_is_finite = replay.input_is_finite();
    let steps = compared_steps(replay, &best.trial);
    let agreeing = &replay.steps[..best.reach.min(steps.len())];
    let mut account = Account {
        config: variant.options().over(setting.encoder.config.clone()),
        steps,
        steps_agreeing: agreeing.len(),
        distance: best.distances[..best.reach].iter().copied().fold(0.0, larger),
        feed_forward_was_compared: agreeing.iter().any(|&step| setting.layers_before(step) > 0),
        input_is_finite,
        named,
        leftover: None,
        notes: Vec::new(),
    };
    if best.reach > 0 {
        account.notes.extend(saved_table(setting, variant, planner).map(Note::SavedTable));
    }
    if best.is_whole() {
        add_blind_spots(replay, &best, &mut account).await?;
    } else {
        account.leftover = Some(inspect(replay, &best, &fits)?);
    }
    if best.reach > 0 {
        add_readings(replay, &best, planner, &mut account);
    }
    account.named.sort_by_key(|named| (!named.form.acts_on_input(), named.layers.start));
    Ok((account, variant))
}

/// What the user's own table of positions holds, if the input meets one.
fn saved_table(setting: &Setting, variant: Variant, planner: &Planner) -> Option<Table> {
    let is_users = matches!(planner.source, Source::Own(_)) && setting.plan.halves.is_none();
    let is_added = variant.positions == Positions::Learned && setting.plan.entrance != Entrance::Vectors;
    if is_users && is_added { Table::of(&setting.encoder) } else { None }
}

/// The steps at which some item is still followed.
fn compared_steps(replay: &Replay, trial: &Trial) -> Vec<Step> {
    let setting = replay.setting;
    let has_item = |step: &Step| {
        let layers_run = setting.layers_before(*step);
        (0..setting.sequences.items()).any(|item| is_followed(setting, replay.saved, trial, item, layers_run))
    };
    replay.steps.iter().copied().filter(has_item).collect()
}

/// Whether a fit agrees as far as the best one, and about as closely.
fn is_tie(fit: &Fit, best: &Fit, replay: &Replay) -> bool {
    let residue = |fit: &Fit| fit.distances[..best.reach].iter().sum::<f32>();
    fit.reach >= best.reach && residue(fit) <= 2.0 * residue(best) + 0.05 * replay.tolerance.base
}

/// Tries every other cause in the place of one mistake, and leaves the best of them in `best`.
async fn name_mistake(replay: &mut Replay<'_>, best: &mut Fit, index: usize) -> Result<Named> {
    let setting = replay.setting;
    let mistake = best.trial.mistakes[index].clone();
    let mut ties = vec![best.clone()];
    for form in setting.circumstances().forms(best.trial.variant) {
        let substitute = Mistake { form, ..mistake.clone() };
        let mut others = best.trial.mistakes.iter().filter(|&other| *other != mistake);
        let is_taken = form == mistake.form || others.any(|other| !other.can_go_with(&substitute));
        let fits_its_layers = !form.acts_on_input() || mistake.layers == (0..setting.layers());
        if is_taken || !fits_its_layers || mistake.form == Form::Plain(Bug::BatchFirst) {
            continue;
        }
        let mut trial = best.trial.clone();
        trial.mistakes[index].form = form;
        let fit = replay.fit(trial).await?;
        if is_tie(&fit, best, replay) {
            ties.push(fit);
        }
    }
    let rivals = ties.clone();
    ties.retain(|fit| rivals.iter().all(|rival| rival.reach != fit.reach || is_tie(fit, rival, replay)));
    if ties.len() > 1 {
        let mut with_padding = Vec::new();
        for fit in &ties {
            if padding_agrees(replay, fit)? {
                with_padding.push(fit.clone());
            }
        }
        if !with_padding.is_empty() {
            ties = with_padding;
        }
    }

    let order = setting.circumstances().forms(best.trial.variant);
    ties.sort_by_key(|fit| order.iter().position(|&form| form == fit.trial.mistakes[index].form));
    if let Some(first) = ties.first() {
        *best = first.clone();
    }
    let mistake = &best.trial.mistakes[index];
    let mut alternatives: Vec<Cause> = ties.iter().map(|fit| fit.trial.mistakes[index].form.bug().into()).collect();
    alternatives.retain(|&cause| cause != mistake.form.bug().into());
    alternatives.dedup();
    Ok(Named { form: mistake.form, layers: mistake.first_layer()..mistake.layers.end, alternatives })
}

fn padding_agrees(replay: &mut Replay, fit: &Fit) -> Result<bool> {
    replay.switch_to(&fit.trial)?;
    let mut total = MapDistance::default();
    for index in 0..fit.reach {
        let Step::Maps(layer) = replay.steps[index] else { continue };
        let rows = replay.rows_of(layer);
        for (item, head) in rows.maps() {
            total.add(rows.distance(item, head).of_padding_rows);
        }
    }
    Ok(total.value() < PADDING_TOLERANCE)
}

/// Adds what would not have shown in numbers that agree throughout.
async fn add_blind_spots(replay: &mut Replay<'_>, best: &Fit, account: &mut Account) -> Result<()> {
    let setting = replay.setting;
    let mut undetermined = Vec::new();
    // Any eps is as good as the next smaller one, once both are far below the states' variance.
    for choice in Choice::all().filter(|&choice| choice != Choice::Eps) {
        for variant in setting.freedom.others(best.trial.variant, choice) {
            let fit = replay.fit(Trial { variant, ..best.trial.clone() }).await?;
            if is_tie(&fit, best, replay) {
                undetermined.push(choice);
                break;
            }
        }
    }
    account.notes.extend((!undetermined.is_empty()).then_some(Note::Undetermined(undetermined)));

    if !best.trial.mistakes.is_empty() {
        return Ok(());
    }
    replay.switch_to(&best.trial)?;
    if replay.saved.has_nan() {
        if account.input_is_finite {
            account.notes.push(Note::BothNan);
        } else {
            account.named.push(on_input(Bug::NanInput, setting.layers()));
        }
        return Ok(());
    }
    let mut invisible: Vec<Cause> = Vec::new();
    for form in setting.circumstances().forms(best.trial.variant) {
        let mistakes = vec![Mistake { form, layers: 0..setting.layers() }];
        let fit = replay.fit(Trial { mistakes, ..best.trial.clone() }).await?;
        // Masking the padding's own rows shows only there, and code may do as it likes with those.
        let shows_only_in_padding = form.bug() == Bug::MaskedRow;
        if is_tie(&fit, best, replay) && !shows_only_in_padding && !invisible.contains(&form.bug().into()) {
            invisible.push(form.bug().into());
        }
    }
    // Then no input would show them, and the table has a warning of its own.
    if account.notes.contains(&Note::SavedTable(Table::EqualRows)) {
        invisible.retain(|cause| !matches!(cause, Cause::NoPositions | Cause::PositionsOverBatch));
    }
    account.notes.extend((!invisible.is_empty()).then_some(Note::Invisible(invisible)));
    Ok(())
}

fn on_input(bug: Bug, layers: usize) -> Named {
    Named { form: Form::Plain(bug), layers: 0..layers, alternatives: Vec::new() }
}

/// Adds how the files had to be read, and what they lack.
fn add_readings(replay: &Replay, best: &Fit, planner: &Planner, account: &mut Account) {
    let setting = replay.setting;
    let plan = &setting.plan;
    let (items, tokens) = (setting.sequences.items(), setting.sequences.tokens);
    if plan.axes == Axes::TokensFirst {
        // The same numbers are right for [tokens, batch, …] and wrong for [batch, tokens, …]. Nobody has two tokens.
        let has_mask = planner.mask_fits_input || replay.saved.shows_swapped_axes;
        let mask_tells = has_mask && items != tokens && planner.turned_lengths().is_none();
        if mask_tells || (tokens <= 2 && items > tokens) {
            account.named.push(on_input(Bug::BatchFirst, setting.layers()));
        } else {
            account.notes.push(Note::TokensFirst { tokens, items });
        }
    }

    let saved_layers = plan.grouping.first_layer..plan.grouping.first_layer + plan.grouping.layers;
    let output_shape = replay.saved.output.as_ref().map(|output| output.shape.clone());
    let changed_roles: Vec<String> = planner.changed_roles(plan);
    let has_own_positions = plan.halves.is_some() && best.trial.variant.positions == Positions::Learned;
    let is_coarse = replay.tolerance.base > Tolerance::F32.base;
    let notes = [
        (plan.entrance == Entrance::VectorsAsEmbeddings).then_some(Note::VectorsAsEmbeddings),
        planner.projection.clone().map(Note::Projected),
        has_own_positions.then_some(Note::SinesBeforeCosines),
        (!changed_roles.is_empty()).then_some(Note::Roles(changed_roles)),
        setting.maps_are_averaged().then_some(Note::MapsAveraged),
        (saved_layers.len() < setting.layers()).then_some(Note::SomeLayers(saved_layers)),
        setting.has_twin_norms().then_some(Note::NormsAlike),
        setting.padding_is_guessed.then_some(Note::PaddingGuessed),
        (!setting.circumstances().has_padding() && plan.axes != Axes::Mixed).then_some(Note::NoPadding),
        output_shape.is_none().then_some(Note::NoOutput),
        output_shape.filter(|_| setting.outputs.is_empty()).map(Note::OutputNotCompared),
        (best.is_whole() && best.skips_final_norm).then_some(Note::OutputBeforeFinalNorm),
        is_coarse.then_some(Note::Coarse(replay.tolerance.base)),
    ];
    account.notes.extend(notes.into_iter().flatten());
}

/// Looks into the step that nothing gets past.
fn inspect(replay: &mut Replay, best: &Fit, rivals: &[Fit]) -> Result<Leftover> {
    let step = replay.steps[best.reach];
    let allowed = replay.allowed(best.reach, best.distances[..best.reach].last().copied());
    let mut leftover = Leftover {
        step,
        distance: best.misfit(),
        allowed,
        agreeing_heads: Vec::new(),
        agreeing_items: Vec::new(),
        score_factor: None,
        trials: replay.pace.trials.get(),
        was_cut_short: replay.pace.was_cut_short.get(),
    };
    let Step::Maps(layer) = step else { return Ok(leftover) };
    for rival in rivals {
        replay.switch_to(&rival.trial)?;
        leftover.score_factor = leftover.score_factor.or(replay.rows_of(layer).trend().factor());
    }

    replay.switch_to(&best.trial)?;
    let grouping = replay.setting.plan.grouping;
    let rows = replay.rows_of(layer);
    let mut total = MapDistance::default();
    let mut of_heads = vec![MapDistance::default(); grouping.maps_each];
    let mut of_items = vec![MapDistance::default(); grouping.items];
    for (item, head) in rows.maps() {
        let distance = rows.distance(item, head).of_real_rows;
        total.add(distance);
        of_heads[head].add(distance);
        of_items[item].add(distance);
    }
    let agreeing =
        |distances: &[MapDistance]| (0..distances.len()).filter(|&at| distances[at].value() <= allowed).collect();
    leftover.distance = total.value();
    leftover.agreeing_heads = agreeing(&of_heads);
    leftover.agreeing_items = agreeing(&of_items);
    Ok(leftover)
}
