//! Links, the history, the tour, and what a reload keeps.

use attnscope::Label;
use attnscope::internal::figure::Measure;
use serde_json::Value;

use super::browser::Disk;
use super::*;

fn general_problem(browser: &Browser) -> String {
    browser.state.general_problems().into_iter().map(|(_, message)| message).collect()
}

#[test]
fn a_version_1_link_that_sets_every_field_still_shows_what_it_did() {
    let released: Value = serde_json::from_slice(&fixture("released/link-v1.json").bytes).unwrap();
    let browser = Browser::open(released["link"].as_str().unwrap().trim_start_matches('#'));
    assert_eq!(browser.drawn().figures[0].title, released["shows"][0]);
    assert_eq!(browser.name(), released["shows"][2]);
    assert_eq!(browser.state.problems(), []);
    assert!(browser.address().starts_with("v=5&"));
    assert_eq!(Browser::open(browser.address()).view(), browser.view());
}

#[test]
fn a_version_1_rollout_ends_at_its_layer() {
    let browser = Browser::open(&format!("{SMALL}&view=rollout&layer=0"));
    assert_eq!(browser.drawn().figures[0].title, "Rollout through layer 0");
}

#[test]
fn a_mangled_link_gets_a_message_and_the_default_picture() {
    for (link, cause) in [("v=1&heads=banana", "heads=banana"), ("v=1&heads=7", "do not divide"), ("v=9", "version")] {
        let browser = Browser::open(link);
        assert_has(&general_problem(&browser), cause);
        assert_has(&browser.name(), "3 layers × 8 heads");
    }
}

#[test]
fn the_tour_gives_back_the_model_and_the_settings() {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::ChooseModel(BERT.into()));
    browser.act(plant(Bug::NoScale));
    let tabs = browser.state.tabs.clone();
    let link = browser.address().to_owned();

    browser.act(Action::Tour(Some(TourStop::Untrained)));
    assert_has(&browser.name(), "An untrained encoder: 3 layers");
    browser.act(Action::Tour(Some(TourStop::Pretrained)));
    assert!(browser.name().starts_with(&format!("{BERT}: ")));
    assert_has(&browser.state.fragment(), "model=families%2Fbert");
    browser.act(Action::Tour(None));
    assert_eq!(browser.state.tabs, tabs);
    assert_eq!(browser.address(), link);
}

#[test]
fn the_tour_describes_a_pretrained_model_only_while_it_shows_one() {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::Tour(Some(TourStop::Pretrained)));
    assert_has(browser.state.tour_text().unwrap(), "needs a real model");
    browser.act(Action::ChooseModel(BERT.into()));
    assert_has(browser.state.tour_text().unwrap(), "heads with habits");
}

#[test]
fn a_links_token_ids_wait_for_its_model() {
    // The untrained model that is shown meanwhile could not take the first of these.
    let mut browser = Browser::open(&format!("v=1&tab=pretrained&model={BERT}&input=ids&ids=5000+7"));
    assert_eq!(browser.state.problems(), []);
    assert_has(browser.address(), "ids=5000+7");
    browser.act(Action::AcceptOffer);
    assert_eq!(browser.state.tabs.input().ids, "5000 7");
    assert_eq!(browser.state.tabs.in_view(), Tab::Pretrained);
}

#[test]
fn the_link_has_the_sorting_the_filter_the_zoom_and_the_bugs_layer() {
    let mut browser = Browser::open(&format!("{SMALL}&input=random&tokens=48"));
    let arrangement =
        Arrangement { sort: Order::Weight, label: Some(Label::Broad), most_entropy: 0.99, least_weight: 0.01 };
    browser.act(Action::Arrange(arrangement));
    browser.act(Action::SetZoom(Zoom::default().by(2.0, (0.1, 0.9), (48, 48))));
    browser.act(Action::Plant { bug: Some(Bug::NoScale), layer: Some(1) });

    let other = Browser::open(browser.address());
    assert_has(&other.name(), "no-scale planted in layer 1");
    assert_eq!(other.state.tabs.work().arrangement, arrangement);
    assert_eq!(other.state.tabs.work().zoom.factor, 2.0);
    assert_eq!(other.view(), browser.view());
}

