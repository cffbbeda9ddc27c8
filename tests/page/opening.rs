//! The opening screen: the switch, the checklist, the colours, and the pictures for a slide.

use attnscope::Level;
use attnscope::internal::diagnosis::{Advice, ChecklistItem, Mark};
use attnscope::internal::figure::palette::{Colours, Palette, Scale, hex};

use super::*;

fn marks(browser: &Browser) -> Vec<Mark> {
    browser.state.verdict().unwrap().checklist.iter().map(|item| item.mark).collect()
}

fn item(browser: &Browser, advice: Advice) -> ChecklistItem {
    browser.state.verdict().unwrap().checklist.into_iter().find(|item| item.advice == advice).unwrap()
}

fn note(browser: &Browser) -> String {
    browser.state.stage_note().unwrap()
}

#[test]
fn three_clicks_show_flat_sparse_and_broken_attention_at_the_same_sizes() {
    use Mark::*;
    let mut browser = Browser::open("v=5&dModel=16&heads=1&layers=1");
    let untrained = browser.view();
    browser.act(Action::MeasureGradients);
    assert_eq!(marks(&browser), [Holds, Holds, FailsHarmlessly, Holds, Holds]);
    assert_has(&note(&browser), "flat, and should be");

    browser.act(Action::SetStage(Stage::Trained));
    assert_eq!((browser.state.stage(), browser.state.model_size()), (Stage::Trained, (1, 1)));
    assert_eq!((item(&browser, Advice::Sparse).mark, browser.shown().verdict().level), (Holds, Level::Ok));
    assert_has(&note(&browser), "It has learned a toy task");
    let (trained, key) = (browser.view(), browser.state.tabs.trained().unwrap().key);

    browser.act(Action::SetStage(Stage::WithBug));
    assert_eq!((item(&browser, Advice::Sparse).mark, browser.shown().verdict().level), (Fails, Level::Error));
    assert_has(&note(&browser), "inverted on purpose");

    browser.act(Action::SetStage(Stage::Untrained));
    assert_eq!((browser.state.stage(), browser.view()), (Stage::Untrained, untrained));
    browser.act(Action::SetStage(Stage::Trained));
    assert_eq!((browser.state.tabs.trained().unwrap().key, browser.view()), (key, trained));
    assert_eq!((browser.fetched.len(), browser.state.shelf().count()), (0, 0));
}

#[test]
fn the_last_click_on_the_switch_wins_over_a_start_of_training() {
    for last in [Stage::Untrained, Stage::WithBug] {
        let mut browser = Browser::open(SMALL);
        browser.send(Action::SetStage(Stage::Trained));
        assert_eq!(browser.state.stage(), Stage::Trained);
        browser.act(Action::SetStage(last));
        assert_eq!(browser.state.stage(), last);
    }
}

#[test]
fn a_failed_run_is_not_said_to_have_learned() {
    let mut browser = Browser::open(SMALL);
    browser.train(3);
    assert_has(&note(&browser), "its training went wrong");
}

#[test]
fn each_check_is_crossed_by_its_own_fault_and_by_no_other() {
    for (bug, crossed) in [
        ("mask-after-softmax", vec![Advice::RowsSumToOne]),
        ("softmax-over-heads&heads=1", vec![Advice::RowsSumToOne, Advice::NoBlankRow]),
        ("mask-inverted", vec![Advice::Sparse]),
        ("no-residual", vec![Advice::ResidualKeepsScale]),
        ("no-norm", vec![Advice::ResidualKeepsScale]),
        ("no-positions", vec![]),
    ] {
        let browser = Browser::open(&format!("v=5&dModel=16&layers=2&bug={bug}"));
        let checklist = browser.state.verdict().unwrap().checklist;
        let failed: Vec<Advice> =
            checklist.iter().filter(|item| item.mark == Mark::Fails).map(|item| item.advice).collect();
        assert_eq!(failed, crossed, "{bug}");
        assert_eq!(item(&browser, Advice::SteadyGradients).mark, Mark::NotTested, "{bug}");
    }
}

