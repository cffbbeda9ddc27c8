//! Finds the file that a loader wants among those that a user dropped.

use crate::formats::extension;

/// What Hugging Face's Trainer saves beside the weights.
const NOT_WEIGHTS: [&str; 6] = ["training_args", "optimizer", "scheduler", "scaler", "rng_state", "openvino"];

/// The name without folders, in lower case.
fn base(name: &str) -> String {
    name.rsplit(['/', '\\']).next().unwrap_or(name).to_lowercase()
}

/// Undoes a browser's renaming of a second download: "config (1).json" or "config(1).json".
fn without_copy_number(name: &str) -> String {
    let parts = name.split_once('(').and_then(|(before, rest)| Some((before, rest.split_once(')')?)));
    match parts {
        Some((before, (number, after))) if number.parse::<u32>().is_ok() => format!("{}{after}", before.trim_end()),
        _ => name.to_owned(),
    }
}

/// The index of `wanted` in `names`. Of several, the one in the shallowest folder wins.
pub fn locate(wanted: &str, names: &[String]) -> Option<usize> {
    let wanted = base(wanted);
    let bases: Vec<String> = names.iter().map(|name| base(name)).collect();
    let named = |wanted: &str| {
        let matches = (0..names.len()).filter(|&index| without_copy_number(&bases[index]) == wanted);
        matches.min_by_key(|&index| (names[index].matches(['/', '\\']).count(), bases[index] != wanted))
    };
    let extensions: &[&str] = match wanted.as_str() {
        "model.safetensors" => &["safetensors"],
        "pytorch_model.bin" => &["bin", "pt", "pth", "ckpt"],
        _ => &[],
    };
    named(&wanted).or_else(|| {
        let is_weights = |name: &str| {
            let aside = name.starts_with("._") || NOT_WEIGHTS.iter().any(|start| name.starts_with(start));
            extensions.contains(&extension(name).as_str()) && !name.contains("-of-") && !aside
        };
        let mut others = (0..names.len()).filter(|&index| is_weights(&bases[index]));
        others.next().filter(|_| others.next().is_none() && named(&format!("{wanted}.index.json")).is_none())
    })
}
