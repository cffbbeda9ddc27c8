//! Feeds one reader, named by FUZZ_READER, through to the diagnosis and to a run. Any error is fine; a panic is not.
#![no_main]

use std::io::{Cursor, Write};
use std::sync::LazyLock;

use attnscope::internal::{checkpoint, formats, import};
use attnscope::{File, ImportOptions, Input, Model, Options, RunOptions, import_attention};

static READER: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_READER").expect("tools/fuzz.sh sets it"));

/// A valid archive around a pickle, since mutations of a whole one rarely get past its checksums.
fn archive(pickle: &[u8]) -> zip::result::ZipResult<Vec<u8>> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in [("a/data.pkl", pickle), ("a/data/0", &[62; 4096]), ("a/data/1", &[0; 256])] {
        writer.start_file(name, zip::write::SimpleFileOptions::default())?;
        writer.write_all(bytes)?;
    }
    Ok(writer.finish()?.into_inner())
}

fn run(model: attnscope::Result<Model>) {
    let Ok(model) = model else { return };
    let width = model.config().d_model;
    for input in [Input::ids([0, 1]), Input::text("a b"), Input::vectors(vec![0.5; 2 * width], [1, 2, width])] {
        let _ = model.run(&input, &RunOptions::default()).map(|trace| trace.report());
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let files = match READER.as_str() {
        "pickle" => [File::new("a.pt", archive(bytes).expect("it goes to memory"))],
        // The streaming reader, which only a checkpoint with a config reaches.
        "checkpoint" => {
            let config = include_bytes!("../tests/fixtures/families/bert/config.json").to_vec();
            let files = [File::new("config.json", config), File::new("model.safetensors", bytes.to_vec())];
            return run(Model::load(&files, &Options::default()));
        }
        extension => [File::new(format!("a.{extension}"), bytes.to_vec())],
    };
    if formats::read_anything(&files[0]).is_ok() {
        let _ = import_attention(&files, &ImportOptions::default()).map(|trace| (trace.report(), trace.svg(0, 0)));
        let _ = (checkpoint::propose(&files), import::classify(&files[..]));
        run(Model::load(&files, &Options { heads: Some(1), ..Options::default() }));
    }
});
