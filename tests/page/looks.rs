//! What the page shows: its colours, its labels and the words around its verdict.

use attnscope::internal::figure::arcs::{Columns, KEPT_IN_A_CROWD, Sentences};
use attnscope::internal::figure::palette::{Colours, Palette, Scale, auto_top, series_colour};
use attnscope::internal::figure::{MASKED, stands_upright};

use super::*;

fn scale(browser: &Browser) -> Scale {
    browser.state.tabs.work().selection.scale
}

/// The share of the palette that lies between the faintest weight and the strongest.
fn contrast(palette: &Palette, cells: &[f32]) -> f32 {
    let positions = cells.iter().filter(|&&cell| cell != MASKED).map(|&cell| palette.position(cell));
    positions.clone().fold(0.0, f32::max) - positions.fold(1.0, f32::min)
}

#[test]
fn flat_attention_looks_flat_at_any_length_and_under_any_mask() {
    let long = "v=4&input=random&batch=1&tokens=300&preset=javascript&init=normal";
    for link in ["", "v=4&padding=30", long, &format!("{long}&pattern=local&radius=8")] {
        let browser = Browser::open(link);
        let figure = &browser.drawn().figures[0];
        let of_map = contrast(&Palette::of(figure, scale(&browser)), &figure.cells);
        assert!(of_map < 0.25, "{link}: {of_map}");
        for id in browser.shown().grid.head_ids() {
            let (cells, _) = browser.shown().grid.thumbnail(id).unwrap();
            let palette = Palette::new(scale(&browser), scale(&browser).full_weight(cells));
            assert!(contrast(&palette, cells) < 0.33, "{link} {id:?}: {}", contrast(&palette, cells));
        }
    }
    let stretched = Browser::open("v=4&scale=head");
    let figure = &stretched.drawn().figures[0];
    assert!(contrast(&Palette::of(figure, scale(&stretched)), &figure.cells) > 0.5);
}

#[test]
fn small_weights_of_a_long_input_take_the_whole_palette() {
    // A band of 40 among 1,000 keys holds half of the weight, and still no weight is above 0.02.
    let row: Vec<f32> = (0..1000).map(|key| if key < 40 { 0.5 / 40.0 } else { 0.5 / 960.0 }).collect();
    assert!(contrast(&Palette::new(Scale::Auto, auto_top(&row)), &row) > 0.9);
    assert_eq!(auto_top(&[0.5, 0.5, 0.0, MASKED, f32::NAN, f32::INFINITY]), 1.0);
    assert_eq!(auto_top(&[MASKED, 0.0]), 0.0);
}

#[test]
fn links_before_version_4_stay_stretched_and_later_ones_keep_their_scale() {
    for (link, expected) in [
        ("", Scale::Auto),
        ("layers=2", Scale::Head),
        ("v=1", Scale::Head),
        ("v=2&layers=2", Scale::Head),
        ("v=3&headWidth=4", Scale::Head),
        ("v=2&scale=log", Scale::Log),
        ("v=4&layers=2", Scale::Auto),
        ("v=4&scale=head", Scale::Head),
    ] {
        let browser = Browser::open(link);
        assert_eq!((scale(&browser), browser.state.problems()), (expected, vec![]), "{link}");
        assert_eq!(scale(&Browser::open(browser.address())), expected, "{link}");
        assert_eq!(browser.address().starts_with("v=5"), !link.is_empty(), "{link}");
    }
}

#[test]
fn exports_have_the_scale_of_the_page() {
    let strongest_arc = |link: &str| {
        let svg = Browser::open(link).export_text(SVG);
        svg.split("stroke-opacity=\"").skip(1).map(|rest| rest[..5].parse().unwrap()).fold(0.0, f32::max)
    };
    assert!(strongest_arc("v=4&view=arcs") < 0.3);
    assert_eq!(strongest_arc("v=2&view=arcs"), 1.0);
    assert_has(&Browser::open("v=4&input=random&tokens=40").export_text(SVG), "12 × the mean weight");
    assert_has(&Browser::open("v=2").export_text(SVG), "stretched to this map's maximum");
}

#[test]
fn no_difference_is_dark_on_a_dark_page() {
    let brightness = |colour: [u8; 3]| colour.map(u32::from).iter().sum::<u32>() / 3;
    let dark = Palette::signed(1.0).themed(Colours::Standard, true);
    assert!(
        brightness(dark.colour(0.0)) < 60
            && brightness(Palette::signed(1.0).themed(Colours::Standard, false).colour(0.0)) > 200
    );
    let ([more_red, _, more_blue], [less_red, _, less_blue]) = (dark.colour(1.0), dark.colour(-1.0));
    assert!(more_blue > more_red && less_red > less_blue);
}

