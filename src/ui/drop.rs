//! Files dropped or pasted anywhere on the page.

use attnscope::internal::language::t;
use js_sys::{Array, Promise};
use leptos::ev;
use leptos::prelude::*;
use wasm_bindgen::JsCast;
use web_sys::{
    DataTransfer, DragEvent, File, FileList, FileSystemDirectoryEntry, FileSystemEntry, FileSystemFileEntry,
};

use attnscope::internal::page::{Action, FileInfo, InputKind, Origin, Place};
use attnscope::internal::worker::requests::{FileKind, Key};

use crate::app::App;
use crate::browser::{Thrown, field, wait};
use crate::host::storage;

/// A model's folder has a few dozen files. Far more means that the wrong folder was dropped.
const MOST_FILES: usize = 2000;

/// Files, each with its path within whatever was chosen.
pub type ChosenFiles = Vec<(String, File)>;

pub fn listed(files: &FileList) -> ChosenFiles {
    let path = |file: &File| {
        field(file, "webkitRelativePath").as_string().filter(|path| !path.is_empty()).unwrap_or_else(|| file.name())
    };
    (0..files.length()).filter_map(|index| files.get(index)).map(|file| (path(&file), file)).collect()
}

/// Opens a picture or a sound as the input, and anything else as the user's own weights, input or attention.
pub fn open(app: App, mut files: ChosenFiles, kind: Option<FileKind>) {
    let media_type = match &files[..] {
        [(_, file)] if kind.is_none() => file.type_(),
        _ => String::new(),
    };
    match media_type.split('/').next() {
        Some("image") => open_media(app, files, InputKind::Picture),
        Some("audio" | "video") => open_media(app, files, InputKind::Sound),
        _ => {
            files.retain(|(path, _)| !path.split('/').any(|part| part.starts_with('.')));
            let (key, origin) = hold(app, files);
            app.send(Action::AddFiles { key, origin, kind });
        }
    }
}

pub fn open_media(app: App, files: ChosenFiles, kind: InputKind) {
    let (key, origin) = hold(app, files);
    app.send(Action::AddMedia { key, origin, kind });
}

/// The browser holds the content, and the state knows it by a key.
fn hold(app: App, files: ChosenFiles) -> (Key, Origin) {
    let key = app.new_key();
    let described =
        files.iter().map(|(name, file)| FileInfo { name: name.clone(), bytes: file.size() as u64 }).collect();
    storage::hold(key, files.into_iter().map(|(_, file)| file.into()).collect());
    (key, Origin::Files(described))
}

/// Listens on the whole window, and shows where files will go while they are held over it.
pub fn overlay(app: App) -> impl IntoView {
    let depth = RwSignal::new(0);
    let has_files =
        |event: &DragEvent| event.data_transfer().is_some_and(|transfer| transfer.types().includes(&"Files".into(), 0));
    crate::browser::on_window(ev::dragenter, move |event| depth.update(|depth| *depth += i32::from(has_files(&event))));
    crate::browser::on_window(ev::dragleave, move |_| depth.update(|depth| *depth = 0.max(*depth - 1)));
    crate::browser::on_window(ev::dragover, move |event| {
        if has_files(&event) {
            event.prevent_default();
        }
    });
    crate::browser::on_window(ev::drop, move |event| {
        depth.set(0);
        if let Some(transfer) = event.data_transfer().filter(|_| has_files(&event)) {
            event.prevent_default();
            receive(app, &transfer);
        }
    });
    crate::browser::on_window(ev::paste, move |event| {
        // Word processors put a picture of the text on the clipboard beside the text itself.
        let transfer = event.unchecked_ref::<web_sys::ClipboardEvent>().clipboard_data();
        if let Some(transfer) = transfer.filter(|transfer| !transfer.types().includes(&"text/plain".into(), 0)) {
            let files = files_of(&transfer);
            if !files.is_empty() {
                open(app, files, None);
            }
        }
    });
    move || {
        (depth.get() > 0).then(|| view! { <div class="drop">{t("Drop weights, an input, attention, a picture or a sound. Nothing is uploaded.")}</div> })
    }
}

fn files_of(transfer: &DataTransfer) -> ChosenFiles {
    transfer.files().map(|files| listed(&files)).unwrap_or_default()
}

fn receive(app: App, transfer: &DataTransfer) {
    let items = transfer.items();
    let entries: Vec<FileSystemEntry> =
        (0..items.length()).filter_map(|index| items.get(index)?.webkit_get_as_entry().ok()?).collect();
    if !entries.iter().any(FileSystemEntry::is_directory) {
        return open(app, files_of(transfer), None);
    }
    leptos::task::spawn_local(async move {
        match walk(entries).await {
            Ok(files) => open(app, files, None),
            Err(_) => app.report(
                Place::Files,
                t!("That folder could not be read, or it holds over {most_files} files.", most_files = MOST_FILES),
            ),
        }
    });
}

async fn walk(mut entries: Vec<FileSystemEntry>) -> Thrown<ChosenFiles> {
    let mut files = Vec::new();
    while let Some(entry) = entries.pop() {
        if entry.name().starts_with('.') {
            continue;
        } else if files.len() + entries.len() > MOST_FILES {
            return Err(t("too many files").into());
        } else if entry.is_file() {
            let read = Promise::new(&mut |resolve, reject| {
                entry.unchecked_ref::<FileSystemFileEntry>().file_with_callback_and_callback(&resolve, &reject)
            });
            files.push((entry.full_path().trim_start_matches('/').to_owned(), wait(read).await?));
            continue;
        }
        // A reader gives its entries a hundred at a time.
        let reader = entry.unchecked_ref::<FileSystemDirectoryEntry>().create_reader();
        loop {
            let some: Array = wait(Promise::new(&mut |resolve, reject| {
                _ = reader.read_entries_with_callback_and_callback(&resolve, &reject)
            }))
            .await?;
            if some.length() == 0 {
                break;
            }
            entries.extend(some.iter().map(JsCast::unchecked_into));
        }
    }
    Ok(files)
}
