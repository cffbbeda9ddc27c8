//! A button with a panel under it.

use leptos::ev::{FocusEvent, KeyboardEvent};
use leptos::html::{Button, Div};
use leptos::prelude::*;
use wasm_bindgen::JsCast;
use web_sys::EventTarget;

use super::when;

/// It closes on Escape, on a click elsewhere, and when the focus moves on.
pub fn popup<V: IntoView + 'static>(
    title: &'static str,
    content: impl Fn() -> V + Send + Sync + 'static,
) -> impl IntoView {
    let open = RwSignal::new(false);
    let root = NodeRef::<Div>::new();
    let button = NodeRef::<Button>::new();
    let close_if_outside = move |target: EventTarget| {
        let is_inside = root.get_untracked().is_some_and(|root| root.contains(target.dyn_ref()));
        if !is_inside && open.get_untracked() {
            open.set(false);
        }
    };
    crate::browser::on_window(leptos::ev::pointerdown, move |event| _ = event.target().map(close_if_outside));
    // Safari does not focus a button that is clicked, so the key may be pressed anywhere.
    crate::browser::on_window(leptos::ev::keydown, move |event: KeyboardEvent| {
        if event.key() == "Escape" && open.get_untracked() {
            let _ = button.get_untracked().map(|button| button.focus());
            open.set(false);
        }
    });
    let on_leave = move |event: FocusEvent| _ = event.related_target().map(close_if_outside);
    let toggle = move |_| open.update(|open| *open = !*open);
    view! {
        <div class="popup" node_ref=root on:focusout=on_leave>
            <button class="quiet" node_ref=button aria-expanded=move || open.get().to_string() on:click=toggle>{title}</button>
            {when(move || open.get(), move || view! { <div class="card stack" role="group" aria-label=title>{content()}</div> })}
        </div>
    }
}
