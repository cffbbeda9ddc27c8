//! The two checkpoints that every test run downloads.

use attnscope::{Bug, Input, Model, Options, RunOptions};

use crate::pretrained::{check_texts, files, load};
use crate::support::alarms;

const MINILM: &str = "sentence-transformers/all-MiniLM-L6-v2";
const SMALL_BERT: &str = "google/bert_uncased_L-2_H-128_A-2";

#[test]
#[ignore = "needs ./dev test"]
fn minilm_matches_pytorch_from_3_to_512_tokens() {
    let traces = check_texts(MINILM, &load(MINILM));
    assert_eq!((traces[0].keys(), traces[traces.len() - 1].keys()), (3, 512));
}

#[test]
#[ignore = "needs ./dev test"]
fn each_planted_bug_is_found_first() {
    let (model, input) = (load(MINILM), Input::text("The cat sat on the mat and the dog slept.").padded_to(18));
    let first_rule = |bug| {
        let trace = model.run(&input, &RunOptions { bug, ..RunOptions::default() }).unwrap();
        alarms(&trace).first().map(|finding| finding.rule.name())
    };
    let expected = [
        (None, None),
        (Some(Bug::NoScale), Some("saturated")),
        (Some(Bug::NoNorm), Some("saturated")),
        (Some(Bug::NoResidual), Some("residual")),
        (Some(Bug::NoPositions), Some("no-positions")),
        (Some(Bug::MaskForgotten), Some("padding-leak")),
        (Some(Bug::MaskInverted), Some("inverted-mask")),
        (Some(Bug::MaskedRow), Some("non-finite")),
        (Some(Bug::DropoutOn), Some("dropout")),
    ];
    assert_eq!(expected.map(|(bug, _)| (bug, first_rule(bug))), expected);

    for bug in expected.into_iter().filter_map(|(bug, _)| bug) {
        let trace = model.run(&input, &RunOptions { bug: Some(bug), ..RunOptions::default() }).unwrap();
        let causes: Vec<_> = alarms(&trace).iter().map(|finding| finding.cause).collect();
        assert_eq!(causes, [Some(bug.into())]);
    }
}

#[test]
#[ignore = "needs ./dev test"]
fn the_small_bert_matches_pytorch_from_either_format() {
    for other in ["pytorch_model.bin", "model.safetensors"] {
        let mut files = files(SMALL_BERT);
        files.retain(|file| file.name != other);
        check_texts(SMALL_BERT, &Model::load(&files, &Options::default()).unwrap());
    }
}

#[test]
#[ignore = "needs ./dev test"]
fn a_saved_checkpoint_matches_pytorch() {
    check_texts(SMALL_BERT, &Model::load(&load(SMALL_BERT).save().unwrap(), &Options::default()).unwrap());
}
