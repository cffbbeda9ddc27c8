//! Rollout, norm-weighted attention, ablation and comparison against PyTorch (tests/reference/views.py).

use attnscope::{Bug, ImportOptions, import_attention};
use serde_json::json;

use super::*;

pub fn expected(name: &str) -> Vec<f32> {
    let all: serde_json::Value = serde_json::from_slice(&fixture("views/expected.json").bytes).unwrap();
    serde_json::from_value(all[name].clone()).unwrap()
}

fn trace(ablate: Vec<(usize, usize)>) -> Trace {
    let model = Model::load(&[fixture("encoders/post_relu.safetensors")], &options(json!({"heads": 4}))).unwrap();
    model.run(&Input::vectors(expected("vectors"), [1, 9, 16]), &RunOptions { ablate, ..Default::default() }).unwrap()
}

fn theirs(name: &str) -> Trace {
    import_attention(&[fixture(&format!("views/{name}.npy"))], &ImportOptions::default()).unwrap()
}

#[test]
fn rollout_matches_for_a_run_and_for_a_file() {
    for trace in [trace(vec![]), theirs("correct")] {
        assert_close(&trace.rollout(0).unwrap(), &expected("rollout"), 1e-5);
    }
}

#[test]
fn norm_weighted_attention_matches() {
    let trace = trace(vec![]);
    let ours: Vec<f32> = (0..8).flat_map(|index| trace.norm_weighted(index / 4, index % 4, 0).unwrap()).collect();
    assert_close(&ours, &expected("normWeighted"), 1e-5);
    assert_eq!(theirs("correct").norm_weighted(0, 0, 0).unwrap_err().code(), "unsupported");
}

#[test]
fn ablation_matches_and_leaves_the_silenced_map_as_it_was() {
    for (index, output) in expected("ablated").chunks(9 * 16).enumerate() {
        let (layer, head) = (index / 4, index % 4);
        let silenced = trace(vec![(layer, head)]);
        assert_close(silenced.output(0).unwrap(), output, 1e-5);
        assert_eq!(silenced.attention(layer, head, 0), trace(vec![]).attention(layer, head, 0));
    }
}

#[test]
fn correct_attention_passes_also_in_f16() {
    for name in ["correct", "correct-f16"] {
        assert_eq!(trace(vec![]).compare(&theirs(name)).unwrap().findings, [], "{name}");
    }
}

#[test]
fn each_known_bug_is_named_from_either_side_though_its_rows_are_valid() {
    for bug in [Bug::NoScale, Bug::ScaleDModel, Bug::NoTranspose] {
        let (ours, theirs) = (trace(vec![]), theirs(bug.name()));
        assert!(theirs.report().findings.iter().all(|finding| finding.severity != Severity::Error));
        for comparison in [ours.compare(&theirs).unwrap(), theirs.compare(&ours).unwrap()] {
            let [finding] = &comparison.findings[..] else { panic!("{comparison:?}") };
            assert_eq!(
                (comparison.bug, finding.rule, finding.layer, finding.head),
                (Some(bug), Rule::Mismatch, Some(0), Some(0))
            );
            assert!(finding.message.contains(bug.name()));
        }
    }
}

#[test]
fn an_unknown_bug_gets_its_first_layer_and_no_name() {
    for (name, layer) in [("cubed", 0), ("gelu", 1)] {
        let comparison = trace(vec![]).compare(&theirs(name)).unwrap();
        assert_eq!((comparison.bug, comparison.findings[0].layer), (None, Some(layer)));
    }
}

#[test]
fn runs_of_different_shapes_are_refused_with_both_shapes() {
    let message = trace(vec![]).compare(&run(json!({}), &Input::text(SENTENCE))).unwrap_err().to_string();
    assert!(
        message.contains("2 layers × 4 heads × 9 queries") && message.contains("3 layers × 8 heads × 12 queries"),
        "{message}"
    );
}
