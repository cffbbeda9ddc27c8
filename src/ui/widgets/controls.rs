//! Labelled controls, each tied to a value by a [`Binding`].

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use attnscope::internal::language::t;
use attnscope::internal::page::Action;
use leptos::prelude::*;

use super::{memo, react};
use crate::app::App;

pub trait Value: Clone + PartialEq + Send + Sync + 'static {}
impl<T: Clone + PartialEq + Send + Sync + 'static> Value for T {}

pub struct Binding<T: Value> {
    pub value: Memo<T>,
    pub set: Callback<T>,
}

impl<T: Value> Clone for Binding<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Value> Copy for Binding<T> {}

impl<T: Value> Binding<T> {
    pub fn new(get: impl Fn() -> T + Send + Sync + 'static, set: impl Fn(T) + Send + Sync + 'static) -> Self {
        Self { value: memo(get), set: Callback::new(set) }
    }

    pub fn of(signal: RwSignal<T>) -> Self {
        Self::new(move || signal.get(), move |value| signal.set(value))
    }
}

/// A `<label for>` and the id that it points at. Wrapping the control instead would put its value into its name.
pub(super) fn label(text: impl Into<String>) -> (String, AnyView) {
    static LAST: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    let id = format!("control-{}", LAST.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
    (id.clone(), view! { <label for=id>{text.into()}</label> }.into_any())
}

pub fn button(text: impl Into<String>, class: &'static str, action: impl Fn() + 'static) -> AnyView {
    boxed_button(text.into(), class, Box::new(action))
}

fn boxed_button(text: String, class: &'static str, action: Box<dyn Fn()>) -> AnyView {
    view! { <button class=class on:click=move |_| action()>{text}</button> }.into_any()
}

/// A button after whose click another may stand in its place, which the rest of a double click must not press.
pub fn single_click_button(text: &'static str, name: impl Into<String>, action: impl Fn() + 'static) -> AnyView {
    let on_click = move |event: leptos::ev::MouseEvent| {
        if event.detail() < 2 {
            action();
        }
    };
    view! { <button aria-label=name.into() on:click=on_click>{text}</button> }.into_any()
}

pub fn action_button(app: App, text: impl Into<String>, class: &'static str, action: Action) -> AnyView {
    button(text, class, move || app.send(action.clone()))
}

/// A number of at least `least`. Anything else is explained under the box, and changes nothing.
pub fn number<T: Value + Copy + PartialOrd + FromStr + Display>(
    name: &'static str,
    binding: Binding<T>,
    least: T,
) -> AnyView {
    let (id, label) = label(name);
    let complaint = RwSignal::new(false);
    let input = NodeRef::<leptos::html::Input>::new();
    let whole = "0.5".parse::<T>().is_err();
    let on_input = move |event| {
        let text = event_target_value(&event);
        let value = text.parse::<T>().ok().filter(|value| *value >= least);
        complaint.set(value.is_none() && !text.is_empty());
        if let Some(value) = value {
            binding.set.run(value);
        }
    };
    // Rewriting a box that says the same number already would turn "1e-" or "0." into something else mid-word.
    react(move || {
        let value = binding.value.get();
        let input = input.get().filter(|input| input.value().parse::<T>().ok() != Some(value))?;
        input.set_value(&value.to_string());
        complaint.set(false);
        Some(())
    });
    // A box that is left empty shows the value that is still in effect. One that is being removed also loses focus.
    let on_blur = move |_| {
        if let Some(input) = input.try_get_untracked().flatten().filter(|input| input.value().is_empty()) {
            input.set_value(&binding.value.get_untracked().to_string());
        }
    };
    let message = move || match whole {
        true => t!("{name} must be a whole number from {least} up, and within reason.", name, least),
        false => t!("{name} must be a number from {least} up, and within reason.", name, least),
    };
    view! {
        <div class="field">
            {label}
            <input id=id type="number" min=least.to_string() step=if whole { "1" } else { "any" } node_ref=input on:input=on_input on:blur=on_blur
                aria-invalid=move || complaint.get().to_string() />
            {move || complaint.get().then(|| view! { <p class="complaint" role="alert">{message()}</p> })}
        </div>
    }
    .into_any()
}

pub fn range(
    name: &'static str,
    binding: Binding<usize>,
    bounds: impl Fn() -> RangeInclusive<usize> + Copy + Send + 'static,
    step: usize,
) -> AnyView {
    let on_input = move |event| {
        if let Ok(value) = event_target_value(&event).parse() {
            binding.set.run(value);
        }
    };
    // The browser cuts a value to the bounds, so it is set again when they change.
    let value = move || {
        bounds();
        binding.value.get().to_string()
    };
    view! {
        <input type="range" aria-label=name min=move || *bounds().start() max=move || *bounds().end() step=step
            prop:value=value on:input=on_input />
    }
    .into_any()
}

pub fn checkbox(name: &'static str, binding: Binding<bool>) -> AnyView {
    let on_change = move |event| binding.set.run(event_target_checked(&event));
    view! { <label class="check"><input type="checkbox" prop:checked=binding.value on:change=on_change />{name}</label> }.into_any()
}

pub fn text_box(name: &'static str, placeholder: &'static str, binding: Binding<String>) -> AnyView {
    let (id, label) = label(name);
    let on_input = move |event| binding.set.run(event_target_value(&event));
    view! {
        <div class="field wide">
            {label}<input id=id type="text" placeholder=placeholder spellcheck="false" prop:value=binding.value on:input=on_input />
        </div>
    }
    .into_any()
}

pub fn text_area(name: &'static str, placeholder: &'static str, binding: Binding<String>) -> AnyView {
    let (id, label) = label(name);
    let on_input = move |event| binding.set.run(event_target_value(&event));
    view! {
        <div class="field wide">
            {label}<textarea id=id rows="1" dir="auto" placeholder=placeholder spellcheck="false" prop:value=binding.value on:input=on_input />
        </div>
    }
    .into_any()
}

/// A button that opens the file dialog.
pub fn file_button(
    text: &'static str,
    accept: &'static str,
    folder: bool,
    chosen: impl Fn(Vec<(String, web_sys::File)>) + 'static,
) -> AnyView {
    let on_change = move |event| {
        let input = event_target::<web_sys::HtmlInputElement>(&event);
        let files = input.files().map(|files| crate::drop::listed(&files)).unwrap_or_default();
        // So that choosing the same file again, after changing it, is noticed.
        input.set_value("");
        if folder || !files.is_empty() {
            chosen(files);
        }
    };
    view! {
        <label class="button">
            {text}<input class="unseen" type="file" multiple=accept.is_empty() accept=accept prop:webkitdirectory=folder on:change=on_change />
        </label>
    }
    .into_any()
}
