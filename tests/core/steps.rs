//! The Steps view's numbers against PyTorch (tests/reference/steps.py), and its equations against its numbers.

use std::collections::BTreeMap;

use attnscope::internal::lesson::steps::{Replay, Step, Steps, StepsSpec};
use attnscope::{Bug, Image};
use serde_json::json;

use super::*;

const IDS: [&[u32]; 3] = [&[3, 5, 7, 3, 9, 2, 4], &[6, 1, 8, 2], &[3, 5, 7, 3, 9, 2, 4]];
const SOURCE: [u32; 7] = [5, 9, 2, 7, 3, 11, 4];

fn sharp() -> Model {
    sharp_for(None)
}

fn modern(name: &str) -> Model {
    let files = ["config.json", "model.safetensors"].map(|file| fixture(&format!("modern/{name}/{file}")));
    Model::load(&files, &Options::default()).unwrap()
}

fn batch() -> Input {
    Input::batch(IDS.map(<[u32]>::to_vec).to_vec())
}

fn planted(bug: Option<Bug>, bug_layer: Option<usize>) -> RunOptions {
    RunOptions { bug, bug_layer, ..RunOptions::default() }
}

fn steps_of(trace: &Trace, options: &RunOptions, [layer, item, query]: [usize; 3]) -> Steps {
    let mut replay = Replay::default();
    replay.finish(trace, layer).unwrap();
    let spec = StepsSpec { layer, head: 2, item, query: query.min(trace.queries() - 1), key: 1, step: String::new() };
    Steps::new(trace, &replay, options, &spec).unwrap()
}

fn step<'s>(steps: &'s Steps, id: &str) -> &'s Step {
    steps.steps.iter().find(|step| step.id == id).unwrap_or_else(|| panic!("there is no step {id}"))
}

fn ids(steps: &Steps) -> String {
    steps.steps.iter().map(|step| step.id.as_str()).collect::<Vec<_>>().join(" ")
}

fn is_close(ours: f32, theirs: f32) -> bool {
    ours == theirs || (ours - theirs).abs() <= 1e-4 * theirs.abs().max(1.0) || (ours.is_nan() && theirs.is_nan())
}

type Reference = BTreeMap<String, BTreeMap<String, Vec<Option<f32>>>>;

fn reference() -> Reference {
    serde_json::from_slice(&fixture("views/steps.json").bytes).unwrap()
}

fn assert_matches(steps: &Steps, reference: &Reference, case: &str) {
    for (name, theirs) in &reference[case] {
        let ours = match name.split_once(' ') {
            Some((id, vector)) => step(steps, id).values(vector).unwrap(),
            None => step(steps, name).result(),
        };
        assert_eq!(ours.len(), theirs.len(), "{case}, {name}");
        // Rounding grows with a vector's largest value, which without norms is in the tens.
        let largest = theirs.iter().flatten().fold(1.0, |largest, value| value.abs().max(largest));
        for (&ours, theirs) in ours.iter().zip(theirs) {
            let agrees = theirs.map_or(!ours.is_finite(), |theirs| (ours - theirs).abs() <= 2e-5 * largest);
            assert!(agrees, "{case}, {name}: {ours} against {theirs:?}");
        }
    }
}

#[test]
fn every_step_has_pytorchs_numbers_under_every_mistake() {
    let (model, reference) = (sharp(), reference());
    let bugs = Bug::ALL.iter().copied().filter(|bug| reference.contains_key(bug.name()));
    assert_eq!(bugs.clone().count(), 25);
    for bug in bugs.map(Some).chain([None]) {
        let options = planted(bug, None);
        let steps = steps_of(&model.run(&batch(), &options).unwrap(), &options, [1, 1, 3]);
        assert_matches(&steps, &reference, bug.map_or("correct", Bug::name));
    }
}

