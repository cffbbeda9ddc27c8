//! Every catalogue against the messages in the source, and findings in another language.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use attnscope::{Bug, Input, Language, Model, Options, RunOptions};
use proc_macro2::{TokenStream, TokenTree};

/// A message, and its plural if it has one. A sense stands before the message, with a bar.
type Key = (String, Option<String>);

fn text_of(token: &TokenTree) -> Option<String> {
    syn::parse2::<syn::LitStr>(token.clone().into()).ok().map(|literal| literal.value())
}

fn collect(tokens: TokenStream, keys: &mut BTreeSet<Key>) {
    let mut called = String::new();
    for token in tokens {
        match token {
            TokenTree::Ident(name) => called = name.to_string(),
            TokenTree::Punct(mark) if mark.as_char() == '!' => {}
            TokenTree::Group(group) => {
                let inner: Vec<TokenTree> = group.stream().into_iter().collect();
                let is_comma = |token: &TokenTree| token.to_string() == ",";
                let arguments: Vec<Option<String>> = inner.split(is_comma).map(|one| text_of(one.first()?)).collect();
                let (first, second) = (arguments[0].clone(), arguments.get(1).cloned().flatten());
                keys.extend(match std::mem::take(&mut called).as_str() {
                    "t" | "msg" => first.map(|message| (message, None)),
                    "t_as" => first.zip(second).map(|(sense, message)| (format!("{sense}|{message}"), None)),
                    "tn" => first.map(|message| (message, second)),
                    "fail" | "ensure" => arguments.into_iter().skip(1).flatten().next().map(|message| (message, None)),
                    _ => None,
                });
                collect(group.stream(), keys);
            }
            _ => called.clear(),
        }
    }
}

fn messages_in(path: &Path, keys: &mut BTreeSet<Key>) {
    match fs::read_dir(path) {
        Ok(entries) => entries.for_each(|entry| messages_in(&entry.unwrap().path(), keys)),
        Err(_) => collect(fs::read_to_string(path).unwrap().parse().unwrap(), keys),
    }
}

fn gaps(message: &str) -> BTreeSet<&str> {
    message.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0)).collect()
}

/// What is wrong with a catalogue. A missing message is given as its entry, ready to be filled in.
fn faults(catalogue: &str, keys: &BTreeSet<Key>) -> Vec<String> {
    let entries = rspolib::pofile(catalogue).unwrap().entries.into_iter();
    let mut forms: BTreeMap<Key, Vec<String>> = entries
        .map(|entry| {
            (
                (entry.msgctxt.map_or(String::new(), |sense| sense + "|") + &entry.msgid, entry.msgid_plural),
                entry.msgstr.into_iter().chain(entry.msgstr_plural).collect(),
            )
        })
        .collect();
    let mut faults = Vec::new();
    for key @ (message, plural) in keys {
        let translations = forms.remove(key).unwrap_or_default();
        let expected = gaps(plural.as_ref().unwrap_or(message));
        match translations.last() {
            Some(last) if translations.iter().all(|form| !form.is_empty()) => {
                let fits = gaps(last) == expected && translations.iter().all(|form| gaps(form).is_subset(&expected));
                faults.extend((!fits).then(|| format!("# Other arguments than {expected:?}: {last}")));
            }
            _ => faults.push(match plural {
                Some(plural) => format!("msgid {message:?}\nmsgid_plural {plural:?}\nmsgstr[0] \"\""),
                None => format!("msgid {message:?}\nmsgstr \"\""),
            }),
        }
    }
    faults.extend(forms.into_keys().map(|(message, _)| format!("# No longer used: {message}")));
    faults
}

#[test]
fn every_message_is_translated_with_its_own_arguments() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut keys = BTreeSet::new();
    messages_in(&root.join("src"), &mut keys);
    for file in fs::read_dir(root.join("locales")).unwrap() {
        let path = file.unwrap().path();
        let catalogue = fs::read_to_string(&path).unwrap();
        assert!(catalogue.contains("\"X-Native-Name: "), "{} needs its name, for the page's switch", path.display());
        let faults = faults(&catalogue, &keys);
        assert!(faults.is_empty(), "{}:\n\n{}", path.display(), faults.join("\n\n"));
    }
}

#[test]
fn a_missing_or_mistaken_translation_is_noticed() {
    let mut keys = BTreeSet::new();
    let source = r#"f(t("A"), t!("B {x:.2}", x), tn!("C", "{n} C", n)); ensure!(a == "no", BadFile, "D")"#;
    collect(source.parse().unwrap(), &mut keys);
    let whole = "msgid \"A\"\nmsgstr \"甲\"\n\nmsgid \"B {x:.2}\"\nmsgstr \"乙 {x:.2}\"\n\n\
                 msgid \"C\"\nmsgid_plural \"{n} C\"\nmsgstr[0] \"{n} 丙\"\n\nmsgid \"D\"\nmsgstr \"丁\"\n";
    assert_eq!(faults(whole, &keys), [""; 0]);
    for (old, new) in [("甲", ""), ("乙 {x:.2}", "乙 {x}"), ("{n} 丙", "丙"), ("\"D\"", "\"E\"")] {
        assert!(!faults(&whole.replace(old, new), &keys).is_empty(), "{old}");
    }
}

#[test]
fn findings_in_chinese_say_the_same_and_keep_their_ids() {
    let chinese = Language::named("zh").unwrap();
    let model = Model::random(&Options::default()).unwrap();
    let input = Input::batch(vec![vec![3, 1, 4, 1, 5, 9, 2, 6], vec![2, 7, 1, 8]]);
    for &bug in Bug::ALL {
        let trace = model.run(&input, &RunOptions { bug: Some(bug), ..Default::default() }).unwrap();
        let (translated, english) = (chinese.during(|| trace.report()), trace.report());
        assert!(english.verdict.ends_with('.') && translated.verdict.ends_with('。'), "{}", translated.verdict);
        assert_eq!(translated.findings.len(), english.findings.len());
        for (ours, theirs) in translated.findings.iter().zip(&english.findings) {
            assert_eq!((ours.rule, ours.cause, &ours.code), (theirs.rule, theirs.cause, &theirs.code));
            assert!(
                ours.message != theirs.message && ours.advice.ends_with('。') && !ours.message.contains('{'),
                "{ours:?}"
            );
        }
    }
    assert_eq!(Language::named("tlh").err().map(|error| error.code()), Some("invalid-config"));
}
