//! Picking, fetching and removing pretrained models.

use attnscope::internal::limits::readable;
use attnscope::internal::worker::{DEFAULT_ENDPOINT, HubAddress};
use leptos::prelude::*;
use web_sys::{ReferrerPolicy, RequestInit, Response};

use crate::state::hub::{Download, LIST, Listed};
use crate::state::{App, Place};
use crate::widgets::{Binding, button, fold, hint, problem, text_box, when};
use crate::{browser, engine};

pub fn hub(app: App) -> impl IntoView {
    let (hub, name) = (app.hub, RwSignal::new(String::new()));
    hub.list(app, None, || ());
    let entry = move |model: &'static Listed| {
        let loaded = move || {
            hub.loaded.with(|loaded| loaded.as_ref().is_some_and(|loaded| loaded.0.repository == model.repository))
        };
        let cached = move || hub.address(model.repository).is_ok_and(|address| hub.is_cached(&address));
        view! {
            <button class="model" title=model.repository aria-pressed=move || loaded().to_string() on:click=move |_| hub.open(app, model.repository)>
                <b>{model.name}</b>" "
                <small>{move || if cached() { "cached".to_owned() } else { format!("{} MB", model.megabytes) }}</small>" "
                <span class="hint">{model.about}</span>
            </button>
        }
    };
    let on_submit = move |event: leptos::ev::SubmitEvent| {
        event.prevent_default();
        hub.open(app, &name.get_untracked());
    };
    let host = move || hub.address("any").map_or("the Hub".to_owned(), |address| address.host().to_owned());
    view! {
        {when(move || hub.download.with(Option::is_some), move || progress(app))}
        {problem(app, Place::Hub)}
        {problem(app, Place::Model)}
        <p class="hint">"Fetched from "{host}", and kept in this browser."</p>
        <div class="models">{LIST.iter().map(entry).collect_view()}</div>
        <form class="row" on:submit=on_submit>{text_box("Hub name or address", "owner/name", Binding::of(name))}<button>"Load"</button></form>
        {text_box("Hub endpoint", DEFAULT_ENDPOINT, Binding::of(hub.endpoint))}
        {fold("Cached models", || false, move || cached(app))}
    }
}

fn progress(app: App) -> impl IntoView {
    let part = move |read: fn(&Download) -> Option<u64>| app.hub.download.with(|download| read(download.as_ref()?));
    let text = move || {
        app.hub.download.get().map(|Download { file, loaded, total, .. }| match total {
            _ if file.is_empty() => "Connecting…".to_owned(),
            Some(total) => format!("{file}: {} of {}", readable(loaded), readable(total)),
            None => format!("{file}: {}", readable(loaded)),
        })
    };
    view! {
        <div class="notice stack">
            <progress aria-label="Download" max=move || part(|download| download.total) value=move || part(|download| download.total.map(|_| download.loaded)) />
            <p class="hint">{text}</p>
            {button("Cancel", "", move || app.hub.download.get_untracked().iter().for_each(|download| engine::cancel(download.id)))}
        </div>
    }
}

fn cached(app: App) -> impl IntoView {
    let entry = move |(prefix, size): (String, u64)| {
        let name = HubAddress::parse(&prefix, None, None).map_or_else(|_| prefix.clone(), |address| address.repository);
        let label = format!("Remove {name}");
        view! {
            <div class="row">
                <span class="grow">{name}" "<small>{readable(size)}</small></span>
                <button aria-label=label on:click=move |_| app.hub.list(app, Some(prefix.clone()), || ())>"Remove"</button>
            </div>
        }
    };
    move || match app.hub.cached.get() {
        models if models.is_empty() => hint("No model is cached."),
        models => models.into_iter().map(entry).collect_view().into_any(),
    }
}

/// A link never starts a download. This names the host and the size, and waits for a click.
pub fn offer(app: App) -> impl IntoView {
    move || {
        let address = app.hub.offered.get()?;
        let listed = LIST.iter().find(|model| model.repository == address.repository);
        let size = RwSignal::new(listed.map(|model| format!("{} MB", model.megabytes)));
        let (name, address) = (address.repository.clone(), StoredValue::new(address));
        let host = move || address.with_value(|address| address.host().to_owned());
        let ask_size = move || {
            leptos::task::spawn_local(async move { _ = size.try_set(Some(weights_size(address.get_value()).await)) })
        };
        let action = move || match size.get() {
            Some(size) => button(format!("Download {size} from {}", host()), "primary", move || {
                app.hub.fetch(app, address.get_value())
            }),
            None => button(format!("Ask {} for its size", host()), "primary", ask_size),
        };
        Some(view! {
            <section class="card banner" aria-label="Download offer">
                <p class="grow">"This link shows "<b>{name}</b>", which this browser does not have yet."</p>
                <div class="row">{action}{button("Not now", "quiet", move || app.hub.offered.set(None))}</div>
            </section>
        })
    }
}

async fn weights_size(address: HubAddress) -> String {
    let options = RequestInit::new();
    options.set_method("HEAD");
    options.set_referrer_policy(ReferrerPolicy::NoReferrer);
    for file in ["model.safetensors", "pytorch_model.bin"] {
        let response = browser::wait::<Response>(window().fetch_with_str_and_init(&address.url(file), &options))
            .await
            .ok()
            .filter(Response::ok);
        if let Some(bytes) = response.and_then(|response| response.headers().get("content-length").ok()??.parse().ok())
        {
            return readable(bytes);
        }
    }
    "up to 2 GB (the host gives no size)".to_owned()
}
