//! Each experiment fails with advice that names its cure, the cure works, and no failed run goes unreported.

use serde_json::{Value, json};

use super::{finish, trainer};
use crate::diagnosis::training::{Suspect, Symptom};
use crate::diagnosis::{Finding, Rule, Severity};
use crate::train::{Experiment, TrainOptions, Trainer};

fn seeded(options: TrainOptions, seed: u64) -> Trainer {
    Trainer::new(&TrainOptions { seed: Some(seed), ..options }, || 0.0).unwrap()
}

/// Trains to the end, and checks that no step on the way has a finding.
#[track_caller]
fn finish_without_alarm(mut trainer: Trainer, name: &str) -> Trainer {
    while !trainer.finished() {
        let step = trainer.step().step;
        let faults: Vec<_> = trainer.findings().into_iter().filter(Finding::is_fault).collect();
        assert_eq!(faults, [], "{name}, step {step}");
    }
    trainer
}

fn check(experiment: Experiment, seed: u64) {
    let (rule, cure, least_accuracy) = match experiment {
        Experiment::RateTooLow => (Rule::LossStalled, "too low", 0.99),
        Experiment::RateTooHigh => (Rule::LossStalled, "so high", 0.99),
        Experiment::LargeEmbeddings => (Rule::LossStalled, "scaled embedding", 0.99),
        Experiment::NoWarmup => (Rule::LossStalled, "Warm up", 0.95),
        Experiment::VanishingGradients => (Rule::GradientFlow, "Warm up", 0.95),
        Experiment::ExplodingGradients => (Rule::Diverged, "Clip", 0.99),
        Experiment::Overfitting => (Rule::Overfitting, "256", 0.99),
        Experiment::DeepStack => (Rule::LossStalled, "DeepNorm", 0.95),
    };
    let name = format!("{experiment}, seed {seed}");
    let findings = finish(seeded(experiment.broken(), seed)).findings();
    assert!(findings.iter().any(|finding| finding.rule == rule), "{name}: {findings:?}");
    for finding in findings {
        assert!(finding.advice.contains(cure) && finding.severity != Severity::Note, "{name}: {finding:?}");
    }

    let cured = finish_without_alarm(seeded(experiment.cured(), seed), &name);
    assert!(cured.accuracy() >= least_accuracy, "{name}: {}", cured.accuracy());
}

#[test]
fn each_shallow_experiment_fails_and_is_cured() {
    for &experiment in Experiment::ALL.iter().filter(|&&experiment| experiment != Experiment::DeepStack) {
        for seed in 1..=3 {
            check(experiment, seed);
        }
    }
}

#[test]
fn twenty_four_layers_train_only_with_deepnorm() {
    for seed in 1..=2 {
        check(Experiment::DeepStack, seed);
    }
}

#[test]
fn a_healthy_run_has_no_finding_while_it_is_young() {
    for options in
        [json!({ "task": "lookup" }), json!({ "learningRate": 0.003 }), json!({ "learningRate": 0.001, "steps": 1000 })]
    {
        finish_without_alarm(trainer(options.clone()), &options.to_string());
    }
}

#[track_caller]
fn only_fault(options: Value) -> (Symptom, Suspect) {
    let faults = finish(trainer(options)).faults();
    let [fault] = faults[..] else { panic!("{faults:?}") };
    (fault.symptom, fault.suspect)
}

#[test]
fn a_run_that_ends_before_it_has_learned_is_reported_however_short() {
    let few = only_fault(json!({ "steps": 5 }));
    assert!(matches!(few, (Symptom::Stalled { steps: 5, .. }, _)), "{few:?}");
    let still = only_fault(json!({ "steps": 99, "learningRate": 0 }));
    assert!(matches!(still, (Symptom::Stalled { .. }, Suspect::RateTooLow { .. })), "{still:?}");
}

#[test]
fn a_run_that_ends_within_its_warmup_without_learning_is_reported() {
    let fault = only_fault(json!({ "warmup": 40_000, "steps": 150 }));
    assert!(matches!(fault, (Symptom::Stalled { .. }, Suspect::LongWarmup { warmup: 40_000, .. })), "{fault:?}");
}

#[test]
fn a_run_that_levels_off_half_way_is_reported() {
    let causal = only_fault(json!({ "model": { "causal": true } }));
    assert!(matches!(causal, (Symptom::Unsolved { accuracy: 0.4..0.7, .. }, Suspect::CausalMask)), "{causal:?}");

    let model = json!({ "layers": 4, "norm": "none" });
    let sgd = only_fault(json!({ "model": model, "optimizer": "sgd", "learningRate": 1, "steps": 200 }));
    assert!(matches!(sgd, (Symptom::Unsolved { .. }, Suspect::Sgd { .. })), "{sgd:?}");
}
