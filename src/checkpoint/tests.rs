//! What only the page and the Hub download call. tests/files covers the rest through the public API.

use std::path::Path;

use super::*;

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
    let (files, mut loader, mut asked) = (fixture(folder), Loader::new(Options::default()), Vec::new());
    while let Some(name) = loader.wanted() {
        match files.iter().find(|file| file.name == name) {
            Some(file) => send(&mut loader, &file.bytes).and_then(|()| loader.end())?,
            None => loader.absent()?,
        }
        asked.push(name);
    }
    Ok((loader.finish()?, asked))
}

fn assert_same_as_whole(folder: &str, streamed: &Checkpoint) {
    assert_eq!(streamed.encoder.weights, load(&fixture(folder), &Options::default(), None).unwrap().encoder.weights);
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

#[test]
fn the_config_is_asked_for_first_and_the_weights_last() {
    let (_, asked) = download("families/bert", Loader::push).unwrap();
    assert_eq!(asked, ["config.json", "tokenizer_config.json", "tokenizer.json", "vocab.txt", "model.safetensors"]);
}

/// Sends the header and a little more, then the needed range with its ends moved.
fn ranged(skip: bool, late: u64, short: u64) -> Result<Checkpoint> {
    let send = |loader: &mut Loader, bytes: &[u8]| {
        let mut chunks = bytes.chunks(333);
        while let Some(chunk) = loader.needed_range().is_none().then(|| chunks.next()).flatten() {
            loader.push(chunk)?;
        }
        let Some(range) = loader.needed_range() else { return Ok(()) };
        assert!(range.end < bytes.len() as u64, "the task head is not needed");
        let sent = bytes.len() - chunks.map(<[u8]>::len).sum::<usize>();
        let start = if skip { range.start + late } else { sent as u64 };
        if skip {
            loader.skip_to(start);
        }
        loader.push(&bytes[start as usize..(range.end - short) as usize])
    };
    download("families/bert", send).map(|(checkpoint, _)| checkpoint)
}

#[test]
fn a_range_is_enough_only_when_it_was_announced_and_is_whole() {
    assert_same_as_whole("families/bert", &ranged(true, 0, 0).unwrap());
    for (skip, late, short) in [(false, 0, 0), (true, 0, 1), (true, 400, 0)] {
        assert!(ranged(skip, late, short).is_err_and(|error| error.to_string().contains("cut off")));
    }
}

#[test]
fn proposed_roles_give_the_same_layers_as_known_names() {
    let (unknown, known) = (fixture("own/unknown_names.safetensors"), fixture("own/legacy.pth"));
    assert_eq!(propose(&known), Ok(None));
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
        let (mut layer, mut expected) = (serde_json::Map::new(), Roles::new());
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
    assert_eq!(assumed("own/legacy.pth"), "heads norm activation eps causal positions scaleEmbedding");
    assert_eq!(assumed("own/javascript.json"), "norm activation eps causal");
    assert_eq!(assumed("families/bert"), "");
}

#[test]
fn tensors_that_play_no_part_are_listed() {
    let unused = |name| load(&fixture(name), &two_heads(), None).unwrap().unused;
    assert_eq!(unused("own/legacy.pth"), ["head.weight"]);
    assert!(unused("own/numpy.npz").is_empty());
}

#[test]
fn attention_is_told_from_weights() {
    for (folder, expected) in [("attention", true), ("own", false), ("encoders", false), ("released", false)] {
        for file in fixture(folder).iter().filter(|file| !file.name.ends_with("s.json") && !file.name.contains("-att"))
        {
            assert_eq!(holds_attention(std::slice::from_ref(file)), expected, "{}", file.name);
        }
    }
    assert!(!holds_attention(&fixture("families/gpt2")));
}

#[test]
fn written_vectors_are_read_back() {
    let (shape, values) = (vec![1, 2, 3], vec![0.5, -1.0, 2.0, 3.0, 4.0, 1e-9]);
    let file = File::new("vectors.npy", formats::write_npy(&shape, &values));
    assert_eq!(formats::read_anything(&file), Ok(()));
    assert_eq!(formats::read_vectors(&file), Ok((shape, values)));
    assert!(formats::read_vectors(&fixture("attention/healthy.npy")[0]).is_err());
}
