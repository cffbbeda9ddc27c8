//! Files as people bring them: from Keras and Flax, from spreadsheets, with whole masks and with padding on the left.

use attnscope::internal::command::{Command, check_sizes};
use attnscope::{File, ImportOptions, Model, Options, Result, Rule, Trace, import_attention};
use serde_json::{Value, json};

use super::support::*;

fn command(files: Vec<File>, flags: &[String]) -> Result<(Value, u8)> {
    let (text, status) = Command::parse(&[flags, &["--json".into(), "folder".into()]].concat())?.run(files)?;
    Ok((serde_json::from_str(&text).unwrap(), status))
}

#[test]
fn every_case_gets_its_answer() {
    for case in json::<Vec<Value>>("brought/cases.json") {
        let files = fixture(&format!("brought/{}", case["file"].as_str().unwrap()));
        let want = case["want"].as_str().unwrap();
        let (answer, status) = match command(files, &parse::<Vec<String>>(&case["flags"])) {
            Ok(answer) => answer,
            Err(error) if want == "agrees-or-refused" && error.to_string().contains("np.savez") => continue,
            Err(error) => panic!("{case}: {error}"),
        };
        let first = &answer["findings"][0];
        let holds = match want.split_once(':') {
            Some(("first", id)) => first["rule"] == id || first["cause"] == id,
            Some((_, word)) => status == 1 && first["message"].as_str().unwrap().contains(word),
            None if want == "clean" => status == 0,
            None if want == "noticed" => status == 1,
            None if want == "no-error" => {
                answer["level"] == "warning" && first["message"].to_string().contains("cannot be fitted")
            }
            None => answer["agrees"] == true && status == 0,
        };
        assert!(holds, "{case}: {answer}");
    }
}

#[test]
fn an_eps_is_fitted_freely_and_the_headline_names_it() {
    let (answer, _) = command(fixture("brought/flax-wrong-eps"), &[]).unwrap();
    assert_eq!((&answer["fitted"]["eps"], &answer["level"]), (&json!(16.0), &json!("warning")));
    assert!(answer["headline"].as_str().unwrap().contains("at eps 16"), "{answer}");
}

#[test]
fn kernels_say_how_many_heads_they_have() {
    for name in ["brought/flax/params.npz", "brought/keras/weights.npz"] {
        let model = Model::load(&fixture(name), &Options::default()).unwrap();
        assert_eq!((model.config().heads, model.config().layers, model.unused()), (4, 2, &[][..]), "{name}");
    }
}

#[test]
fn a_vocabulary_is_no_setting() {
    let weights = fixture("brought/vocabulary-with-heads/weights.pt");
    assert_refused(Model::load(&weights, &Options::default()), "missing-option", &["heads"]);
    let beside =
        |name: &str, text: &str| Model::load(&[&weights[..], &[File::new(name, text)]].concat(), &Options::default());
    assert_refused(beside("vocab.json", r#"{"the": 0, "heads": 4641}"#), "missing-option", &["heads"]);
    assert_eq!(beside("run.json", r#"{"d_model": 16, "heads": 4}"#).unwrap().config().heads, 4);
    assert_eq!(beside("args.json", r#"{"heads": 2}"#).unwrap().config().heads, 2);
}

#[test]
fn a_file_that_is_not_read_is_never_an_ok() {
    let with = |name: &str, bytes: &[u8]| {
        command([fixture("attention/healthy.npy"), vec![File::new(name, bytes)]].concat(), &[])
    };
    assert_refused(with("weights.pkl", b"\x80\x04}\x94."), "bad-file", &["weights.pkl", "np.savez"]);
    assert_refused(with("weights.dat", b"\xff\x00\x01"), "bad-file", &["weights.dat"]);
    for (name, bytes) in [("train.py", &b"import torch"[..]), ("notes.txt", b"try 4 heads"), ("plot.png", b"\x89PNG")] {
        assert_eq!(with(name, bytes).unwrap().1, 0, "{name}");
    }
}

#[test]
fn files_are_refused_by_their_size_alone() {
    assert_refused(
        check_sizes(&[("a.npy".into(), 9), ("big.npy".into(), 1_300_000_000)]),
        "too-large",
        &["big.npy", "1.3 GB"],
    );
    assert!(check_sizes(&[("a.npy".into(), 1_000_000_000)]).is_ok());
}

fn table(name: &str, text: &str) -> Result<Trace> {
    import_attention(&[File::new(name, text)], &ImportOptions::default())
}

#[test]
fn a_table_is_read_however_it_was_saved() {
    let labelled = [
        ("a.csv", ",the,2,\"a,b\"\nthe,0.5,0.25,0.25\n2,0,1,0\n\"a,b\",0.1,0.2,0.7\n"),
        ("a.csv", "the,2,\"a,b\"\r\n0.5,0.25,0.25\r\n0,1,0\r\n0.1,0.2,0.7\r\n"),
        ("a.csv", "\u{feff}Layer 0;;;\n;;;\n;the;2;a,b;\nthe;0,5;0,25;0,25;\n2;0;1;0;\na,b;0,1;0,2;0,7;\n;;;;\n"),
        ("a.tsv", "the\t50%\t25%\t25%\n2\t0%\t100%\t0%\na,b\t10%\t20%\t70%"),
        ("a.txt", "# the 2 a,b\n5e-01 2.5e-01 2.5e-01\n0 1 0\n0.1  0.2  0.7\n"),
    ];
    let bare = [
        ("a.csv", ",0,1,2\n0,0.5,0.25,0.25\n1,0,1,0\n2,0.1,0.2,0.7\n"),
        ("a.csv", "0.5,0.25,0.25\n  \n0,1,0\n0.1,0.2,0.7\n"),
        ("a.csv", "0,1,2\n0.5,0.25,0.25\n0,1,0\n0.1,0.2,0.7\n"),
        ("a.csv", "\"0,5\",\"0,25\",\"0,25\"\n0,1,0\n\"0,1\",\"0,2\",\"0,7\"\n"),
        ("a.txt", "0,5 0,25 0,25\n0,0 1,0 0,0\n0,1 0,2 0,7\n"),
    ];
    for (index, (name, text)) in labelled.iter().chain(&bare).enumerate() {
        let trace = table(name, text).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert!(distance(&all_maps(&trace), &[0.5, 0.25, 0.25, 0.0, 1.0, 0.0, 0.1, 0.2, 0.7]) < 1e-7, "{text}");
        assert_eq!(trace.tokens(), if index < labelled.len() { &["the", "2", "a,b"][..] } else { &[] }, "{text}");
    }
    assert_refused(table("a.csv", "0.5,0.5\n0.5,x\n0.5,0.5"), "bad-file", &["row 1, column 1", "“x”"]);
    assert_refused(table("a.csv", "1,0,0\n0.5,0.5\n0.2,0.3,0.5"), "bad-file", &["row 1 has 2 numbers"]);
    assert_refused(table("a.csv", "1,,\n0.5,0.5,\n0.2,0.3,0.5"), "bad-file", &["row 0, column 1", "empty"]);
    let crossing = table("a.csv", ",the,house,is\ndas,1,0,0\nHaus,0,1,0\n").unwrap();
    assert_eq!((crossing.queries(), crossing.keys(), alarms(&crossing)), (2, 3, vec![]));
    assert_eq!(alarms(&table("a.csv", "nan,nan\n0.5,0.5").unwrap())[0].rule, Rule::NonFinite);
}
