//! Controls and small pieces that the whole page uses.

pub mod canvas;
pub mod chart;
mod controls;
mod menus;
mod messages;
mod popup;
mod terms;

pub use controls::*;
pub use menus::*;
pub use messages::*;
pub use popup::popup;
pub use terms::explained;

use std::hash::Hash;

use attnscope::internal::figure::palette::{Palette, hex};
use leptos::prelude::*;
use leptos::reactive::graph::{Observer, Subscriber};
use leptos::tachys::reactive_graph::OwnedView;
use leptos::tachys::view::keyed::keyed;

/// Leptos leaves a memo or an effect on the lists of the signals that it read, even once its part of the page is gone.
/// Called within one, this takes it off them, so that parts that come and go leave nothing behind.
fn unsubscribe_when_gone() {
    if let Some(observer) = Observer::get() {
        on_cleanup(move || observer.clear_sources(&observer));
    }
}

/// A memo for a part of the page that comes and goes.
pub fn memo<T: PartialEq + Send + Sync + 'static>(compute: impl Fn() -> T + Send + Sync + 'static) -> Memo<T> {
    boxed_memo(Box::new(compute))
}

/// This is compiled once for each type, and not for each closure.
fn boxed_memo<T: PartialEq + Send + Sync + 'static>(compute: Box<dyn Fn() -> T + Send + Sync>) -> Memo<T> {
    Memo::new(move |_| {
        unsubscribe_when_gone();
        compute()
    })
}

/// An effect that can stop early with `?` while something that it needs is not there yet.
pub fn react(effect: impl Fn() -> Option<()> + 'static) {
    boxed_react(Box::new(effect));
}

fn boxed_react(effect: Box<dyn Fn() -> Option<()>>) {
    Effect::new(move || {
        unsubscribe_when_gone();
        effect();
    });
}

/// Shows a view for each key, and keeps it for as long as its key is listed.
/// Leptos's `For` does the same, but its owner keeps a trace of every view that it ever made.
pub fn each<K: Copy + Eq + Hash + Send + 'static, V: IntoView + 'static>(
    keys: impl Fn() -> Vec<K> + Send + 'static,
    show: impl Fn(K) -> V + Send + Copy + 'static,
) -> impl IntoView {
    let owned = move |_, key| {
        let owner = Owner::default();
        (drop, OwnedView::new_with_owner(owner.with(|| show(key)), owner))
    };
    move || keyed(keys(), |&key| key, owned)
}

/// Shows `content` while `condition` holds, and builds it only then.
pub fn when<V: IntoView + 'static>(
    condition: impl Fn() -> bool + Send + Sync + 'static,
    content: impl Fn() -> V + Send + Sync + 'static,
) -> AnyView {
    when_boxed(Box::new(condition), Box::new(move || content().into_any()))
}

/// The part of [`when`] that is the same for every caller, and so is compiled once.
fn when_boxed(condition: Box<dyn Fn() -> bool + Send + Sync>, content: Box<dyn Fn() -> AnyView + Send>) -> AnyView {
    switch(boxed_memo(condition), move |holds| holds.then(&content))
}

/// Shows the view for a value, and builds it again only when the value changes.
pub fn switch<T: Value, V: IntoView + 'static>(value: Memo<T>, content: impl Fn(T) -> V + Send + 'static) -> AnyView {
    let current = move || {
        let value = value.get();
        untrack(|| content(value).into_any())
    };
    current.into_any()
}

/// A section that is folded away, and costs nothing until it is opened. It opens by itself when `wanted` turns true.
pub fn fold<V: IntoView + 'static>(
    title: &'static str,
    wanted: impl Fn() -> bool + Send + Sync + 'static,
    content: impl Fn() -> V + Send + Sync + 'static,
) -> AnyView {
    let open = RwSignal::new(false);
    let wanted = memo(wanted);
    react(move || wanted.get().then(|| open.set(true)));
    let on_toggle = move |event| open.set(event_target::<web_sys::HtmlDetailsElement>(&event).open());
    view! {
        <details class="fold" prop:open=open on:toggle=on_toggle>
            <summary>{title}</summary>
            <div class="stack">{when(move || open.get(), content)}</div>
        </details>
    }
    .into_any()
}

/// Part of the page that the opening screen leaves out. It also comes when it is `wanted`, and then stays.
pub fn extra<V: IntoView + 'static>(
    app: crate::app::App,
    wanted: impl Fn() -> bool + Send + Sync + 'static,
    content: impl Fn() -> V + Send + Sync + 'static,
) -> AnyView {
    let has_come = Memo::new(move |had_come: Option<&bool>| {
        unsubscribe_when_gone();
        wanted() || had_come == Some(&true)
    });
    when(move || has_come.get() || !app.is_plain.get(), content)
}

/// A palette from end to end, as a CSS background.
pub fn gradient(palette: &Palette) -> String {
    let stops: Vec<String> = (0..=16).map(|stop| hex(palette.at(stop as f32 / 16.0))).collect();
    format!("linear-gradient(90deg, {})", stops.join(", "))
}

/// "150k", "22.6M"
pub fn count(number: u64) -> String {
    match number as f64 {
        number @ 1e9.. => format!("{:.1}G", number / 1e9),
        number @ 1e6.. => format!("{:.1}M", number / 1e6),
        number @ 1e4.. => format!("{:.0}k", number / 1e3),
        _ => number.to_string(),
    }
}

/// Three decimals, or a power of ten where they would hide the number.
pub fn decimal(value: f32) -> String {
    match value.abs() {
        size if size == 0.0 || (1e-3..1e4).contains(&size) || !size.is_finite() => format!("{value:.3}"),
        _ => format!("{value:.1e}"),
    }
}

/// A probability: "41.2%".
pub fn percent(probability: f32) -> String {
    match 100.0 * probability {
        share if share < 0.005 => "<0.01%".to_owned(),
        share if share > 99.995 => ">99.99%".to_owned(),
        share if !(1.0..=99.0).contains(&share) => format!("{share:.2}%"),
        share => format!("{share:.1}%"),
    }
}

/// A change of probability in percentage points, short enough to stand under a thumbnail: "−12", "+0.35".
pub fn points(change: f32) -> String {
    let sign = if change < 0.0 { '−' } else { '+' };
    match 100.0 * change.abs() {
        size if !size.is_finite() => "NaN".to_owned(),
        size if size < 0.005 => "0".to_owned(),
        size @ 10.0.. => format!("{sign}{size:.0}"),
        size @ 1.0.. => format!("{sign}{size:.1}"),
        size => format!("{sign}{size:.2}"),
    }
}

pub fn duration(milliseconds: f64) -> String {
    match milliseconds {
        1000.0.. => format!("{:.1} s", milliseconds / 1000.0),
        10.0.. => format!("{milliseconds:.0} ms"),
        0.1.. => format!("{milliseconds:.1} ms"),
        _ => format!("{:.0} µs", milliseconds * 1000.0),
    }
}
