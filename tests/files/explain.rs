//! `explain`, and loading users' own encoders, against what PyTorch gave.

use attnscope::{
    Activation, Explanation, File, ImportOptions, Input, Level, Model, Norm, Options, Roles, Rule, RunOptions, explain,
    import_attention,
};
use serde_json::{Value, json};

use crate::support::*;

fn named(case: &Value, field: &str, folder: &str) -> Vec<File> {
    fixture(&format!("{folder}/{}", case[field].as_str().unwrap()))
}

fn mistake(file: &str, options: &Options) -> Explanation {
    let files = ["weights_3.pt", "input.pt", file].map(|name| fixture(&format!("tutorial/{name}")));
    explain(&files.concat(), options).unwrap()
}

fn layout(name: &str) -> Explanation {
    explain(&fixture(&format!("layouts/{name}")), &Options::default()).unwrap()
}

fn has(explanation: &Explanation, rule: Rule, words: &str) -> bool {
    explanation.findings.iter().any(|finding| finding.rule == rule && finding.message.contains(words))
}

fn input_of(case: &Value) -> Input {
    match case["input"].get("ids") {
        Some(ids) => Input::ids(parse::<Vec<u32>>(ids)),
        None => Input::vectors(parse::<Vec<f32>>(&case["input"]["vectors"]), parse(&case["input"]["shape"])),
    }
}

#[test]
fn widely_copied_encoders_agree_with_no_options_and_load_as_fitted() {
    for case in json::<Vec<Value>>("layouts/cases.json") {
        let name = case["file"].as_str().unwrap();
        let explanation = layout(name);
        assert!(explanation.agrees && explanation.bug.is_none(), "{name}: {}", explanation.verdict);
        assert_eq!(explanation.fitted.heads, Some(4));

        let weights = fixture(&format!("layouts/{name}/weights.pt"));
        let saved = import_attention(&fixture(&format!("layouts/{name}/attention.pt")), &ImportOptions::default());
        let mut models = vec![Model::load_with_roles(&weights, &explanation.fitted, &explanation.roles).unwrap()];
        models.push(Model::load(&explanation.model.save().unwrap(), &Options::default()).unwrap());
        if case["decided"] == true {
            models.push(Model::load(&weights, &parse(&case["options"])).unwrap());
        }
        for model in models {
            let trace = model.run(&input_of(&case), &RunOptions::default()).unwrap();
            let gap = distance(&all_maps(&trace), &all_maps(saved.as_ref().unwrap()));
            assert!(gap < 2e-5, "{name} is off by {gap}");
        }
    }
}

#[test]
fn mistakes_in_a_tutorials_encoder_are_named() {
    for case in json::<Vec<Value>>("tutorial/cases.json") {
        let mut files = named(&case, "file", "tutorial");
        for beside in case["beside"].as_array().unwrap() {
            files.extend(fixture(&format!("tutorial/{}", beside.as_str().unwrap())));
        }
        for options in [parse(&case["options"]), Options::default()] {
            let explanation = explain(&files, &options).unwrap();
            let context = format!("{}: {}", case["file"], explanation.verdict);
            assert_eq!(json!(explanation.bug), case["bug"], "{context}");
            assert_eq!(explanation.agrees, case["bug"].is_null(), "{context}");
            assert_eq!(explanation.level == Level::Error, !explanation.agrees, "{context}");
            assert_eq!(explanation.alternatives, [], "{context}");
            assert!(case.get("layer").is_none_or(|layer| *layer == json!(explanation.layer)), "{context}");
        }
    }
}

