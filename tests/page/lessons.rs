//! Steps and Sweep, as a user works them.

use attnscope::SiteKind;
use attnscope::internal::lesson::sweep::Point;
use attnscope::internal::lesson::{Choice, Node};

use super::*;

fn text_of(node: &Node) -> String {
    node.all().iter().map(|node| node.text.as_str()).collect()
}

fn attribute<'n>(node: &'n Node, name: &str) -> &'n str {
    node.attributes.iter().find(|(other, _)| other == name).map_or("", |(_, value)| value)
}

impl Browser {
    /// All the text of Steps or Sweep.
    pub fn lesson_text(&self) -> String {
        self.state.lesson().map(|lesson| text_of(lesson)).unwrap_or_default()
    }

    fn click(&mut self, text: &str) {
        let lesson = self.state.lesson().unwrap().clone();
        let node = lesson.all().into_iter().find(|node| node.choice.is_some() && text_of(node).contains(text));
        self.act(Action::Choose(node.unwrap_or_else(|| panic!("no “{text}”")).choice.clone().unwrap()));
    }

    fn open_step(&self) -> String {
        self.state.lesson().unwrap().all().iter().find(|node| node.tag == "h3").unwrap().text.clone()
    }

    /// Each dot of a sweep, and its name.
    fn dots(&self) -> Vec<(Point, String)> {
        let dot = |node: &Node| match node.choice {
            Some(Choice::Open(point)) => Some((point, attribute(node, "aria-label").to_owned())),
            _ => None,
        };
        self.state.lesson().unwrap().all().into_iter().filter_map(dot).collect()
    }

    /// The least and the most keys over the seeds of one size, from the sweep's export.
    fn range(&mut self, size: usize, bug: &str) -> (f32, f32) {
        let csv = self.export_text(Format::Csv);
        let rows = csv.lines().map(|line| line.split(',').collect::<Vec<_>>());
        let rows = rows.filter(|cells| cells[0] == size.to_string() && cells[2] == bug);
        let mut values: Vec<f32> = rows.map(|cells| cells[4].parse().unwrap()).collect();
        values.sort_by(f32::total_cmp);
        assert_eq!(values.len(), 5);
        (values[0], values[4])
    }
}

#[test]
fn steps_start_at_the_input_and_each_is_in_the_link_and_has_its_exports() {
    let mut browser = Browser::open(SMALL);
    browser.edit_input(|input| input.text = "=1 <b>$x_i$ two".into());
    browser.select(|selection| selection.view = View::Steps);
    assert_eq!(browser.open_step(), "1. Input");
    for place in 2..=17 {
        browser.click("Next");
        assert!(browser.open_step().starts_with(&format!("{place}. ")), "{}", browser.open_step());
        assert_eq!(Browser::open(browser.address()).lesson_text(), browser.lesson_text());
        let svg = browser.export_text(SVG);
        assert!(svg.contains(&browser.name()) && !svg.contains("<b>"), "{svg}");
        assert!(!browser.export_text(Format::Csv).contains(",="));
    }
    assert!(browser.address().starts_with("v=5&"), "{}", browser.address());
    assert_eq!(browser.export(Format::Csv).name, "layer-0-head-0-query-0-feed-forward-norm.csv");
}

#[test]
fn a_link_to_q_k_opens_the_whole_table() {
    let browser = Browser::open(&format!("{SMALL}&view=query&query=2"));
    assert_eq!(browser.open_step(), "7. Softmax");
    assert_has(&browser.lesson_text(), &format!("{:.3}", browser.drawn().figures[0].row(2)[5]));
    assert!(browser.address().starts_with("v=5&"), "{}", browser.address());
}

#[test]
fn a_bug_in_another_layer_is_one_click_away() {
    let mut browser = Browser::open(&format!("{SMALL}&view=query&bug=merge-no-transpose&bugLayer=1"));
    assert!(!browser.lesson_text().contains("Wrong"));
    browser.click("Go to layer 1");
    assert_eq!(browser.open_step(), "9. Join the heads");
    assert_has(&browser.lesson_text(), "Wrongx = x.reshape(batch, tokens, d_model)Right");
}

#[test]
fn a_decoders_other_attention_is_one_click_away_and_has_no_bug() {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::ChooseModel("answers/t5_next".into()));
    browser.act(plant(Bug::SoftmaxTwice));
    browser.select(|selection| (selection.site, selection.view) = (Some(SiteKind::Decoder), View::Steps));
    assert_has(&browser.lesson_text(), "It is in the encoder.");
    browser.click("All heads");
    browser.click("Take it apart");
    assert_eq!(browser.shown().overview.site, SiteKind::Cross);
    assert_has(&browser.lesson_text(), "Keys and values come from E");
}

#[test]
fn every_key_of_a_long_input_can_be_reached() {
    let mut browser = Browser::open(&format!("{SMALL}&view=query&input=random&batch=1&tokens=40"));
    browser.click("Later");
    browser.click("Later");
    assert_has(&browser.lesson_text(), "32 to 39 of 40");
    browser.click("Strongest key");
    let weights = browser.drawn().figures[0].row(0);
    assert!(weights.iter().all(|&weight| weight <= weights[browser.state.tabs.work().selection.key]));
}

