//! The one way from evidence to findings: merge what is about the same fault, say how much it matters, and rank it.
//!
//! Nothing here knows a cause or a source. The catalogue says what each cause explains, and the evidence how it is known.

use std::cmp::Reverse;

use super::evidence::{Evidence, Fact, Strength};
use super::finding::{Finding, Level, Rule, Severity};
use super::observation::Observation;
use super::wording::{self, Context};

/// A wrong sum has so many causes that it may show a layer before its cause's own sign does.
const VAGUE: &[Rule] = &[Rule::RowSum, Rule::ZeroRow];
/// A loss is a matter of the whole model, even where one layer's gradient stands out.
const OF_TRAINING: &[Rule] = &[Rule::GradientFlow, Rule::Diverged, Rule::LossStalled, Rule::Overfitting];
/// These faults leave the later states as plausible as they were.
const LEAVE_NO_AFTERMATH: &[Rule] = &[Rule::NoPositions, Rule::CausalInDoubt, Rule::UnusedWeights, Rule::FitInDoubt];
/// These faults lead from no token to another, so they are never why something leaks.
const KEEP_TOKENS_APART: &[Rule] = &[
    Rule::ScoreScale,
    Rule::Saturated,
    Rule::Residual,
    Rule::Dropout,
    Rule::OddActivation,
    Rule::SharedModule,
    Rule::SoftmaxBeforeLoss,
];
const LEAKS: &[Rule] =
    &[Rule::PaddingLeak, Rule::PaddingMatters, Rule::FutureLeak, Rule::CausalInDoubt, Rule::ItemsMix];

/// The findings, the one to mend first at the top.
pub fn findings(evidence: Vec<Evidence>, context: Context) -> Vec<Finding> {
    let mut groups = group(evidence);
    // Notes are not ranked, and stay in the order in which they came.
    groups.sort_by_key(|group| group.index);
    let merged = groups.into_iter().map(Group::merge).filter(|(evidence, _)| !evidence.facts.is_empty());
    let mut findings: Vec<Finding> =
        merged.map(|(evidence, severity)| wording::finding(&evidence, severity, context)).collect();
    rank(&mut findings);
    findings
}

/// What is proven comes before what is likely, and a named cause before a symptom. That two sets of numbers merely
/// differ says least of all.
pub fn rank(findings: &mut [Finding]) {
    findings.sort_by_key(|finding| {
        let is_bare = finding.cause.is_none() && matches!(finding.rule, Rule::Mismatch | Rule::NotCompared);
        let place = (!OF_TRAINING.contains(&finding.rule)).then_some((finding.site, finding.layer));
        let among_faults = finding.is_fault().then_some((is_bare, finding.cause.is_none(), place, finding.rule));
        (finding.severity, among_faults)
    });
}

/// `findings` are ranked.
pub fn level(findings: &[Finding]) -> Level {
    match findings.first().map(|first| first.severity) {
        Some(Severity::Error) => Level::Error,
        Some(Severity::Warning) => Level::Warning,
        Some(Severity::Note) | None => Level::Ok,
    }
}

/// Everything that is known of one fault.
struct Group {
    lead: Evidence,
    /// The lead's place among all the evidence.
    index: usize,
    explained: Vec<Evidence>,
}

/// Each piece joins the first group that explains it, or starts one. What can explain most is placed first.
fn group(evidence: Vec<Evidence>) -> Vec<Group> {
    let mut pieces: Vec<(usize, Evidence)> = evidence.into_iter().enumerate().collect();
    pieces.sort_by_key(|(_, piece)| {
        let is_note = severity(piece) == Severity::Note;
        (piece.is_aftermath, Reverse(piece.strength), is_note, is_bare_symptom(piece), piece.layer)
    });

    let mut groups: Vec<Group> = Vec::new();
    for (index, piece) in pieces {
        if let Some(group) = groups.iter_mut().find(|group| group.explains(&piece)) {
            group.explained.push(piece);
        } else if !groups.iter().any(|group| leaves_behind(&group.lead, &piece)) {
            groups.push(Group { lead: piece, index, explained: Vec::new() });
        }
    }
    groups
}

fn is_bare_symptom(evidence: &Evidence) -> bool {
    matches!(&evidence.facts[..], [Fact::Observed(seen, _)] if seen.symptom().is_some())
}

fn is_same_attention(a: &Evidence, b: &Evidence) -> bool {
    a.site == b.site && a.is_of_other_side == b.is_of_other_side
}

/// A decoder is built as its encoder is, and one layer as the next, so each thing is said once.
fn repeats(lead: &Evidence, other: &Evidence) -> bool {
    let subject = |evidence: &Evidence| match evidence.facts.first() {
        Some(Fact::Observed(Observation::Clue(clue), _)) => Some((evidence.rule, clue.id.clone())),
        Some(Fact::Observed(..)) if severity(evidence) == Severity::Note => Some((evidence.rule, String::new())),
        _ => None,
    };
    let is_same_line = lead.stack.last() == other.stack.last();
    subject(lead).is_some() && subject(lead) == subject(other) && (is_same_line || lead.site == other.site)
}

