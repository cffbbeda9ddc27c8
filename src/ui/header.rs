//! The bar at the top: what the page is for, where the model comes from, sharing, and the theme.

use attnscope::internal::language::t;
use attnscope::internal::page::{Action, Tab, TourStop};
use leptos::prelude::*;
use strum::VariantArray;

use crate::app::App;
use crate::widgets::{action_button, popup, tabs};
use crate::{export, language, share, theme};

pub fn header(app: App, theme: RwSignal<String>) -> impl IntoView {
    let tab = app.binding(|state| state.tabs.chosen, Action::SwitchTab);
    view! {
        <header>
            <h1><img src="./icon.svg" alt="" />"attnscope"</h1>
            {tabs(t("Model"), tab, || Tab::VARIANTS.to_vec())}
            <p class="purpose-of-page">{t("See a Transformer's attention, and whether it is healthy.")}</p>
            <div class="actions">
                <div id="tour-button">{action_button(app, t("Tour"), "quiet", Action::Tour(Some(TourStop::Untrained)))}</div>
                {popup(t("Share"), move || share::menu(app))}
                {popup(t("Export"), move || export::menu(app))}
                {language::switch(app)}
                {theme::button(app, theme)}
            </div>
        </header>
    }
}
