//! The one verdict, where attention, a comparison, a preset and training all have something to say.

use attnscope::{Cause, Level, Preset, Rule};

use super::*;

/// On a text with a word that comes twice, which shows that the preset has no positions.
fn with_preset(preset: Preset) -> Browser {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::SetPreset(preset));
    browser.edit_design(|design| (design.d_model, design.layers) = (128, 2));
    browser.edit_input(|input| {
        input.kind = InputKind::Text;
        input.text = "the quick brown fox jumps over the lazy dog at dawn".into();
    });
    browser
}

#[test]
fn a_proven_bug_comes_before_a_preset_s_own_warning() {
    let mut browser = with_preset(Preset::Numpy);
    assert_eq!(browser.shown().verdict().headline, "Positions have no effect");

    browser.act(Action::Plant { bug: Some(Bug::MaskedRow), layer: Some(1) });
    browser.act(Action::CompareWith(Reference::Correct));
    let verdict = browser.shown().verdict();
    assert_eq!((verdict.level, verdict.headline.as_str()), (Level::Error, "Fully masked rows"));
    assert!(!verdict.detail.contains("agrees") && verdict.detail.contains("rows are faulty"), "{}", verdict.detail);
    let causes: Vec<_> = verdict.findings.iter().filter_map(|finding| finding.cause).collect();
    assert_eq!(causes, [Cause::MaskedRow, Cause::NoPositions]);
}

#[test]
fn a_preset_s_own_warning_is_no_symptom_of_a_planted_bug() {
    for preset in [Preset::Numpy, Preset::Pytorch] {
        let mut browser = with_preset(preset);
        assert_eq!(browser.shown().verdict().level, Level::Warning, "{preset}");
        browser.act(plant(Bug::KeysValuesSwapped));
        assert_eq!(browser.shown().bug_outcome(), Some(BugOutcome::NotNamed { symptom: None }), "{preset}");
        browser.act(Action::Plant { bug: Some(Bug::NoRoot), layer: Some(1) });
        assert_eq!(browser.shown().bug_outcome(), Some(BugOutcome::Named), "{preset}");
    }
}

#[test]
fn a_run_that_was_changed_on_purpose_is_no_fault() {
    type Change = fn(&mut Browser);
    let changes: [(&str, Change); 4] = [
        ("inputs", |browser| browser.edit_input(|input| input.text = "one two six four".into())),
        ("weights", |browser| browser.edit_design(|design| design.seed += 1)),
        ("weights", |browser| browser.edit_design(|design| design.d_model = 16)),
        ("settings", |browser| browser.edit_masks(|masks| masks.causal = false)),
    ];
    for (what, change) in changes {
        let mut browser = Browser::open(&format!("{SMALL}&causal=true&text=one+two+three+four"));
        browser.act(Action::Pin);
        change(&mut browser);
        let verdict = browser.shown().verdict();
        assert_eq!(verdict.level, Level::Ok, "{verdict:?}");
        assert_has(&verdict.detail, &format!("The two runs have different {what}."));
    }
}

#[test]
fn a_failed_training_run_stays_failed_when_it_is_short_paused_or_replayed() {
    let is_stalled = |browser: &Browser| {
        let verdict = browser.shown().verdict();
        (verdict.level, verdict.first().map(|first| first.rule)) == (Level::Warning, Some(Rule::LossStalled))
    };
    let mut browser = Browser::open(SMALL);
    browser.send(training_field("learningRate", "0"));
    browser.train(99);
    assert!(is_stalled(&browser));
    assert!(!browser.shown().verdict().detail.contains("before training"));

    browser.act(Action::Training(TrainingAction::Replay(Some(10))));
    assert!(is_stalled(&browser));

    browser.send(command(TrainingCommand::More));
    while browser.state.tabs.trained().unwrap().progress().done == 99 {
        browser.step_engine();
        browser.deliver(0);
    }
    browser.act(command(TrainingCommand::Pause));
    let progress = browser.state.tabs.trained().unwrap().progress();
    assert!(progress.done < progress.planned, "{} of {}", progress.done, progress.planned);
    assert!(is_stalled(&browser));
}

#[test]
fn a_paused_training_run_says_how_far_it_got() {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::Training(TrainingAction::SingleStep));
    let verdict = browser.shown().verdict();
    assert_eq!(verdict.level, Level::Ok);
    assert_has(&verdict.detail, "Training has taken 1 of its");
}
