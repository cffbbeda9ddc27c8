//! Files that are cut or corrupted give a result or an error, and never a panic.

use attnscope::{File, ImportOptions, Model, import_attention};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::support::*;

const MAPS: &[&str] = &[
    "maps/dictionary.pt",
    "maps/protocol_5.pt",
    "maps/legacy.pt",
    "maps/numpy_2.pt",
    "maps/deflated.npz",
    "maps/layer2.npy",
    "attention/bfloat16.safetensors",
    "attention/rounded.json",
];
const MODELS: &[&str] = &[
    "own/annotated.pt",
    "own/legacy.pth",
    "own/whole_module.pt",
    "own/numpy.npz",
    "own/f16.safetensors",
    "own/javascript.json",
    "families/bert",
    "families/bert_shards",
    "released/model-v1.safetensors",
];

/// Half of the changes are digits, which keep a header readable and make its sizes wrong.
fn changes() -> impl Strategy<Value = Vec<(Index, u8)>> {
    prop::collection::vec((any::<Index>(), prop_oneof![any::<u8>(), b'0'..=b'9']), 1..4)
}

/// Changes bytes near the start, where each format describes its contents.
fn corrupt(file: &mut File, changes: &[(Index, u8)]) {
    let span = file.bytes.len().min(2500);
    changes.iter().for_each(|(at, byte)| file.bytes[at.index(span)] = *byte);
}

fn cut(file: &mut File, at: Index) {
    file.bytes.truncate(at.index(file.bytes.trim_ascii_end().len()));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn cut_attention_is_a_bad_file(name in select(MAPS), at: Index) {
        let mut files = fixture(name);
        cut(&mut files[0], at);
        assert_refused(import_attention(&files, &ImportOptions::default()), "bad-file", &[&files[0].name]);
    }

    #[test]
    fn a_cut_model_is_a_bad_file(name in select(MODELS), at: Index) {
        let mut files = fixture(name);
        let last = files.last_mut().unwrap();
        cut(last, at);
        let name = last.name.clone();
        assert_refused(Model::load(&files, &heads(2)), "bad-file", &[&name]);
    }

    #[test]
    fn corrupt_attention_never_panics(name in select(MAPS), changes in changes()) {
        let mut files = fixture(name);
        corrupt(&mut files[0], &changes);
        _ = import_attention(&files, &ImportOptions::default()).map(|trace| trace.report());
    }

    #[test]
    fn a_corrupt_model_never_panics(name in select(MODELS), which: Index, changes in changes()) {
        let mut files = fixture(name);
        corrupt(which.get_mut(&mut files), &changes);
        _ = Model::load(&files, &heads(2));
    }
}

#[test]
fn a_pickle_that_doubles_itself_is_stopped() {
    let mut file = fixture("maps/legacy.pt").remove(0);
    // The data is the fourth pickle. Each DUP and TUPLE2 makes a pair of the value before.
    let starts = file.bytes.windows(2).enumerate().filter(|(_, pair)| pair == b"\x80\x02");
    let data = starts.map(|(at, _)| at).nth(3).unwrap();
    file.bytes.splice(data.., [&b"\x80\x02N"[..], &b"2\x86".repeat(30), b".\x80\x02]."].concat());
    assert_refused(import_attention(&[file], &ImportOptions::default()), "too-large", &["values"]);
}