#[test]
fn the_checklist_of_a_file_says_what_it_cannot_test_and_leads_to_the_faulty_row() {
    let mut browser = Browser::open(SMALL);
    browser.drop_fixtures(&["attention/zero_row.npy"]);
    assert_eq!(marks(&browser)[..2], [Mark::Fails; 2]);
    assert_eq!(marks(&browser)[3..], [Mark::NotTested; 2]);
    assert!(!browser.state.lacks_gradients());
    let spot = item(&browser, Advice::NoBlankRow).spot.unwrap();
    browser.act(Action::GoToSpot(spot));
    let row = browser.drawn().figures[0].row(browser.state.tabs.work().selection.query);
    assert!(row.iter().all(|&weight| weight <= 0.0), "{row:?}");
}

#[test]
fn uneven_gradients_cross_their_check_and_end_a_clean_verdict() {
    let mut browser = Browser::open("v=5&dModel=8&heads=2&layers=2");
    assert_eq!(
        (item(&browser, Advice::SteadyGradients).mark, browser.state.lacks_gradients()),
        (Mark::NotTested, true)
    );
    browser.act(Action::MeasureGradients);
    let norms = &browser.state.gradient_flow().unwrap().norms;
    let ratio = (norms[0] / norms[1]).max(norms[1] / norms[0]);
    assert_eq!(item(&browser, Advice::SteadyGradients).number, format!("layers within {ratio:.1} ×"));

    // So large an eps divides the gradient by 1,000 at each norm.
    browser.edit_design(|design| design.eps = 1e6);
    browser.act(Action::MeasureGradients);
    assert_eq!(item(&browser, Advice::SteadyGradients).mark, Mark::Fails);
    assert_ne!(browser.state.verdict().unwrap().level, Level::Ok);
}

#[test]
fn panels_and_views_that_cannot_apply_are_left_out() {
    use Panel::*;
    let mut browser = Browser::open(&format!("{SMALL}&panel=training"));
    assert_eq!(browser.state.panels(), [Findings, Layers, Training, Ablation, Compare]);
    browser.train(1);
    assert!(browser.state.panels().contains(&Predictions));
    browser.drop_fixtures(&["attention/nan_row.npy"]);
    assert_eq!((browser.state.panels(), browser.state.panel()), (vec![Findings, Layers, Compare], Findings));
    assert_eq!(browser.state.views(), [View::Heatmap, View::Arcs, View::Rollout]);
}

#[test]
fn low_weights_are_near_the_colour_of_the_page_and_the_rest_grow_steadily_from_it() {
    let luminance =
        |[red, green, blue]: [u8; 3]| 0.21 * f32::from(red) + 0.72 * f32::from(green) + 0.07 * f32::from(blue);
    for (is_dark, page) in [(false, 255.0), (true, 28.0)] {
        let palette = Palette::new(Scale::Fixed, 1.0).themed(Colours::Standard, is_dark);
        let distances: Vec<f32> =
            (0..=10).map(|step| (luminance(palette.at(step as f32 / 10.0)) - page).abs()).collect();
        assert!(distances.is_sorted() && distances[0] < 20.0 && distances[10] > 200.0, "{distances:?}");
    }
}

#[test]
fn the_chosen_colours_reach_the_link_and_the_exports() {
    let top = |colours| hex(Palette::new(Scale::Fixed, 1.0).themed(colours, false).at(1.0));
    let mut browser = Browser::open(&format!("{SMALL}&scale=fixed&colours=viridis"));
    assert_has(browser.address(), "colours=viridis");
    for picture in [Picture::View, Picture::Grid] {
        let svg = browser.export_text(Format::Svg(picture));
        assert!(svg.contains(&top(Colours::Viridis)) && !svg.contains(&top(Colours::Standard)), "{picture:?}");
    }
}

#[test]
fn the_grid_and_the_charts_are_exported_with_or_without_a_caption() {
    let mut browser = Browser::open(SMALL);
    browser.train(12);
    browser.act(Action::MeasureGradients);
    for (picture, name, words) in [
        (Picture::View, "layer-", "Queries"),
        (Picture::Grid, "grid.svg", "Head 1"),
        (Picture::LayerCharts, "layers.svg", "Gradient flow"),
        (Picture::TrainingCurves, "training.svg", "held-out"),
    ] {
        assert_has(&browser.export(Format::Svg(picture)).name, name);
        for has_captions in [false, true] {
            browser.act(Action::SetCaptions(has_captions));
            let svg = browser.export_text(Format::Svg(picture));
            assert_has(&svg, words);
            assert_eq!(svg.contains(&browser.name()), has_captions, "{picture:?}");
        }
    }
}