#[test]
fn rollout_leaves_the_selected_layer_alone_and_remembers_its_own() {
    let mut browser = Browser::open("v=1&dModel=8&heads=2&layers=4&layer=1");
    browser.select(|selection| selection.view = View::Rollout);
    assert_eq!((browser.drawn().drawing.spec().measure, browser.drawn().drawing.spec().layer), (Measure::Rollout, 3));
    browser.select(|selection| selection.view = View::Heatmap);
    assert_eq!(browser.drawn().figures[0].title, "Layer 1, head 0");

    browser.select(|selection| selection.view = View::Rollout);
    browser.act(Action::SelectHead((2, 0)));
    assert_eq!(Browser::open(browser.address()).drawn().figures[0].title, "Rollout through layer 2");
}

#[test]
fn back_returns_to_the_previous_model_and_then_to_the_previous_tab() {
    let mut browser = Browser::open(SMALL);
    browser.edit_input(|input| input.text = "my own words".into());
    let built = browser.view();
    browser.act(Action::ChooseModel(BERT.into()));
    browser.act(Action::ToggleSilence((0, 1)));
    let first = browser.view();
    browser.act(Action::ChooseModel(GPT2.into()));
    for expected in [first, built] {
        browser.back();
        browser.settle();
        assert_eq!(browser.view(), expected);
    }
}

#[test]
fn a_reload_keeps_files_media_the_trained_model_and_the_pin() {
    let mut browser = Browser::open(SMALL);
    let picture = browser.dropping_media(InputKind::Picture, 200);
    browser.act(picture);
    browser.train(3);
    browser.act(Action::Pin);
    let trained = browser.view();
    browser.drop_fixtures(&["attention/nan_row.npy"]);
    let file = browser.view();

    browser.reload();
    assert_eq!(browser.view(), file);
    browser.act(Action::SwitchTab(Tab::Build));
    assert_eq!(browser.view(), trained);
    browser.act(Action::Training(TrainingAction::Reset));
    assert_eq!(browser.shown().plan.input_file, "mine");
    assert_eq!(browser.state.problems(), []);
}

#[test]
fn what_cannot_be_kept_is_named_before_and_after_a_reload() {
    let mut browser = Browser::visit(Disk { is_full: true, ..Disk::default() }, SMALL, false, 0);
    browser.drop_fixtures(&["attention/nan_row.npy"]);
    assert_has(&browser.state.not_kept()[0], "nan_row.npy will be gone after a reload");
    browser.reload();
    assert_has(&general_problem(&browser), "nan_row.npy could not be kept");
}

#[test]
fn a_file_past_the_limit_is_used_and_not_stored() {
    let mut browser = Browser::open(SMALL);
    let Action::AddFiles { key, kind, .. } = browser.dropping(vec![fixture("attention/nan_row.npy")]) else { panic!() };
    let origin = Origin::Files(vec![FileInfo { name: "large.npy".into(), bytes: STORAGE_BYTES + 1 }]);
    browser.act(Action::AddFiles { key, origin, kind });
    assert_has(&browser.name(), "large.npy");
    assert_has(&browser.state.not_kept()[0], "at most 500 MB");
    assert!(browser.disk.files.is_empty());
}

#[test]
fn a_stored_state_of_version_1_still_opens() {
    let json = String::from_utf8(fixture("released/state-v1.json").bytes).unwrap();
    let mut disk = Disk { state: Some(json.clone()), ..Disk::default() };
    let saved: StoredState = serde_json::from_str(&json).unwrap();
    // It refers to a trained model, and then to an attention file.
    let mut trainer = Browser::open(SMALL);
    trainer.train(3);
    let contents = [trainer.export(Format::Model), fixture("attention/nan_row.npy")];
    disk.files = saved.keys().zip(contents.map(|file| vec![file])).collect();

    let mut browser = Browser::visit(disk, "", true, 1);
    assert!(browser.name().starts_with("nan_row.npy: ") && browser.name().ends_with("compared with the pinned run"));
    assert_eq!(browser.drawn().figures[0].keys[0].token.text, "a");
    browser.act(Action::SwitchTab(Tab::Build));
    assert_has(&browser.name(), "after 3 steps of training, with the bug no-scale planted");
    assert_eq!(browser.state.tabs.trained().unwrap().history().len(), 3);
    assert_eq!(browser.state.problems(), []);
}

