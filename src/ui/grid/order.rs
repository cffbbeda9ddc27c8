//! Sorting and filtering the heads.

use attnscope::Label;
use attnscope::internal::worker::events::{Event, Outcome};
use attnscope::internal::worker::requests::Request;
use leptos::prelude::*;

use super::{HeadId, stats};
use crate::engine;
use crate::state::settings::Order;
use crate::state::{App, bind};
use crate::widgets::{Binding, number, select, select_from, when};

#[derive(Clone, Copy)]
pub struct Arrangement {
    order: RwSignal<Order>,
    label: RwSignal<Option<Label>>,
    most_entropy: RwSignal<f32>,
    least_weight: RwSignal<f32>,
    /// Each head's weight from the selected query to the selected key, fetched only while it matters.
    weights: RwSignal<Vec<f32>>,
}

impl Arrangement {
    pub fn new(app: App) -> Self {
        let (label, least_weight, weights) = Default::default();
        let arrangement = Self {
            order: RwSignal::new(Order::Position),
            label,
            most_entropy: RwSignal::new(1.0),
            least_weight,
            weights,
        };
        let cell = Memo::new(move |_| {
            let (shape, settings) = (app.shape(), app.settings.read());
            (
                app.spec().item,
                settings.query.min(shape.queries.saturating_sub(1)),
                settings.key.min(shape.keys.saturating_sub(1)),
            )
        });
        Effect::new(move || {
            if arrangement.order.get() == Order::Weight && app.shown.with(Option::is_some) {
                let (item, query, key) = cell.get();
                engine::send(&Request::Weights { item, query, key }, move |reply| {
                    if let Outcome::Done(Event::HeadValues(weights)) = reply.outcome {
                        arrangement.weights.set(weights);
                    }
                });
            }
        });
        arrangement
    }

    /// Whether every head stands at its layer and its place in it.
    pub fn is_plain(self) -> bool {
        self.order.get() == Order::Position && self.label.get().is_none() && self.most_entropy.get() >= 1.0
    }

    fn weight(self, app: App, (layer, head): HeadId) -> f32 {
        self.weights.with(|weights| weights.get(layer * app.shape().heads + head).copied()).unwrap_or(0.0)
    }

    pub fn list(self, app: App, (layers, heads): (usize, usize)) -> Vec<HeadId> {
        let all = (0..layers).flat_map(|layer| (0..heads).map(move |head| (layer, head)));
        if self.is_plain() {
            return all.collect();
        }
        let ranked = |id| {
            let stats = stats(app, id).filter(|stats| {
                self.label.get().is_none_or(|label| label == stats.label) && stats.entropy <= self.most_entropy.get()
            })?;
            let rank = match self.order.get() {
                Order::Position => 0.0,
                Order::Entropy => stats.entropy,
                Order::Label => stats.label as usize as f32 * 2.0 + stats.entropy,
                Order::Weight => -Some(self.weight(app, id)).filter(|&weight| weight >= self.least_weight.get())?,
            };
            Some((rank, id))
        };
        let mut ranked: Vec<(f32, HeadId)> = all.filter_map(ranked).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked.into_iter().map(|pair| pair.1).collect()
    }

    /// Away from its place a head needs its name, and the number that it is sorted by.
    pub fn caption(self, app: App, id @ (layer, head): HeadId) -> String {
        let number = || {
            if self.order.get() == Order::Weight {
                Some(self.weight(app, id))
            } else {
                stats(app, id).map(|stats| stats.entropy)
            }
        };
        format!("L{layer} H{head} · {:.2}", number().unwrap_or(f32::NAN))
    }

    pub fn controls(self, app: App) -> impl IntoView {
        let labels = || {
            std::iter::once((None, "Any".to_owned()))
                .chain(Label::ALL.iter().map(|&label| (Some(label), label.to_string())))
                .collect()
        };
        let tokens = app.result(|overview| overview.tokens.clone());
        let numbered = |tokens: &[String]| {
            tokens.iter().enumerate().map(|(index, text)| (index, format!("{index} {text}"))).collect()
        };
        let between = move || {
            view! {
                {select_from("From", bind!(app, query), move || numbered(&tokens.read().0))}
                {select_from("To", bind!(app, key), move || numbered(&tokens.read().1))}
                {number("Weight at least", Binding::of(self.least_weight), 0.0)}
            }
        };
        view! {
            <div class="row">
                {select("Sort by", Binding::of(self.order), Order::MENU)}
                {when(move || self.order.get() == Order::Weight, between)}
                {select_from("Label", Binding::of(self.label), labels)}
                {number("Entropy at most", Binding::of(self.most_entropy), 0.0)}
            </div>
        }
    }
}
