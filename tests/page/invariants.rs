//! What must hold whenever the page is at rest, whatever led there.

use attnscope::Attention;
use attnscope::internal::figure::export;
use attnscope::internal::worker::requests::{InputSpec, Key};
use strum::VariantArray;

use super::browser::Disk;
use super::*;

/// A problem is in sight, and in the user's words. This holds at any moment.
pub fn problems_are_in_sight(browser: &Browser) {
    let state = &browser.state;
    for (place, message) in state.problems() {
        let is_general = state.general_problems().contains(&(place, message.clone()));
        assert_ne!(is_general, state.problem_at(place).is_some(), "{place:?}: {message}");
        assert!(!has_option_name(&message) && !message.contains("The engine does not have"), "{message}");
    }
}

/// "dModel", "attention.k"
pub fn has_option_name(message: &str) -> bool {
    let unquoted: String = message.split(['“', '”']).step_by(2).collect();
    let is_camel_case = |word: &str| word.starts_with(char::is_lowercase) && word.contains(char::is_uppercase);
    unquoted.split_whitespace().any(|word| is_camel_case(word) || (word.starts_with("attention.") && word.len() > 14))
}

/// Either the picture is of what the controls say, or it is marked as old and a problem says why.
pub fn controls_are_in_effect(browser: &Browser) {
    let state = &browser.state;
    assert!(!state.is_running());
    if state.open_question().is_some() {
        return assert!(state.shown().is_none());
    }
    if !state.is_current() {
        assert!(state.is_old() && state.problems().iter().any(|(place, _)| !place.can_be_dismissed()));
        return;
    }
    assert!(!state.is_old(), "{:?}", state.problems());
    let shown = browser.shown();
    assert_eq!(Some(&browser.drawn().drawing), state.drawing().as_ref());
    assert_eq!(shown.plan.tab, state.tabs.in_view());
    let has_lesson = matches!(state.tabs.work().selection.view, View::Steps | View::Sweep);
    assert_eq!(state.lesson().is_some() && !state.awaits_lesson(), has_lesson);
    assert_eq!(shown.overview.comparison.is_some(), state.reference() != Reference::Nothing);
    let Some((run, model)) = shown.run().zip(shown.overview.model.as_ref()) else {
        return assert!(state.tabs.shows_attention_file());
    };

    let work = state.tabs.work();
    assert_eq!(model.config.causal, state.tabs.is_causal());
    if !state.tabs.patterns().is_empty() {
        assert!(state.tabs.patterns().contains(&work.masks.pattern));
        assert_eq!(model.config.attention == Attention::Full {}, work.masks.pattern == Pattern::Full);
    }
    assert_eq!((model.config.layers, model.config.heads), state.model_size());
    assert_eq!(run.options.bug, work.interventions.bug);
    assert!(state.tabs.input_kinds().contains(&state.tabs.input().kind));
    if let InputSpec::Text { text, .. } = &run.input {
        assert_eq!(*text, state.tabs.input().text);
    }
}

/// The exports are of the run that is shown.
pub fn exports_agree(browser: &mut Browser) {
    if !browser.state.is_current() || browser.drawn().problem.is_some() || browser.state.what_is_missing().is_some() {
        return;
    }
    let drawn = browser.drawn().clone();
    let selection = browser.state.tabs.work().selection.clone();
    match selection.view {
        // Where the view does not apply, neither does its export.
        View::Steps | View::Sweep if browser.state.lesson().unwrap().children.is_empty() => return,
        View::Steps => {
            let csv = browser.export(Format::Csv);
            assert_has(&csv.name, &format!("layer-{}-head-", drawn.drawing.spec().layer));
        }
        View::Sweep => assert_has(&browser.export_text(Format::Csv), selection.sweep.label()),
        _ => assert!(browser.export(Format::Csv).bytes == export::csv(&drawn.figures)),
    }
    let report = browser.export_text(Format::Markdown).replace('\\', "");
    assert_has(&report, &browser.shown().verdict().detail.replace('&', "&amp;"));
    assert_has(&report, &browser.shown().model.to_string());
    assert_has(&browser.export_text(SVG), &browser.name());
}

/// Someone else who opens the link sees the picture that is on screen, even an old one, or is told what is missing.
pub fn link_leads_here(browser: &Browser) {
    if browser.state.shown().is_none() || browser.state.offer().is_some() {
        return;
    }
    let fragment = browser.state.fragment();
    assert_eq!(browser.address(), if browser.state.tour_stop().is_some() { "tour" } else { &fragment });
    let mut other = Browser::visit(Disk::default(), &fragment, false, 1000);
    assert_eq!(other.fetched, [""; 0], "a link starts no download");
    other.act(Action::AcceptOffer);
    if browser.state.left_behind().is_empty() {
        let mut theirs = other.view();
        // After a restart of the engine, an old run's steps or sweep stay as they were.
        if !browser.state.is_current() {
            theirs.lesson = browser.lesson_text();
        }
        assert_eq!(theirs, browser.view(), "{}", browser.address());
    } else {
        assert!(other.state.problems().iter().any(|(place, _)| *place == Place::Link), "{}", browser.address());
    }
}

