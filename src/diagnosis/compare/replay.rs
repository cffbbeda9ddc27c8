//! Runs a model again with one known bug after another, to see which gives another trace's numbers.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use super::gap::{Allowance, LayerGap, output_gap};
use crate::config::{Bug, Cause};
use crate::diagnosis::catalogue::{self, Group, Need};
use crate::diagnosis::evidence::Suspects;
use crate::kernel::smaller;
use crate::model::Progress;
use crate::nn::{Pass, Row, Wiring};
use crate::trace::{Record, SiteKind, Trace, swap_axes};

#[derive(Debug, Clone)]
pub struct Reproduction {
    pub bug: Bug,
    pub suspects: Suspects,
    /// The one layer that makes the mistake, if not all do.
    pub layer: Option<usize>,
    /// The first layer that still differs. One past the last stands for the output.
    pub first_left: Option<usize>,
}

/// The weights and the input of one run, held against a trace.
pub struct Replay<'a> {
    run: &'a Trace,
    record: &'a Record,
    target: &'a Trace,
    allowance: Allowance,
}

/// How far a replay kept up with its target.
#[derive(Debug, Clone, Copy, Default)]
pub struct Fit {
    /// The layers that agree. The output counts as one more.
    pub steps: usize,
    /// The first layers among them that do not differ at all.
    identical_layers: usize,
    /// The largest difference within them.
    gap: f32,
    in_padding_rows: f32,
    /// The difference that ended it.
    last_gap: f32,
}

/// A replay that has agreed with its target so far.
#[derive(Clone)]
struct Underway {
    progress: Progress,
    fit: Fit,
    allowance: Allowance,
}

struct Candidate {
    bug: Bug,
    layer: Option<usize>,
    fit: Fit,
}

/// `wiring`, with the heads silenced that `trace` has silenced.
fn silenced_as_in(trace: &Trace, wiring: Wiring) -> Wiring {
    let theirs = trace.record().map(|record| &record.wiring);
    Wiring {
        silenced: theirs.map_or(Vec::new(), |theirs| theirs.silenced.clone()),
        silenced_cross: theirs.map_or(Vec::new(), |theirs| theirs.silenced_cross.clone()),
        ..wiring
    }
}

impl<'a> Replay<'a> {
    /// `None` unless `run` is a model's run.
    pub fn new(run: &'a Trace, target: &'a Trace, allowance: Allowance) -> Option<Self> {
        Some(Self { run, record: run.record()?, target, allowance })
    }

    fn all_steps(&self) -> usize {
        self.run.layers() + 1
    }

    /// Whether the run would give the target's numbers, had it silenced the same heads.
    pub fn agrees_but_for_silence(&self) -> bool {
        let wiring = silenced_as_in(self.target, self.record.wiring.clone());
        wiring != self.record.wiring && self.fit(&wiring).steps == self.all_steps()
    }

    /// The correct encoder, with the heads silenced that the target has silenced.
    fn correct(&self) -> Wiring {
        silenced_as_in(self.target, Wiring::new(&self.record.encoder.config))
    }

    pub fn fit_of_correct(&self) -> Fit {
        self.fit(&self.correct())
    }

