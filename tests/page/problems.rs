//! A problem stands beside its cause, in the user's words, until it is mended or dismissed.

use super::invariants::has_option_name;
use super::*;

#[test]
fn each_impossible_setting_is_explained_at_its_own_controls() {
    let cases = [
        ("heads=3", Place::Model, "do not divide d_model"),
        ("dFf=0", Place::Model, "d_ff must be"),
        ("dropout=1", Place::Model, "Training dropout"),
        ("norm=pre&residualScale=deepnorm", Place::Model, "LayerNorm"),
        ("pattern=linformer&causal=true", Place::Masks, "cannot be causal"),
        ("pattern=linformer&slots=0", Place::Masks, "Slots"),
        ("pattern=lsh&buckets=3", Place::Masks, "Buckets"),
        ("pattern=strided&stride=0", Place::Masks, "Stride"),
        ("pattern=global-local&global=99", Place::Masks, "99"),
        ("pattern=global-local&global=first", Place::Masks, "“first”"),
        // These words in the user's own text must not move the message.
        ("input=ids&ids=Linformer", Place::Input, "“Linformer”"),
        ("input=random&tokens=99999999", Place::Input, "limit"),
        ("input=random&lengths=3", Place::Input, "Lengths"),
        ("text=", Place::Input, "empty"),
    ];
    for (setting, place, words) in cases {
        let mut browser = Browser::open(SMALL);
        let view = browser.view();
        browser.paste_link(&format!("v=2&dModel=8&layers=2&{setting}"));
        browser.settle();
        let message = browser.problem(place);
        assert_has(&message, words);
        assert!(!has_option_name(&message), "{message}");
        assert!(browser.state.is_old() && browser.view() == view, "{setting}");
    }
}

#[test]
fn a_refusal_of_token_ids_stays_until_it_is_mended() {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::ChooseModel(BERT.into()));
    for ids in ["1 99999", "1 two"] {
        // A run that was asked for earlier succeeds after the refusal.
        browser.send(Action::SetInput(Input { kind: InputKind::Ids, ids: "4 5 6".into(), ..Input::default() }));
        browser.edit_input(|input| input.ids = ids.into());
        browser.select(|selection| selection.view = View::Arcs);
        assert_has(&browser.problem(Place::Input), &ids[2..]);
        browser.edit_input(|input| input.ids = "1 2".into());
        assert_eq!(browser.state.problems(), []);
    }
}

#[test]
fn a_problem_whose_tab_is_left_moves_to_the_top_until_it_is_dismissed() {
    let mut browser = Browser::open(SMALL);
    browser.drop_fixtures(&["attention/cut_short.npy"]);
    let message = browser.problem(Place::Files);
    browser.act(Action::SwitchTab(Tab::Build));
    assert_eq!(browser.state.general_problems(), [(Place::Files, message)]);
    browser.act(Action::Dismiss(Place::Files));
    assert_eq!(browser.state.problems(), []);
}
