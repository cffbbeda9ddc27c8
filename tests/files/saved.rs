//! Attention that PyTorch and transformers saved, against the maps of one plain forward pass.
//!
//! tests/reference/saved_attention.py writes the files.

use attnscope::internal::formats;
use attnscope::{File, ImportOptions, Result, Rule, Trace, import_attention};
use serde_json::{Value, json};

use crate::support::*;

fn import_with(name: &str, options: Value) -> Result<Trace> {
    import_attention(&fixture(&format!("saved/{name}")), &parse(&options))
}

#[track_caller]
fn import(name: &str) -> Trace {
    import_with(name, json!({})).unwrap_or_else(|error| panic!("{error}"))
}

/// Checks the rows of real queries, since what padding attends to depends on how it was run.
#[track_caller]
fn assert_maps(trace: &Trace, expected: &str, kind: &str, name: &str) {
    let files = fixture(&format!("saved/{expected}.expected.npz"));
    let contents = formats::read(&files[0]).unwrap();
    let maps = contents.tensors.iter().find(|array| array.name == kind).unwrap();
    let shape = [trace.layers(), trace.items(), trace.heads(), trace.queries(), trace.keys()];
    assert_eq!(shape[..], maps.shape, "{name}: {kind}");

    let wanted = maps.values().unwrap();
    let actual = all_maps(trace);
    for (actual, wanted) in actual.chunks(trace.keys()).zip(wanted.chunks(trace.keys())) {
        let is_padding_row = wanted.iter().all(|&weight| weight == wanted[0]);
        assert!(is_padding_row || distance(actual, wanted) < 1e-5, "{name}: {kind} has {actual:?} for {wanted:?}");
    }
}

#[test]
fn the_steps_of_a_generation_are_one_map() {
    let with_own_maps =
        ["cached", "uncached", "static_cache", "one_token", "beams", "uncached_beams", "sliding_window"];
    for name in with_own_maps {
        let trace = import(&format!("{name}.pt"));
        assert_maps(&trace, name, "self", name);
        assert_eq!(alarms(&trace), [], "{name}");
    }
    for name in [
        "steps_whole_output.pt",
        "steps_bare.pt",
        "steps_stacked.pt",
        "steps_flat.pt",
        "steps_by_hook.pt",
        "steps.json",
    ] {
        let trace = import(name);
        assert_maps(&trace, "steps", "self", name);
        assert_eq!(alarms(&trace), [], "{name}");
    }
}

#[test]
fn an_encoder_decoder_gives_all_three_kinds() {
    for (name, expected) in [
        ("t5_whole_output.pt", "t5"),
        ("t5_square.pt", "t5"),
        ("t5_cached.pt", "t5_cached"),
        ("t5_cached.json", "t5_cached"),
        ("t5_uncached.pt", "t5_uncached"),
        ("t5_beams.pt", "t5_beams"),
    ] {
        let trace = import(name);
        assert_maps(&trace, expected, "self", name);
        assert_maps(trace.decoder().unwrap(), expected, "decoder", name);
        assert_maps(trace.cross().unwrap(), expected, "cross", name);
        assert_eq!(alarms(&trace), [], "{name}");
    }
}

#[test]
fn cross_attention_alone_is_the_trace_itself() {
    for (name, expected) in
        [("t5_square_cross.pt", "t5"), ("t5_unnamed_cross.pt", "t5"), ("t5_bare_cross.pt", "t5_cached")]
    {
        let trace = import(name);
        assert_maps(&trace, expected, "cross", name);
        assert_eq!(alarms(&trace), [], "{name}");
    }
}

#[test]
fn target_tokens_label_the_decoder_and_the_queries_of_cross_attention() {
    let targets = ["<s>", "eins", "zwei", "drei", "vier"];
    let whole = import_with("t5_square.pt", json!({ "targetTokens": targets })).unwrap();
    assert_eq!(whole.tokens(), ["w5", "w6", "w7", "w8", "w1"]);
    assert_eq!(whole.decoder().unwrap().tokens(), targets);
    assert_eq!(whole.cross().unwrap().tokens(), whole.tokens());
    assert!(whole.cross().unwrap().svg(0, 0).unwrap().contains("zwei"));

    let too_few = import_with("t5_square.pt", json!({ "targetTokens": ["eins"] }));
    assert_refused(too_few, "invalid-input", &["targetTokens"]);

    let mut files = fixture("saved/t5_square_cross.pt");
    files.push(File::new("target_tokens.json", json!(targets).to_string()));
    let from_a_file = import_attention(&files, &ImportOptions::default()).unwrap();
    assert!(from_a_file.svg(0, 0).unwrap().contains("zwei"));
}

#[test]
fn each_layer_of_swin_keeps_its_shape() {
    let trace = import("swin.pt");
    let shapes: Vec<_> = (0..trace.layers()).map(|layer| trace.shape_of(layer).unwrap()).collect();
    let sizes: Vec<_> = shapes.iter().map(|shape| (shape.items, shape.heads, shape.keys)).collect();
    assert_eq!(sizes, [(4, 1, 4), (1, 2, 4)]);
    assert_eq!(alarms(&trace), []);
}

#[test]
fn any_python_container_may_hold_the_layers() {
    let mut count = 0;
    for file in fixture("saved").iter().filter(|file| file.name.starts_with("held_")) {
        assert_maps(&import(&file.name), "held", "self", &file.name);
        count += 1;
    }
    assert_eq!(count, 10);
    assert_refused(import_with("sparse.pt", json!({})), "bad-file", &["attentions[1]", "dense"]);
}

#[test]
fn the_masks_of_multihead_attention_are_read() {
    let trace = import("multihead.pt");
    assert_eq!((trace.items(), trace.heads(), trace.keys()), (2, 1, 5));
    assert_eq!(alarms(&trace), []);
    // The option overrides the file's mask, and the maps have weight on the token that it calls padding.
    let other_mask = json!({ "attentionMask": [[1, 1, 0, 1, 1], [1, 1, 1, 0, 0]] });
    assert_eq!(alarms(&import_with("multihead.pt", other_mask).unwrap())[0].rule, Rule::PaddingLeak);

    let swapped = alarms(&import("multihead_swapped.pt"));
    assert_eq!(json!(swapped[0].cause), "batch-first");
}
