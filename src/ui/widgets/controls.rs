//! Labelled controls, each tied to a value by a [`Binding`].

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use leptos::ev::KeyboardEvent;
use leptos::prelude::*;
use wasm_bindgen::JsCast;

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
        Self { value: Memo::new(move |_| get()), set: Callback::new(set) }
    }

    pub fn of(signal: RwSignal<T>) -> Self {
        Self::new(move || signal.get(), move |value| signal.set(value))
    }
}

/// A `<label for>` and the id that it points at. Wrapping the control instead would put its value into its name.
fn label(text: impl Into<String>) -> (String, AnyView) {
    static LAST: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    let id = format!("control-{}", LAST.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
    (id.clone(), view! { <label for=id>{text.into()}</label> }.into_any())
}

pub fn button(text: impl Into<String>, class: &'static str, action: impl Fn() + 'static) -> AnyView {
    view! { <button class=class on:click=move |_| action()>{text.into()}</button> }.into_any()
}

/// A number of at least `least`. Anything else is explained under the box, and changes nothing.
pub fn number<T: Value + Copy + PartialOrd + FromStr + Display>(
    name: &'static str,
    binding: Binding<T>,
    least: T,
) -> AnyView {
    let ((id, label), complaint, input) = (label(name), RwSignal::new(false), NodeRef::<leptos::html::Input>::new());
    let whole = "0.5".parse::<T>().is_err();
    let on_input = move |event| {
        let text = event_target_value(&event);
        let value = text.parse::<T>().ok().filter(|value| *value >= least);
        complaint.set(value.is_none() && !text.is_empty());
        value.into_iter().for_each(|value| binding.set.run(value));
    };
    // Rewriting a box that says the same number already would turn "1e-" or "0." into something else mid-word.
    Effect::new(move || {
        let value = binding.value.get();
        if let Some(input) = input.get().filter(|input| input.value().parse::<T>().ok() != Some(value)) {
            input.set_value(&value.to_string());
            complaint.set(false);
        }
    });
    let message = move || {
        format!("{name} must be a {}number from {least} up, and within reason.", if whole { "whole " } else { "" })
    };
    view! {
        <div class="field">
            {label}
            <input id=id type="number" min=least.to_string() step=if whole { "1" } else { "any" } node_ref=input on:input=on_input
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
    let on_input = move |event| event_target_value(&event).parse().into_iter().for_each(|value| binding.set.run(value));
    view! {
        <input type="range" aria-label=name min=move || *bounds().start() max=move || *bounds().end() step=step
            prop:value=move || (bounds(), binding.value.get()).1.to_string() on:input=on_input />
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

/// A menu whose choices can change.
pub fn select_from<T: Value>(
    name: impl Into<String>,
    binding: Binding<T>,
    choices: impl Fn() -> Vec<(T, String)> + Send + Sync + 'static,
) -> AnyView {
    let choices = Memo::new(move |_| choices());
    let texts = Memo::new(move |_| choices.with(|choices| choices.iter().map(|choice| choice.1.clone()).collect()));
    let chosen = Memo::new(move |_| {
        choices.with(|choices| binding.value.with(|value| choices.iter().position(|choice| choice.0 == *value)))
    });
    let choose = move |index: usize| {
        choices
            .with_untracked(|choices| choices.get(index).cloned())
            .into_iter()
            .for_each(|choice| binding.set.run(choice.0))
    };
    menu(name.into(), texts, chosen, Callback::new(choose))
}

/// The part of a menu that is the same for every type, and so is compiled once.
fn menu(name: String, texts: Memo<Vec<String>>, chosen: Memo<Option<usize>>, choose: Callback<usize>) -> AnyView {
    let (id, label) = label(name);
    let option = move |(index, text): (usize, String)| view! { <option prop:selected=move || chosen.get() == Some(index)>{text}</option> };
    let on_change =
        move |event| choose.run(event_target::<web_sys::HtmlSelectElement>(&event).selected_index() as usize);
    view! {
        <div class="field">
            {label}<select id=id on:change=on_change>{move || texts.get().into_iter().enumerate().map(option).collect_view()}</select>
        </div>
    }
    .into_any()
}

pub fn select<T: Value>(name: &'static str, binding: Binding<T>, choices: &'static [(T, &'static str)]) -> AnyView {
    select_from(name, binding, move || {
        choices.iter().map(|(value, text)| (value.clone(), (*text).to_owned())).collect()
    })
}

/// A menu of config values, under the names that the API gives them.
pub fn select_named<T: Value + Display>(name: &'static str, binding: Binding<T>, choices: &'static [T]) -> AnyView {
    select_from(name, binding, move || choices.iter().map(|value| (value.clone(), value.to_string())).collect())
}

/// A row of tabs. Tab reaches the chosen one, and the arrow keys the others.
pub fn tabs<T: Value + Copy>(
    name: &'static str,
    binding: Binding<T>,
    choices: &'static [(T, &'static str)],
) -> AnyView {
    let tab = move |(index, &(value, text)): (usize, &(T, &'static str))| {
        let chosen = move || binding.value.get() == value;
        let on_key = move |event: KeyboardEvent| {
            let step = match event.key().as_str() {
                "ArrowRight" => 1,
                "ArrowLeft" => choices.len() - 1,
                _ => return,
            };
            let next = (index + step) % choices.len();
            binding.set.run(choices[next].0);
            let siblings = event_target::<web_sys::Element>(&event).parent_element().map(|list| list.children());
            if let Some(tab) = siblings.and_then(|siblings| siblings.item(next as u32)) {
                let _ = tab.unchecked_into::<web_sys::HtmlElement>().focus();
            }
        };
        view! {
            <button role="tab" aria-selected=move || chosen().to_string() tabindex=move || if chosen() { 0 } else { -1 }
                on:click=move |_| binding.set.run(value) on:keydown=on_key>{text}</button>
        }
    };
    view! { <div class="tabs" role="tablist" aria-label=name>{choices.iter().enumerate().map(tab).collect_view()}</div> }.into_any()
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
        if !files.is_empty() {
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
