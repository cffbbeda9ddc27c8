//! Picking, fetching and removing pretrained models.

use std::time::Duration;

use attnscope::internal::language::t;
use attnscope::internal::limits::readable;
use attnscope::internal::page::{Action, Download, Group, LISTED, ListedModel, Place, State};
use attnscope::internal::worker::{CachedModel, DEFAULT_ENDPOINT, HubAddress};
use leptos::ev::{MouseEvent, SubmitEvent};
use leptos::prelude::*;
use web_sys::{ReferrerPolicy, RequestInit, Response};

use crate::app::App;
use crate::browser;
use crate::widgets::{
    Binding, action_button, button, fold, hint, memo, problem, single_click_button, switch, text_box, when,
};

const TIME_TO_UNDO: Duration = Duration::from_secs(6);

/// Whatever comes and goes stands under the list, so that the list does not move under the pointer.
pub fn hub(app: App) -> impl IntoView {
    let name = RwSignal::new(String::new());
    let on_submit = move |event: SubmitEvent| {
        event.prevent_default();
        app.send(Action::ChooseModel(name.get_untracked()));
    };
    let endpoint = Binding::new(
        move || app.read(|state| state.endpoint.clone()),
        move |endpoint: String| {
            browser::remember("endpoint", &endpoint);
            app.send(Action::SetEndpoint(endpoint));
        },
    );
    let is_downloading = app.watch(|state| state.downloading().is_some());
    let outdated = app.watch(|state| state.tabs.pretrained.outdated().cloned());
    let keeping = app.watch(State::about_model_copy);
    let about = app.watch(|state| {
        let model = ListedModel::find(&state.tabs.pretrained.model.as_ref()?.address.name())?;
        Some(format!("{}: {}.", model.name, model.about))
    });
    view! {
        <p class="hint">{app.watch(|state| t!("Fetched from {host}.", host = state.hub_host()))}</p>
        <div class="models">{LISTED.iter().map(|kind| group(app, kind)).collect_view()}</div>
        <div class="stack in-sight">
            {when(move || is_downloading.get(), move || progress(app))}
            {problem(app, Place::Hub)}
            {problem(app, Place::Model)}
        </div>
        {move || about.get().map(hint)}
        {move || keeping.get().map(hint)}
        {move || outdated.get().map(|address| action_button(app, t("Download the newer one"), "", Action::OpenModel(address)))}
        <form class="row" on:submit=on_submit>{text_box(t("Hub name or address"), "owner/name", Binding::of(name))}<button>{t("Load")}</button></form>
        {text_box(t("Hub endpoint"), DEFAULT_ENDPOINT, endpoint)}
        {fold(t("Cached models"), || false, move || cached(app))}
    }
}

fn group(app: App, group: &'static Group) -> impl IntoView {
    view! {
        <div role="group" aria-label=group.kind.text()>
            <p class="hint" aria-hidden="true">{group.kind.text()}</p>
            {group.models.iter().map(|model| listed(app, model)).collect_view()}
        </div>
    }
}

fn listed(app: App, model: &'static ListedModel) -> impl IntoView {
    let is_loaded = app.watch(|state| {
        state.tabs.pretrained.model.as_ref().is_some_and(|loaded| loaded.address.name() == model.repository)
    });
    let size = app.watch(|state| match state.hub_address(model.repository) {
        Ok(address) if state.is_cached(&address) == Some(true) => t("cached").to_owned(),
        _ => format!("{} MB", model.megabytes),
    });
    let on_click = move |event: MouseEvent| {
        // On a narrow screen the verdict above the list may grow, and move another model under a double click.
        if event.detail() < 2 {
            app.send(Action::ChooseModel(model.repository.into()));
        }
    };
    view! {
        <button class="model" title=format!("{}: {}", model.repository, model.about)
            aria-pressed=move || is_loaded.get().to_string() on:click=on_click>
            <b>{model.name.text()}</b>" "<small>{size}</small>
        </button>
    }
}