/// Whether `now` has every key and value of `earlier`. It may have gained keys.
fn keeps_all_of(now: &Value, earlier: &Value) -> bool {
    match (now, earlier) {
        (Value::Object(now), Value::Object(earlier)) => {
            earlier.iter().all(|(key, value)| now.get(key).is_some_and(|now| keeps_all_of(now, value)))
        }
        (Value::Array(now), Value::Array(earlier)) => {
            now.len() == earlier.len() && now.iter().zip(earlier).all(|(now, earlier)| keeps_all_of(now, earlier))
        }
        _ => now == earlier,
    }
}

#[test]
fn a_stored_state_of_version_2_opens_and_is_stored_as_it_was() {
    let json = String::from_utf8(fixture("released/state-v2.json").bytes).unwrap();
    let stored: StoredState = serde_json::from_str(&json).unwrap();
    // It refers to a trained model, its pinned copy, a downloaded model, and a drop of three files.
    let mut earlier = Browser::open(SMALL);
    earlier.train(3);
    let trained = vec![earlier.export(Format::Model)];
    earlier.act(Action::ChooseModel(BERT.into()));
    let dropped = ["weights_3.pt", "input.pt", "correct.pt"].map(|name| fixture(&format!("tutorial/{name}")));
    let files = stored.keys().zip([trained.clone(), trained, Vec::new(), dropped.into()]).collect();

    let mut browser = Browser::visit(Disk { state: Some(json.clone()), files, ..earlier.disk }, "", true, 1);
    let again = serde_json::to_string(&browser.state.saved()).unwrap();
    let json = json.replacen("\"version\":2", "\"version\":3", 1);
    assert!(keeps_all_of(&serde_json::from_str(&again).unwrap(), &serde_json::from_str(&json).unwrap()), "{again}");
    assert_has(&browser.name(), "correct.pt: 3 layers × 4 heads");
    assert!(browser.shown().overview.checked.as_ref().unwrap().agrees);
    browser.act(Action::SwitchTab(Tab::Pretrained));
    assert_has(&browser.name(), BERT);
    browser.act(Action::SwitchTab(Tab::Build));
    assert_has(&browser.name(), "after 3 steps of training, with the bug no-scale planted");
    assert_eq!(browser.state.problems(), []);
}

#[test]
fn a_stored_state_of_a_later_version_is_not_opened() {
    let mut browser = Browser::open(SMALL);
    browser.edit_design(|design| design.layers = 1);
    let json = serde_json::to_string(&browser.state.saved()).unwrap().replacen("\"version\":3", "\"version\":4", 1);
    let later = Browser::visit(Disk { state: Some(json), ..Disk::default() }, SMALL, true, 1);
    assert_has(&general_problem(&later), "newer attnscope");
    assert_has(&later.name(), "2 layers");
}

#[test]
fn a_link_carries_rms_norm_rotary_positions_and_a_free_head_width() {
    let browser = Browser::open("v=2&heads=3&headWidth=6&normStyle=rms&positions=rotary-pairs&rotaryBase=500");
    assert_eq!(browser.state.problems(), []);
    let reopened = Browser::open(browser.address());
    let config = &reopened.shown().overview.model.as_ref().unwrap().config;
    assert_eq!((config.d_model, config.heads, config.head_width(), config.rotary_base), (64, 3, 6, 500.0));
    assert_eq!((config.norm_style.name(), config.positions.name()), ("rms", "rotary-pairs"));
}