#[test]
fn each_view_says_why_it_does_not_apply() {
    let mut browser = Browser::open(&format!("{SMALL}&view=sweep&sweep=heads"));
    assert_has(&browser.lesson_text(), "Left out: heads 3, 6, 12 and 16. The heads must divide d_model, which is 8.");
    let one_token = Browser::open(&format!("{SMALL}&view=sweep&input=random&tokens=1")).lesson_text();
    assert_has(&one_token, "There is nothing to chart");
    assert!(!one_token.contains("Click a dot") && !one_token.contains("close to flat"), "{one_token}");
    browser.train(2);
    assert_has(&browser.lesson_text(), "Trained weights fit one size only");
    browser.act(Action::ChooseModel(BERT.into()));
    browser.select(|selection| selection.view = View::Sweep);
    assert_has(&browser.lesson_text(), "Trained weights fit one size only");
    browser.drop_fixtures(&["attention/healthy.npy"]);
    browser.select(|selection| selection.view = View::Sweep);
    assert_has(&browser.lesson_text(), "An attention file has only the maps");
    browser.select(|selection| selection.view = View::Steps);
    assert_has(&browser.lesson_text(), "needs the model's weights");
}

#[test]
fn a_dot_opens_the_model_whose_verdict_has_its_number_and_the_chart_stays() {
    for settings in [
        "sweep=layers&init=xavier&bug=no-scale&bugLayer=1&seed=12&causal=true&silenced=0.1",
        "sweep=heads&init=xavier&dFf=5&input=random&tokens=9&sweepBug=mask-forgotten",
    ] {
        let mut browser = Browser::open(&format!("v=4&dModel=8&heads=2&layers=2&view=sweep&{settings}"));
        let dots = browser.dots();
        assert!(dots.len() >= 40);
        for (point, name) in dots.iter().step_by(7) {
            browser.act(Action::Choose(Choice::Open(*point)));
            let keys = name.split_once(": ").unwrap().1;
            assert_has(&browser.shown().verdict().detail, &format!("spreads over {keys}"));
            assert_has(&browser.lesson_text(), &format!("the model on show, at {keys}"));
            assert_eq!(browser.dots(), dots, "{settings}: {name}");
        }
        assert_eq!(Browser::open(browser.address()).lesson_text(), browser.lesson_text());
    }
}

#[test]
fn the_reason_for_the_root_is_one_picture() {
    let mut browser = Browser::open("v=4&layers=1&view=sweep");
    for size in [16, 512] {
        assert!(browser.range(size, "").0 > 10.5);
    }
    assert!(browser.range(16, "no-scale").0 > 9.0);
    assert!(browser.range(512, "no-scale").1 < 5.0);
    assert_has(&browser.lesson_text(), "spreads as √d_k");

    let (widest, name) = browser.dots().pop().unwrap();
    browser.act(Action::Choose(Choice::Open(widest)));
    assert_has(&browser.shown().verdict().detail, name.split_once(": ").unwrap().1);
    assert_has(&browser.export_text(SVG), "Scores not divided by √d_k");
}

#[test]
fn the_reason_for_residuals_is_one_picture() {
    let mut browser = Browser::open("v=4&view=sweep&sweep=layers");
    for layers in [6, 12, 24] {
        assert!(browser.range(layers, "no-residual").0 > 11.99);
        assert!(browser.range(layers, "").1 < 11.9);
    }
    assert_has(&browser.lesson_text(), "The scale is magnified");
    assert_has(&browser.lesson_text(), "With the bug it is flat, at 12.0, from 6 on.");

    // Under a causal mask, flat rows of 1 to 12 keys have the geometric mean of those lengths.
    let browser = Browser::open("v=4&dModel=16&heads=2&view=sweep&sweep=layers&causal=true");
    assert_has(&browser.lesson_text(), "With the bug it is flat, at 5.3, from");
}

#[test]
fn a_slider_overtakes_a_sweep_which_then_starts_on_the_new_model() {
    let mut browser = Browser::open(&format!("{SMALL}&sweep=layers"));
    browser.send(Action::Select(Selection { view: View::Sweep, ..browser.state.tabs.work().selection.clone() }));
    let pass_time = |browser: &mut Browser, steps| {
        for _ in 0..steps {
            browser.step_engine();
            browser.deliver(0);
        }
    };
    pass_time(&mut browser, 200);
    assert_has(&browser.lesson_text(), "of 60 runs are done");
    browser.send(Action::SetHeads(4));
    pass_time(&mut browser, 8);
    assert!(browser.state.is_current());
    browser.settle();
    assert_has(&browser.lesson_text(), "d_model 8 and 4 heads");
    assert_eq!(browser.dots().len(), 60);
}

#[test]
fn a_verdict_says_what_flat_would_be_where_rows_differ_in_length() {
    let detail = |link| Browser::open(link).shown().verdict().detail;
    assert_has(&detail("v=4&causal=true"), "of 6.5 keys. Rows differ in length, so flat would be 5.3.");
    assert_has(&detail("v=4&causal=true&pattern=local&radius=2&text=a+b+c"), "of 2 keys. Rows differ in length");
    assert_has(&detail("v=4"), "11.5 of 12 keys. That is normal");
}
