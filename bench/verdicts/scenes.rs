//! Correct models, and inputs for them.

use std::ops::ControlFlow;
use std::path::PathBuf;

use attnscope::{File, Input, Model, Options, Task, TrainOptions};
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

const TEXTS: &[&str] = &[
    "Hello there",
    "the dog saw the cat",
    "The animal didn't cross the street because it was too tired.",
    "A small boat drifted past the harbour wall, and the gulls followed the boat out to sea.",
    "She sold 12 shells on Monday, 12 on Tuesday, and none at all on the day of the storm.",
    "When the library closed, the students carried the books to the café and went on reading until the lights went out.",
];

/// A model with an input.
pub struct Scene {
    pub model: Model,
    pub input: Input,
    /// The input's sequences, where they are ids.
    pub ids: Option<Vec<Vec<u32>>>,
    /// Each item's real tokens, or how many to take from the end of the only item.
    pub padding: Padding,
    pub description: String,
}

pub enum Padding {
    Lengths(Vec<usize>),
    AtEnd(usize),
}

fn pick<T: Clone>(choices: &[T], random: &mut ChaCha8Rng) -> T {
    choices.choose(random).expect("there is a choice").clone()
}

fn pattern(random: &mut ChaCha8Rng) -> Value {
    let size = random.random_range(1..6);
    match random.random_range(0..10) {
        0 => json!({"kind": "local", "radius": size}),
        1 => json!({"kind": "strided", "stride": size + 1}),
        2 => json!({"kind": "global-local", "radius": size, "global": [0]}),
        3 => json!({"kind": "linformer", "k": 2 * size, "maxTokens": 64}),
        4 => json!({"kind": "lsh", "buckets": 4, "chunk": 2 * size}),
        _ => json!({"kind": "full"}),
    }
}

/// Any size, norm, start and pattern. Left out are the three settings that rightly get a warning: no positions,
/// no norm, and unit embeddings that are multiplied by √d_model.
pub fn untrained(random: &mut ChaCha8Rng) -> Model {
    let heads = pick(&[1, 2, 3, 4, 8], random);
    let width = if random.random_bool(0.02) { 512 / heads } else { pick(&[1, 2, 4, 8, 16, 32], random) };
    let d_model = (heads * width).max(2 * heads);
    let attention = pattern(random);
    let embedding = pick(&["scaled", "uniform", "unit"], random);
    let norm = pick(&["post", "pre"], random);
    let is_deepnorm = norm == "post" && random.random_bool(0.3);
    let config = json!({
        "dModel": d_model,
        "heads": heads,
        "layers": if d_model > 256 { 2 } else { random.random_range(1..7) },
        "dFf": 2 * d_model,
        "vocabSize": 256,
        "maxTokens": 64,
        "seed": random.random::<u32>(),
        "norm": norm,
        "normStyle": pick(&["standard", "annotated"], random),
        "finalNorm": random.random_bool(0.3),
        "activation": pick(&["relu", "gelu"], random),
        "positions": pick(&["sinusoidal", "learned"], random),
        "init": pick(&["torch", "xavier", "normal", "uniform"], random),
        "cloned": random.random_bool(0.2),
        "embeddingInit": embedding,
        "scaleEmbedding": embedding != "unit" && random.random_bool(0.5),
        "attentionBias": random.random_bool(0.5),
        "causal": attention["kind"] != "linformer" && random.random_bool(0.25),
        "residualScale": if is_deepnorm { "deepnorm" } else { "none" },
        "attention": attention,
    });
    Model::random(&serde_json::from_value(config).expect("valid options")).expect("a valid config")
}

/// A model for each toy task, at several stages of its training.
pub fn trained() -> Vec<Model> {
    let mut models = Vec::new();
    for task in [Task::Reverse, Task::Pointer, Task::Lookup, Task::Sort] {
        for steps in [Some(30), None] {
            let options = TrainOptions { task: Some(task), steps, ..TrainOptions::default() };
            models.push(attnscope::train(&options, |_| ControlFlow::Continue(())).expect("a recipe").model);
        }
    }
    models
}

/// The text models in tests/models.txt that are named here, and MiniLM under other masks.
pub fn pretrained() -> Vec<Model> {
    const MINILM: &str = "sentence-transformers/all-MiniLM-L6-v2";
    let cases = [
        (MINILM, json!({})),
        (MINILM, json!({"causal": true})),
        (MINILM, json!({"attention": {"kind": "local", "radius": 4}})),
        ("google/bert_uncased_L-2_H-128_A-2", json!({})),
        ("distilbert/distilbert-base-uncased", json!({})),
        ("distilbert/distilgpt2", json!({})),
        ("FacebookAI/roberta-base", json!({})),
    ];
    cases
        .into_iter()
        .map(|(repository, options)| load(repository, serde_json::from_value(options).expect("valid options")))
        .collect()
}

fn load(repository: &str, options: Options) -> Model {
    let folder = PathBuf::from(std::env::var_os("ATTNSCOPE_MODELS").expect("./dev bench sets this")).join(repository);
    let mut lines = include_str!("../../tests/models.txt").lines();
    let line = lines.find(|line| line.split(' ').nth(1) == Some(repository)).expect("a listed model");
    let read = |name: &str| File::new(name, std::fs::read(folder.join(name)).expect("a downloaded file"));
    let files: Vec<File> = line.split(' ').skip(2).map(read).collect();
    Model::load(&files, &options).expect("a supported model")
}

/// A text, or a batch of ids. About half have padding.
pub fn scene(model: &Model, random: &mut ChaCha8Rng) -> Scene {
    let config = model.config();
    let text = pick(TEXTS, random);
    let is_toy = config.vocab_size < 256;
    let text_ids =
        (!is_toy).then(|| model.run(&Input::text(text), &Default::default()).expect("a text").ids().to_vec());
    let describe = |input: String| format!("{} on {input}", serde_json::to_string(config).expect("a config"));

    if let Some(ids) = text_ids.as_ref().filter(|_| random.random_bool(0.5)) {
        let padding = pick(&[0, 0, 1, 3, 6], random);
        let input = Input::text(text).padded_to(ids.len() + padding);
        let description = describe(format!("{text:?} + {padding}"));
        return Scene { model: model.clone(), input, ids: None, padding: Padding::AtEnd(padding), description };
    }

    let toy_length = config.max_tokens.min(10);
    let longest = text_ids
        .unwrap_or_else(|| (0..toy_length).map(|_| random.random_range(0..config.vocab_size as u32 - 1)).collect());
    let mut items = vec![longest.clone()];
    for _ in 0..random.random_range(0..3) {
        let mut item = longest.clone();
        if longest.len() > 3 && random.random_bool(0.8) {
            item.drain(1..random.random_range(2..longest.len() - 1));
        }
        items.push(item);
    }
    let first = random.random_range(0..items.len());
    items.swap(0, first);
    let padding = Padding::Lengths(items.iter().map(Vec::len).collect());
    let description = describe(format!("{items:?}"));
    Scene { model: model.clone(), input: Input::batch(items.clone()), ids: Some(items), padding, description }
}