#[test]
fn other_designs_have_their_own_steps_and_transformers_numbers() {
    let (none, reference) = (RunOptions::default(), reference());
    let steps = steps_of(&modern("qwen3").run(&Input::ids(SOURCE), &none).unwrap(), &none, [1, 0, 3]);
    assert_matches(&steps, &reference, "qwen3");
    assert_eq!(
        ids(&steps),
        "input attention-norm qkv split head-norm rotate scores scale mask softmax values join project \
         attention-residual feed-forward-norm widen activate narrow feed-forward-residual final-norm"
    );
    assert_eq!(step(&steps, "split").equations[1], "k_j = K_j[6 : 12]");
    assert_eq!(step(&steps, "activate").equations[0], "g_i = SiLU(u_i) ⊙ u′_i");

    let vectors: Vec<f32> = (0..7 * 16).map(|index| (index * index % 17) as f32 / 8.0 - 1.0).collect();
    let trace = modern("dinov2").run(&Input::vectors(vectors, [1, 7, 16]), &none).unwrap();
    assert_matches(&steps_of(&trace, &none, [1, 0, 3]), &reference, "dinov2");

    let trace = modern("t5").run(&Input::ids(SOURCE).with_decoder_ids(vec![vec![0, 8, 6, 13, 2]]), &none).unwrap();
    assert_matches(&steps_of(trace.decoder().unwrap(), &none, [1, 0, 3]), &reference, "t5-decoder");
    let cross = steps_of(trace.cross().unwrap(), &none, [1, 0, 3]);
    assert_matches(&cross, &reference, "t5-cross");
    assert_eq!(step(&cross, "softmax").shape, [("batch", 1), ("heads", 4), ("queries", 5), ("keys", 7)]);
}

/// Whether a condition of the mask's equation holds. `None` for one that only the model can tell.
fn holds(condition: &str, [i, j]: [usize; 2], [queries, keys]: [&[String]; 2]) -> Option<bool> {
    let number = || condition.rsplit(' ').next().unwrap().parse::<usize>().ok();
    Some(match condition {
        "j > i" => j > i,
        "j > i + 1" => j > i + 1,
        "j < i" => j < i,
        "query i is padding" => queries[i] == "[PAD]",
        "key j is padding" => keys[j] == "[PAD]",
        "key j is not padding" => keys[j] != "[PAD]",
        _ if condition.starts_with("j ≥") => j >= number()?,
        _ if condition.starts_with("|i − j| >") => i.abs_diff(j) > number()?,
        _ if condition.starts_with("|i − j| ≥") => {
            i != j && !i.abs_diff(j).is_multiple_of(number()?) && i.abs_diff(j) >= number()?
        }
        _ => return None,
    })
}

/// Works each score out from the words of the mask's equation.
fn assert_mask_follows_its_equation(steps: &Steps, about: &str) {
    let mask = step(steps, "mask");
    let queries = &step(steps, "input").table.as_ref().unwrap().labels;
    let keys = &mask.table.as_ref().unwrap().labels;
    'keys: for (j, &ours) in mask.result().iter().enumerate() {
        for equation in &mask.equations {
            let (value, words) = equation["m_{ij} = ".len()..].split_once("  ").unwrap_or((&equation[9..], ""));
            let condition = words.split_once("if ").map(|(_, condition)| condition);
            match condition.map_or(Some(true), |condition| holds(condition, [steps.spec.query, j], [queries, keys])) {
                None => continue 'keys,
                Some(false) => continue,
                Some(true) => {}
            }
            let expected = match value {
                "−∞" => f32::NEG_INFINITY,
                "0" => 0.0,
                term => match term.split_once(" − ") {
                    Some((name, shift)) => mask.values(name).unwrap()[j] - shift.parse::<f32>().unwrap(),
                    None => mask.values(term).unwrap()[j],
                },
            };
            assert!(is_close(ours, expected), "{about}, key {j}: {ours} under {:?}", mask.equations);
            continue 'keys;
        }
        panic!("{about}: no case for key {j}");
    }
}

