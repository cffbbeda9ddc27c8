//! Comparisons, and planted bugs.

use attnscope::Level;
use attnscope::internal::diagnosis::catalogue::{self, UNEQUAL_ITEMS};

use super::*;

#[test]
fn a_pinned_run_is_compared_with_a_mask_bug_from_either_side() {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::Pin);
    browser.act(plant(Bug::MaskForgotten));
    let bug = |browser: &Browser| browser.shown().overview.comparison.clone().unwrap().unwrap().bug;
    assert_eq!(bug(&browser), Some(Bug::MaskForgotten));
    assert_eq!(browser.drawn().figures.len(), 3);

    browser.act(Action::Pin);
    browser.act(Action::Plant { bug: None, layer: None });
    assert_eq!(bug(&browser), Some(Bug::MaskForgotten));
}

#[test]
fn a_comparison_that_cannot_be_made_has_no_healthy_verdict() {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::Pin);
    assert_eq!(browser.shown().verdict().level, Level::Ok);
    browser.edit_design(|design| design.layers = 1);
    assert_ne!(browser.shown().verdict().level, Level::Ok);
    assert_has(&browser.shown().verdict().detail, "cannot be compared");
}

#[test]
fn a_silenced_head_is_no_bug() {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::Pin);
    browser.act(Action::ToggleSilence((0, 1)));
    browser.act(Action::SelectHead((1, 0)));
    assert!(browser.drawn().figures[2].most > 1e-4);
    assert_eq!(browser.shown().verdict().level, Level::Ok);
}

#[test]
fn runs_with_different_padding_are_drawn_with_their_difference() {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::Pin);
    browser.edit_masks(|masks| masks.padding = 2);
    assert_eq!(browser.shown().verdict().level, Level::Ok);
    let difference = &browser.drawn().figures[2];
    assert!(difference.size() == (12, 12) && difference.most < 1e-6);
}

#[test]
fn dropped_attention_is_compared_though_a_run_is_pinned_and_the_name_says_which() {
    let mut browser = Browser::open(SMALL);
    browser.drop_fixtures(&["encoders/post_relu.safetensors", "views/vectors.npy"]);
    browser.answer_heads(4);
    browser.act(Action::Pin);
    browser.drop_fixtures(&["views/no-scale.npy"]);
    assert!(browser.name().starts_with("no-scale.npy") && browser.name().ends_with("with post_relu.safetensors"));
    assert_eq!(browser.shown().verdict().level, Level::Error);

    browser.act(Action::PreferModel(true));
    assert!(browser.name().ends_with("compared with no-scale.npy"));
    browser.act(Action::CompareWith(Reference::Pinned));
    assert!(browser.name().ends_with("compared with the pinned run"));
    assert_eq!(browser.shown().verdict().level, Level::Ok);
}

#[test]
fn a_pinned_trained_model_stays_as_it_was_while_training_goes_on() {
    let mut browser = Browser::open(SMALL);
    browser.train(3);
    browser.act(Action::SelectHead((1, 1)));
    browser.act(Action::Pin);
    let pinned = browser.drawn().figures[0].cells.clone();
    browser.act(command(TrainingCommand::More));
    assert_eq!(browser.drawn().figures[1].cells, pinned);
    assert_ne!(browser.drawn().figures[0].cells, pinned);
}

#[test]
fn every_bug_is_named_or_the_page_offers_what_shows_it() {
    let link = "v=1&dModel=32&heads=4&layers=3&text=the+cat+saw+the+dog+and+the+dog+saw+the+cat";
    // No model that is built here shares key heads.
    for &bug in Bug::ALL.iter().filter(|&&bug| bug != Bug::KeyHeadsTiled) {
        let mut browser = Browser::open(&match bug {
            Bug::CausalForgotten | Bug::CausalOffByOne => format!("{link}&causal=true"),
            Bug::ResidualNormed => format!("{link}&norm=pre"),
            _ => link.to_owned(),
        });
        let input = browser.state.tabs.input().clone();
        for layer in [None, Some(1)] {
            browser.send(Action::SetInput(input.clone()));
            browser.send(Action::CompareWith(Reference::Nothing));
            browser.act(Action::Plant { bug: Some(bug), layer });
            let expected_layer = layer.filter(|_| catalogue::entry(bug).fits_one_layer());
            assert_eq!(browser.shown().run().unwrap().options.bug_layer, expected_layer);

            if browser.shown().bug_outcome() == Some(BugOutcome::Lacks(UNEQUAL_ITEMS)) {
                browser.edit_input(|input| {
                    *input = Input { kind: InputKind::Random, lengths: "10 6".into(), ..input.clone() }
                });
            }
            if matches!(browser.shown().bug_outcome(), Some(BugOutcome::NotNamed { .. })) {
                browser.act(Action::CompareWith(Reference::Correct));
            }
            let outcome = browser.shown().bug_outcome().unwrap();
            let is_named = matches!(outcome, BugOutcome::Named | BugOutcome::NamedByComparison);
            assert!(is_named, "{bug} in {layer:?}: {outcome:?}");
        }
    }
}

#[test]
fn a_bug_with_nothing_to_act_on_says_what_it_needs() {
    let cases = [
        ("input=random", Bug::NoPositions, "positions"),
        ("input=picture", Bug::MaskForgotten, "padding"),
        ("positions=rotary", Bug::PositionsOverBatch, "position vectors"),
        ("norm=pre", Bug::KeyHeadsTiled, "key heads"),
        ("norm=none", Bug::NoNorm, "LayerNorms"),
        ("norm=post", Bug::ResidualNormed, "Pre-LN"),
        ("norm=post", Bug::CausalOffByOne, "causal mask"),
    ];
    for (setting, bug, need) in cases {
        let browser = Browser::open(&format!("{SMALL}&{setting}&bug={bug}"));
        let outcome = browser.shown().bug_outcome();
        assert!(
            matches!(outcome, Some(BugOutcome::Lacks(lack)) if lack.what.text().contains(need)),
            "{bug}: {outcome:?}"
        );
    }
}

#[test]
fn a_new_training_run_is_not_compared_with_an_earlier_pin() {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::Pin);
    browser.train(2);
    assert!(browser.shown().overview.comparison.is_none() && browser.state.references().contains(&Reference::Pinned));
}

#[test]
fn a_causal_mask_is_given_as_the_reason_why_a_padding_bug_does_not_show() {
    for bug in ["mask-forgotten", "mask-on-queries", "mask-fill-zero"] {
        let mut browser = Browser::open(&format!("{SMALL}&bug={bug}&causal=true&compare=correct"));
        assert_eq!(browser.shown().bug_outcome(), Some(BugOutcome::BehindCausalMask), "{bug}");
        let comparison = browser.shown().overview.comparison.clone().unwrap().unwrap();
        assert_eq!(comparison.findings, [], "{bug}");
        browser.edit_masks(|masks| masks.causal = false);
        assert_eq!(browser.shown().bug_outcome(), Some(BugOutcome::Named), "{bug}");
    }
}