fn explains(lead: &Evidence, other: &Evidence) -> bool {
    if !is_same_attention(lead, other) {
        return false;
    }
    if lead.suspects.cause.is_some() && lead.suspects.cause == other.suspects.cause {
        return true;
    }
    let comes_after = other.layer.is_none() || other.layer >= lead.layer;
    let is_vague = is_bare_symptom(other) && VAGUE.contains(&other.rule);
    let is_within_reach = lead.until_layer.is_none_or(|end| other.layer.is_some_and(|layer| layer < end));
    // Two things that were reproduced are both true.
    let can_yield = other.strength < Strength::Reproduced;
    (comes_after || is_vague) && is_within_reach && can_yield && explained_rules(lead).contains(&other.rule)
}

/// The most telling comes first. While the cause is open, only what every suspect explains counts.
fn explained_rules(evidence: &Evidence) -> Vec<Rule> {
    let suspects = evidence.suspects.entries();
    let mut rules = suspects.first().map_or(Vec::new(), |first| first.explains.to_vec());
    rules.retain(|rule| suspects.iter().all(|entry| entry.explains.contains(rule)));
    rules.extend(&evidence.explains);
    rules
}

/// Whether `other` is what any fault leaves behind, and `lead` is a fault that comes before it.
fn leaves_behind(lead: &Evidence, other: &Evidence) -> bool {
    let is_fault = severity(lead) != Severity::Note && !LEAVE_NO_AFTERMATH.contains(&lead.rule);
    let comes_first = other.layer.is_none() || lead.layer <= other.layer;
    let is_unrelated = KEEP_TOKENS_APART.contains(&lead.rule) && LEAKS.contains(&other.rule);
    other.is_aftermath && is_same_attention(lead, other) && is_fault && comes_first && !is_unrelated
}

fn severity(evidence: &Evidence) -> Severity {
    match evidence.rule {
        _ if evidence.is_expected => Severity::Note,
        // Until a mistake reproduces it, a difference may as well come from something that is not understood here.
        Rule::Mismatch if evidence.suspects.cause.is_none() => Severity::Warning,
        rule => rule.severity(),
    }
}

impl Group {
    /// The same fault in the decoder explains there what it does in the encoder.
    fn explains(&self, other: &Evidence) -> bool {
        let repeated = self.explained.iter().filter(|piece| repeats(&self.lead, piece));
        repeats(&self.lead, other) || repeated.chain([&self.lead]).any(|piece| explains(piece, other))
    }

    fn merge(self) -> (Evidence, Severity) {
        let Self { mut lead, explained, .. } = self;
        if severity(&lead) == Severity::Note {
            return (lead, Severity::Note);
        }
        let worst = explained.iter().map(severity).fold(severity(&lead), Ord::min);
        let second_source = explained.iter().find(|other| {
            other.strength < lead.strength
                && other.suspects.cause.is_some()
                && other.suspects.cause == lead.suspects.cause
        });
        add_symptom(&mut lead, &explained);
        if let Some(other) = second_source {
            lead.facts.extend(other.facts.iter().filter(|fact| symptom_in(fact).is_none()).cloned());
        }
        // A replay cannot rule out a mistake that it cannot make.
        let named = explained.iter().filter(|other| other.suspects.cause.is_some());
        let unplantable = named.flat_map(|other| other.suspects.entries()).find(|entry| entry.bug().is_none());
        if lead.strength == Strength::Reproduced {
            lead.suspects.alternatives.extend(unplantable.map(|entry| entry.cause));
        }
        (lead, worst)
    }
}

fn symptom_in(fact: &Fact) -> Option<Rule> {
    let Fact::Observed(seen, _) = fact else { return None };
    Observation::symptom(seen)
}

/// Gives a fault the most telling of the symptoms that it explains: its sentence, its row and its rule.
fn add_symptom(lead: &mut Evidence, explained: &[Evidence]) {
    if lead.facts.iter().any(|fact| symptom_in(fact).is_some()) {
        return;
    }
    let rules = explained_rules(lead);
    let place_of = |rule| rules.iter().position(|&listed| listed == rule);
    let symptoms = explained.iter().filter(|other| other.site == lead.site).filter_map(|other| {
        let fact = other.facts.first()?;
        let rule = symptom_in(fact)?;
        Some((other, fact, rule, place_of(rule)?))
    });
    let is_elsewhere = |other: &Evidence| other.layer != lead.layer;
    let best = symptoms.min_by_key(|&(other, _, _, place)| (is_elsewhere(other), place));
    let Some((symptom, fact, rule, place)) = best else { return };

    let says_more =
        rule.severity() < lead.rule.severity() || (lead.rule == Rule::Mismatch && rule.severity() == Severity::Error);
    if place_of(lead.rule).map_or(says_more, |own_place| place < own_place) {
        lead.rule = rule;
    }
    // The surest fact opens the message, and the row is the one that it speaks of.
    let opens = symptom.strength == lead.strength;
    if symptom.layer == lead.layer && (opens || lead.row.is_none()) {
        lead.row = symptom.row.or(lead.row);
    }
    lead.facts.insert(if opens { 0 } else { lead.facts.len() }, fact.clone());
}
