//! The WebAssembly module that runs pretrained tokenizers for the page and the npm package.
//! Its one caller is src/js/tokenizer.rs.

#[path = "../src/input/pieces/interface.rs"]
mod interface;
#[path = "../src/input/pieces/library.rs"]
mod library;

use interface::Splitter;
use library::Library;
use wasm_bindgen::prelude::*;

/// WebAssembly cannot catch a panic, so it is thrown to the engine, which makes an error of it.
#[wasm_bindgen(start)]
fn throw_panics() {
    std::panic::set_hook(Box::new(|panic| wasm_bindgen::throw_str(panic.payload_as_str().unwrap_or("it is damaged"))));
}

#[wasm_bindgen]
pub struct Tokenizer(Library);

/// Reads the text of a `tokenizer.json`.
#[wasm_bindgen]
pub fn read(json: &str) -> Result<Tokenizer, String> {
    Library::read(json).map(Tokenizer)
}

#[wasm_bindgen]
impl Tokenizer {
    /// A `Split`, as JSON.
    pub fn split(&self, first: &str, second: Option<String>, most: usize) -> Result<String, String> {
        let split = self.0.split(first, second.as_deref(), most)?;
        serde_json::to_string(&split).map_err(|error| error.to_string())
    }

    pub fn id_of(&self, piece: &str) -> Option<u32> {
        self.0.id_of(piece)
    }

    pub fn piece_of(&self, id: u32) -> Option<String> {
        self.0.piece_of(id)
    }
}