fn progress(app: App) -> impl IntoView {
    let download = app.watch(|state| state.downloading().map(|choice| choice.download.clone()).unwrap_or_default());
    let name = app.watch(|state| state.downloading().map(|choice| choice.address.name()).unwrap_or_default());
    let text = move || {
        let Download { file, loaded, total, wait } = download.get();
        if let Some(seconds) = wait {
            return t!("{file} did not arrive. The next try is in {seconds} s.", file, seconds);
        }
        match total {
            _ if file.is_empty() => t("Connecting…").to_owned(),
            Some(total) => t!("{file}: {loaded} of {total}", loaded = readable(loaded), total = readable(total), file),
            None => format!("{file}: {}", readable(loaded)),
        }
    };
    let total = move || download.read().total;
    let on_cancel = move |event: MouseEvent| {
        if event.detail() < 2 {
            app.send(Action::CancelDownload);
        }
    };
    view! {
        <div class="notice stack">
            <b>{name}</b>
            <progress aria-label=t("Download") max=total value=move || total().map(|_| download.read().loaded) />
            <p class="hint">{text}</p>
            <button on:click=on_cancel>{t("Cancel")}</button>
        </div>
    }
}

fn cached(app: App) -> impl IntoView {
    // Those that wait to be removed. The timer outlives this part of the page.
    let leaving = ArcRwSignal::new(Vec::<HubAddress>::new());
    switch(app.watch(|state| state.cached_models().to_vec()), move |models| match models.is_empty() {
        true => hint(t("No model is cached.")),
        false => models.into_iter().map(|model| cached_model(app, model, leaving.clone())).collect_view().into_any(),
    })
}

fn cached_model(app: App, model: CachedModel, leaving: ArcRwSignal<Vec<HubAddress>>) -> impl IntoView {
    let CachedModel { address, bytes } = model;
    let name = address.label();
    let open = action_button(app, name.clone(), "link", Action::OpenModel(address.clone()));
    let is_leaving = memo({
        let (leaving, address) = (leaving.clone(), address.clone());
        move || leaving.read().contains(&address)
    });
    let toggle = move |is_leaving: bool| {
        let (leaving, address) = (leaving.clone(), address.clone());
        if is_leaving {
            single_click_button(t("Undo"), t!("Keep {name}", name), move || {
                leaving.write().retain(|other| *other != address)
            })
        } else {
            single_click_button(t("Remove"), t!("Remove {name}", name), move || remove_soon(app, &address, &leaving))
        }
    };
    let size = move || if is_leaving.get() { t("removed").to_owned() } else { readable(bytes) };
    view! { <div class="row"><span class="grow">{open}" "<small>{size}</small></span>{switch(is_leaving, toggle)}</div> }
}

fn remove_soon(app: App, address: &HubAddress, leaving: &ArcRwSignal<Vec<HubAddress>>) {
    let (address, leaving) = (address.clone(), leaving.clone());
    leaving.write().push(address.clone());
    let remove = move || {
        if leaving.read_untracked().contains(&address) {
            leaving.write().retain(|other| *other != address);
            app.send(Action::RemoveCached(address));
        }
    };
    set_timeout(remove, TIME_TO_UNDO);
}

/// A link never starts a download. This names the host and the size, and waits for a click.
pub fn offer(app: App) -> impl IntoView {
    switch(app.watch(|state| state.offer().cloned()), move |address| address.map(|address| offer_of(app, address)))
}

fn offer_of(app: App, address: HubAddress) -> impl IntoView {
    let listed = ListedModel::find(&address.name());
    let size = RwSignal::new(listed.map(|model| format!("{} MB", model.megabytes)));
    let name = address.name();
    let host = address.host().to_owned();
    let address = StoredValue::new(address);
    let ask_size = move || {
        let address = address.get_value();
        leptos::task::spawn_local(async move { _ = size.try_set(Some(weights_size(address).await)) });
    };
    let action = move || match size.get() {
        Some(size) => action_button(app, t!("Download {size} from {host}", size, host), "primary", Action::AcceptOffer),
        None => button(t!("Ask {host} for its size", host), "primary", ask_size),
    };
    view! {
        <section class="card banner" aria-label=t("Download offer")>
            <p class="grow">{t!("This link shows {name}, which this browser does not have yet.", name)}</p>
            <div class="row">{action}{action_button(app, t("Not now"), "quiet", Action::CancelDownload)}</div>
        </section>
    }
}

async fn weights_size(address: HubAddress) -> String {
    for file in ["model.safetensors", "pytorch_model.bin"] {
        if let Some(bytes) = content_length(&address.url(file)).await {
            return readable(bytes);
        }
    }
    t("up to 2 GB (the host gives no size)").to_owned()
}

async fn content_length(url: &str) -> Option<u64> {
    let options = RequestInit::new();
    options.set_method("HEAD");
    options.set_referrer_policy(ReferrerPolicy::NoReferrer);
    let response: Response = browser::wait(window().fetch_with_str_and_init(url, &options)).await.ok()?;
    let length = response.headers().get("content-length").ok()??;
    length.parse().ok().filter(|_| response.ok())
}