/// As they are stored, in JSON, which compares NaN with NaN. A zoom is left out: it ends when a run that was still due changes the map's size.
fn settings(mut tabs: Tabs) -> serde_json::Value {
    for work in [&mut tabs.build.work, &mut tabs.pretrained.work, &mut tabs.files.work] {
        work.zoom = Zoom::default();
    }
    let mut state = State::new(0, String::new());
    state.tabs = tabs;
    serde_json::to_value(state.saved()).unwrap()["tabs"].take()
}

pub fn tabs_lose_nothing(browser: &mut Browser) {
    let tabs = browser.state.tabs.clone();
    let view = browser.state.is_current().then(|| browser.view());
    browser.act(Action::Dismiss(Place::Storage));
    let mut has_told_of_loss = false;
    for &tab in Tab::VARIANTS {
        browser.act(Action::SwitchTab(tab));
        // What was lost in a reload is missed only once its tab is looked at.
        let is_file_gone = browser.state.problems().iter().any(|(place, _)| *place == Place::Storage);
        has_told_of_loss |= is_file_gone || browser.state.offer().is_some();
    }
    browser.act(Action::SwitchTab(tabs.chosen));
    let may_have_lost = browser.disk.is_full || browser.disk.was_cut_off;
    if !(may_have_lost && has_told_of_loss) {
        assert_eq!(settings(browser.state.tabs.clone()), settings(tabs));
        assert!(view.is_none_or(|view| view == browser.view()));
    }
}

/// A reload restores the view, or says what is gone.
pub fn reload_restores(browser: &mut Browser) {
    browser.act(Action::Tour(None));
    browser.act(Action::Training(TrainingAction::Replay(None)));
    let view = browser.state.is_current().then(|| browser.view());
    let is_all_kept = !browser.disk.is_full;
    browser.reload();
    assert_eq!(browser.fetched, [""; 0], "a reload starts no download");
    controls_are_in_effect(browser);
    let is_told = browser.state.offer().is_some() || !browser.state.problems().is_empty();
    if let Some(view) = view.filter(|_| is_all_kept || !is_told) {
        assert_eq!(browser.view(), view);
    }
}

/// The keys of the trained model, the pinned run's files, and the user's own files, pictures and sounds.
pub fn work_in_use(state: &State) -> Vec<Key> {
    let Tabs { build, files, .. } = &state.tabs;
    let mut keys: Vec<Key> = build.training.run.iter().map(|run| run.key).collect();
    keys.extend(files.weights.as_ref().map(|file| file.key));
    keys.extend(files.input.as_ref().map(|file| file.key));
    keys.extend(files.attention.as_ref().map(|file| file.key));
    keys.extend(files.output.as_ref().map(|file| file.key));
    keys.extend(files.undecided.as_ref().map(|file| file.key));
    keys.extend(Tab::VARIANTS.iter().filter_map(|&tab| state.tabs.work_of(tab).input.picture));
    keys
}

/// Whatever the user has had is in use, or comes back from the shelf and then loads.
pub fn work_can_be_brought_back(browser: &mut Browser, mut wanted: Vec<Key>) {
    browser.act(Action::Tour(None));
    let entries: Vec<Key> = browser.state.shelf().map(|entry| entry.id).collect();
    let mut has_filled_up = entries.len() == SHELF_ENTRIES;
    wanted.retain(|key| !work_in_use(&browser.state).contains(key));
    for id in entries {
        browser.act(Action::BringBack(id));
        has_filled_up |= browser.state.shelf().count() == SHELF_ENTRIES;
        wanted.retain(|key| !work_in_use(&browser.state).contains(key));
        problems_are_in_sight(browser);
        controls_are_in_effect(browser);
    }
    assert!(wanted.is_empty() || has_filled_up, "{wanted:?} are lost");
}

/// A tab shows nothing of another's, and a check is of the files that are on the cards.
pub fn results_are_of_what_they_name(browser: &Browser) {
    let state = &browser.state;
    assert!(state.tabs.chosen == state.tabs.in_view() || state.what_is_missing().is_some());
    if !state.is_current() || !state.tabs.shows_attention_file() {
        return;
    }
    let files = &state.tabs.files;
    assert!(browser.name().starts_with(&files.attention.as_ref().unwrap().opened.name));
    if files.weights.is_some() && files.input.is_some() && files.work.reference == Reference::File {
        assert!(browser.shown().overview.comparison.is_some(), "the maps alone pass for a check");
    }
}

/// Clearing leaves nothing of the user's in storage or in the engine.
pub fn clearing_frees_everything(browser: &mut Browser) {
    browser.send(Action::ClearStorage);
    browser.paste_link(SMALL);
    browser.settle();
    assert_eq!(browser.disk.files.len(), 0);
    // The site's own samples have the first keys.
    assert!(browser.session.keys().iter().all(|&key| key <= 2), "{:?}", browser.session.keys());
}