#[test]
fn many_heads_keep_their_strongest_arcs_and_each_has_a_colour() {
    let browser = Browser::open("v=4&dModel=48&heads=12&view=arcs&arcs=1,2,3,4,5,6,7,8,9,10,11&bug=no-scale");
    let figures = &browser.drawn().figures;
    let columns = Columns::new(&figures[0], Sentences::All);
    let crowd = columns.arcs(figures, 0..12);
    assert_eq!(crowd.len(), 12 * KEPT_IN_A_CROWD);
    let alone = columns.arcs(figures, 4..5);
    let weakest_kept = crowd.iter().filter(|arc| arc.from == 4).map(|arc| arc.weight).fold(1.0, f32::min);
    assert_eq!(alone.iter().filter(|arc| arc.weight >= weakest_kept).count(), KEPT_IN_A_CROWD);
    assert!(alone.len() >= 12);
    assert_eq!((0..16).map(series_colour).collect::<std::collections::BTreeSet<_>>().len(), 16);
}

#[test]
fn chinese_key_labels_stand_upright() {
    assert!(["猫", "世界", "·です", "한국", ","].into_iter().all(stands_upright));
    assert!(!["[CLS]", "it", "שלום"].into_iter().any(stands_upright));
    let svg = Browser::open("v=4&text=hello+猫").export_text(SVG);
    let is_turned = |text: &str| svg.lines().any(|line| line.contains("rotate") && line.contains(text));
    assert_eq!((is_turned(">hello<"), is_turned(">猫<"), svg.matches(">猫<").count()), (true, false, 2));
}

#[test]
fn a_title_is_not_repeated_under_itself() {
    for &bug in Bug::ALL {
        let mut browser = Browser::open(SMALL);
        browser.act(plant(bug));
        let verdict = browser.shown().verdict();
        let Some(first) = verdict.first() else { continue };
        assert!(!verdict.detail.contains(&verdict.headline), "{verdict:?}");
        assert!(first.cause.is_none() || !first.advice.starts_with(first.title()), "{bug}");
        assert_has(&browser.shown().overview.report.verdict, first.title());
    }
    let compared = Browser::open(&format!("{SMALL}&bug=no-scale&compare=correct"));
    let mut checked = Browser::open(SMALL);
    checked.drop_fixtures(&["tutorial/weights_3.pt", "tutorial/input.pt", "tutorial/no-scale-in-layer-1.pt"]);
    for verdict in [compared, checked].map(|browser| browser.shown().verdict()) {
        assert!(!verdict.detail.contains(verdict.first().unwrap().title()), "{}", verdict.detail);
    }
}

#[test]
fn a_files_map_takes_the_labels_of_the_reference_beside_it() {
    let mut browser = Browser::open(SMALL);
    browser.drop_fixtures(&["tutorial/weights_3.pt", "tutorial/input.pt", "tutorial/correct.pt"]);
    let labels = |browser: &Browser, figure: usize| -> Vec<String> {
        browser.drawn().figures[figure].keys.iter().map(|line| line.token.text.clone()).collect()
    };
    let ids = labels(&browser, 1);
    assert_ne!(ids[..3], ["0", "1", "2"]);
    assert_eq!([&labels(&browser, 0), &labels(&browser, 2), &browser.shown().overview.keys], [&ids; 3]);
    browser.select(|selection| selection.view = View::Arcs);
    assert_eq!(labels(&browser, 0), ids);

    browser.drop_fixtures(&["tutorial/no-scale-in-layer-1.pt"]);
    assert_eq!(browser.shown().grid.stats((1, 0)).unwrap().sink.as_deref(), Some("position 0"));
}

#[test]
fn lost_positions_are_mended_in_the_way_that_the_model_has_them() {
    let mut t5 = Browser::open(SMALL);
    t5.act(Action::ChooseModel("answers/t5_next".into()));
    let rotary = Browser::open(&format!("{SMALL}&positions=rotary"));
    for (mut browser, line) in [(Browser::open(SMALL), "+ positions["), (rotary, "rotate(q"), (t5, "+ position_bias")] {
        browser.act(plant(Bug::NoPositions));
        assert_has(&browser.shown().first_alarm().unwrap().code.unwrap().right, line);
        assert_has(&browser.export_text(Format::Markdown), line);
    }
}

#[test]
fn the_layers_parameters_include_the_decoders() {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::ChooseModel("answers/bart_next".into()));
    let file = fixture("answers/bart_next/model.safetensors");
    let tensors = safetensors::SafeTensors::deserialize(&file.bytes).unwrap();
    let in_layers = tensors.iter().filter(|(name, _)| name.contains(".layers."));
    let expected: usize = in_layers.map(|(_, tensor)| tensor.shape().iter().product::<usize>()).sum();
    assert_eq!(browser.shown().overview.model.as_ref().unwrap().layer_parameters, expected as u64);
}

#[test]
fn a_preset_is_described_only_while_its_design_holds() {
    let follows = |link| Browser::open(link).state.tabs.build.design.follows_preset();
    assert!(follows("v=4") && follows("v=4&dModel=128&layers=5&seed=9"));
    assert!(!follows("v=4&norm=none"));

    let mut browser = Browser::open(SMALL);
    browser.act(Action::SetPreset(attnscope::Preset::Numpy));
    assert!(browser.state.tabs.build.design.follows_preset());
}
