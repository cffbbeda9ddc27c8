//! What only the page and the Hub download call. tests/files covers the rest through the public API.

use std::path::Path;

use super::*;
use crate::kernel::{Half, Matrix, Width, dot};
use crate::model::Batch;
use crate::nn::{Gradients, Sequences, Wiring};

fn fixture(name: &str) -> Vec<File> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name);
    let read = |path: &Path| File::new(path.file_name().unwrap().to_str().unwrap(), std::fs::read(path).unwrap());
    match std::fs::read_dir(&path) {
        Ok(entries) => entries.map(|entry| read(&entry.unwrap().path())).collect(),
        Err(_) => vec![read(&path)],
    }
}

fn two_heads() -> Options {
    Options { heads: Some(2), ..Options::default() }
}

/// Loads a folder, with `send` delivering each file. Gives the model and the names asked for.
fn download(folder: &str, send: impl Fn(&mut Loader, &[u8]) -> Result<()>) -> Result<(Checkpoint, Vec<String>)> {
    let files = fixture(folder);
    let mut loader = Loader::new(Options::default());
    let mut asked = Vec::new();
    while let Some(name) = loader.wanted() {
        match files.iter().find(|file| file.name == name) {
            Some(file) => {
                send(&mut loader, &file.bytes)?;
                loader.end()?;
            }
            None => loader.absent()?,
        }
        asked.push(name);
    }
    Ok((loader.finish()?, asked))
}

fn assert_same_as_whole(folder: &str, streamed: &Checkpoint) {
    let whole = load(&fixture(folder), &Options::default(), None).unwrap();
    assert_eq!(streamed.encoder.weights, whole.encoder.weights);
}

#[test]
fn chunks_of_any_size_give_the_same_weights() {
    for folder in ["families/bert_shards", "families/roberta_f16", "families/gpt2"] {
        for size in [1, 3, 7, 64, 1001] {
            let send = |loader: &mut Loader, bytes: &[u8]| bytes.chunks(size).try_for_each(|chunk| loader.push(chunk));
            assert_same_as_whole(folder, &download(folder, send).unwrap().0);
        }
    }
}

/// The width of each large array.
fn widths(checkpoint: &Checkpoint) -> Vec<Width> {
    let encoder = &checkpoint.encoder;
    let large = encoder.parts.layout.slots.iter().filter(|slot| slot.role.is_large());
    large.map(|slot| encoder.weights.array(slot.id).width()).collect()
}

#[test]
fn weights_of_16_bits_stay_so_and_give_the_results_of_f32() {
    for (folder, half) in [("families/roberta_f16", Half::F16), ("families/distilbert_bf16", Half::Bf16)] {
        let narrow = load(&fixture(folder), &Options::default(), None).unwrap();
        assert!(widths(&narrow).iter().all(|&width| width == Width::Half(half)));
        let saved = saved::save(&narrow.encoder, &narrow.tokenizer).unwrap();
        let wide = load(&saved, &Options::default(), None).unwrap();
        assert!(widths(&wide).iter().all(|&width| width == Width::F32));

        let input = crate::Input::ids([5, 9, 7, 11, 6, 8, 10]);
        let [narrow, wide] = [narrow, wide].map(crate::Model::from);
        let traces = [&narrow, &wide].map(|model| model.run(&input, &Default::default()).unwrap());
        assert_eq!(traces[0].output(0).unwrap(), traces[1].output(0).unwrap());
        assert_eq!(traces[0].norm_weighted(1, 0, 0).unwrap(), traces[1].norm_weighted(1, 0, 0).unwrap());
        let [narrow_flow, wide_flow] = [&narrow, &wide].map(|model| model.gradients(&input, None).unwrap());
        assert_eq!(narrow_flow, wide_flow);
    }
}

#[test]
fn a_config_that_is_wrong_about_the_width_rounds_nothing() {
    let honest = load(&fixture("families/bert_shards"), &Options::default(), None).unwrap();
    let mut files = fixture("families/bert_shards");
    let config = files.iter_mut().find(|file| file.name == "config.json").unwrap();
    config.bytes = String::from_utf8_lossy(&config.bytes).replace("float32", "bfloat16").into_bytes();
    assert_eq!(load(&files, &Options::default(), None).unwrap().encoder.weights, honest.encoder.weights);
}