    /// The bug that gets furthest past the step where the correct encoder differs.
    pub fn reproduce(&self, correct: Fit) -> Option<Reproduction> {
        let first_wrong = correct.steps;
        if first_wrong == self.all_steps() {
            return None;
        }
        let bugs: Vec<Bug> = Bug::ALL.iter().copied().filter(|&bug| self.could_act(bug)).collect();
        let in_all_layers = |&bug: &Bug| Candidate { bug, layer: None, fit: self.fit(&self.planted(bug, None)) };
        let mut candidates: Vec<Candidate> = bugs.iter().map(in_all_layers).collect();
        if candidates.iter().all(|candidate| candidate.fit.steps < self.all_steps()) {
            // Two runs are identical up to the mistake, even if it takes some layers to pass the tolerance.
            let is_same_arithmetic = self.target.record().is_some() && self.target.keys() == self.run.keys();
            let first_changed = if is_same_arithmetic { correct.identical_layers } else { first_wrong };
            // A mistake after a layer's maps shows only in the next layer.
            let layers = first_changed.saturating_sub(1)..self.run.layers().min(first_changed + 1);
            candidates.extend(self.in_single_layers(&bugs, layers));
        }
        // Slipping just under the tolerance explains nothing.
        candidates.retain(|candidate| candidate.fit.steps > first_wrong);
        let is_noisy = |fit: &Fit| fit.gap > self.allowance.tolerance;
        candidates.retain(|candidate| candidate.fit.gap < 0.25 * correct.last_gap || is_noisy(&candidate.fit));
        // Another build of the block, such as Pre-LN, can give one layer's maps too. So such a bug must give the next as well.
        let is_in_block = |bug: Bug| matches!(catalogue::entry(bug).group, Group::Block);
        candidates.retain(|candidate| {
            !is_in_block(candidate.bug) || candidate.fit.steps >= self.run.layers().min(first_wrong + 2)
        });
        self.choose(candidates)
    }

    fn choose(&self, mut candidates: Vec<Candidate>) -> Option<Reproduction> {
        let most_steps = candidates.iter().map(|candidate| candidate.fit.steps).max()?;
        candidates.retain(|candidate| candidate.fit.steps == most_steps);
        keep_closest(&mut candidates, |fit| fit.gap);
        if candidates.iter().any(|candidate| candidate.fit.in_padding_rows <= self.allowance.tolerance) {
            keep_closest(&mut candidates, |fit| fit.in_padding_rows);
        }
        // A mistake in all layers comes before one in a single layer.
        candidates.sort_by_key(|candidate| Reverse(candidate.layer.is_none()));

        let best = &candidates[0];
        let mut others: Vec<Cause> =
            candidates.iter().filter(|other| other.bug != best.bug).map(|other| other.bug.into()).collect();
        others.sort_unstable();
        others.dedup();
        // Two mistakes that set the same switches are one computation, and both are named.
        let is_same = |other: &Candidate| {
            other.bug == best.bug || self.planted(other.bug, other.layer) == self.planted(best.bug, best.layer)
        };
        let suspects = if candidates.iter().all(is_same) {
            Suspects::named(best.bug.into(), &others)
        } else {
            others.insert(0, best.bug.into());
            Suspects::any_of(&others)
        };
        let first_left = (most_steps < self.all_steps()).then_some(most_steps);
        Some(Reproduction { bug: best.bug, suspects, layer: best.layer, first_left })
    }

    fn could_act(&self, bug: Bug) -> bool {
        // A decoder's batch is tied to the encoder's, so its axes cannot be swapped alone.
        if bug == Bug::BatchFirst && self.record.encoder.config.architecture.is_decoder {
            return false;
        }
        let sequences = &self.record.batch.sequences;
        match catalogue::entry(bug).needs {
            // An inverted mask acts without padding too: it hides everything.
            Some(Need::Padding) => {
                bug == Bug::MaskInverted || sequences.lengths.iter().any(|&length| length < sequences.tokens)
            }
            Some(Need::UnequalItems) => sequences.lengths.iter().any(|&length| length != sequences.lengths[0]),
            Some(need) => need.is_met_by(&self.record.encoder.config),
            // With other numbers of items and tokens, the shapes would have differed.
            _ if bug == Bug::BatchFirst => sequences.items() == sequences.tokens,
            _ => true,
        }
    }

    fn planted(&self, bug: Bug, layer: Option<usize>) -> Wiring {
        let mut wiring = self.correct();
        catalogue::plant(&mut wiring, bug, layer, &self.record.encoder.config);
        wiring
    }

