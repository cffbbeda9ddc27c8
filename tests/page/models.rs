//! Pretrained models, dropped files, and the input of each tab.

use super::browser::Disk;
use super::*;

fn choose(name: &str) -> Action {
    Action::ChooseModel(name.into())
}

#[test]
fn a_silenced_head_stays_with_its_model() {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::ToggleSilence((0, 1)));
    for name in [BERT, GPT2] {
        browser.act(choose(name));
        assert_eq!(browser.shown().silenced(), []);
        browser.act(Action::ToggleSilence((0, 0)));
    }
    browser.act(Action::SwitchTab(Tab::Build));
    assert_eq!(browser.shown().silenced(), [(0, 1)]);
    browser.act(Action::SetHeads(4));
    assert_eq!(browser.shown().silenced(), []);
}

#[test]
fn the_number_of_heads_is_asked_for_each_file() {
    let mut browser = Browser::open(SMALL);
    for path in ["encoders/post_relu.safetensors", "encoders/local.safetensors"] {
        browser.drop_fixtures(&[path]);
        assert_eq!(browser.state.open_question(), Some(OpenQuestion::Heads));
        assert!(browser.state.shown().is_none());
        browser.answer_heads(2);
        assert_has(&browser.name(), path.trim_start_matches("encoders/"));
    }
}

#[test]
fn the_model_chosen_last_wins_wherever_the_first_had_come_to() {
    for progress in 0..8 {
        let mut browser = Browser::open(SMALL);
        browser.send(choose(BERT));
        for _ in 0..progress {
            browser.finish_task(1);
            browser.deliver(progress);
        }
        browser.act(choose(GPT2));
        assert_has(&browser.name(), GPT2);
        assert_eq!(browser.session.keys().len(), 1);
    }
}

#[test]
fn choosing_a_model_twice_downloads_it_once() {
    let mut browser = Browser::visit(Disk { is_full: true, ..Disk::default() }, SMALL, false, 0);
    browser.send(choose(BERT));
    browser.act(choose(BERT));
    assert_eq!(browser.fetched, [BERT]);
}

#[test]
fn a_download_does_not_grey_out_build() {
    let mut browser = Browser::open(SMALL);
    browser.send(choose(BERT));
    assert!(browser.state.is_old());
    browser.send(Action::SwitchTab(Tab::Build));
    assert!(!browser.state.is_old() && browser.state.downloading().is_some());
    browser.settle();
    assert_has(&browser.name(), "An untrained encoder");
}

#[test]
fn a_picture_or_a_sound_that_the_model_cannot_take_does_not_switch_the_model() {
    let mut browser = Browser::open(SMALL);
    browser.act(choose(BERT));
    let view = browser.view();
    for (kind, word) in [(InputKind::Picture, "takes no picture"), (InputKind::Sound, "takes no sound")] {
        let drop = browser.dropping_media(kind, 1);
        browser.act(drop);
        assert_has(&browser.problem(Place::Media), word);
        assert_eq!(browser.view(), view);
    }
    assert!(browser.disk.files.is_empty());
}

#[test]
fn toggling_pair_keeps_sentence_b() {
    let mut browser = Browser::open(SMALL);
    browser.edit_input(|input| *input = Input { paired: true, pair: "mine own".into(), ..input.clone() });
    browser.edit_input(|input| input.paired = false);
    assert_eq!(browser.shown().overview.keys.last().unwrap(), ".");
    browser.edit_input(|input| input.paired = true);
    assert_eq!(browser.shown().overview.keys.last().unwrap(), "own");
}

#[test]
fn a_model_is_said_to_be_kept_only_if_the_cache_took_it() {
    for (is_full, words) in [(false, "is kept"), (true, "is not kept")] {
        let mut browser = Browser::visit(Disk { is_full, ..Disk::default() }, SMALL, false, 0);
        browser.act(choose(BERT));
        assert_has(&browser.state.about_model_copy().unwrap(), words);
        browser.reload();
        assert_eq!(browser.state.offer().is_some(), is_full);
    }
}

#[test]
fn an_outdated_copy_opens_after_a_reload_and_a_click_replaces_it() {
    let mut browser = Browser::open(SMALL);
    browser.act(choose(BERT));
    browser.act(plant(Bug::NoScale));
    let view = browser.view();
    browser.disk.is_outdated = true;
    browser.reload();
    assert_has(&browser.state.about_model_copy().unwrap(), "the host has a newer one");
    assert!(browser.fetched.is_empty() && browser.view() == view);

    browser.act(Action::OpenModel(browser.state.tabs.pretrained.outdated().unwrap().clone()));
    assert_eq!(browser.fetched, [BERT]);
    assert!(browser.state.tabs.pretrained.outdated().is_none() && browser.view() == view);
}

#[test]
fn a_failed_download_keeps_the_model_in_use() {
    let mut browser = Browser::open(SMALL);
    browser.act(choose(BERT));
    browser.act(choose("nobody/nothing"));
    assert_has(&browser.problem(Place::Hub), "no such model");
    assert!(browser.name().starts_with(BERT) && !browser.state.is_old());
}
