//! The address bar and the history.

use std::cell::RefCell;
use std::time::Duration;

use leptos::prelude::{set_timeout, window};
use wasm_bindgen::JsValue;

/// Safari throws if the address changes more than 100 times in 30 seconds.
const DELAY: Duration = Duration::from_millis(350);

thread_local! {
    /// The fragment that is about to replace the present one.
    static PENDING: RefCell<Option<String>> = const { RefCell::new(None) };
    /// The fragment that it replaces.
    static REPLACED: RefCell<String> = const { RefCell::new(String::new()) };
}

/// The part of the address after "#".
pub fn fragment() -> String {
    window().location().hash().unwrap_or_default().trim_start_matches('#').to_owned()
}

/// The new fragment after the user has changed it. What was still to be written belongs to the place that was left.
pub fn follow() -> String {
    PENDING.take();
    fragment()
}

/// This page's address, with another fragment.
pub fn with_fragment(fragment: &str) -> String {
    of_site(&window().location().search().unwrap_or_default(), fragment)
}

/// The site's address with another query, which is empty or starts with "?".
pub fn of_site(query: &str, fragment: &str) -> String {
    let address = window().location().href().unwrap_or_default();
    let site = address.split(['?', '#']).next().unwrap_or_default();
    if fragment.is_empty() { format!("{site}{query}") } else { format!("{site}{query}#{fragment}") }
}

pub fn publish(fragment: String, push: bool) {
    if !push {
        if PENDING.replace(Some(fragment)).is_none() {
            REPLACED.set(self::fragment());
            set_timeout(write_pending, DELAY);
        }
        return;
    }
    // Back must return to the last state of the place that is being left.
    write_pending();
    if let Ok(history) = window().history() {
        let _ = history.push_state_with_url(&JsValue::NULL, "", Some(&with_fragment(&fragment)));
    }
}

fn write_pending() {
    // The browser changes the address a moment before it says so, and a link that was just pasted must not be lost.
    let pending = PENDING.take().filter(|_| REPLACED.with_borrow(|replaced| *replaced == fragment()));
    if let (Some(fragment), Ok(history)) = (pending, window().history()) {
        let _ = history.replace_state_with_url(&JsValue::NULL, "", Some(&with_fragment(&fragment)));
    }
}

/// Takes `?lang=` out of the address, so that a reload does not undo the switch.
pub fn drop_query() {
    let location = window().location();
    if let (Ok(history), Ok(path), Ok(hash)) = (window().history(), location.pathname(), location.hash())
        && crate::browser::query("lang").is_some()
    {
        let _ = history.replace_state_with_url(&wasm_bindgen::JsValue::NULL, "", Some(&(path + &hash)));
    }
}