    /// Each bug in each of `layers` alone. The correct layers before it run only once.
    fn in_single_layers(&self, bugs: &[Bug], layers: Range<usize>) -> Vec<Candidate> {
        let Record { encoder, batch, .. } = self.record;
        let correct = self.correct();
        let correct_pass = encoder.pass(&correct, &batch.sequences);
        let mut underway = self.start(encoder.embed(batch, &correct_pass));
        let mut candidates = Vec::new();
        for layer in layers {
            while underway.fit.steps < layer {
                if !self.step(&mut underway, &correct_pass) {
                    return candidates;
                }
            }
            for &bug in bugs.iter().filter(|&&bug| catalogue::entry(bug).fits_one_layer()) {
                let wiring = self.planted(bug, Some(layer));
                let fit = self.finish(underway.clone(), &encoder.pass(&wiring, &batch.sequences));
                candidates.push(Candidate { bug, layer: Some(layer), fit });
            }
        }
        candidates
    }

    /// Runs under some wiring until a layer differs from the target's.
    fn fit(&self, wiring: &Wiring) -> Fit {
        let encoder = &self.record.encoder;
        let mut batch = Cow::Borrowed(&self.record.batch);
        if wiring.input.axes_swapped && !self.record.wiring.input.axes_swapped {
            let Ok(swapped) = swap_axes(encoder, &batch) else { return Fit::default() };
            batch = Cow::Owned(swapped);
        }
        let pass = encoder.pass(wiring, &batch.sequences);
        self.finish(self.start(encoder.embed(&batch, &pass)), &pass)
    }

    fn start(&self, progress: Progress) -> Underway {
        Underway { progress, fit: Fit::default(), allowance: self.allowance }
    }

    /// Runs the next layer. Returns false if there is none, or if it differs from the target's.
    fn step(&self, underway: &mut Underway, pass: &Pass) -> bool {
        let Underway { progress, fit, allowance } = underway;
        let encoder = &self.record.encoder;
        let layer = progress.next_layer;
        let Some(activations) = encoder.run_layer(progress, pass) else { return false };

        let block = &encoder.parts.blocks[layer];
        let cross = block.cross.as_ref().zip(activations.cross.as_ref()).filter(|_| self.run.kind() == SiteKind::Cross);
        let rows = |head, item, visit: &mut dyn FnMut(Row)| {
            let head = match cross {
                Some((cross, kept)) => cross.sublayer.head(&kept.sublayer.qkv, item, head, pass),
                None => block.attention.sublayer.head(&activations.attention.sublayer.qkv, item, head, pass),
            };
            head.for_each_row(0..pass.sequences.tokens, visit);
        };
        let gap = LayerGap::measure(&rows, self.run.site(layer), self.target, layer);
        if !allowance.accepts(layer, &gap) {
            fit.last_gap = gap.largest;
            return false;
        }
        fit.steps += 1;
        fit.identical_layers += usize::from(fit.identical_layers == layer && gap.largest == 0.0);
        fit.gap = fit.gap.max(gap.largest);
        fit.in_padding_rows = fit.in_padding_rows.max(gap.in_padding_rows);
        true
    }

    fn finish(&self, mut underway: Underway, pass: &Pass) -> Fit {
        while self.step(&mut underway, pass) {}
        let fit = underway.fit;
        if fit.steps < self.run.layers() {
            return fit;
        }
        let output = self.record.encoder.finish(&underway.progress.state, pass);
        let gap = output_gap(&output, pass.sequences, self.target).unwrap_or(0.0);
        if gap > self.allowance.tolerance {
            return Fit { last_gap: gap, ..fit };
        }
        Fit { steps: fit.steps + 1, gap: fit.gap.max(gap), ..fit }
    }
}

/// Keeps the candidates whose difference is of the same order as the least.
fn keep_closest(candidates: &mut Vec<Candidate>, gap: fn(&Fit) -> f32) {
    let least = candidates.iter().map(|candidate| gap(&candidate.fit)).fold(f32::INFINITY, smaller);
    candidates.retain(|candidate| gap(&candidate.fit) <= 4.0 * least + 1e-7);
}
