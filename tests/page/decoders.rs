//! Models with a decoder: its target, and the three kinds of attention.

use attnscope::SiteKind;
use strum::VariantArray;

use super::*;

fn with_t5() -> Browser {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::ChooseModel("answers/t5_next".into()));
    browser.edit_input(|input| input.text = "The cat sat on the mat".into());
    browser
}

#[test]
fn every_view_export_and_link_works_on_each_kind() {
    let mut browser = with_t5();
    assert!(browser.shown().overview.decoded.as_ref().unwrap().written.is_some());
    assert_has(&browser.export_text(Format::Markdown), "which the model wrote");
    browser.edit_input(|input| input.target = "the dog".into());
    let source = browser.shown().overview.keys.len();
    let target = browser.shown().overview.decoded.as_ref().unwrap().ids[0].len();
    assert_ne!(source, target);

    let sizes = [(source, source), (target, target), (target, source)];
    for (&site, size) in SiteKind::ALL.iter().zip(sizes) {
        for &view in View::VARIANTS {
            browser.select(|selection| (selection.site, selection.view) = (Some(site), view));
            if view == View::Sweep {
                assert_has(&browser.lesson_text(), "Trained weights fit one size only");
                continue;
            }
            if (site, view) == (SiteKind::Cross, View::Rollout) {
                assert!(browser.drawn().problem.is_some());
                continue;
            }
            assert_eq!((&browser.drawn().problem, browser.drawn().figures[0].size()), (&None, size), "{site} {view:?}");
            assert_has(&browser.export_text(SVG), &format!("{} attention", site_name(site).to_lowercase()));
            assert_eq!(browser.export(Format::Csv).name.starts_with(site.name()), site != SiteKind::SelfAttention);
        }
        browser.select(|selection| selection.view = View::Heatmap);
        browser.act(Action::ToggleSilence((0, site as usize)));
        assert_eq!(browser.shown().silenced(), [(0, site as usize)]);

        let mut other = Browser::open(browser.address());
        other.act(Action::AcceptOffer);
        assert_eq!(other.view(), browser.view());
        for format in [Format::Json, Format::Npy] {
            let drop = other.dropping(vec![browser.export(format)]);
            other.act(drop);
            assert_eq!(other.shown().grid.shapes, browser.shown().grid.shapes, "{site} {format:?}");
        }
    }
    assert_has(&browser.name(), "3 heads silenced");
    assert_has(&browser.export_text(Format::Markdown), "cross attention, layer 0, head 2");
    let before = browser.view();
    browser.reload();
    assert_eq!(browser.view(), before);
    browser.act(Action::RestoreHeads);
    assert_eq!(browser.shown().overview.ablation, None);
}

#[test]
fn a_head_of_each_kind_has_the_effects_that_its_rankings_give() {
    let mut browser = with_t5();
    browser.edit_input(|input| input.target = "the dog".into());
    for &site in SiteKind::ALL {
        browser.select(|selection| (selection.site, selection.panel) = (Some(site), Panel::Predictions));
        assert!(browser.state.grid_effects().is_empty());
        let best = browser.state.answers().unwrap().candidates[0].clone();
        browser.act(Action::ToggleSilence((0, 1)));

        browser.act(Action::Rank(RankBy::Output));
        let moved = browser.state.output_ranking().unwrap().effects[1];
        assert!(moved > 0.0 && (moved - browser.shown().overview.ablation.unwrap()).abs() < 1e-6, "{site}");
        browser.act(Action::Rank(RankBy::Answer));
        let now = browser.state.answers().unwrap().candidates.iter().find(|other| other.id == best.id).unwrap();
        assert!((now.untouched.unwrap() - best.probability.unwrap()).abs() < 1e-6, "{site}");
        let fall = now.untouched.unwrap() - now.probability.unwrap();
        assert!((browser.state.grid_effects()[1] - fall).abs() < 1e-6, "{site}");
        browser.act(Action::RestoreHeads);
    }
}

#[test]
fn a_batch_with_any_bug_is_shown_and_answered_in_cross_attention() {
    let mut browser = with_t5();
    browser.edit_input(|input| (input.text, input.target) = ("the cat sat on the mat\nthe dog".into(), "sat".into()));
    browser.select(|selection| {
        (selection.site, selection.panel, selection.item) = (Some(SiteKind::Cross), Panel::Predictions, 1);
    });
    let best = browser.state.answers().unwrap().candidates[0].clone();
    for &bug in Bug::ALL {
        browser.act(plant(bug));
        browser.act(Action::CompareWith(Reference::Correct));
        assert_eq!((browser.state.problems(), browser.shown().overview.site), (vec![], SiteKind::Cross), "{bug}");
        let now = browser.state.answers().unwrap().candidates.iter().find(|other| other.id == best.id).unwrap();
        assert!((now.untouched.or(now.probability).unwrap() - best.probability.unwrap()).abs() < 1e-5, "{bug}");
    }
}

#[test]
fn a_model_with_a_decoder_opens_on_a_translation_whose_rows_say_what_they_write() {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::ChooseModel("answers/t5_next".into()));
    assert_has(&browser.state.tabs.input().text, "translate English to German");
    assert_eq!(browser.shown().overview.site, SiteKind::Cross);

    browser.edit_input(|input| input.target = "the dog".into());
    let rows = &browser.drawn().figures[0].queries;
    for pair in rows.windows(2) {
        assert!(pair[0].writes.as_ref().unwrap().ends_with(&pair[1].token.text));
    }
    assert_eq!(rows.last().unwrap().writes, None);
    let label = rows[1].label();
    assert_has(&browser.export_text(SVG), &label);
    assert_has(&browser.export_text(Format::Csv), &label);

    browser.act(Action::ChooseModel(BERT.into()));
    assert_eq!(browser.state.tabs.input().text, SENTENCE);
}

#[test]
fn each_text_of_a_batch_has_its_own_target() {
    let mut browser = with_t5();
    let ids = |browser: &Browser| browser.shown().overview.decoded.clone().unwrap().ids;
    let mut alone = Vec::new();
    for target in ["the dog", "a cat sat"] {
        browser.edit_input(|input| input.target = target.into());
        alone.extend(ids(&browser));
    }
    browser
        .edit_input(|input| (input.text, input.target) = ("the cat\nthe dog sat".into(), "the dog\na cat sat".into()));
    assert_eq!(ids(&browser), alone);

    browser.edit_input(|input| input.target = "a\nb\nc".into());
    assert_has(&browser.problem(Place::Input), "3 targets for 2 items");
}