#[test]
fn every_layout_is_fitted_and_its_mistakes_are_named_or_left_open() {
    for case in json::<Vec<Value>>("explain/cases.json") {
        let files = [named(&case, "weights", "explain"), named(&case, "run", "explain")].concat();
        let explanation = explain(&files, &Options::default()).unwrap_or_else(|error| panic!("{case}: {error}"));
        let context = format!("{case}: {}", explanation.verdict);
        let causes: Vec<String> = parse(&case["causes"]);
        assert_eq!(explanation.agrees, causes.is_empty(), "{context}");
        if causes.is_empty() && case["saving"] == "plain" {
            for field in ["heads", "norm", "normStyle", "activation", "causal"] {
                assert_eq!(json!(explanation.fitted)[field], case["design"][field], "{field} of {context}");
            }
        } else if causes.iter().any(|cause| cause.starts_with("unknown")) {
            assert_eq!(explanation.bug, None, "{context}");
        } else if !causes.is_empty() {
            let suspects =
                explanation.findings.iter().flat_map(|finding| finding.cause.iter().chain(&finding.alternatives));
            let suspects: Vec<&str> = suspects.map(|cause| cause.name()).collect();
            assert!(causes.iter().all(|cause| suspects.contains(&cause.as_str())), "{context}");
            assert!(suspects.len() <= causes.len() + 1, "{context}");
            assert!(case["saving"] == "last-layer" || json!(explanation.layer) == case["layer"], "{context}");
        }
    }
}

#[test]
fn every_plain_layout_loads_with_no_roles() {
    let is_wanted = |case: &&Value| case["isPlain"] == true && case["run"].as_str().unwrap().ends_with("-0.pt");
    for case in json::<Vec<Value>>("explain/cases.json").iter().filter(is_wanted) {
        let weights = named(case, "weights", "explain");
        let model = Model::load(&weights, &parse(&case["design"])).unwrap_or_else(|error| panic!("{case}: {error}"));
        assert_eq!(model.unused(), [""; 0], "{case}");
        // A saved model leaves nothing to fit.
        let files = [model.save().unwrap(), named(case, "run", "explain")].concat();
        let explanation = explain(&files, &Options::default()).unwrap();
        assert!(explanation.agrees, "{case}: {}", explanation.verdict);
    }
}

#[test]
fn the_answer_says_how_the_encoder_is_built_or_shows_the_line() {
    let correct = mistake("correct-pre-gelu.pt", &Options::default());
    assert_eq!(correct.headline, "Matches a Pre-LN encoder with erf GELU and 4 heads, at eps 1e-5");
    assert_eq!((correct.fitted.norm, correct.fitted.activation), (Some(Norm::Pre), Some(Activation::Gelu)));
    assert_eq!(correct.level, Level::Ok);

    let wrong = mistake("no-scale-in-layer-1.pt", &Options::default());
    assert_eq!(wrong.headline, "Scores not divided by √d_k in layer 1");
    assert!(wrong.findings[0].code.as_ref().unwrap().right.contains("sqrt(d_k)"));
    assert_eq!(wrong.findings.iter().filter(|finding| finding.cause.is_some()).count(), 1);
}

/// The encoder is correct each time, and only its table differs (tests/reference/position_tables.py).
#[test]
fn a_saved_table_of_positions_is_looked_into() {
    let with_table = |table: &str| {
        let files = [fixture(&format!("tables/{table}.pt")), fixture(&format!("tables/{table}-run.pt"))];
        explain(&files.concat(), &Options::default()).unwrap()
    };
    for table in ["paper", "bf16", "padding-row", "sines-first", "fairseq", "from-1"] {
        let explanation = with_table(table);
        let is_quiet = explanation.level == Level::Ok && !has(&explanation, Rule::Fitted, "table of positions");
        assert!(explanation.agrees && is_quiet, "{table}: {:?}", explanation.findings);
    }
    let cases: [(&[&str], Rule, &str); 5] = [
        (&["base-1000"], Rule::Fitted, "with base 1000,"),
        (&["learned", "trained-on"], Rule::Fitted, "taken for a learned one"),
        (&["zeros", "one-vector"], Rule::NoPositions, "the same vector for every place"),
        (&["no-brackets", "floor-division", "no-minus", "sine-twice"], Rule::FitInDoubt, "follows a formula"),
        (&["no-sine", "plus-for-times", "no-minus-from-1"], Rule::FitInDoubt, "follows a formula"),
    ];
    for (tables, rule, words) in cases {
        for table in tables {
            let explanation = with_table(table);
            let context = format!("{table}: {:?}", explanation.findings);
            let is_sound = rule == Rule::Fitted;
            assert!(explanation.agrees && has(&explanation, rule, words), "{context}");
            assert_eq!(explanation.level, if is_sound { Level::Ok } else { Level::Warning }, "{context}");
            assert_eq!(explanation.verdict.contains("But there is a warning"), !is_sound, "{context}");
            assert_eq!(explanation.headline.contains("positions"), words.contains("learned"), "{context}");
            assert!(!has(&explanation, Rule::Fitted, "would be the same with “Positions"), "{context}");
        }
    }
}

