//! Every cause against PyTorch (tests/reference/mistakes.py): planted here, named from the maps, and found by comparison.

use attnscope::{Bug, Cause, Finding, ImportOptions, Level, import_attention};
use serde_json::json;

use super::*;

const IDS: [&[u32]; 3] = [&[3, 5, 7, 3, 9, 2, 4], &[6, 1, 8, 2], &[3, 5, 7, 3, 9, 2, 4]];

fn run_of(model: &Model, options: RunOptions) -> Trace {
    model.run(&Input::batch(IDS.map(<[u32]>::to_vec).to_vec()), &options).unwrap()
}

fn ours(options: RunOptions) -> Trace {
    run_of(&sharp_for(options.bug), options)
}

/// The correct run of a model that the bug can act on.
fn without(bug: Bug) -> Trace {
    run_of(&sharp_for(Some(bug)), RunOptions::default())
}

fn planted(bug: Bug, bug_layer: Option<usize>) -> Trace {
    ours(RunOptions { bug: Some(bug), bug_layer, ..Default::default() })
}

fn theirs(name: &str) -> Trace {
    let labels = IDS.map(|ids| {
        (0..7).map(|index| ids.get(index).map_or("[PAD]".into(), |id| format!("w{id}"))).collect::<Vec<_>>()
    });
    let mask = IDS.map(|ids| (0..7).map(|index| u8::from(index < ids.len())).collect::<Vec<_>>());
    let beside = json!({"tokens": labels, "attention_mask": mask}).to_string();
    let files = [fixture(&format!("mistakes/{name}.npy")), File::new("input.json", beside)];
    let causal = ["causal-forgotten", "causal-off-by-one"].contains(&name).then_some(true);
    import_attention(&files, &ImportOptions { axes: Some("LBHQK".into()), causal, ..Default::default() }).unwrap()
}

fn faults(trace: &Trace) -> Vec<Finding> {
    trace.report().findings.into_iter().filter(|finding| finding.severity != Severity::Note).collect()
}

/// This model shares no key heads. `variants.rs` has one that does.
fn bugs_that_act() -> impl Iterator<Item = Bug> {
    Bug::ALL.iter().copied().filter(|&bug| bug != Bug::KeyHeadsTiled)
}

/// Dropout is random, and swapped axes change the shape.
fn bugs_in_pytorch() -> impl Iterator<Item = Bug> {
    bugs_that_act().filter(|bug| !matches!(bug, Bug::DropoutOn | Bug::BatchFirst))
}

#[test]
fn sparsity_that_comes_from_a_wrong_mask_is_said_to() {
    let caveat = "hides keys by mistake";
    let model = Model::random(&options(json!({"causal": false}))).unwrap();
    // An untrained model is flat over whatever keys it sees, so it is sparse just where a mask leaves it one.
    for (bug, input, is_sparse) in [
        (Bug::CausalFlipped, Input::text(SENTENCE), false),
        (Bug::MaskInverted, Input::text(SENTENCE).padded_to(13), true),
        (Bug::MaskInverted, Input::text(SENTENCE).padded_to(24), false),
    ] {
        let verdict = model.run(&input, &RunOptions { bug: Some(bug), ..Default::default() }).unwrap().report().verdict;
        assert_eq!((verdict.contains(caveat), verdict.contains("Not sparse")), (is_sparse, !is_sparse), "{verdict}");
    }
    let model = Model::random(&options(json!({"causal": true}))).unwrap();
    let flipped = RunOptions { bug: Some(Bug::CausalFlipped), ..Default::default() };
    let verdict = model.run(&Input::ids(vec![3, 5]), &flipped).unwrap().report().verdict;
    assert!(verdict.contains(caveat), "{verdict}");
    for bug in [None, Some(Bug::NoScale), Some(Bug::MaskForgotten)] {
        let verdict = ours(RunOptions { bug, ..Default::default() }).report().verdict;
        assert!(!verdict.contains(caveat), "{verdict}");
    }
}

#[test]
fn each_planted_bug_computes_what_pytorch_does() {
    let mut cases: Vec<_> = bugs_in_pytorch().map(|bug| (bug, None, bug.to_string())).collect();
    cases.push((Bug::NoScale, Some(1), "no-scale-in-layer-1".into()));
    cases.push((Bug::MergeNoTranspose, Some(0), "merge-no-transpose-in-layer-0".into()));
    for (bug, layer, name) in cases {
        let (ours, theirs) = (planted(bug, layer), theirs(&name));
        // Where no key is left, our softmax gives zeros and PyTorch's gives NaN.
        let items = if bug == Bug::MaskInverted { 1..2 } else { 0..3 };
        for (item, layer, head) in items.flat_map(|item| (0..8).map(move |index| (item, index / 4, index % 4))) {
            let [ours, theirs] = [&ours, &theirs].map(|trace| trace.attention(layer, head, item).unwrap());
            for (a, b) in ours.iter().zip(&theirs).take(7 * IDS[item].len()) {
                assert!(
                    (a - b).abs() < 1e-4 || (a.is_nan() && b.is_nan()),
                    "{name}, layer {layer}, item {item}: {a} against {b}"
                );
            }
        }
    }
}

