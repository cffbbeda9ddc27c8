//! Each experiment fails under its rule with advice that names its cure, and the cure works.

use super::finish;
use crate::diagnosis::Rule;
use crate::train::{Experiment, Trainer};

fn check(experiment: Experiment) {
    let (rules, cure, least_accuracy): (&[Rule], _, _) = match experiment {
        Experiment::RateTooLow => (&[Rule::LossStalled], "too low", 0.99),
        Experiment::RateTooHigh => (&[Rule::LossStalled], "so high", 0.99),
        Experiment::LargeEmbeddings => (&[Rule::LossStalled], "scaled embedding", 0.99),
        Experiment::NoWarmup => (&[Rule::GradientFlow, Rule::LossStalled], "Warm up", 0.95),
        Experiment::VanishingGradients => (&[Rule::GradientFlow, Rule::LossStalled], "Warm up", 0.95),
        // Clipping stops the blow-up. SGD with no LayerNorm still learns slowly.
        Experiment::ExplodingGradients => (&[Rule::Diverged], "Clip", 0.5),
        Experiment::Overfitting => (&[Rule::Overfitting], "256", 0.99),
        Experiment::DeepStack => (&[Rule::GradientFlow, Rule::LossStalled], "DeepNorm", 0.95),
    };
    let findings = finish(Trainer::new(&experiment.broken(), || 0.0).unwrap()).findings();
    assert_eq!(findings.iter().map(|finding| finding.rule).collect::<Vec<_>>(), rules, "{experiment}");
    assert!(findings.iter().all(|finding| finding.advice.contains(cure)), "{findings:?}");

    let cured = finish(Trainer::new(&experiment.cured(), || 0.0).unwrap());
    assert_eq!(cured.findings(), [], "{experiment}");
    assert!(cured.accuracy() >= least_accuracy, "{experiment}: {}", cured.accuracy());
}

#[test]
fn each_shallow_experiment_fails_and_is_cured() {
    Experiment::ALL.iter().copied().filter(|&experiment| experiment != Experiment::DeepStack).for_each(check);
}

#[test]
fn twenty_four_layers_train_only_with_deepnorm() {
    check(Experiment::DeepStack);
}
