//! Training, with the page's other features.

use attnscope::Level;
use attnscope::internal::figure::MASKED;
use attnscope::internal::train::Experiment;
use attnscope::{Model, Options, Task};

use super::*;

fn training(action: TrainingAction) -> Action {
    Action::Training(action)
}

fn trained(steps: usize) -> Browser {
    let mut browser = Browser::open(SMALL);
    browser.train(steps);
    assert_has(&browser.name(), &format!("after {steps} steps"));
    browser
}

#[test]
fn reset_takes_an_experiments_settings_away() {
    let mut browser = Browser::open(SMALL);
    browser.send(training_field("steps", "7"));
    let form = browser.state.tabs.build.training.form.clone();
    let view = browser.view();
    for cured in [false, true] {
        browser.send(training(TrainingAction::Experiment { experiment: Experiment::RateTooHigh, cured }));
    }
    assert_ne!(browser.state.tabs.build.training.form, form);
    browser.act(training(TrainingAction::Reset));
    assert_eq!(browser.state.tabs.build.training.form, form);
    assert_eq!(browser.view(), view);
}

#[test]
fn another_task_does_not_show_the_old_tasks_run_and_does_not_lose_it() {
    let mut browser = trained(3);
    let view = browser.view();
    browser.act(training(TrainingAction::SetTask(Task::Sort)));
    assert!(browser.state.tabs.trained().is_none());
    assert_has(&browser.name(), "An untrained encoder");
    assert_eq!(browser.state.tabs.input().text, SENTENCE);
    browser.act(training(TrainingAction::ShowTrained));
    assert_eq!(browser.view(), view);
}

#[test]
fn causal_and_a_pattern_act_on_a_trained_model() {
    let mut browser = trained(3);
    browser.edit_masks(|masks| masks.causal = true);
    assert_eq!(browser.drawn().figures[0].row(0)[1], MASKED);
    browser.edit_masks(|masks| *masks = Masks { pattern: Pattern::Local, radius: 1, ..Masks::default() });
    let row = browser.drawn().figures[0].row(0);
    assert!(row[1] > 0.0 && row[2] == MASKED);
    assert_has(&browser.name(), "after 3 steps");
}

#[test]
fn a_model_trained_with_a_mask_can_be_shown_without_it() {
    let mut browser = Browser::open(&format!("{SMALL}&causal=true&pattern=local&radius=1"));
    browser.train(3);
    browser.edit_masks(|masks| *masks = Masks::default());
    assert!(browser.drawn().figures[0].row(0).iter().all(|&weight| weight > 0.0));
    assert_has(&browser.name(), "after 3 steps");
}

#[test]
fn a_run_that_would_go_on_under_other_masks_says_so() {
    let mut browser = Browser::open(&format!("{SMALL}&causal=true"));
    browser.train(3);
    browser.edit_masks(|masks| masks.padding = 2);
    assert!(!browser.state.tabs.build.trains_under_other_masks());
    browser.edit_masks(|masks| masks.causal = false);
    assert!(browser.state.tabs.build.trains_under_other_masks());
    browser.act(command(TrainingCommand::Replace));
    assert!(!browser.state.tabs.build.trains_under_other_masks());
}

#[test]
fn a_download_during_a_replay_is_marked_with_its_step() {
    let mut browser = trained(4);
    assert_eq!(browser.export(Format::Model).name, "attnscope-model.safetensors");
    browser.act(training(TrainingAction::Replay(Some(2))));
    assert_eq!(browser.shown().replayed_step(), Some(2));
    let file = browser.export(Format::Model);
    assert_eq!(file.name, "attnscope-model-step-2.safetensors");
    let model = Model::load(&[file], &Options::default()).unwrap();
    assert_eq!(model.config().training.as_ref().unwrap().steps, 2);
}

#[test]
fn a_saved_task_model_reopens_on_an_input_that_it_can_read() {
    for task in [Task::Reverse, Task::Pointer, Task::Lookup, Task::Sort, Task::Masked, Task::Fusion] {
        let mut browser = Browser::open(SMALL);
        browser.send(training(TrainingAction::SetTask(task)));
        let passage: Vec<String> = (0..300).map(|place| format!("word{}", place * place / 101 % 23)).collect();
        browser.send(training_field("text", &passage.join(" ")));
        browser.train(1);
        let file = browser.export(Format::Model);

        let mut other = Browser::open(SMALL);
        let drop = other.dropping(vec![file]);
        other.act(drop);
        assert_has(&other.name(), "attnscope-model");
        assert!(
            other.state.is_current() && other.shown().overview.answer.is_some(),
            "{task}: {:?} {:?}",
            other.state.problems(),
            other.state.tabs.input()
        );
        let findings = other.shown().findings();
        assert!(findings.iter().all(|finding| finding.rule != attnscope::Rule::UnknownTokens), "{task}: {findings:?}");
    }
}

#[test]
fn a_run_that_diverged_has_no_healthy_verdict_on_the_page_or_in_the_report() {
    let mut browser = Browser::open(SMALL);
    browser.send(training_field("learningRate", "1e30"));
    browser.train(20);
    assert!(browser.state.tabs.trained().unwrap().has_diverged());
    assert_ne!(browser.shown().verdict().level, Level::Ok);
    assert_has(&browser.export_text(Format::Markdown), "`diverged`");
}

#[test]
fn refused_settings_leave_the_last_run_in_place() {
    let mut browser = trained(3);
    browser.send(training_field("learningRate", "-1"));
    browser.act(command(TrainingCommand::Replace));
    assert_has(&browser.problem(Place::Training), "“Constant rate” must be");
    assert_has(&browser.name(), "after 3 steps");
}

#[test]
fn a_trained_model_outlives_the_engine_and_gives_more_examples() {
    let mut browser = trained(3);
    let view = browser.view();
    browser.crash_engine();
    browser.settle();
    assert_eq!(browser.view(), view);
    let text = browser.state.tabs.input().text.clone();
    browser.act(training(TrainingAction::AnotherExample));
    assert_ne!(browser.state.tabs.input().text, text);
}