/// Works out the equations that are sums, copies or quotients of what their step shows.
fn assert_sums_follow_their_equations(steps: &Steps, about: &str) {
    let assert_same = |ours: &[f32], expected: Vec<f32>, equation: &str| {
        assert_eq!(ours.len(), expected.len(), "{about}: {equation}");
        assert!(ours.iter().zip(expected).all(|(&ours, expected)| is_close(ours, expected)), "{about}: {equation}");
    };
    for step in &steps.steps {
        let (left, right) = step.equations[0].split_once(" = ").unwrap_or_default();
        let terms: Option<Vec<&[f32]>> = right.split(" + ").map(|name| step.values(name)).collect();
        assert!(terms.is_some() || !step.id.ends_with("residual"), "{about}: {right}");
        if let Some(terms) = terms.filter(|_| step.equations.len() == 1 || step.id == "bias") {
            let sums = (0..terms[0].len()).map(|index| terms.iter().map(|term| term[index]).sum());
            assert_same(step.values(left).unwrap(), sums.collect(), right);
        }
    }

    let scores = step(steps, "scores");
    let (query, keys) = (scores.values("q_i").unwrap(), scores.values("k").unwrap());
    let products = keys.chunks(query.len()).map(|key| key.iter().zip(query).map(|(k, q)| k * q).sum());
    assert_same(scores.result(), products.collect(), "q · k");

    let scale = step(steps, "scale");
    let divisor = match &scale.equations[0]["t_{ij} = ".len()..] {
        "s_{ij}" => 1.0,
        "{s_{ij}}/{√{d_k}}" => (query.len() as f32).sqrt(),
        "{s_{ij}}/{d_k}" => query.len() as f32,
        "{s_{ij}}/{√{d_{model}}}" => (steps.steps[0].result().len() as f32).sqrt(),
        other => panic!("{other}"),
    };
    assert_same(scale.result(), scores.result().iter().map(|score| score / divisor).collect(), &scale.equations[0]);

    let values = step(steps, "values");
    let shares = &values.table.as_ref().unwrap().columns[2].values;
    let sums = (0..query.len()).map(|feature| shares.iter().skip(feature).step_by(query.len()).sum());
    if !shares.iter().any(|share| share.is_nan()) {
        assert_same(values.result(), sums.collect(), "Σ w v");
    }
}

#[test]
fn no_equation_contradicts_its_numbers_whatever_the_design_and_the_bug() {
    let design = |mut more: serde_json::Value| {
        for (name, value) in json!({"dModel": 24, "heads": 4, "layers": 2, "init": "xavier"}).as_object().unwrap() {
            more[name] = value.clone();
        }
        Model::random(&options(more)).unwrap()
    };
    let models = [
        sharp(),
        modern("qwen3"),
        modern("t5_encoder"),
        design(json!({"causal": true, "norm": "pre", "positions": "rotary-pairs"})),
        design(json!({"causal": true, "norm": "none", "attention": {"kind": "local", "radius": 1}})),
        design(json!({"attention": {"kind": "strided", "stride": 2}})),
        design(json!({"positions": "rotary", "attention": {"kind": "linformer", "k": 3, "maxTokens": 8}})),
        design(json!({"positions": "rotary", "attention": {"kind": "lsh", "buckets": 2}})),
    ];
    for (index, model) in models.iter().enumerate() {
        for bug in Bug::ALL.iter().copied().map(Some).chain([None]) {
            let options = planted(bug, None);
            let trace = model.run(&batch(), &options).unwrap();
            // A real token, and one of padding.
            for place in [[0, 1, 2], [0, 1, 5], [1, 1, 2]] {
                let about = format!("model {index}, {bug:?} at {place:?}");
                let steps = steps_of(&trace, &options, place);
                assert_mask_follows_its_equation(&steps, &about);
                assert_sums_follow_their_equations(&steps, &about);
                let marks = steps.steps.iter().filter(|step| step.bug.is_some()).count();
                assert_eq!(
                    usize::from(marks > 0) + usize::from(steps.elsewhere.is_some()),
                    bug.iter().count(),
                    "{about}"
                );
            }
        }
    }
}

