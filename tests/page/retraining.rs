//! A link to a trained model trains it again.

use attnscope::Task;

use super::browser::Disk;
use super::*;

fn elsewhere(link: &str) -> Browser {
    Browser::visit(Disk::default(), link, false, 1000)
}

#[test]
fn it_arrives_at_the_same_maps_under_the_links_own_masks_bug_and_text() {
    let mut browser = Browser::open(&format!("{SMALL}&causal=true&dropout=0.1"));
    browser.act(training_field("learningRate", "0.02"));
    browser.train(20);
    browser.act(command(TrainingCommand::More));
    browser.act(Action::SetMasks(Masks { padding: 1, ..Masks::default() }));
    browser.act(Action::SetInput(Input { text: "1 2 3 4".into(), ..browser.state.tabs.input().clone() }));
    browser.act(plant(Bug::NoScale));
    browser.act(Action::SelectHead((1, 1)));
    assert_eq!(browser.state.left_behind(), [""; 0]);

    let other = elsewhere(browser.address());
    assert_has(&other.name(), "after 120 steps of training, with the bug no-scale");
    assert_eq!((other.view(), other.state.problems()), (browser.view(), vec![]));
    assert_eq!(other.state.tabs.build.work.input.text, SENTENCE);
}

#[test]
fn it_has_the_replayed_step_and_the_example_picture() {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::Training(TrainingAction::SetTask(Task::Fusion)));
    browser.train(6);
    browser.act(Action::Training(TrainingAction::AnotherExample));
    browser.act(Action::SetInput(Input { caption: "where are red".into(), ..browser.state.tabs.input().clone() }));
    browser.act(Action::Training(TrainingAction::Replay(Some(4))));
    assert_eq!(elsewhere(browser.address()).view(), browser.view());
}

#[test]
fn the_visitors_own_model_can_be_brought_back_and_a_second_visit_trains_nothing() {
    let mut sender = Browser::open(SMALL);
    sender.train(5);
    let mut visitor = elsewhere("v=5&dModel=4&heads=1&layers=1");
    visitor.train(2);
    visitor.paste_link(sender.address());
    visitor.settle();
    assert_eq!(visitor.view(), sender.view());
    assert!(visitor.state.shelf().any(|entry| entry.name == "the trained model"));

    let key = visitor.state.tabs.trained().unwrap().key;
    visitor.paste_link(sender.address());
    visitor.settle();
    assert_eq!(visitor.state.tabs.trained().unwrap().key, key);
}

#[test]
fn a_reload_during_its_training_starts_it_again() {
    let mut sender = Browser::open(SMALL);
    sender.train(5);
    let mut visitor = elsewhere(SMALL);
    visitor.paste_link(sender.address());
    assert!(visitor.state.is_training());
    visitor.reload();
    assert_eq!((visitor.view(), visitor.state.problems()), (sender.view(), vec![]));
}

#[test]
fn a_passage_of_the_users_own_stays_out_of_it() {
    let mut browser = Browser::open(SMALL);
    let words = ["my", "secret", "words", "stay", "here", "and", "go", "nowhere", "else"];
    let passage: Vec<&str> = (0..200_usize).map(|place| words[(place * place / 7 + place) % words.len()]).collect();
    browser.act(training_field("text", &passage.join(" ")));
    browser.train(2);
    assert!(!browser.address().contains("secret"));
    browser.act(Action::Training(TrainingAction::SetTask(Task::Masked)));
    browser.train(2);
    assert!(!browser.address().contains("task=") && !browser.address().contains("training="));
    assert_has(browser.state.left_behind()[0], "opens untrained");
}

#[test]
fn impossible_steps_are_refused() {
    let browser = Browser::open("v=5&task=reverse&steps=4000000000");
    assert_has(&browser.state.general_problems()[0].1, "steps=4000000000");
}