#[test]
fn a_run_names_every_bug_but_four_that_only_a_comparison_shows() {
    let unseen = [Bug::NoTranspose, Bug::MergeNoTranspose, Bug::KeyReshaped, Bug::KeysValuesSwapped];
    for bug in bugs_that_act() {
        assert_eq!(faults(&without(bug)), []);
        let faults = faults(&planted(bug, None));
        let causes: Vec<_> = faults.iter().map(|fault| fault.cause).collect();
        let expected = if unseen.contains(&bug) { vec![] } else { vec![Some(Cause::from(bug))] };
        assert_eq!(causes, expected, "{faults:#?}");
        assert!(faults.iter().all(|fault| fault.code.as_ref().is_some_and(|code| code.wrong != code.right)));
    }
}

#[test]
fn a_bug_in_one_layer_is_found_in_that_layer() {
    for bug in
        [Bug::NoScale, Bug::NoNorm, Bug::ResidualSource, Bug::MaskTiled, Bug::SoftmaxTwice, Bug::LayersNotChained]
    {
        let first = &faults(&planted(bug, Some(1)))[0];
        assert_eq!((first.cause, first.layer), (Some(bug.into()), Some(1)));
    }
}

#[test]
fn a_layer_that_does_not_suit_the_bug_is_refused() {
    let model = Model::random(&Options::default()).unwrap();
    for (bug, bug_layer, says) in
        [(Some(Bug::NoScale), 3, "0 to 2"), (Some(Bug::NoPositions), 1, "input"), (None, 0, "no bug")]
    {
        let error = model
            .run(&Input::text("a b"), &RunOptions { bug, bug_layer: Some(bug_layer), ..Default::default() })
            .unwrap_err();
        assert!(error.code() == "invalid-input" && error.to_string().contains(says), "{error}");
    }
}

#[test]
fn the_maps_alone_name_each_cause_that_has_a_sign_and_no_other() {
    use Bug::*;
    let with_sign = [
        SoftmaxOverHeads,
        SoftmaxOverQueries,
        SoftmaxTwice,
        MaskForgotten,
        MaskInverted,
        MaskOnQueries,
        MaskTiled,
        MaskFillZero,
        MaskAfterSoftmax,
        CausalForgotten,
        CausalOffByOne,
        CausalFlipped,
        NoPositions,
        PositionsOverBatch,
        NanInput,
    ];
    assert_eq!(faults(&theirs("correct")), []);
    for bug in bugs_in_pytorch().filter(|&bug| bug != MaskAdded) {
        let faults = faults(&theirs(bug.name()));
        let causes: Vec<Cause> = faults.iter().filter_map(|fault| fault.cause).collect();
        assert_eq!(causes, Vec::from_iter(with_sign.contains(&bug).then_some(bug.into())), "{bug}: {faults:#?}");
        assert!(!with_sign.contains(&bug) || faults.len() == 1, "{bug}: {faults:#?}");
    }
    assert_eq!(faults(&theirs("masked-row"))[0].alternatives, [Cause::MaskedRow, Cause::NanInput]);
    // Without the scores, keys that are a little lower look like keys that are not masked at all.
    assert_eq!(faults(&theirs("mask-added"))[0].alternatives, [Cause::MaskAdded]);
}

#[test]
fn a_comparison_names_each_bug_from_pytorch_s_maps() {
    let correct = ours(RunOptions::default());
    assert_eq!(correct.compare(&theirs("correct")).unwrap().findings, []);
    for bug in bugs_in_pytorch() {
        let comparison = without(bug).compare(&theirs(bug.name())).unwrap();
        let causes: Vec<_> = comparison.findings.iter().map(|finding| finding.cause).collect();
        assert_eq!((comparison.bug, causes), (Some(bug), vec![Some(bug.into())]), "{comparison:?}");
    }
    let one_layer = correct.compare(&theirs("no-scale-in-layer-1")).unwrap();
    assert_eq!((one_layer.bug, one_layer.findings[0].layer), (Some(Bug::NoScale), Some(1)));
}

#[test]
fn a_mistake_that_only_the_output_shows_is_found_between_runs() {
    let comparison = ours(RunOptions::default()).compare(&planted(Bug::MergeNoTranspose, Some(1))).unwrap();
    assert_eq!((comparison.bug, comparison.findings[0].layer), (Some(Bug::MergeNoTranspose), Some(1)));
    assert!(comparison.differences.iter().flatten().all(|&difference| difference == 0.0));
}

#[test]
fn two_mistakes_that_are_one_computation_are_both_named() {
    let model = Model::random(&options(json!({"init": "xavier"}))).unwrap();
    let run = |bug| model.run(&Input::text(SENTENCE), &RunOptions { bug, ..Default::default() }).unwrap();
    let wrong = run(Some(Bug::NoRoot));
    for finding in [&faults(&wrong)[0], &run(None).compare(&wrong).unwrap().findings[0]] {
        assert_eq!((finding.cause, &finding.alternatives[..]), (Some(Cause::ScaleDModel), &[Cause::NoRoot][..]));
    }
}

