//! Nothing that took effort is lost: to another action, to the history, or to another tab of the browser.

use attnscope::internal::train::Experiment;
use attnscope::internal::worker::requests::FileKind;

use super::files::{VECTORS, WEIGHTS, agrees, checking, with};
use super::*;

fn undo(browser: &mut Browser) {
    let id = browser.state.shelf_news().expect("Undo is on offer").id;
    browser.act(Action::BringBack(id));
}

fn experiment(experiment: Experiment) -> Action {
    Action::Training(TrainingAction::Experiment { experiment, cured: false })
}

#[test]
fn a_trained_model_comes_back_after_whatever_replaced_it() {
    let reset = Action::Training(TrainingAction::Reset);
    for action in [reset, command(TrainingCommand::Replace), experiment(Experiment::RateTooHigh)] {
        let mut browser = Browser::open(SMALL);
        browser.train(3);
        browser.act(plant(Bug::NoScale));
        let view = browser.view();
        let form = browser.state.tabs.build.training.form.clone();
        assert!(browser.state.shelf_news().is_none());

        browser.act(action);
        assert_eq!(browser.state.shelf_news().unwrap().name, "the trained model");
        undo(&mut browser);
        assert_eq!((browser.view(), &browser.state.tabs.build.training.form), (view, &form));
        assert_eq!(browser.state.training_command(), TrainingCommand::More);
    }
}

#[test]
fn files_come_back_after_a_sample_a_removal_or_another_drop_and_even_after_a_reload() {
    for way in 0..3 {
        let mut browser = checking(fixture("views/correct.npy"));
        match way {
            0 => browser.act(Action::OpenSample { path: "samples/nan_row.npy".into(), mask: String::new() }),
            1 => browser.act(Action::RemoveFile(FileKind::Attention)),
            _ => browser.drop_fixtures(&["views/no-scale.npy"]),
        }
        let entry = browser.state.shelf_news().unwrap().clone();
        assert_eq!(entry.name, "correct.npy");
        browser.reload();
        browser.act(Action::BringBack(entry.id));
        assert!(agrees(&browser));
    }
}

#[test]
fn what_is_deleted_from_the_shelf_leaves_storage_for_good() {
    let mut browser = with(&["views/correct.npy"]);
    browser.save();
    browser.act(Action::RemoveFile(FileKind::Attention));
    assert_eq!(browser.disk.files.len(), 1);
    browser.act(Action::DeleteShelved(browser.state.shelf_news().unwrap().id));
    browser.reopen("");
    assert_eq!((browser.disk.files.len(), browser.state.shelf().count()), (0, 0));
}

#[test]
fn links_do_not_push_a_trained_model_off_the_shelf() {
    let mut browser = Browser::open(SMALL);
    browser.train(1);
    browser.act(Action::Training(TrainingAction::Reset));
    for seed in 0..2 * SHELF_ENTRIES {
        browser.paste_link(&format!("{SMALL}&seed={seed}"));
    }
    assert_eq!(browser.state.shelf().count(), SHELF_ENTRIES);
    assert_eq!(browser.state.shelf().last().unwrap().name, "the trained model");
}

#[test]
fn an_older_tab_does_not_overwrite_what_a_newer_one_made() {
    let mut older = Browser::open(SMALL);
    let mut newer = older.open_another_tab();
    newer.train(3);
    let trained = newer.view();
    newer.drop_fixtures(&[WEIGHTS, VECTORS, "views/correct.npy"]);
    newer.hand_over(&mut older);
    older.act(Action::SelectHead((1, 1)));
    older.has_company = false;
    older.reopen("");

    let entries: Vec<Shelved> = older.state.shelf().cloned().collect();
    assert!(entries.len() == 2 && older.state.shelf_news().unwrap().is_from_elsewhere);
    older.act(Action::BringBack(entries[0].id));
    assert!(agrees(&older));
    older.act(Action::BringBack(entries[1].id));
    assert_eq!(older.view(), trained);
}

#[test]
fn the_next_visit_has_builds_settings_and_a_link_puts_them_aside() {
    let mut browser = Browser::open(SMALL);
    browser.edit_input(|input| input.text = "my own words".into());
    let view = browser.view();
    browser.reopen("");
    assert!(browser.view() == view && browser.state.shelf().count() == 0);
    let own_link = browser.address().to_owned();
    browser.reopen(&own_link);
    assert_eq!(browser.state.shelf().count(), 0);

    browser.reopen("v=4&dModel=4&heads=1&layers=1");
    assert_eq!(browser.state.model_size(), (1, 1));
    undo(&mut browser);
    assert_eq!(browser.view(), view);
}

#[test]
fn back_ends_the_tour_and_the_tour_goes_back_itself() {
    let mut browser = Browser::open(SMALL);
    browser.edit_input(|input| input.text = "my own words".into());
    let view = browser.view();
    for stop in [TourStop::Untrained, TourStop::Pretrained, TourStop::Broken] {
        browser.act(Action::Tour(Some(stop)));
    }
    assert!(browser.state.what_is_missing().is_none() && browser.shown().first_alarm().is_some());
    browser.act(Action::Tour(TourStop::Broken.previous()));
    assert_eq!(browser.state.tabs.build.work.interventions.bug, None);

    browser.back();
    browser.settle();
    assert_eq!((browser.state.tour_stop(), browser.view()), (None, view));
    assert_eq!(browser.state.shelf().count(), 0);
}

#[test]
fn a_reload_keeps_a_link_that_waits_for_its_model() {
    let mut sender = Browser::open(SMALL);
    sender.act(Action::ChooseModel(BERT.into()));
    sender.act(plant(Bug::NoScale));
    for is_downloading in [false, true] {
        let mut browser = Browser::open(sender.address());
        if is_downloading {
            browser.send(Action::AcceptOffer);
        }
        browser.reload();
        assert!(browser.state.offer().is_some() && browser.fetched.is_empty());
        assert_has(browser.state.what_is_missing().unwrap(), "not here yet");
        browser.act(Action::AcceptOffer);
        assert_eq!(browser.view(), sender.view());
    }
}

#[test]
fn a_refused_start_leaves_the_planted_bug() {
    let mut browser = Browser::open(SMALL);
    browser.send(plant(Bug::NoScale));
    browser.send(training_field("learningRate", "-1"));
    browser.act(command(TrainingCommand::Start));
    assert_eq!(browser.state.tabs.work().interventions.bug, Some(Bug::NoScale));
}

#[test]
fn an_experiment_is_named_for_as_long_as_its_settings_stand() {
    let mut browser = Browser::open(SMALL);
    let design = browser.state.tabs.build.design.clone();
    browser.send(experiment(Experiment::RateTooHigh));
    browser.act(Action::SetWidth(12));
    assert_eq!(browser.state.tabs.build.experiment(), Some((Experiment::RateTooHigh, false)));

    browser.act(Action::Training(TrainingAction::SetTask(attnscope::Task::Sort)));
    let build = &browser.state.tabs.build;
    assert!(build.experiment().is_none() && build.training.form.fields.is_empty() && build.design == design);
}
