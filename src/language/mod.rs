//! Messages in the user's language.
//!
//! As in gettext, the English sentence stands where it is used, and is the key into a catalogue in `locales/`:
//! `t("Cancel")`, `t!("Layer {layer} differs.", layer)`, `tn!` for a count, and `msg` in a table.

pub mod count;
mod lines;
mod template;

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use tr::{PoTranslator, Translator};

use crate::error::{Result, fail};
pub use lines::line_breaking;
pub use template::{fill, t, tn};

/// The language of reports, findings and errors. The default is English.
#[derive(Clone, Copy, Default)]
pub struct Language(Option<&'static PoTranslator>);

/// Each catalogue is read once, and then stays.
static CATALOGUES: Mutex<BTreeMap<String, Language>> = Mutex::new(BTreeMap::new());

thread_local! {
    static CURRENT: Cell<Language> = const { Cell::new(Language(None)) };
}

impl Language {
    /// The language with a code such as "zh" or "en". A region, as in "zh-CN", makes no difference.
    pub fn named(tag: &str) -> Result<Self> {
        let code = tag.split_once(['-', '_']).map_or(tag, |(code, _)| code);
        Self::read(code, built_in(code))
    }

    /// Does some work, whose messages are then in this language.
    pub fn during<T>(self, work: impl FnOnce() -> T) -> T {
        let before = CURRENT.replace(self);
        let result = work();
        CURRENT.set(before);
        result
    }

    /// `catalogue` is the text of the language's file. It is needed only the first time.
    #[doc(hidden)]
    pub fn read(code: &str, catalogue: Option<&str>) -> Result<Self> {
        let mut catalogues = CATALOGUES.lock().unwrap_or_else(PoisonError::into_inner);
        if code == "en" || catalogues.contains_key(code) {
            return Ok(catalogues.get(code).copied().unwrap_or_default());
        }
        let Some(translator) = catalogue.and_then(parsed) else {
            fail!(InvalidConfig, "There is no translation for the language “{code}”.", code)
        };
        let language = Self(Some(Box::leak(Box::new(translator))));
        catalogues.insert(code.to_owned(), language);
        Ok(language)
    }

    #[doc(hidden)]
    pub fn current() -> Self {
        CURRENT.get()
    }

    /// From now on, this thread's messages are in this language.
    #[doc(hidden)]
    pub fn speak(self) {
        CURRENT.set(self);
    }
}

/// `tr` 0.1.11 misreads the rule for plurals after a space. Its `from_vec_u8` reads nothing, but it takes a file's
/// text in the place of its path.
fn parsed(catalogue: &str) -> Option<PoTranslator> {
    let text = catalogue.replace("; plural=", ";plural=");
    PoTranslator::from_path(text.as_ref()).ok()
}

#[cfg(not(target_arch = "wasm32"))]
fn built_in(code: &str) -> Option<&'static str> {
    static LOCALES: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/locales");
    LOCALES.get_file(format!("{code}.po"))?.contents_utf8()
}

/// WebAssembly fetches only the catalogue that it needs.
#[cfg(target_arch = "wasm32")]
fn built_in(_code: &str) -> Option<&'static str> {
    None
}

/// A message in the current language.
pub fn t(english: &str) -> &str {
    translated(english, None)
}

/// The same for a word that has several senses, which another language may tell apart.
pub fn t_as<'a>(sense: &'a str, english: &'a str) -> &'a str {
    translated(english, Some(sense))
}

fn translated<'a>(english: &'a str, sense: Option<&'a str>) -> &'a str {
    match CURRENT.get().0.map(|catalogue| catalogue.translate(english, sense)) {
        Some(Cow::Borrowed(translated)) if !translated.is_empty() => translated,
        _ => english,
    }
}

/// The form of a message that suits a count.
pub fn plural<'a>(one: &'a str, several: &'a str, count: u64) -> &'a str {
    match CURRENT.get().0.map(|catalogue| catalogue.ntranslate(count, one, several, None)) {
        Some(Cow::Borrowed(translated)) if !translated.is_empty() => translated,
        _ if count == 1 => one,
        _ => several,
    }
}

/// A message in a table. It is translated when it is shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Message(&'static str);

pub const fn msg(english: &'static str) -> Message {
    Message(english)
}

impl Message {
    pub const NONE: Self = Self("");

    pub fn english(self) -> &'static str {
        self.0
    }

    pub fn text(self) -> &'static str {
        t(self.0)
    }
}

impl fmt::Display for Message {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.text())
    }
}

/// Whole sentences, one after another. Empty ones are left out.
pub fn joined(sentences: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let sentences = sentences.into_iter().map(|sentence| sentence.as_ref().to_owned());
    let together = sentences.filter(|one| !one.is_empty()).reduce(|first, next| t!("{first} {next}", first, next));
    together.unwrap_or_default()
}

/// "a, b and c"
pub fn all_of(items: &[impl fmt::Display]) -> String {
    list(items, |others, last| t!("{others} and {last}", others, last))
}

/// "a, b or c"
pub fn any_of(items: &[impl fmt::Display]) -> String {
    list(items, |others, last| t!("{others} or {last}", others, last))
}

/// "a, b, c"
pub fn in_a_row(items: &[impl fmt::Display]) -> String {
    let items = items.iter().map(ToString::to_string);
    items.reduce(|others, next| t!("{others}, {next}", others, next)).unwrap_or_default()
}

fn list(items: &[impl fmt::Display], with_last: fn(String, String) -> String) -> String {
    match items {
        [others @ .., last] if !others.is_empty() => with_last(in_a_row(others), last.to_string()),
        _ => in_a_row(items),
    }
}
