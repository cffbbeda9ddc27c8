//! The Predictions panel, and batches of texts.

use attnscope::internal::worker::answers::Answers;

use super::*;

const GAP: &str = "the cat [MASK] on a mat";

fn with_model(name: &str, text: &str) -> Browser {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::ChooseModel(format!("answers/{name}")));
    browser.edit_input(|input| input.text = text.into());
    browser.select(|selection| selection.panel = Panel::Predictions);
    browser
}

fn answers(browser: &Browser) -> Answers {
    browser.state.answers().unwrap().clone()
}

#[test]
fn answers_stand_beside_those_of_the_untouched_model() {
    let mut browser = with_model("bert_masked", GAP);
    let before = answers(&browser);
    assert_eq!((before.token, before.candidates.len(), before.candidates[0].untouched), (Some(3), 5, None));
    let best = &before.candidates[0];
    let now = |browser: &Browser| answers(browser).candidates.into_iter().find(|other| other.id == best.id).unwrap();

    browser.act(Action::Rank(RankBy::Answer));
    let effects = browser.state.grid_effects().to_vec();
    browser.act(Action::ToggleSilence((1, 2)));
    assert_eq!(browser.state.grid_effects(), effects);
    assert_eq!(now(&browser).untouched, best.probability);
    assert!((best.probability.unwrap() - now(&browser).probability.unwrap() - effects[5]).abs() < 1e-6);

    browser.act(Action::RestoreHeads);
    for &bug in Bug::ALL {
        browser.act(plant(bug));
        assert!(browser.state.grid_effects().is_empty());
        // A causal mask cannot be forgotten where there is none, so some bugs leave the model untouched.
        let untouched = now(&browser).untouched.or(now(&browser).probability);
        assert!((untouched.unwrap() - best.probability.unwrap()).abs() < 1e-5, "{bug}");
        assert_eq!(now(&browser).probability.is_none(), answers(&browser).problem.is_some(), "{bug}");
    }
}

#[test]
fn effects_can_be_cancelled_and_go_with_their_token() {
    let mut browser = with_model("bert_masked", GAP);
    browser.send(Action::Rank(RankBy::Answer));
    while browser.state.is_ranking() && browser.state.grid_effects().len() < 2 {
        browser.step_engine();
        browser.deliver(0);
    }
    browser.act(Action::StopRanking);
    // A layer's three heads are measured together.
    assert_eq!((browser.state.grid_effects().len(), browser.state.is_ranking()), (3, false));
    let ranking = browser.state.answer_ranking().unwrap();
    assert!(!ranking.has_all_heads() && ranking.shortfall().unwrap().starts_with("Stopped after 3 of "));

    browser.select(|selection| selection.token = Some(1));
    assert!(browser.state.grid_effects().is_empty());
    assert_has(browser.address(), "v=5&");
    let mut other = Browser::open(browser.address());
    other.act(Action::AcceptOffer);
    assert_eq!((answers(&other).token, answers(&other)), (Some(1), answers(&browser)));
}

#[test]
fn lines_are_a_batch_except_in_older_links() {
    let mut browser = with_model("bert_masked", &format!("{GAP}\n\nshe [MASK]\n"));
    assert_eq!(browser.shown().overview.lengths, [8, 4]);
    let mut effects = Vec::new();
    for (item, by) in [(0, RankBy::Answer), (1, RankBy::Answer), (1, RankBy::AllAnswers)] {
        browser.select(|selection| selection.item = item);
        browser.act(Action::Rank(by));
        effects.push(browser.state.grid_effects()[0]);
    }
    assert_eq!(answers(&browser).token, Some(2));
    assert!(effects[0] != effects[1] && (effects[0] + effects[1] - 2.0 * effects[2]).abs() < 1e-6);
    assert_has(&browser.export_text(Format::Markdown), "A batch of 2 texts");

    let old_link = format!("{SMALL}&text=a+b%0Ac");
    assert_eq!(Browser::open(&old_link).shown().overview.lengths, [3]);
    assert_eq!(Browser::open(&format!("{old_link}&lines=true")).shown().overview.lengths, [2, 1]);
}

#[test]
fn a_tagger_tags_every_token_and_a_model_without_a_head_says_so() {
    let tagged = answers(&with_model("bert_tokens", "the cat sat"));
    assert_eq!(tagged.tags.len(), 5);
    assert_eq!(tagged.tags[tagged.token.unwrap()].label, tagged.candidates[0].label);

    let mut browser = with_model("bert_masked", "the cat");
    assert_has(&answers(&browser).problem.unwrap(), "Put [MASK]");
    browser.edit_input(|input| input.text = format!("{} [MASK]", "the cat ".repeat(400)));
    assert_has(&answers(&browser).problem.unwrap(), "no [MASK] among the first");
    browser.act(Action::UseSample(Sample::Gap(answers(&browser).mask.unwrap())));
    assert_eq!(answers(&browser).problem, None);

    let mut browser = Browser::open(&format!("{SMALL}&panel=predictions"));
    assert_has(&answers(&browser).problem.unwrap(), "no task head");
    browser.act(Action::UseSample(Sample::Repeated));
    assert!(browser.shown().grid.stats((0, 0)).unwrap().induction.is_some());
}
