//! The My files tab: a card each for the weights, the input and the attention.

use attnscope::internal::language::{Message, msg, t};
use attnscope::internal::page::{Action, FilesTab, OpenQuestion, Place, State};
use attnscope::internal::worker::requests::FileKind;
use leptos::prelude::*;

use super::{attention, input, masks, snippets, weights};
use crate::app::App;
use crate::drop;
use crate::widgets::{action_button, file_button, fold, hint, problem, select, switch, when};

const IN_VIEW: &[(bool, Message)] = &[(false, msg("Your attention")), (true, msg("The weights' run"))];

/// Part of the tab's state.
pub fn watch<T: crate::widgets::Value>(app: App, part: impl Fn(&FilesTab) -> T + Send + Sync + 'static) -> Memo<T> {
    app.watch(move |state| part(&state.tabs.files))
}

/// The way on from a view that needs weights, where they were dropped beside the attention that is shown.
pub fn offer_weights_run(app: App) -> AnyView {
    let is_on_offer = app.watch(|state| state.tabs.shows_attention_file() && state.tabs.files.weights.is_some());
    let offer = move || {
        view! {
            <div class="row">
                <p class="grow">{t("Your weights can run here, without your code's mistakes. Break it then plants one.")}</p>
                {action_button(app, t("Show the weights' run"), "", Action::PreferModel(true))}
            </div>
        }
    };
    when(move || is_on_offer.get(), offer).into_any()
}

pub fn files(app: App) -> impl IntoView {
    let left_out = watch(app, |files| files.left_out.clone());
    let has_masks = app.watch(|state| state.tabs.has_file_masks());
    let has_both = watch(app, |files| files.weights.is_some() && files.attention.is_some());
    let in_view = app.binding(|state| state.tabs.files.prefers_model, Action::PreferModel);
    let shows_attention = app.watch(|state| state.tabs.shows_attention_file());
    view! {
        {target(app)}
        {problem(app, Place::Files)}
        {undecided(app)}
        {card(app, FileKind::Weights, weights::weights)}
        {when(move || !shows_attention.get(), move || problem(app, Place::Model))}
        {card(app, FileKind::Input, input::input)}
        {card(app, FileKind::Attention, attention::attention)}
        {when(move || shows_attention.get(), move || problem(app, Place::Model))}
        {when(move || has_masks.get(), move || masks::of_files(app))}
        {problem(app, Place::Padding)}
        {when(move || has_both.get(), move || select(t("Show"), in_view, IN_VIEW))}
        {switch(left_out, not_used)}
        {fold(t("Sample files"), || false, move || attention::samples(app))}
    }
}

fn target(app: App) -> impl IntoView {
    let is_reading = app.watch(State::is_reading_files);
    let is_empty = watch(app, |files| files.weights.is_none() && files.input.is_none() && files.attention.is_none());
    let choose = move |text, is_folder| file_button(text, "", is_folder, move |chosen| drop::open(app, chosen, None));
    // A browser tells of a folder that gave no files in the same way as of a dialog that was closed.
    let gave_nothing = RwSignal::new(false);
    let no_files = t("No files came. If you chose a folder, it is empty or holds only symbolic links, as in Hugging \
        Face's cache. A browser does not follow them: copy it with cp -rL first.");
    view! {
        <div class="target stack" on:change=move |_| gave_nothing.set(false)>
            <p>
                {t("Drop files anywhere. Nothing is uploaded.")}" "
                {move || is_empty.get().then_some(t("With all three below, the page looks for the mistake in your code."))}
            </p>
            <div class="row">
                {choose(t("Choose files"), false)}
                <div class="row" on:cancel=move |_: leptos::ev::Event| gave_nothing.set(true)>{choose(t("Choose a folder"), true)}</div>
            </div>
            {when(move || gave_nothing.get(), move || view! { <p class="hint" role="status">{no_files}</p> })}
            {snippets::snippets()}
            {when(move || is_reading.get(), || view! { <progress aria-label=t("Reading") /> })}
        </div>
    }
}

/// A question that keeps the page from running. It scrolls into sight when it comes.
pub fn question(text: &'static str, controls: impl IntoView) -> AnyView {
    let element = NodeRef::<leptos::html::Div>::new();
    element.on_load(|element| request_animation_frame(move || crate::browser::scroll_to(&element)));
    view! { <div class="notice question stack" node_ref=element><p>{text}</p>{controls}</div> }.into_any()
}

fn undecided(app: App) -> AnyView {
    let file = watch(app, |files| Some(files.undecided.as_ref()?.as_attention.clone()));
    switch(file, move |file| {
        let file = file?;
        let answer = |text, class, kind| action_button(app, text, class, Action::DecideFile(kind));
        let controls = view! {
            <p class="hint"><bdi>{file.name}</bdi>{format!(", {:?}", file.shape)}</p>
            <div class="row">
                {answer(t("Input"), "", Some(FileKind::Input))}
                {answer(t("Attention"), "", Some(FileKind::Attention))}
                {answer(t("Remove"), "quiet", None)}
            </div>
        };
        Some(question(OpenQuestion::InputOrAttention.text(), controls))
    })
}

fn name_of(files: &FilesTab, kind: FileKind) -> Option<String> {
    Some(match kind {
        FileKind::Weights => files.weights.as_ref()?.opened.name.clone(),
        FileKind::Input => files.input.as_ref()?.opened.name.clone(),
        _ => files.attention.as_ref()?.opened.name.clone(),
    })
}

/// `content` says what the file was taken for, and asks what it cannot say.
fn card(app: App, kind: FileKind, content: fn(App) -> AnyView) -> AnyView {
    let (title, wanted) = match kind {
        FileKind::Weights => (t("Weights"), t("A state_dict, a training checkpoint, or a Hugging Face folder.")),
        FileKind::Input => (t("Input"), t("The token ids or vectors that your code was given.")),
        _ => (t("Attention"), t("The maps that your code made. They are diagnosed even alone.")),
    };
    let name = watch(app, move |files| name_of(files, kind));
    let is_filled = watch(app, move |files| name_of(files, kind).is_some());
    let choose = move |text| file_button(text, "", false, move |chosen| drop::open(app, chosen, Some(kind)));
    let remove = move || {
        let label = t!("Remove the {kind}", kind = title.to_lowercase());
        view! { <button aria-label=label on:click=move |_| app.send(Action::RemoveFile(kind))>{t("Remove")}</button> }
    };
    let body = move |is_filled: bool| match is_filled {
        true => view! {
            <div class="row"><h2 class="grow">{title}</h2>{choose(t("Replace"))}{remove()}</div>
            <p class="name"><bdi>{name}</bdi></p>
            {content(app)}
        }
        .into_any(),
        false => {
            view! { <div class="row"><h2 class="grow">{title}</h2>{choose(t("Choose"))}</div>{hint(wanted)} }.into_any()
        }
    };
    view! { <section class="file stack" class:filled=is_filled aria-label=title>{switch(is_filled, body)}</section> }
        .into_any()
}

fn not_used(sentences: Vec<String>) -> Option<AnyView> {
    let is_short = sentences.len() <= 3;
    let list = move || sentences.iter().map(hint).collect_view();
    (!list().is_empty()).then(|| fold(t("Dropped, but not used"), move || is_short, list))
}
