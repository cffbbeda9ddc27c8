//! Steps and Sweep. The engine lays them out, so this has only their menus, and copies the engine's tree into the page.

use std::sync::Arc;

use attnscope::internal::diagnosis::catalogue;
use attnscope::internal::language::t;
use attnscope::internal::lesson::sweep::Axis;
use attnscope::internal::lesson::{Choice, Node};
use attnscope::internal::page::{Action, State};
use leptos::ev::{KeyboardEvent, MouseEvent};
use leptos::prelude::*;
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement};

use crate::app::{App, bind};
use crate::sidebar::files::offer_weights_run;
use crate::widgets::{memo, react, select_from, select_position};

const SVG: &str = "http://www.w3.org/2000/svg";
const HTML: &str = "http://www.w3.org/1999/xhtml";
/// It holds an element's place in the list of choices.
const CHOICE: &str = "data-choice";

pub fn steps(app: App) -> AnyView {
    let layers = memo(move || app.shown.get().map_or(0, |shown| shown.grid.shapes.len()));
    let heads = memo(move || app.drawn_shape().map_or(0, |shape| shape.heads));
    let unnamed = |count: Memo<usize>| memo(move || vec![String::new(); count.get()]);
    let menus = vec![
        select_position(t("Token"), bind!(app, SELECTION.query), app.result(|overview| overview.queries.clone())),
        select_position(t("Layer"), bind!(app, SELECTION.layer), unnamed(layers)),
        select_position(t("Head"), bind!(app, SELECTION.head), unnamed(heads)),
    ];
    vec![lesson(app, menus), offer_weights_run(app)].into_any()
}

pub fn sweep(app: App) -> AnyView {
    let axis = bind!(app, SELECTION.sweep);
    let axes = || Axis::ALL.iter().map(|&axis| (axis, axis.label().to_owned())).collect();
    let bug = app.binding(|state| state.sweep_bug().0, Action::SetSweepBug);
    let bugs = || catalogue::entries().filter_map(|entry| Some((entry.bug()?, entry.title.to_string()))).collect();
    lesson(app, vec![select_from(t("Vary"), axis, axes), select_from(t("Beside it"), bug, bugs)])
}

fn lesson(app: App, menus: Vec<AnyView>) -> AnyView {
    let root = NodeRef::<leptos::html::Div>::new();
    let copied = StoredValue::new(Arc::new(Node::default()));
    let choices = StoredValue::new(Vec::<Choice>::new());
    react(move || {
        let root = root.get()?;
        let tree =
            Arc::new(Node { children: app.lesson.get().map(|node| vec![Node::clone(&node)])?, ..Node::default() });
        let mut found = Vec::new();
        copy(&root, &copied.get_value(), &tree, &mut found);
        copied.set_value(tree);
        choices.set_value(found);
        Some(())
    });

    let choose = move |element: &Element| {
        let place: usize = element.get_attribute(CHOICE)?.parse().ok()?;
        app.send(Action::Choose(choices.read_value().get(place)?.clone()));
        Some(())
    };
    let chooser = |target: Element| target.closest("[data-choice]").ok().flatten();
    let on_click = move |event: MouseEvent| _ = chooser(event_target(&event)).and_then(|element| choose(&element));
    let on_key = move |event: KeyboardEvent| {
        let Some(element) = chooser(event_target(&event)) else { return };
        let next = match event.key().as_str() {
            "Enter" | " " => Some(element),
            // An arrow moves along a list that has a single stop in the order of tabs.
            _ if !element.has_attribute("tabindex") => return,
            "ArrowDown" | "ArrowRight" => element.next_element_sibling(),
            "ArrowUp" | "ArrowLeft" => element.previous_element_sibling(),
            _ => return,
        };
        event.prevent_default();
        if let Some(next) = next {
            let _ = next.unchecked_ref::<HtmlElement>().focus();
            choose(&next);
        }
    };
    let is_old = app.watch(State::awaits_lesson);
    view! {
        <div class="row">{menus}</div>
        <div class="lesson" class:old=is_old node_ref=root on:click=on_click on:keydown=on_key />
    }
    .into_any()
}

/// Changes an element that shows `old` so that it shows `new`. Elements stay where they can, and so does the focus.
fn copy(element: &Element, old: &Node, new: &Node, choices: &mut Vec<Choice>) {
    for (name, _) in &old.attributes {
        if new.attributes.iter().all(|(kept, _)| kept != name) {
            let _ = element.remove_attribute(name);
        }
    }
    for (name, value) in new.attributes.iter().filter(|attribute| !old.attributes.contains(attribute)) {
        // The page's security policy refuses a style as an attribute.
        match name.as_str() {
            "style" => element.unchecked_ref::<HtmlElement>().style().set_css_text(value),
            _ => _ = element.set_attribute(name, value),
        }
    }
    if let Some(choice) = &new.choice {
        let _ = element.set_attribute(CHOICE, &choices.len().to_string());
        choices.push(choice.clone());
    } else if old.choice.is_some() {
        let _ = element.remove_attribute(CHOICE);
    }
    if new.text != old.text {
        element.set_text_content(Some(&new.text));
    }

    let blank = Node::default();
    let mut next = element.first_element_child();
    for (place, child) in new.children.iter().enumerate() {
        let existing = next.take();
        next = existing.as_ref().and_then(Element::next_element_sibling);
        match (existing, old.children.get(place)) {
            (Some(existing), Some(before)) if before.tag == child.tag => copy(&existing, before, child, choices),
            (existing, _) => {
                let is_svg = child.tag == "svg" || element.namespace_uri().as_deref() == Some(SVG);
                let namespace = Some(if is_svg { SVG } else { HTML });
                let Ok(made) = document().create_element_ns(namespace, &child.tag) else { continue };
                copy(&made, &blank, child, choices);
                let _ = element.insert_before(&made, existing.as_deref());
                existing.inspect(Element::remove);
            }
        }
    }
    while let Some(surplus) = next {
        next = surplus.next_element_sibling();
        surplus.remove();
    }
}