#[test]
fn autocast_agrees_with_a_wider_tolerance_and_a_bug_under_it_is_still_named() {
    let correct = ours(RunOptions::default());
    let comparison = correct.compare(&theirs("autocast")).unwrap();
    assert!(
        comparison.findings.is_empty() && comparison.half_precision && comparison.tolerance > 1e-3,
        "{comparison:#?}"
    );
    assert_eq!(correct.compare(&theirs("autocast-no-root")).unwrap().bug, Some(Bug::NoRoot));
}

#[test]
fn nan_on_both_sides_is_no_agreement() {
    let comparison = planted(Bug::NanInput, None).compare(&theirs("nan-input")).unwrap();
    assert_eq!((comparison.findings[0].rule, comparison.bug), (Rule::Mismatch, None));
    assert_eq!(comparison.differences[0][0], f32::INFINITY);
}

#[test]
fn a_silenced_head_is_no_bug_and_hides_none() {
    let silenced = |bug| ours(RunOptions { ablate: vec![(0, 1)], bug, ..Default::default() });
    for other in [ours(RunOptions::default()), theirs("correct")] {
        let findings = silenced(None).compare(&other).unwrap().findings;
        assert_eq!(findings.iter().map(|finding| finding.rule).collect::<Vec<_>>(), [Rule::Silenced]);
        assert_eq!(other.compare(&silenced(Some(Bug::KeyReshaped))).unwrap().bug, Some(Bug::KeyReshaped));
    }
}

#[test]
fn a_run_can_be_compared_with_one_that_has_more_padding() {
    let model = Model::random(&options(json!({"init": "xavier"}))).unwrap();
    let run = |tokens, bug| {
        model.run(&Input::text(SENTENCE).padded_to(tokens), &RunOptions { bug, ..Default::default() }).unwrap()
    };
    assert_eq!(run(0, None).compare(&run(15, None)).unwrap().findings, []);
    for bug in [Bug::MaskForgotten, Bug::MaskOnQueries, Bug::MaskFillZero, Bug::MaskInverted, Bug::MaskedRow] {
        assert_eq!(run(0, None).compare(&run(15, Some(bug))).unwrap().findings[0].cause, Some(bug.into()));
    }
}

#[test]
fn tiled_key_heads_show_in_which_heads_agree() {
    // Four query heads share two key heads. Each map's sharpness stands for the pair that made it.
    let trace = |key_head: fn(usize) -> usize| {
        let map = |head: usize| {
            let first = 0.11 + 0.173 * key_head(head) as f32 + 0.051 * head as f32;
            json!([[first, 1.0 - first], [1.0 - first, first]])
        };
        let file = File::new("maps.json", json!([(0..4).map(map).collect::<Vec<_>>()]).to_string());
        import_attention(&[file], &ImportOptions::default()).unwrap()
    };
    let cause = |key_head| trace(|head| head / 2).compare(&trace(key_head)).unwrap().findings[0].cause;
    assert_eq!(cause(|head| head % 2), Some(Cause::KeyHeadsTiled));
    assert_eq!(cause(|_| 0), None);
}

#[test]
fn saturation_in_a_file_is_told_from_a_model_that_picks_the_largest_number() {
    let report = |name: &str| {
        let options = ImportOptions { axes: Some("LBHQK".into()), ..Default::default() };
        import_attention(&[fixture(&format!("mistakes/{name}.npy"))], &options).unwrap().report()
    };
    let picker = report("largest-number");
    assert_eq!((picker.level, picker.findings[0].rule), (Level::Ok, Rule::OneHot));
    let growing = &report("growing-states").findings[0];
    assert_eq!((growing.rule, growing.cause), (Rule::Saturated, Some(Cause::NoNorm)));
}

#[test]
fn another_build_of_the_model_is_not_called_a_bug() {
    let trace = |norm| run(json!({"norm": norm, "init": "xavier"}), &Input::text(SENTENCE));
    for comparison in [trace("post").compare(&trace("pre")), trace("pre").compare(&trace("post"))] {
        let finding = &comparison.unwrap().findings[0];
        assert_eq!((finding.rule, finding.cause, finding.alternatives.len()), (Rule::Mismatch, None, 0));
    }
}

#[test]
fn equal_weights_are_not_taken_for_a_fully_masked_row() {
    let options = attnscope::Options { heads: Some(1), d_model: Some(16), layers: Some(2), ..Default::default() };
    let model = attnscope::Model::random(&options).unwrap();
    let input = attnscope::Input::text("the cat sat on the mat");
    let right = model.run(&input, &Default::default()).unwrap();
    let bug = attnscope::Bug::SoftmaxOverHeads;
    let wrong = model.run(&input, &attnscope::RunOptions { bug: Some(bug), ..Default::default() }).unwrap();
    assert_eq!(right.compare(&wrong).unwrap().findings[0].cause, Some(bug.into()));
}
