//! Menus and rows of tabs.

use std::fmt::Display;
use std::hash::Hash;

use attnscope::internal::language::Message;
use leptos::ev::KeyboardEvent;
use leptos::prelude::*;
use wasm_bindgen::JsCast;

use super::controls::{Binding, Value, label};
use super::{each, memo};

/// A menu whose choices can change.
pub fn select_from<T: Value>(
    name: impl Into<String>,
    binding: Binding<T>,
    choices: impl Fn() -> Vec<(T, String)> + Send + Sync + 'static,
) -> AnyView {
    let choices = memo(choices);
    let texts = memo(move || choices.read().iter().map(|choice| choice.1.clone()).collect::<Vec<_>>());
    let chosen = memo(move || {
        let value = binding.value.read();
        choices.read().iter().position(|choice| choice.0 == *value)
    });
    let choose = move |index: usize| {
        let choice = choices.read_untracked().get(index).cloned();
        if let Some((value, _)) = choice {
            binding.set.run(value);
        }
    };
    menu(name.into(), options(texts, chosen), Callback::new(choose))
}

/// A title, and the choices under it. With an empty title they stand by themselves.
pub type MenuGroup<T> = (&'static str, Vec<(T, &'static str)>);

pub fn select_grouped<T: Value + Copy>(name: &'static str, binding: Binding<T>, groups: Vec<MenuGroup<T>>) -> AnyView {
    let values: Vec<T> = groups.iter().flat_map(|(_, choices)| choices).map(|choice| choice.0).collect();
    let option = move |(value, text): (T, &'static str)| view! { <option prop:selected=move || binding.value.get() == value>{text}</option> };
    let group = move |(title, choices): MenuGroup<T>| {
        let options = choices.into_iter().map(option).collect_view();
        if title.is_empty() {
            options.into_any()
        } else {
            view! { <optgroup label=title>{options}</optgroup> }.into_any()
        }
    };
    let options = groups.into_iter().map(group).collect_view().into_any();
    menu(name.into(), options, Callback::new(move |index: usize| binding.set.run(values[index])))
}

// These two are the same for every type, and so are compiled once.

fn options(texts: Memo<Vec<String>>, chosen: Memo<Option<usize>>) -> AnyView {
    let option = move |(index, text): (usize, String)| view! { <option prop:selected=move || chosen.get() == Some(index)>{text}</option> };
    (move || texts.get().into_iter().enumerate().map(option).collect_view()).into_any()
}

fn menu(name: String, options: AnyView, choose: Callback<usize>) -> AnyView {
    let (id, label) = label(name);
    let on_change =
        move |event| choose.run(event_target::<web_sys::HtmlSelectElement>(&event).selected_index() as usize);
    view! { <div class="field">{label}<select id=id on:change=on_change>{options}</select></div> }.into_any()
}

pub fn select<T: Value>(name: &'static str, binding: Binding<T>, choices: &'static [(T, Message)]) -> AnyView {
    select_from(name, binding, move || choices.iter().map(|(value, text)| (value.clone(), text.to_string())).collect())
}

/// A menu of values that name themselves.
pub fn select_named<T: Value + Display>(name: &'static str, binding: Binding<T>, choices: &'static [T]) -> AnyView {
    select_from(name, binding, move || choices.iter().map(|value| (value.clone(), value.to_string())).collect())
}

/// A menu of positions in a sequence. One past the end shows as the last, which is the one that is drawn.
pub fn select_position(name: &'static str, position: Binding<usize>, tokens: Memo<Vec<String>>) -> AnyView {
    let value = memo(move || position.value.get().min(tokens.read().len().saturating_sub(1)));
    let choices =
        move || tokens.read().iter().enumerate().map(|(index, text)| (index, format!("{index} {text}"))).collect();
    select_from(name, Binding { value, set: position.set }, choices)
}

/// A row of tabs. Tab reaches the chosen one, and the arrow keys the others.
pub fn tabs<T: Value + Copy + Display + Hash + Eq>(
    name: &'static str,
    binding: Binding<T>,
    choices: impl Fn() -> Vec<T> + Send + Sync + 'static,
) -> AnyView {
    let choices = memo(choices);
    let tab = move |value: T| {
        let chosen = memo(move || binding.value.get() == value);
        let on_key = move |event: KeyboardEvent| {
            let choices = choices.get_untracked();
            let step = match event.key().as_str() {
                "ArrowRight" => 1,
                "ArrowLeft" => choices.len() - 1,
                _ => return,
            };
            let index = choices.iter().position(|&choice| choice == value).unwrap_or(0);
            let next = (index + step) % choices.len();
            binding.set.run(choices[next]);
            let siblings = event_target::<web_sys::Element>(&event).parent_element().map(|list| list.children());
            if let Some(tab) = siblings.and_then(|siblings| siblings.item(next as u32)) {
                let _ = tab.unchecked_into::<web_sys::HtmlElement>().focus();
            }
        };
        view! {
            <button role="tab" aria-selected=move || chosen.get().to_string() tabindex=move || if chosen.get() { 0 } else { -1 }
                on:click=move |_| binding.set.run(value) on:keydown=on_key>{value.to_string()}</button>
        }
    };
    view! { <div class="tabs" role="tablist" aria-label=name>{each(move || choices.get(), tab)}</div> }.into_any()
}
