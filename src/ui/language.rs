//! Which language the page is in, and the switch for it.

use std::cell::RefCell;

use attnscope::Language;
use attnscope::internal::language::t;
use attnscope::internal::page::{Action, Place};
use attnscope::internal::worker::requests::Translation;
use leptos::prelude::*;
use leptos::task::spawn_local;

use crate::app::App;
use crate::browser::{self, Thrown};
use crate::host;

pub const ENGLISH: &str = "en";

thread_local! {
    static SPOKEN: RefCell<Translation> = RefCell::new(Translation { code: ENGLISH.to_owned(), catalogue: None });
}

/// What the page speaks now. Each engine that starts is given it.
pub fn spoken() -> Translation {
    SPOKEN.with_borrow(Clone::clone)
}

/// The code of each language, and its own name for itself. tools/finish-site.sh lists the catalogues.
fn offered() -> Vec<(String, String)> {
    let listed = format!("{ENGLISH}=English,{}", browser::meta("languages"));
    listed.split(',').filter_map(|entry| entry.split_once('=')).map(|(code, name)| (code.into(), name.into())).collect()
}

/// The address has the first word, then the switch, and then the browser.
pub fn preferred() -> String {
    let of_browser = window().navigator().languages().iter().filter_map(|tag| tag.as_string()).collect::<Vec<_>>();
    let wishes = browser::query("lang").into_iter().chain([browser::recall("language")]).chain(of_browser);
    let mut codes = wishes.filter_map(|tag| tag.to_lowercase().split(['-', '_']).next().map(str::to_owned));
    codes.find(|code| offered().iter().any(|(known, _)| known == code)).unwrap_or(ENGLISH.to_owned())
}

/// Fetches a language's catalogue. The messages that are made after that are in it.
pub async fn speak(code: String) -> Thrown<()> {
    let mut catalogue = None;
    if code != ENGLISH {
        let file = browser::fetch_blob(&browser::in_release(&format!("locales/{code}.po"))).await?;
        catalogue = browser::wait::<wasm_bindgen::JsValue>(file.text()).await?.as_string();
    }
    Language::read(&code, catalogue.as_deref()).map_err(|error| error.to_string())?.speak();
    if let Some(root) = document().document_element() {
        root.set_attribute("lang", &code)?;
    }
    document().set_title(t("attnscope: is this encoder's attention healthy?"));
    SPOKEN.set(Translation { code, catalogue });
    Ok(())
}

pub fn report_failure(app: App) {
    app.report(
        Place::Link,
        t("The translation could not be fetched. Check the connection, and choose the language again."),
    );
}

async fn change(app: App, code: String) {
    if speak(code.clone()).await.is_ok() {
        browser::remember("language", &code);
        host::address::drop_query();
        host::tell_language(app);
        app.send(Action::LanguageChanged);
    } else {
        report_failure(app);
    }
    app.language.set(spoken().code);
    request_animation_frame(|| browser::focus("#language"));
}

pub fn switch(app: App) -> impl IntoView {
    let current = app.language.get_untracked();
    let option = |(code, name): (String, String)| {
        let is_current = code == current;
        view! { <option value=code.clone() lang=code selected=is_current>{name}</option> }
    };
    let options = offered().into_iter().map(option).collect_view();
    let on_change = move |event| spawn_local(change(app, event_target_value(&event)));
    view! { <select id="language" aria-label=t("Language") on:change=on_change>{options}</select> }
}
