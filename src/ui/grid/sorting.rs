//! The controls that sort and filter the heads.

use attnscope::Label;
use attnscope::internal::language::t;
use attnscope::internal::page::Order;
use leptos::prelude::*;
use strum::VariantArray;

use crate::app::{App, bind};
use crate::widgets::{number, select_from, select_named, select_position, when};

pub fn controls(app: App) -> impl IntoView {
    let order = bind!(app, ARRANGEMENT.sort);
    let labels = || {
        let mut choices = vec![(None, t("Any").to_owned())];
        choices.extend(Label::ALL.iter().map(|&label| (Some(label), label.title().to_owned())));
        choices
    };
    let between = move || {
        view! {
            {select_position(t("From"), bind!(app, SELECTION.query), app.result(|overview| overview.queries.clone()))}
            {select_position(t("To"), bind!(app, SELECTION.key), app.result(|overview| overview.keys.clone()))}
            {number(t("Weight at least"), bind!(app, ARRANGEMENT.least_weight), 0.0)}
        }
    };
    view! {
        <div class="row">
            {select_named(t("Sort by"), order, Order::VARIANTS)}
            {when(move || order.value.get() == Order::Weight, between)}
            {select_from(t("Label"), bind!(app, ARRANGEMENT.label), labels)}
            {number(t("Entropy at most"), bind!(app, ARRANGEMENT.most_entropy), 0.0)}
        </div>
    }
}