#[test]
fn the_right_line_keeps_the_norm_where_the_users_code_has_it() {
    let right_line = |encoder: &str| {
        let files = [fixture(&format!("explain/{encoder}.pt")), fixture(&format!("explain/{encoder}-4.pt"))];
        explain(&files.concat(), &Options::default()).unwrap().findings.remove(0).code.unwrap().right
    };
    let pre = right_line("annotated");
    assert!(pre.starts_with("x = x + ") && pre.ends_with("(norm(x))"), "{pre}");
    assert!(right_line("nameless").starts_with("x = norm(x + "));
}

#[test]
fn options_are_fixed_and_the_answer_says_if_they_are_in_the_way() {
    let explanation = mistake("correct-pre-gelu.pt", &Options { norm: Some(Norm::Post), ..Options::default() });
    assert!(!explanation.agrees && explanation.bug.is_none());
    assert!(has(&explanation, Rule::FitInDoubt, "norm \"pre\""), "{:?}", explanation.findings);

    let causal = mistake("correct.pt", &Options { causal: Some(true), ..Options::default() });
    assert!(!causal.agrees && has(&causal, Rule::FitInDoubt, "causal false"));
    let files = ["weights_3.pt", "input.pt", "correct.pt"].map(|name| fixture(&format!("tutorial/{name}")));
    assert_refused(explain(&files.concat(), &heads(3)), "invalid-input", &["4 heads", "3 heads"]);
}

#[test]
fn what_was_not_compared_is_said() {
    let no_output = layout("timm_vit");
    assert!(has(&no_output, Rule::Fitted, "No output") && has(&no_output, Rule::Fitted, "No token is padding"));
    let untrained = [fixture("tables/paper.pt"), fixture("tables/paper-run.pt")].concat();
    assert!(has(&explain(&untrained, &Options::default()).unwrap(), Rule::Fitted, "two norms have equal weights"));
    let whole = mistake("correct.pt", &Options::default());
    assert!(!whole.findings.iter().any(|finding| matches!(finding.rule, Rule::Fitted | Rule::FitInDoubt)));
}

#[test]
fn other_weights_get_the_first_difference_and_no_guess() {
    let files = ["layouts/gamma_beta/weights.pt", "layouts/nanogpt/input.pt", "layouts/rms_norm/attention.pt"];
    let explanation = explain(&files.map(fixture).concat(), &Options::default()).unwrap();
    assert_eq!((explanation.agrees, explanation.bug, explanation.layer), (false, None, Some(0)));
    assert_eq!(explanation.headline, "Your maps in layer 0 cannot be fitted");
    assert!(explanation.findings[0].advice.contains("were tried"));
    assert_eq!(explanation.fitted, heads(4));
}

