//! Runs pretrained tokenizers in their own WebAssembly module, which is fetched when one is first needed.
//!
//! Fetching takes an `await` and reading a tokenizer does not, so whatever may read one calls [`fetch`] first.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use js_sys::{Function, Promise};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use super::host::reason;
use crate::error::{Error, Result};
use crate::input::pieces::{self, Split, Splitter};
use crate::language::t;
use crate::limits;

// What tokenizer/lib.rs exports.
#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    type Module;
    type Tokenizer;

    #[wasm_bindgen(method, catch)]
    fn read(this: &Module, json: &str) -> std::result::Result<Tokenizer, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn split(this: &Tokenizer, first: &str, second: Option<&str>, most: usize) -> std::result::Result<String, JsValue>;
    #[wasm_bindgen(method)]
    fn id_of(this: &Tokenizer, piece: &str) -> Option<u32>;
    #[wasm_bindgen(method)]
    fn piece_of(this: &Tokenizer, id: u32) -> Option<String>;
    #[wasm_bindgen(method, catch)]
    fn free(this: &Tokenizer) -> std::result::Result<(), JsValue>;
}

thread_local! {
    static FETCH_MODULE: RefCell<Option<Function>> = const { RefCell::new(None) };
    /// The module, or why there is none.
    static MODULE: RefCell<std::result::Result<Module, String>> = RefCell::new(Err(t("it was not asked for").to_owned()));
    /// A model can be sent between threads and a JavaScript object cannot, so a model holds a key to this map.
    static TOKENIZERS: RefCell<BTreeMap<u64, Tokenizer>> = const { RefCell::new(BTreeMap::new()) };
    static NEXT_KEY: Cell<u64> = const { Cell::new(0) };
}

/// Takes a function that resolves to the started module.
#[wasm_bindgen(js_name = useTokenizer)]
pub fn use_tokenizer(fetch_module: Function) {
    FETCH_MODULE.set(Some(fetch_module));
    pieces::HOST_READER.get_or_init(|| read);
}

/// Fetches the module, unless it is here. A failure is reported only if a tokenizer is then read.
pub async fn fetch() {
    let Some(fetch_module) = FETCH_MODULE.with_borrow(Clone::clone) else { return };
    let fetched = match fetch_module.call0(&JsValue::UNDEFINED) {
        Ok(promise) => JsFuture::from(Promise::resolve(&promise)).await,
        Err(thrown) => Err(thrown),
    };
    MODULE.set(fetched.map(JsCast::unchecked_into).map_err(|thrown| reason(&thrown)));
}

fn read(json: &str) -> Result<Box<dyn Splitter>> {
    let module = MODULE.with_borrow(Clone::clone).map_err(|cause| {
        Error::Network(t!(
            "The tokenizer's code could not be loaded ({cause}). Check the connection, and try again.",
            cause
        ))
    })?;
    // The engine keeps a copy of the text.
    limits::reserve(t("The tokenizer"), json.len() as u64, limits::FILE_BYTES)?;
    let tokenizer = module.read(json).map_err(|thrown| pieces::unreadable(reason(&thrown)))?;
    let key = NEXT_KEY.replace(NEXT_KEY.get() + 1);
    TOKENIZERS.with_borrow_mut(|tokenizers| tokenizers.insert(key, tokenizer));
    Ok(Box::new(InModule { key }))
}

struct InModule {
    key: u64,
}

impl InModule {
    fn with<T>(&self, work: impl FnOnce(&Tokenizer) -> T) -> T {
        TOKENIZERS.with_borrow(|tokenizers| work(&tokenizers[&self.key]))
    }
}

impl Splitter for InModule {
    fn split(&self, first: &str, second: Option<&str>, most: usize) -> std::result::Result<Split, String> {
        let json = self.with(|tokenizer| tokenizer.split(first, second, most)).map_err(|thrown| reason(&thrown))?;
        serde_json::from_str(&json).map_err(|error| error.to_string())
    }

    fn id_of(&self, piece: &str) -> Option<u32> {
        self.with(|tokenizer| tokenizer.id_of(piece))
    }

    fn piece_of(&self, id: u32) -> Option<String> {
        self.with(|tokenizer| tokenizer.piece_of(id))
    }
}

impl Drop for InModule {
    fn drop(&mut self) {
        if let Some(tokenizer) = TOKENIZERS.with_borrow_mut(|tokenizers| tokenizers.remove(&self.key)) {
            // One that has panicked is still borrowed, and cannot be freed.
            let _ = tokenizer.free();
        }
    }
}
