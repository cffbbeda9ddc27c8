//! One finding's sentences, from its evidence.

use super::phrases::{Context, cause_name};
use super::{advice, observations, remarks, replays, titles, training};
use crate::diagnosis::catalogue::{self, Remedy, clues};
use crate::diagnosis::evidence::{Evidence, Fact};
use crate::diagnosis::finding::{CodeFix, Finding, Severity};
use crate::diagnosis::observation::Observation;
use crate::diagnosis::replayed::Replayed;
use crate::language::{all_of, any_of, joined, t};

pub fn finding(evidence: &Evidence, severity: Severity, context: Context) -> Finding {
    let mut sentences = Vec::new();
    let mut advice = None;
    for fact in &evidence.facts {
        let (sentence, its_advice) = words(fact, evidence, context);
        sentences.extend((!sentence.is_empty()).then_some(sentence));
        advice = its_advice.or(advice);
    }

    let remedy = remedy(evidence, context);
    let clue = evidence.observations().find_map(|seen| match seen {
        Observation::Clue(clue) => clues::kind(&clue.id),
        _ => None,
    });
    let of_clue = clue.map(|clue| clue.advice.text()).filter(|advice| !advice.is_empty());
    let advice = of_clue.or(remedy.map(|remedy| remedy.advice)).map(str::to_owned).or(advice);
    let lines = clue.and_then(|clue| clue.lines).or(remedy.map(|remedy| [remedy.wrong, remedy.right]));
    let lines = lines.filter(|_| severity != Severity::Note || remedy.is_some());
    let advice = advice.unwrap_or_else(|| advice::for_rule(evidence.rule).to_owned());
    let alternatives: Vec<String> = evidence.suspects.alternatives.iter().map(|&cause| cause_name(cause)).collect();
    let on_others = match (remedy, &alternatives[..]) {
        (_, []) => String::new(),
        (Some(_), others) => t!("The same evidence also fits {causes}.", causes = all_of(others)),
        (None, all) => t!("These measurements cannot single out the cause. It may be {causes}.", causes = any_of(all)),
    };
    Finding {
        rule: evidence.rule,
        severity,
        title: titles::of(evidence.suspects.cause, evidence.rule).to_owned(),
        cause: evidence.suspects.cause,
        alternatives: evidence.suspects.alternatives.clone(),
        code: lines.map(|[wrong, right]| CodeFix { wrong: wrong.to_owned(), right: right.to_owned() }),
        site: evidence.site,
        layer: evidence.layer,
        head: evidence.row.map(|row| row.head),
        row: evidence.row.map(|row| row.query),
        item: evidence.row.map(|row| row.item),
        module: evidence.module.clone(),
        source: evidence.stack.last().cloned(),
        stack: evidence.stack.clone(),
        message: joined(&sentences),
        advice: joined([advice, on_others]),
    }
}

/// A fact's sentence, and what it suggests if no cause is known.
fn words(fact: &Fact, evidence: &Evidence, context: Context) -> (String, Option<String>) {
    match fact {
        Fact::Observed(seen, layer) => {
            let sentence = observations::sentence(seen, &context.place(evidence.site, *layer));
            (sentence, advice::for_observation(seen))
        }
        Fact::Replayed(replayed) => replays::words(replayed, &context.place(evidence.site, evidence.layer), context),
        Fact::Read(remark) => with_advice(remarks::words(remark)),
        Fact::Training(fault) => (training::message(fault.symptom), Some(training::advice(*fault))),
    }
}

fn with_advice((sentence, advice): (String, &str)) -> (String, Option<String>) {
    (sentence, Some(advice.to_owned()))
}

/// A replay knows in which form the mistake is made.
fn remedy(evidence: &Evidence, context: Context) -> Option<Remedy> {
    let of_form = evidence.facts.iter().find_map(|fact| match fact {
        Fact::Replayed(Replayed::Reproduced { mistake, .. }) => Some(mistake.form.remedy(context.config)),
        _ => None,
    });
    of_form.or(evidence.suspects.cause.map(|cause| catalogue::entry(cause).remedy(context.config)))
}
