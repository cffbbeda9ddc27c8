//! Task heads, against what tests/reference/answers.py recorded.

use attnscope::{
    Bug, EffectOptions, File, Image, ImportOptions, Input, Label, Model, Options, Prediction, PredictionOptions,
    RunOptions, SiteKind, import_attention,
};
use serde_json::Value;

use crate::pretrained;
use crate::support::*;

fn files(name: &str) -> Vec<File> {
    fixture(&format!("answers/{name}"))
}

fn load(files: &[File]) -> Model {
    Model::load(files, &Options::default()).unwrap()
}

fn input_of(case: &Value) -> Input {
    match (case["text"].as_str(), case.get("pixels")) {
        (Some(text), _) => Input::text(text),
        (None, Some(pixels)) => Input::image(Image { data: parse(pixels), width: 8, height: 8 }),
        (None, None) => {
            let input = Input::batch(parse(&case["ids"]));
            case.get("decoderIds").map(parse).into_iter().fold(input, Input::with_decoder_ids)
        }
    }
}

fn predict(model: &Model, input: &Input, options: &PredictionOptions) -> attnscope::Result<Vec<Prediction>> {
    model.run(input, &RunOptions::default())?.predictions(options)
}

fn probabilities(predictions: &[Prediction]) -> Vec<f32> {
    predictions.iter().map(|prediction| prediction.probability).collect()
}

fn check(model: &Model, case: &Value) {
    check_site(model, case, None, &case["items"]);
    if case.get("decoderIds").is_some() {
        check_site(model, case, Some(SiteKind::Decoder), &case["decoder"]);
        check_site(model, case, Some(SiteKind::Cross), &case["cross"]);
    }
}

fn check_site(model: &Model, case: &Value, site: Option<SiteKind>, items: &Value) {
    let name = &case["name"];
    let input = input_of(case);
    let token = parse(&case["token"]);
    for (item, expected) in items.as_array().unwrap().iter().enumerate() {
        let best = predict(model, &input, &PredictionOptions { token, item, ..Default::default() }).unwrap();
        let ids: Vec<u32> = best.iter().map(|prediction| prediction.id).collect();
        assert_eq!(ids, parse::<Vec<u32>>(&expected["best"]), "{name}");
        let gap = distance(&probabilities(&best), &floats(&expected["probabilities"]));

        let effects = model.head_effects(&input, &EffectOptions { token, item, site }).unwrap();
        assert!(site.is_some() || effects.len() == model.config().layers);
        let effect_gap = distance(&effects.concat(), &floats(&expected["effects"]));
        println!("{name}: probabilities within {gap:.1e}, effects within {effect_gap:.1e}");
        assert!(gap < 1e-4 && effect_gap < 1e-4, "{name}");
    }
}

#[test]
fn every_kind_of_head_matches_pytorch_also_once_saved() {
    for case in json::<Vec<Value>>("answers/cases.json") {
        let model = load(&files(case["name"].as_str().unwrap()));
        check(&model, &case);
        check(&load(&model.save().unwrap()), &case);
    }
}

#[test]
#[ignore = "needs ./dev test"]
fn the_small_bert_matches_pytorch() {
    let case = &json::<Vec<Value>>("answers/real.json")[0];
    for other in ["pytorch_model.bin", "model.safetensors"] {
        let mut files = pretrained::files(case["name"].as_str().unwrap());
        files.retain(|file| file.name != other);
        check(&load(&files), case);
    }
}

mod large_models {
    use super::*;

    #[test]
    #[ignore = "needs ./dev test --full"]
    fn real_heads_match_pytorch() {
        for case in &json::<Vec<Value>>("answers/real.json")[1..] {
            check(&pretrained::load(case["name"].as_str().unwrap()), case);
        }
    }

    #[test]
    #[ignore = "needs ./dev test --full"]
    fn distilgpt2_has_an_induction_head_only_where_tokens_repeat() {
        let model = pretrained::load("distilbert/distilgpt2");
        let heads = |input: Input| model.run(&input, &RunOptions::default()).unwrap().report().heads;
        let ids: Vec<u32> = (0..40).map(|position| 1000 + position % 20 * 977).collect();
        assert_eq!(heads(Input::ids(ids))[3][10].label, Label::Induction);
        let words = "river candle seven monkey paper violet engine forest ";
        assert_eq!(heads(Input::text(words.repeat(2).trim()))[3][10].label, Label::Induction);
        assert_eq!(heads(Input::text(words.trim()))[3][10].label, Label::Sink);
    }
}

#[test]
fn a_mask_is_found_and_answers_are_named() {
    let model = load(&files("bert_masked"));
    let input = Input::text("the cat [MASK] on a mat");
    let found = predict(&model, &input, &PredictionOptions::default()).unwrap();
    let told = PredictionOptions { token: Some(3), top: Some(99), ..Default::default() };
    let all = predict(&model, &input, &told).unwrap();
    assert_eq!(found, all[..5]);
    assert!((probabilities(&all).iter().sum::<f32>() - 1.0).abs() < 1e-5);
    assert!(all.iter().any(|answer| (answer.id, answer.label.as_str()) == (6, "cat")));

    let classes = predict(&load(&files("bert_sequence")), &Input::ids([2, 3]), &PredictionOptions::default()).unwrap();
    assert!(classes.iter().all(|class| class.label == ["none", "animal", "place"][class.id as usize]));
}

