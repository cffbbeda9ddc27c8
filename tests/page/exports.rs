//! Each view, and its export.

use attnscope::Image;
use attnscope::internal::config::{ImageConfig, ImageProcessor, Resize};
use attnscope::internal::figure::own_text;
use attnscope::internal::figure::palette::{Palette, Scale};
use attnscope::internal::input::seen_shares;

use super::*;

#[test]
fn q_k_is_of_one_heads_own_tokens_and_exports_its_table() {
    let mut browser = Browser::open(&format!("{SMALL}&view=query&query=2&padding=2&hideSpecial=true&pool=model-mean"));
    let drawn = browser.drawn().clone();
    assert_eq!(drawn.figures[0].title, "Layer 0, head 0");
    let csv = browser.export_text(Format::Csv);
    let rows: Vec<Vec<&str>> = csv.lines().skip(1).map(|line| line.split(',').collect()).collect();
    assert!(rows.iter().map(|row| row[1]).eq(drawn.figures[0].keys.iter().map(|line| &line.token.text)));
    assert_eq!(rows[1][5].parse(), Ok(drawn.figures[0].row(2)[1]));
    assert!(csv.starts_with("\u{feff}query,key,score,scaled,masked,softmax\ndidn't,The,"), "{csv}");
    assert!(csv.ends_with(",-inf,0.0\n"), "{csv}");
    let svg = browser.export(SVG);
    assert_eq!(svg.name, "layer-0-head-0-query-2.svg");
    assert_has(&String::from_utf8(svg.bytes).unwrap(), &format!(">{:.3}<", rows[1][2].parse::<f32>().unwrap()));
}

#[test]
fn arcs_export_every_head_that_is_drawn() {
    let mut browser = Browser::open(&format!("{SMALL}&view=arcs&arcs=1&sentences=b-a"));
    let csv = browser.export_text(Format::Csv);
    assert_eq!(csv.matches("Layer 0, head 1").count(), 12);
    // There is no sentence B, so the filter that is left over from a pair hides nothing.
    assert_has(&browser.export_text(SVG), "stroke-opacity");
}

#[test]
fn a_long_comparison_keeps_its_negative_values_in_svg() {
    let mut browser =
        Browser::open("v=2&dModel=8&heads=1&layers=1&input=random&batch=1&tokens=520&bug=no-scale&compare=correct");
    let difference = browser.drawn().figures[2].clone();
    let palette = Palette::of(&difference, Scale::Head);
    let least = difference.cells.iter().copied().fold(0.0, f32::min);
    let svg = browser.export_text(SVG);
    let cells = svg.rsplit("<g transform").next().unwrap().split("</g>").next().unwrap();
    let reds = cells.split("fill=\"#").skip(1).filter(|rest| rest[..2] > rest[4..6]).count();
    assert!(least < 0.0 && reds > 0, "{reds}");

    // The cell that is furthest below zero is pooled with its neighbours, none of which outweighs it here.
    browser.act(Action::Pin);
    browser.act(Action::Plant { bug: None, layer: None });
    let darkest_red = attnscope::internal::figure::palette::hex(palette.at(0.0));
    assert_has(&browser.export_text(SVG), &format!("<path fill=\"{darkest_red}\""));
}

#[test]
fn a_comparison_has_both_runs_in_its_csv_and_one_scale_in_its_legend() {
    let mut browser = Browser::open(&format!("{SMALL}&bug=no-scale&compare=correct"));
    let figures = browser.drawn().figures.clone();
    let csv = browser.export_text(Format::Csv);
    for figure in &figures {
        assert_has(&csv, &format!(",The,{:?},", figure.cells[0]));
    }
    assert_eq!(csv.lines().count(), 1 + 3 * 12);

    let [ours, theirs, difference] = [0, 1, 2].map(|index| Palette::of(&figures[index], Scale::Head));
    assert_eq!(ours, theirs);
    assert_has(ours.description(), "shared by both runs");
    assert_has(difference.description(), "Blue is more in this run");
    let [red, _, blue] = difference.colour(figures[2].most);
    assert!(blue > red);
    assert_eq!(figures[2].cells[0], figures[0].cells[0] - figures[1].cells[0]);
}

#[test]
fn the_report_says_which_model_input_and_bug_it_is_about() {
    let mut browser = Browser::open(&format!("{SMALL}&text=two+words&bug=no-scale&bugLayer=1&silenced=0.1"));
    // The controls move on, and the picture does not.
    browser.edit_input(|input| input.text.clear());
    let report = browser.export_text(Format::Markdown);
    for line in [
        "**Model:** An untrained encoder",
        "**Input:** “two words”",
        "no-scale planted in layer 1",
        "layer 0, head 1",
        "Wrong: `",
        "## Not checked",
    ] {
        assert_has(&report, line);
    }
}

#[test]
fn the_overlay_covers_the_part_of_a_picture_that_the_model_sees() {
    let wide = Image { data: vec![255; 4 * 40 * 20], width: 40, height: 20 };
    let mut config = ImageConfig::new(8, 4);
    assert_eq!(seen_shares(&wide, &config), [1.0, 1.0]);
    config.processor =
        Some(ImageProcessor { resize: Resize::ShortestEdge(10), crop: true, ..ImageProcessor::plain(8) });
    assert_eq!(seen_shares(&wide, &config), [0.4, 0.8]);
}

#[test]
fn zooming_a_linformer_map_keeps_all_its_columns() {
    let browser = Browser::open(&format!("{SMALL}&input=random&tokens=200&pattern=linformer"));
    let (rows, columns) = browser.drawn().figures[0].size();
    let zoom = Zoom::default().by(8.0, (0.9, 0.9), (rows, columns)).panned(1.0, 0.0, (rows, columns));
    assert_eq!((zoom.left(columns), zoom.span(columns), zoom.span(rows)), (0.0, 1.0, 0.125));
}

#[test]
fn a_character_split_over_tokens_is_once_in_the_running_text_and_twice_if_it_was_typed_twice() {
    let mut browser = Browser::open(SMALL);
    browser.drop_fixtures(&["attention/ok_causal.npy"]);
    let tokens = "a ĠðŁ ĻĤ ðŁ Ļ Ĥ ä½ł ä½ł ä½ ł".to_owned();
    browser.act(Action::AnswerAttention(AttentionAnswers { tokens, ..AttentionAnswers::default() }));
    for merge_pieces in [false, true] {
        browser.select(|selection| selection.merge_pieces = merge_pieces);
        let text: String = browser.drawn().figures[0].keys.iter().map(|line| own_text(&line.token)).collect();
        assert_eq!(text, "a🙂🙂你你你");
    }
}
