//! Attention, as people save it.

use attnscope::{File, ImportOptions, Result, Trace, import_attention};
use serde_json::{Value, json};

use crate::support::*;

fn import(name: &str) -> Result<Trace> {
    import_attention(&fixture(name), &ImportOptions::default())
}

fn import_json(text: &str) -> Result<Trace> {
    import_attention(&[File::new("maps.json", text)], &ImportOptions::default())
}

fn expected_maps() -> Vec<f32> {
    floats(&json::<Value>("maps/expected.json")["attention"])
}

#[test]
fn every_case_gives_its_stated_result() {
    for case in json::<Vec<Value>>("attention/cases.json") {
        let name = case["file"].as_str().unwrap();
        let options = case.get("options").map(parse).unwrap_or_default();
        let imported = import_attention(&fixture(&format!("attention/{name}")), &options);
        if let Some(code) = case["error"].as_str() {
            assert_refused(imported, code, &[name, case["says"].as_str().unwrap()]);
            continue;
        }
        let trace = imported.unwrap();
        if let Some(same) = case["sameAs"].as_str() {
            assert_eq!(json!([trace.layers(), trace.heads(), trace.queries(), trace.keys()]), case["shape"], "{name}");
            let gap = distance(&all_maps(&trace), &all_maps(&import(&format!("attention/{same}")).unwrap()));
            assert!(gap <= parse(&case["tolerance"]), "{name}: {gap}");
        }
        let first = json!(alarms(&trace).first());
        assert_eq!(first["rule"], case["rules"][0], "{name}: {first}");
        for place in ["layer", "head", "row"].into_iter().filter(|&place| case.get(place).is_some()) {
            assert_eq!(first[place], case[place], "{name}: {place}");
        }
    }
}

#[test]
fn dictionaries_bring_their_tokens_and_mask() {
    let tensors = ["dictionary.pt", "protocol_5.pt", "strided.pt", "lists.pt", "legacy.pt"];
    for name in tensors.into_iter().chain(["numpy_2.pt", "numpy_4.pt", "numpy_5.pt", "deflated.npz"]) {
        let trace = import(&format!("maps/{name}")).unwrap();
        assert_eq!(all_maps(&trace), expected_maps(), "{name}");
        assert_eq!(trace.tokens(), ["a", "café", "猫", "."], "{name}");
        assert_eq!(alarms(&trace), [], "{name}");
    }
}

#[test]
fn a_mask_in_the_file_is_checked_against() {
    let trace = import_json(r#"{"attention": [[0.6, 0.4], [0.3, 0.7]], "attention_mask": [1, 0]}"#).unwrap();
    assert_eq!(alarms(&trace)[0].rule.name(), "padding-leak");
}

#[test]
fn one_file_a_layer_is_sorted_by_number() {
    let files = ["layer10", "layer2", "layer9"].map(|name| fixture(&format!("maps/{name}.npy"))).concat();
    assert_eq!(all_maps(&import_attention(&files, &ImportOptions::default()).unwrap()), expected_maps());
}

#[test]
fn ambiguous_axes_can_be_changed() {
    let files = fixture("maps/batch_first.npy");
    let with = |options| import_attention(&files, &parse(&options));
    assert_eq!(with(json!({})).unwrap().layers(), 2);
    assert_eq!(all_maps(&with(json!({ "axes": "blhqk" })).unwrap()), expected_maps());
    assert_eq!(with(json!({ "attentionMask": [[1, 1, 1, 1], [1, 1, 1, 0]] })).unwrap().layers(), 3);
    let (turned, expected) = (all_maps(&with(json!({ "axes": "BLHKQ" })).unwrap()), expected_maps());
    assert_eq!((turned[1], turned[4]), (expected[4], expected[1]));
    for axes in ["LHQK", "LLHQK", "LBHQX", ""] {
        assert_refused(with(json!({ "axes": axes })), "invalid-input", &["axes"]);
    }
    assert_refused(with(json!({ "tokens": ["a"] })), "invalid-input", &["tokens", "4 keys"]);
    assert_refused(with(json!({ "padding": [true] })), "invalid-input", &["padding", "4 keys"]);
}

#[test]
fn our_own_export_is_read_unchanged() {
    let export = r#"{"format":"attnscope-attention","version":1,"axes":"LBHQK","tokens":["a","b"],"causal":true,
        "attention":[[[[[1,0],[0.25,0.75]]],[[[1,0],[NaN,NaN]]]]],"attention_mask":[[1,1],[1,1]]}"#;
    let trace = import_json(&format!("\u{feff}{export}\r\n")).unwrap();
    assert_eq!((trace.layers(), trace.items(), trace.tokens().len()), (1, 2, 2));
    assert_eq!(trace.attention(0, 0, 0).unwrap(), [1.0, 0.0, 0.25, 0.75]);
    assert!(trace.attention(0, 0, 1).unwrap()[2].is_nan());
    assert_refused(import_json(&export.replace("\"version\":1", "\"version\":3")), "unsupported", &["version 3"]);
}

#[test]
fn javascript_writes_nan_as_null() {
    assert_eq!(alarms(&import_json("[[0.5, 0.5], [null, null]]").unwrap())[0].rule.name(), "non-finite");
}

#[test]
fn the_snippets_save_what_can_be_imported() {
    for (name, layers, heads) in [("hugging_face", 6, 12), ("transformer_encoder", 3, 8)] {
        let trace = import(&format!("maps/snippet_{name}.pt")).unwrap();
        assert_eq!((trace.layers(), trace.heads(), alarms(&trace)), (layers, heads, vec![]), "{name}");
    }
}

#[test]
fn what_is_not_attention_is_explained() {
    assert_refused(import("maps/objects.npy"), "bad-file", &["objects.npy", "Python objects"]);
    assert_refused(import("maps/expanded.pt"), "too-large", &["expanded.pt"]);
    assert_refused(import("encoders/local.safetensors"), "bad-file", &["shape"]);
    assert_refused(import_json("[[0.5, 0.5], [1]]"), "bad-file", &["shape"]);
    assert_refused(import_json("[[1]] [[1]]"), "bad-file", &["goes on"]);
    assert_refused(import_json("[[0.5, 0.5], [0."), "bad-file", &["maps.json", "cut off"]);
    assert_refused(import_json(""), "bad-file", &["empty"]);
    assert_refused(import_json(&"[".repeat(100_000)), "too-large", &["nested"]);
    let mislabelled = File::new("maps.npy", fixture("attention/tuple.pt").remove(0).bytes);
    assert_refused(
        import_attention(&[mislabelled], &ImportOptions::default()),
        "bad-file",
        &["maps.npy", "torch.save"],
    );
}

#[test]
fn a_decoder_that_sees_later_tokens_is_not_passed() {
    let trace = import_json(r#"{"decoder_attentions": [[0.6, 0.4], [0.3, 0.7]]}"#).unwrap();
    let first = json!(trace.report().findings[0]);
    assert_eq!([&first["rule"], &first["severity"], &first["site"]], ["causal-in-doubt", "warning", "decoder"]);
}