#[test]
fn padding_and_other_texts_change_no_answer() {
    let model = load(&files("bert_masked"));
    let short = "she [MASK] .";
    let alone = predict(&model, &Input::text(short), &PredictionOptions::default()).unwrap();
    let batch = Input::texts(["the big dog ran in the [MASK]", short]).padded_to(20);
    let among = predict(&model, &batch, &PredictionOptions { item: 1, ..Default::default() }).unwrap();
    assert!(distance(&probabilities(&alone), &probabilities(&among)) < 1e-5);

    let model = load(&files("gpt2_next"));
    let last = predict(&model, &Input::ids([5, 6, 7]).padded_to(8), &PredictionOptions::default()).unwrap();
    let told = PredictionOptions { token: Some(2), ..Default::default() };
    let within = predict(&model, &Input::ids([5, 6, 7, 8]), &told).unwrap();
    assert!(distance(&probabilities(&last), &probabilities(&within)) < 1e-5);
}

#[test]
fn a_batch_has_statistics_over_all_its_texts() {
    let model = load(&files("bert_masked"));
    let entropy = |input: Input| model.run(&input, &RunOptions::default()).unwrap().report().heads[1][2].entropy;
    let [long, short] = ["the big dog ran in the park", "she sat"];
    // With [CLS] and [SEP], they have nine rows and four.
    let expected = (9.0 * entropy(Input::text(long)) + 4.0 * entropy(Input::text(short))) / 13.0;
    assert!((entropy(Input::texts([long, short])) - expected).abs() < 1e-5);
    assert_refused(model.run(&Input::texts(["a", " "]), &RunOptions::default()), "invalid-input", &["Text 1"]);
}

#[test]
fn silencing_a_head_moves_the_answer_by_its_effect() {
    let model = load(&files("gpt2_next"));
    let input = Input::ids([5, 6, 7, 8]);
    let all = PredictionOptions { top: Some(99), ..Default::default() };
    let run = |options| model.run(&input, &options).unwrap().predictions(&all);
    let best = run(RunOptions::default()).unwrap().remove(0);
    let silenced = run(RunOptions { ablate: vec![(0, 1)], ..Default::default() }).unwrap();
    let fall = best.probability - silenced.iter().find(|answer| answer.id == best.id).unwrap().probability;
    assert!(fall.abs() > 1e-3);
    assert!((model.head_effects(&input, &EffectOptions::default()).unwrap()[0][1] - fall).abs() < 1e-6);

    assert_ne!(run(RunOptions { bug: Some(Bug::NoScale), ..Default::default() }).unwrap()[0], best);
    assert_refused(run(RunOptions { bug: Some(Bug::NanInput), ..Default::default() }), "invalid-input", &["NaN"]);
}

#[test]
fn a_question_without_an_answer_says_why() {
    let ask = |files: &[File], token, item| {
        predict(&load(files), &Input::ids([2, 5, 3]).padded_to(5), &PredictionOptions { token, item, top: None })
    };
    assert_refused(ask(&files("bert_masked"), None, 0), "invalid-input", &["Put [MASK]"]);
    assert_refused(ask(&files("bert_masked"), Some(3), 0), "invalid-input", &["no token 3", "0 to 2"]);
    assert_refused(ask(&files("bert_masked"), Some(0), 1), "invalid-input", &["no item 1"]);
    assert_refused(ask(&files("bert_tokens"), None, 0), "invalid-input", &["Say which"]);
    assert_refused(ask(&files("bert_sequence"), Some(0), 0), "invalid-input", &["takes no token"]);

    let with = |name, old, new| ask(&edited(files(name), "config.json", old, new), None, 0);
    let other_task = with("bert_sequence", "SequenceClassification", "QuestionAnswering");
    assert_refused(other_task, "unsupported", &["BertForQuestionAnswering"]);
    assert_refused(with("bert_sequence", "SequenceClassification", "MaskedLM"), "unsupported", &["the weights lack"]);
    assert_refused(
        with("bert_labels", "multi_label_classification", "regression"),
        "unsupported",
        &["predicts numbers"],
    );

    assert_refused(
        with("bart_next", "ConditionalGeneration", "SequenceClassification"),
        "unsupported",
        &["BartForSeq"],
    );
    let of_decoder = EffectOptions { site: Some(SiteKind::Cross), ..Default::default() };
    assert_refused(
        load(&files("gpt2_next")).head_effects(&Input::ids([1]), &of_decoder),
        "invalid-input",
        &["no decoder"],
    );

    let untrained = Model::random(&Options::default()).unwrap();
    assert_refused(
        untrained.head_effects(&Input::text("a"), &EffectOptions::default()),
        "unsupported",
        &["no task head"],
    );
    let imported = import_attention(&[File::new("a.json", b"[[1]]".to_vec())], &ImportOptions::default()).unwrap();
    assert_refused(imported.predictions(&PredictionOptions::default()), "unsupported", &["weights"]);
}

/// The label of a head that puts all of each query's weight on one key.
fn label_of(words: &str, key_of: fn(usize) -> usize) -> Label {
    let tokens: Vec<String> = words.split(' ').map(str::to_owned).collect();
    let mut map = vec![vec![0.0; tokens.len()]; tokens.len()];
    for (query, row) in map.iter_mut().enumerate() {
        row[key_of(query)] = 1.0;
    }
    let file = File::new("map.json", serde_json::to_vec(&map).unwrap());
    let options = ImportOptions { tokens: Some(tokens), ..Default::default() };
    import_attention(&[file], &options).unwrap().report().heads[0][0].label
}

#[test]
fn induction_wins_over_sink_and_needs_the_token_after_a_repeat() {
    let twice = "s a b c d e f a b c d e f";
    let after_earlier = |query: usize| if query > 6 { query - 5 } else { 0 };
    assert_eq!(label_of(twice, after_earlier), Label::Induction);
    assert_eq!(label_of("s a b c d e f g h i j k l", after_earlier), Label::Sink);
    assert_eq!(label_of(twice, |query| query.saturating_sub(6)), Label::Sink);
    assert_eq!(label_of("a a a a a a a a a a a a", |_| 1), Label::Sink);
}