#[test]
fn a_patch_a_frame_and_a_word_beside_them_are_an_embedding_plus_a_position() {
    let model = Model::random(&options(json!({"dModel": 12, "heads": 3, "layers": 1}))).unwrap();
    let picture = Image { data: (0..64).map(|index| index * 3).collect(), width: 4, height: 4 };
    let none = RunOptions::default();
    for input in [Input::image(picture), Input::audio(normal(1, 8000), 16_000)] {
        let trace = model.run(&input.with_text("a cat"), &none).unwrap();
        for query in [0, 5, usize::MAX] {
            let steps = steps_of(&trace, &none, [0, 0, query]);
            assert_eq!(steps.steps[0].equations, ["x_i = e_i + p_i"]);
            assert_eq!(steps.steps[0].vectors.len(), 3);
            assert_sums_follow_their_equations(&steps, "media");
        }
    }
}

/// All the numbers of a step, in a form that compares NaN with NaN.
fn numbers(step: &Step) -> String {
    format!("{:?} {:?}", step.vectors, step.table)
}

#[test]
fn a_bug_marks_the_first_step_whose_numbers_it_changes_and_only_where_it_is_planted() {
    for &bug in Bug::ALL {
        let model = if bug == Bug::KeyHeadsTiled { modern("qwen3") } else { sharp_for(Some(bug)) };
        let acts_on_input = matches!(bug, Bug::NoPositions | Bug::PositionsOverBatch | Bug::BatchFirst | Bug::NanInput);
        let layer = usize::from(!acts_on_input);
        let item = usize::from(bug != Bug::NanInput);
        let query = if bug == Bug::MaskedRow { 5 } else { 2 };
        let options = planted(Some(bug), Some(layer));
        let trace = model.run(&batch(), &options).unwrap();
        let wrong = steps_of(&trace, &options, [layer, item, query]);
        let none = RunOptions::default();
        let correct = steps_of(&model.run(&batch(), &none).unwrap(), &none, [layer, item, query]);

        let pairs = wrong.steps.iter().zip(&correct.steps);
        let first_changed = pairs.clone().position(|(wrong, correct)| numbers(wrong) != numbers(correct));
        let first_marked = wrong.steps.iter().position(|step| step.bug == Some(bug)).unwrap();
        assert_eq!(first_changed, Some(first_marked), "{bug}");
        assert_ne!(wrong.steps[first_marked].equations, correct.steps[first_marked].equations, "{bug}");

        let other = steps_of(&trace, &options, [1 - layer, item, query]);
        assert!(other.steps.iter().all(|step| step.bug.is_none()), "{bug}");
        assert_eq!(other.elsewhere.unwrap().layer, Some(layer), "{bug}");
    }
}

#[test]
fn a_silenced_head_has_its_own_result_and_zeros_in_its_place() {
    let options = RunOptions { ablate: vec![(1, 2)], ..RunOptions::default() };
    let trace = sharp().run(&batch(), &options).unwrap();
    let steps = steps_of(&trace, &options, [1, 0, 3]);
    let join = step(&steps, "join");
    assert!(join.values("o_i").unwrap().iter().all(|&value| value != 0.0));
    assert_eq!(join.result()[12..18], [0.0; 6]);
    assert!(join.equations[1].ends_with("silenced head 2"));
    assert_eq!(steps.steps.last().unwrap().result(), &trace.output(0).unwrap()[3 * 24..4 * 24]);
}

#[test]
fn equal_projections_are_explained_and_a_bugs_lines_fit_the_model() {
    let steps_under = |config, bug| {
        let run = planted(bug, None);
        let trace = Model::random(&options(config)).unwrap().run(&batch(), &run).unwrap();
        steps_of(&trace, &run, [0, 0, 3])
    };
    let has_note = |config| step(&steps_under(config, None), "qkv").notes.iter().any(|note| note.contains("copies"));
    assert!(has_note(json!({"cloned": true})));
    assert!(!has_note(json!({})));

    let (_, remedy) = steps_under(json!({"norm": "pre"}), Some(Bug::NoResidual)).planted.unwrap();
    assert_eq!(remedy.right, "x = x + attention(norm(x))");
}