#[test]
fn a_tensor_that_is_wider_than_the_rest_is_kept_whole() {
    let mut encoder = load(&fixture("families/distilbert_bf16"), &Options::default(), None).unwrap().encoder;
    let slot = |name: &str| encoder.parts.layout.slot(&format!("layers.0.attention.{name}.weight")).unwrap().clone();
    let [query, key, output] = ["query", "key", "output"].map(slot);
    let queries = encoder.weights.read(&query);
    let keys: Vec<f32> = (0..key.len()).map(|index| (index as f32).sin()).collect();
    let bytes =
        formats::safetensors::write(&[("key".into(), key.shape())], Default::default(), |_| keys.clone()).unwrap();
    let contents = formats::read_bytes("key.safetensors", &bytes).unwrap();
    plan::Target::new(key.clone()).fill(&mut encoder, &contents.tensors[0]).unwrap();
    assert_eq!((encoder.weights.read(&key), encoder.weights.read(&query)), (keys, queries));
    assert_eq!(encoder.weights.array(output.id).width(), Width::Half(Half::Bf16));
}

#[test]
fn the_limit_admits_1_2_billion_parameters_in_16_bits_and_no_more() {
    let refusal = |layers: usize| {
        let config = serde_json::json!({
            "model_type": "llama", "vocab_size": 128_256, "hidden_size": 2048, "intermediate_size": 8192,
            "num_hidden_layers": layers, "num_attention_heads": 32, "num_key_value_heads": 8,
        });
        Loader::new(Options::default()).take(&File::new("config.json", config.to_string().into_bytes())).err()
    };
    assert!(refusal(16).is_none());
    assert!(refusal(18).unwrap().to_string().contains("Even in 16 bits, this model would need 2.7 GB"));
}

#[test]
fn the_config_is_asked_for_first_and_the_weights_last() {
    let (_, asked) = download("families/bert", Loader::push).unwrap();
    assert_eq!(asked, ["config.json", "tokenizer_config.json", "tokenizer.json", "vocab.txt", "model.safetensors"]);
}

#[test]
fn older_tokenizer_files_are_asked_for_only_if_they_are_needed() {
    let (_, asked) = download("checkpoints/bert_added_tokens", Loader::push).unwrap();
    assert_eq!(asked[3..6], ["vocab.txt", "special_tokens_map.json", "added_tokens.json"]);
    let (_, asked) = download("checkpoints/roberta_ids_with_pad", Loader::push).unwrap();
    assert!(!asked.iter().any(|name| name.starts_with("vocab")), "{asked:?}");
}

#[test]
fn the_gradient_of_positions_that_skip_padding_is_the_slope_of_the_loss() {
    let start = load(&fixture("checkpoints/roberta_ids_with_pad"), &Options::default(), None).unwrap().encoder;
    let batch = Batch::of_ids(vec![1, 0, 9, 2, 0, 9, 1, 2], Sequences::full(2, 4));
    let wiring = Wiring::new(&start.config);
    let d_embeddings = Matrix::from_fn(8, start.config.d_model, |row, col| ((row * 7 + col * 3) % 5) as f32 - 2.0);
    let mut gradients = Gradients::new(&start.weights);
    let pass = start.pass(&wiring, &batch.sequences);
    start.parts.stems.backward(&batch, d_embeddings.clone(), &pass, &mut gradients);

    for name in ["tokens.positions", "tokens.padding_position"] {
        let slot = start.parts.layout.slot(name).unwrap();
        let loss_after = |cell: usize, step: f32| {
            let mut encoder = start.clone();
            let moved = start.weights.read(slot)[cell] + step;
            plan::Target::new(slot.clone()).write(&mut encoder, cell, &[moved]);
            let embeddings = encoder.parts.stems.forward(&batch, &encoder.pass(&wiring, &batch.sequences));
            dot(&embeddings.data, &d_embeddings.data)
        };
        for (cell, gradient) in gradients.0.read(slot).into_iter().enumerate() {
            let slope = (loss_after(cell, 0.01) - loss_after(cell, -0.01)) / 0.02;
            assert!((slope - gradient).abs() < 5e-3, "{name}[{cell}]: {gradient}, and not {slope}");
        }
    }
}

