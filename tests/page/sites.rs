//! Files with several kinds of attention, and with layers of different shapes.

use attnscope::internal::figure::Pool;
use attnscope::{Level, Rule, SiteKind};

use super::*;

#[test]
fn each_kind_of_attention_is_shown_named_and_exported() {
    let mut browser = Browser::open(SMALL);
    browser.drop_fixtures(&["reports/nan_in_cross.pt"]);
    assert_eq!(browser.shown().overview.sites, [SiteKind::SelfAttention, SiteKind::Decoder, SiteKind::Cross]);
    assert_has(&browser.name(), "encoder attention");
    assert_eq!(browser.shown().verdict().level, Level::Error);
    assert!(!browser.drawn().figures[0].has_nan());

    browser.act(Action::GoTo(Box::new(browser.shown().first_alarm().unwrap())));
    assert_has(&browser.name(), "cross attention");
    assert_has(browser.address(), "site=cross");
    assert!(browser.drawn().figures[0].has_nan());

    for site in [SiteKind::Decoder, SiteKind::Cross] {
        browser.select(|selection| selection.site = Some(site));
        let file = browser.export(Format::Json);
        assert_eq!(file.name, format!("{site}-attention.json"));
        let mut other = Browser::open(SMALL);
        let drop = other.dropping(vec![file]);
        other.act(drop);
        assert_eq!(other.shown().grid.shapes, browser.shown().grid.shapes);
        assert_eq!(other.shown().overview.is_square, site == SiteKind::Decoder);
        assert_eq!(other.shown().verdict().level == Level::Ok, site == SiteKind::Decoder);
    }
}

#[test]
fn a_causal_map_is_judged_by_what_the_user_says_of_it() {
    let mut browser = Browser::open(SMALL);
    browser.drop_fixtures(&["attention/ok_causal.npy"]);
    for (causal, is_checked) in [(None, true), (Some(false), false), (Some(true), true)] {
        browser.act(Action::SetCausal(causal));
        assert_eq!(browser.shown().overview.report.checked.contains(&Rule::FutureLeak), is_checked, "{causal:?}");
    }
}

#[test]
fn every_head_of_layers_of_different_shapes_is_drawn_in_its_own_shape() {
    let mut browser = Browser::open(SMALL);
    browser.drop_fixtures(&["reports/swin_stages.pt"]);
    assert_has(&browser.name(), "layers of different shapes");
    let grid = browser.shown().grid.clone();
    assert_ne!(grid.shapes[0], grid.shapes[grid.shapes.len() - 1]);
    browser.select(|selection| selection.item = 99);
    browser.act(Action::Arrange(Arrangement { sort: Order::Weight, ..Arrangement::default() }));
    assert_eq!(browser.state.weights().len(), grid.head_ids().len());
    for id @ (layer, head) in grid.head_ids() {
        browser.act(Action::SelectHead(id));
        let figure = &browser.drawn().figures[0];
        assert_eq!(figure.title, format!("Layer {layer}, head {head}"));
        assert_eq!(figure.size(), (grid.shapes[layer].queries, grid.shapes[layer].keys));
        assert!(browser.shown().grid.thumbnail(id).is_some());
    }

    browser.select(|selection| selection.pool = Pool::ModelMean);
    assert_has(browser.drawn().problem.as_ref().unwrap(), "different shapes");
    browser.select(|selection| selection.view = View::Rollout);
    assert!(browser.drawn().problem.is_some());
    browser.act(Action::Export(Format::Npy));
    assert_has(&browser.state.general_problems()[0].1, "different shapes");
}