#[test]
fn a_missing_or_foreign_file_is_named() {
    let of = |names: &[&str]| explain(&names.iter().flat_map(|name| fixture(name)).collect::<Vec<_>>(), &heads(4));
    assert_refused(of(&["tutorial/input.pt", "tutorial/correct.pt"]), "bad-file", &["No file holds weights"]);
    assert_refused(of(&["tutorial/input.pt", "tutorial/weights_3.pt"]), "bad-file", &["No file holds attention"]);
    assert_refused(of(&["tutorial/correct.pt", "tutorial/weights_3.pt"]), "bad-file", &["ids or vectors"]);
    let one_layer = ["tutorial/correct.pt", "tutorial/weights_1.pt", "tutorial/input.pt"];
    assert_refused(of(&one_layer), "invalid-input", &["3 layers", "1 layer"]);
}

#[test]
fn roles_are_asked_for_only_where_names_leave_a_choice() {
    let weights = fixture("explain/nameless.pt");
    assert_refused(Model::load(&weights, &heads(3)), "missing-option", &["roles", "north"]);
    let roles: Roles = parse(&json!({"north": "query", "east": "key", "south.weight": "value.weight"}));
    let model = Model::load_with_roles(&weights, &heads(3), &roles).unwrap();
    let files = [model.save().unwrap(), fixture("explain/nameless-0.pt")].concat();
    assert!(explain(&files, &Options::default()).unwrap().agrees);

    let with = |roles: Value| Model::load_with_roles(&weights, &heads(3), &parse(&roles));
    assert_refused(with(json!({"north": "question"})), "invalid-config", &["question", "query.weight"]);
    assert_refused(with(json!({"nowhere": "query"})), "invalid-config", &["nowhere", "north.weight"]);
    assert_refused(with(json!({"north": "query", "east": "query"})), "invalid-config", &["north", "east"]);
    assert_refused(Model::load_with_roles(&fixture("families/bert"), &heads(2), &roles), "invalid-config", &["roles"]);
}

#[test]
fn stored_settings_are_read_and_the_rest_is_listed_as_assumed() {
    let load = |name: &str| Model::load(&fixture(name), &Options::default()).unwrap();
    for name in ["nanogpt", "interleaved_qkv", "norm_on_the_input", "module_per_head"] {
        let model = load(&format!("layouts/{name}/weights.pt"));
        assert_eq!(model.config().heads, 4);
        assert!(!model.assumed().contains(&"heads".to_owned()));
    }
    assert!(load("layouts/module_per_head/weights.pt").config().causal);
    assert!(load("layouts/interleaved_qkv/weights.pt").assumed().contains(&"qkv".to_owned()));
    assert_eq!(load("layouts/nanogpt/weights.pt").unused(), ["model._orig_mod.lm_head.weight"]);
    let config = load("explain/settings.pt").config().clone();
    assert_eq!((config.heads, config.norm, config.activation), (3, Norm::Pre, Activation::Gelu));

    let options = Options { norm: Some(Norm::Pre), ..heads(4) };
    let assumed = Model::load(&fixture("layouts/rms_norm/weights.pt"), &options).unwrap().assumed().join(" ");
    assert_eq!(assumed, "normStyle activation eps causal scaleEmbedding");
}

/// These are three of the runs that tests/reference/own_encoders.py writes for the benchmark.
#[test]
fn a_coincidence_or_a_guess_is_not_taken_for_a_mistake() {
    let explained = |name: &str| {
        let files = [".pt", "-run.pt"].map(|ending| fixture(&format!("coincidences/{name}{ending}")));
        explain(&files.concat(), &Options::default()).unwrap()
    };
    // In bf16 a saturated layer is nearer to unscaled scores than to its own.
    assert_ne!(explained("time_series").level, Level::Error);
    // With fresh norms, Pre-LN that adds the normalised states mimics Post-LN.
    let unchained = explained("bert_like_untrained");
    assert_eq!((unchained.bug.map(|bug| bug.name()), unchained.layer), (Some("layers-not-chained"), Some(1)));
    // Only the last layer is saved, and no reading of its axes fits.
    assert_ne!(explained("nameless").level, Level::Error);
}