/// Sends the header and a little more, then the needed range with its ends moved.
fn ranged(skip: bool, late: u64, short: u64) -> Result<Checkpoint> {
    let send = |loader: &mut Loader, bytes: &[u8]| {
        let mut chunks = bytes.chunks(333);
        while loader.needed_range().is_none()
            && let Some(chunk) = chunks.next()
        {
            loader.push(chunk)?;
        }
        let Some(range) = loader.needed_range() else { return Ok(()) };
        assert!(range.end < bytes.len() as u64, "a head for question answering is not needed");
        let sent = bytes.len() - chunks.map(<[u8]>::len).sum::<usize>();
        let start = if skip { range.start + late } else { sent as u64 };
        if skip {
            loader.skip_to(start);
        }
        loader.push(&bytes[start as usize..(range.end - short) as usize])
    };
    download("families/distilbert_bf16", send).map(|(checkpoint, _)| checkpoint)
}

#[test]
fn a_range_is_enough_only_when_it_was_announced_and_is_whole() {
    assert_same_as_whole("families/distilbert_bf16", &ranged(true, 0, 0).unwrap());
    for (skip, late, short) in [(false, 0, 0), (true, 0, 1), (true, 400, 0)] {
        assert!(ranged(skip, late, short).is_err_and(|error| error.to_string().contains("cut off")));
    }
}

#[test]
fn proposed_roles_give_the_same_layers_as_known_names() {
    let unknown = fixture("own/unknown_names.safetensors");
    let known = fixture("own/legacy.pth");
    assert!(propose(&known).unwrap().unwrap().is_certain);
    assert_eq!(propose(&fixture("families/bert")), Ok(None));
    let proposal = propose(&unknown).unwrap().unwrap();
    let mut roles: Roles = proposal.tensors.into_iter().map(|tensor| (tensor.name, tensor.role)).collect();
    let guessed = load(&unknown, &two_heads(), Some(&roles)).unwrap().encoder;
    let named = load(&known, &two_heads(), None).unwrap().encoder;
    for slot in &guessed.parts.layout.slots {
        assert_eq!(guessed.weights.read(slot), named.weights.read(named.parts.layout.slot(&slot.name).unwrap()));
    }
    roles.insert("attn.k_proj.weight".into(), "query.weight".into());
    assert!(load(&unknown, &two_heads(), Some(&roles)).is_err_and(|error| error.code() == "invalid-config"));
}

#[test]
fn roles_are_guessed_for_common_names() {
    let layouts = [
        "attn.c_attn:12:4:qkv attn.c_proj:4:4:output mlp.c_fc:16:4:up mlp.c_proj:4:16:down \
         ln_1:4:1:attention_norm ln_2:4:1:feed_forward_norm",
        "self_attn.q_proj:4:4:query self_attn.k_proj:4:4:key self_attn.v_proj:4:4:value self_attn.out_proj:4:4:output \
         fc1:12:4:up fc2:4:12:down self_attn_layer_norm:4:1:attention_norm final_layer_norm:4:1:feed_forward_norm",
        "att.to_qkv:12:4:qkv att.proj:4:4:output ff.net.0:4:4:up ff.net.3:4:4:down",
    ];
    for layout in layouts {
        let mut layer = serde_json::Map::new();
        let mut expected = Roles::new();
        for module in layout.split_whitespace() {
            let [name, rows, cols, role] = module.split(':').collect::<Vec<_>>()[..] else { panic!("{module}") };
            let values = vec![vec![0; cols.parse().unwrap()]; rows.parse().unwrap()];
            layer.insert(format!("{name}.weight"), serde_json::json!(values));
            expected.insert(format!("{name}.weight"), format!("{role}.weight"));
        }
        let proposal = propose(&[File::new("mine.json", serde_json::json!([layer]).to_string())]).unwrap().unwrap();
        assert_eq!(proposal.tensors.into_iter().map(|tensor| (tensor.name, tensor.role)).collect::<Roles>(), expected);
    }
}

#[test]
fn what_a_file_cannot_say_is_listed() {
    let assumed = |name| load(&fixture(name), &two_heads(), None).unwrap().assumed.join(" ");
    assert_eq!(assumed("own/legacy.pth"), "heads norm normStyle activation eps causal positions scaleEmbedding");
    assert_eq!(assumed("own/javascript.json"), "norm normStyle activation eps causal positions");
    assert_eq!(assumed("families/bert"), "");
}

#[test]
fn tensors_that_play_no_part_are_listed() {
    let unused = |name| load(&fixture(name), &two_heads(), None).unwrap().unused;
    assert_eq!(unused("own/legacy.pth"), ["head.weight"]);
    assert!(unused("own/numpy.npz").is_empty());
}
