//! How masks, labels and lists are read, on maps small enough to write out. tests/files/attention.rs has real files.

use serde_json::{Value, json};

use super::*;
use crate::trace::{Causal, Polarity, PolarityClue, SiteKind};

struct Read {
    sites: Vec<SavedSite>,
    remarks: Vec<Remark>,
}

impl Read {
    /// The first layer's keys: "." for a real token and "P" for padding, with a space between items.
    fn padding(&self) -> String {
        let site = &self.sites[0];
        let marks = |row: &Vec<crate::input::token::Token>| -> String {
            row.iter().map(|token| if token.is_real() { '.' } else { 'P' }).collect()
        };
        site.keys.as_ref().unwrap_or(&site.queries).iter().map(marks).collect::<Vec<_>>().join(" ")
    }

    fn mask_read(&self) -> Option<(Polarity, PolarityClue)> {
        self.remarks.iter().find_map(|remark| match remark {
            Remark::MaskRead { polarity, clue, .. } => Some((*polarity, *clue)),
            _ => None,
        })
    }

    fn left_out(&self) -> Vec<String> {
        match self.remarks.last() {
            Some(Remark::LeftOut { names }) => names.clone(),
            _ => Vec::new(),
        }
    }
}

fn try_read(files: &[(&str, Value)], options: Value) -> Result<Read> {
    let files: Vec<File> = files.iter().map(|(name, value)| File::new(*name, value.to_string())).collect();
    let contents = open_all(&formats::array_files(&files))?;
    let mut remarks = Vec::new();
    let (sites, _) = arrange(gather::gather(contents)?, serde_json::from_value(options).unwrap(), &mut remarks)?;
    Ok(Read { sites, remarks })
}

#[track_caller]
fn read(saved: Value) -> Read {
    try_read(&[("a.json", saved)], json!({})).unwrap()
}

#[track_caller]
fn refusal(saved: Value) -> String {
    let error = try_read(&[("a.json", saved)], json!({})).err().expect("it was accepted");
    assert_eq!(error.code(), "bad-file", "{error}");
    error.to_string()
}

fn table<T>(rows: usize, cols: usize, cell: impl Fn(usize, usize) -> T) -> Vec<Vec<T>> {
    (0..rows).map(|row| (0..cols).map(|col| cell(row, col)).collect()).collect()
}

/// Even weights on the keys that each query sees.
fn map(queries: usize, keys: usize, sees: impl Fn(usize, usize) -> bool) -> Vec<Vec<f32>> {
    let seen = |query| (0..keys).filter(|&key| sees(query, key)).count().max(1) as f32;
    table(queries, keys, |query, key| f32::from(sees(query, key)) / seen(query))
}

/// One layer with one head, for two items of four tokens.
fn batch() -> Value {
    json!([[[map(4, 4, |_, _| true)], [map(4, 4, |_, _| true)]]])
}

#[test]
fn padding_is_found_in_a_mask_of_any_form() {
    let is_real = |item: usize, key: usize| item == 0 || key < 3;
    let spellings = [
        (vec!["attention_mask", "attentionMask", "mask", "attn_mask", "src_mask"], json!(1), json!(0)),
        (vec!["attention_mask", "mask", "padding_mask"], json!(true), json!(false)),
        (vec!["key_padding_mask", "src_key_padding_mask", "padding", "mask", "attn_mask"], json!(false), json!(true)),
        (vec!["attention_mask", "key_padding_mask", "mask", "extended_attention_mask"], json!(-0.0), json!(-3.4e38)),
        (vec!["mask"], json!(0), json!(-1e-9)),
    ];
    for (names, real, hidden) in spellings {
        let cell = |is_real: bool| if is_real { real.clone() } else { hidden.clone() };
        let rows = |item: usize, count: usize| table(count, 4, |_, key| cell(is_real(item, key)));
        let along_queries = |item: usize, count: usize| table(4, count, |query, _| cell(is_real(item, query)));
        let shapes = [
            json!([rows(0, 1)[0], rows(1, 1)[0]]),
            json!([rows(0, 1), rows(1, 1)]),
            json!([rows(0, 4), rows(1, 4)]),
            json!([[rows(0, 1)], [rows(1, 1)]]),
            json!([[rows(0, 4)], [rows(1, 4)]]),
            json!([[along_queries(0, 1)], [along_queries(1, 1)]]),
            json!([[along_queries(0, 4)], [along_queries(1, 4)]]),
        ];
        for name in names {
            for mask in &shapes {
                let read = read(json!({ "attention": batch(), name: mask }));
                assert_eq!(read.padding(), ".... ...P", "{name}: {mask}");
                assert_eq!(read.sites[0].causal, Causal::No, "{name}: {mask}");
                let is_documented =
                    ["attention_mask", "attentionMask", "padding", "src_key_padding_mask"].contains(&name);
                assert!(is_documented || read.mask_read().is_some(), "{name}: {mask}");
            }
        }
    }
}

#[test]
fn a_mask_that_is_all_one_value_hides_nothing() {
    for name in ["attention_mask", "key_padding_mask", "mask"] {
        let read = read(json!({ "attention": batch(), "axes": "LBHQK", name: [[[[0, 0, 0, 0]]]] }));
        assert_eq!(read.padding(), ".... ....");
        assert_eq!(read.mask_read(), Some((Polarity::AllZero, PolarityClue::Form)));
    }
    assert_eq!(read(json!({ "attention": batch(), "axes": "LBHQK", "mask": [1, 1, 1, 1] })).padding(), ".... ....");
}

#[test]
fn a_mask_that_was_tiled_over_heads_still_gives_each_item_s_padding() {
    let full = map(4, 4, |_, _| true);
    let [long, short] = [3, 2].map(|length| table(4, 4, |_, key| key >= length));
    for mask in [[&long, &long, &short, &short], [&long, &short, &long, &short]] {
        let saved = json!({ "attention": [[[&full, &full], [&full, &full]]], "axes": "LBHQK", "attn_mask": mask });
        assert_eq!(read(saved).padding(), "...P ..PP");
    }
}

#[test]
fn a_triangle_in_a_mask_declares_the_maps_causal() {
    let leaking = map(4, 4, |_, _| true);
    let triangles = [
        json!(table(4, 4, |query, key| key <= query)),
        json!(table(4, 4, |query, key| key > query)),
        json!(table(4, 4, |query, key| if key > query { -1e9 } else { 0.0 })),
    ];
    for mask in triangles {
        let read = read(json!({ "attention": leaking, "attn_mask": mask, "tokens": ["a", "b", "c", "[PAD]"] }));
        assert_eq!((read.sites[0].causal, read.padding().as_str()), (Causal::Declared, "...P"), "{mask}");
    }
    let padded_triangles = [
        (table(4, 4, |query, key| key <= query && key < 3), "...P"),
        (table(4, 4, |query, key| key <= query && key > 0), "P..."),
        (table(4, 4, |query, key| query == 0 || (key <= query && key > 0)), "P..."),
    ];
    for (mask, padding) in padded_triangles {
        let read = read(json!({ "attention": leaking, "attention_mask": [[mask]] }));
        assert_eq!((read.sites[0].causal, read.padding().as_str()), (Causal::Declared, padding));
    }
}

#[test]
fn a_triangle_in_the_wrong_corner_is_not_padding() {
    let top_left = |query: usize, key: usize| key <= query;
    let read = read(json!({ "attention": map(2, 5, top_left), "attention_mask": [[table(2, 5, top_left)]] }));
    assert_eq!((read.sites[0].causal, read.padding().as_str()), (Causal::Declared, "....."));
}

#[test]
fn the_maps_never_overturn_a_mask_s_name_or_form() {
    let on_the_last = map(4, 4, |_, key| key == 3);
    let masks = [
        ("attention_mask", json!([1, 1, 1, 0])),
        ("key_padding_mask", json!([false, false, false, true])),
        ("mask", json!([true, true, true, false])),
        ("mask", json!([false, false, false, true])),
    ];
    for (name, mask) in masks {
        assert_eq!(read(json!({ "attention": on_the_last, name: mask })).padding(), "...P", "{name}: {mask}");
    }
}

#[test]
fn a_mask_s_name_yields_only_to_a_form_that_rules_it_out() {
    let with = |name: &str, mask: Value| read(json!({ "attention": batch(), "axes": "LBHQK", name: mask }));
    let as_in_transformers = with("key_padding_mask", json!([[1, 1, 1, 1], [1, 1, 1, 0]]));
    assert_eq!(as_in_transformers.padding(), ".... ...P");
    assert_eq!(as_in_transformers.mask_read(), Some((Polarity::OneIsReal, PolarityClue::Form)));
    let as_in_pytorch = with("attention_mask", json!([[0, 0, 0, 0], [0, 0, 0, 1]]));
    assert_eq!(as_in_pytorch.padding(), ".... ...P");
    assert_eq!(as_in_pytorch.mask_read(), Some((Polarity::OneIsHidden, PolarityClue::Form)));
    let later_tokens = with("attention_mask", json!([[table(4, 4, |query, key| key > query)]]));
    assert_eq!((later_tokens.padding().as_str(), later_tokens.sites[0].causal), (".... ....", Causal::Declared));

    assert_eq!(with("attention_mask", json!([[0, 0, 0, 0], [1, 1, 1, 0]])).padding(), "PPPP ...P");
    assert_eq!(with("attention_mask", json!([[0, 1, 1, 1], [0, 0, 1, 1]])).padding(), "P... PP..");
}

#[test]
fn target_tokens_make_unnamed_maps_cross_attention_or_a_decoder() {
    let with = |maps: Value, options: Value| try_read(&[("a.json", maps)], options);
    let targets = json!({ "targetTokens": ["x", "y", "z"], "padding": [false, false, true] });
    let cross = with(json!(map(3, 3, |_, key| key < 2)), targets.clone()).unwrap();
    assert_eq!((cross.sites[0].kind, cross.padding().as_str()), (SiteKind::Cross, "..P"));
    assert!(cross.sites[0].queries[0][2].text == "z" && cross.sites[0].queries[0][2].is_real());

    let decoder = with(json!(map(3, 3, |query, key| key <= query)), targets.clone()).unwrap();
    assert_eq!(decoder.sites[0].kind, SiteKind::Decoder);

    let misfit = with(json!(map(2, 3, |_, _| true)), targets.clone()).err().unwrap();
    assert!(misfit.to_string().contains("3 entries in targetTokens, and the maps have 2 queries"), "{misfit}");
    let encoder = with(json!({ "encoder_attentions": map(3, 3, |_, _| true) }), targets).err().unwrap();
    assert!(encoder.to_string().contains("nothing to label"), "{encoder}");
}

#[test]
fn padding_on_the_left_is_told_by_labels_a_full_item_or_causal_maps() {
    let full = map(5, 5, |_, key| key >= 2);
    let mask = [0, 0, 1, 1, 1];
    let by_labels = read(json!({ "attention": full, "mask": mask, "tokens": ["<pad>", "<pad>", "a", "b", "c"] }));
    assert_eq!(by_labels.padding(), "PP...");
    assert_eq!(by_labels.mask_read(), Some((Polarity::OneIsReal, PolarityClue::Labels)));

    let by_form = read(json!({ "attention": [[[full], [full]]], "mask": [mask, [1, 1, 1, 1, 1]] }));
    assert_eq!(by_form.padding(), "PP... .....");

    let causal = map(5, 5, |query, key| query < 2 || (2..=query).contains(&key));
    let by_maps = read(json!({ "attention": causal, "mask": mask }));
    assert_eq!((by_maps.padding().as_str(), by_maps.sites[0].causal), ("PP...", Causal::Noticed));
    assert_eq!(by_maps.mask_read(), Some((Polarity::OneIsReal, PolarityClue::Maps)));
}

#[test]
fn labels_give_the_padding_unless_a_mask_does() {
    let attention = map(3, 3, |_, _| true);
    for label in ["[PAD]", "<pad>", "<PAD>"] {
        let read = read(json!({ "attention": attention, "tokens": ["a", "b", label] }));
        assert_eq!(read.padding(), "..P");
        assert_eq!(read.remarks, [Remark::PaddingFromLabels { label: label.into() }]);
    }
    let with_mask =
        |mask| read(json!({ "attention": attention, "tokens": ["a", "b", "[PAD]"], "attention_mask": mask }));
    let shown = with_mask([1, 1, 1]);
    assert_eq!(shown.padding(), "...");
    assert_eq!(shown.remarks, [Remark::MaskShowsPadding { label: "[PAD]".into() }]);
    let inverted = with_mask([0, 0, 1]);
    assert_eq!(inverted.padding(), "..P");
    assert_eq!(inverted.remarks, [Remark::MaskOpposesLabels { label: "[PAD]".into() }]);
}

#[test]
fn empty_rows_are_padding_only_in_a_model_with_sinks() {
    let whole = map(4, 4, |query, key| (1..=query).contains(&key));
    let with_sink = table(4, 4, |query, key| 0.8 * whole[query][key]);
    let sunk = read(json!(with_sink));
    assert_eq!((sunk.padding().as_str(), &sunk.remarks[0]), ("P...", &Remark::PaddingFromMaps));
    assert_eq!(read(json!(whole)).padding(), "....");
}

#[test]
fn a_decoder_may_start_with_the_padding_token() {
    let tokens = ["<pad>", "a", "b"];
    assert_eq!(read(json!({ "attention": map(3, 3, |query, key| key <= query), "tokens": tokens })).padding(), "...");
    assert_eq!(read(json!({ "attention": map(3, 3, |_, key| key > 0), "tokens": tokens })).padding(), "P..");
}

#[test]
fn a_mask_for_something_else_is_left_out() {
    let attention = map(4, 4, |_, _| true);
    for (name, mask) in
        [("mask", json!([0, 1, 0, 1])), ("mask", json!([1, 0])), ("special_tokens_mask", json!([1, 0, 0, 1]))]
    {
        let read = read(json!({ "attention": attention, name: mask }));
        assert_eq!((read.padding().as_str(), read.left_out()), ("....", vec![name.to_owned()]));
    }
    assert!(refusal(json!({ "attention": attention, "attention_mask": [1, 0] })).contains("4 keys"));
}

#[test]
fn causal_maps_are_noticed_and_no_others() {
    let causal = |maps: Value| read(json!({ "attention": maps })).sites[0].causal;
    let triangle = map(5, 5, |query, key| key <= query);
    let full = map(5, 5, |_, _| true);
    assert_eq!(causal(json!(triangle)), Causal::Noticed);
    assert_eq!(causal(json!(map(2, 5, |query, key| key <= query + 3))), Causal::Noticed);
    assert_eq!(causal(json!([triangle, triangle, triangle, full])), Causal::Noticed);
    assert_eq!(causal(json!([triangle, full])), Causal::No);
    assert_eq!(causal(json!(map(5, 5, |query, key| key >= query))), Causal::No);
    assert_eq!(causal(json!(map(5, 5, |query, key| key == query))), Causal::No);
    assert_eq!(causal(json!(map(2, 5, |_, key| key < 4))), Causal::No);
    assert_eq!(causal(json!(map(1, 5, |_, _| true))), Causal::No);
    assert_eq!(read(json!({ "attention": triangle, "causal": false })).sites[0].causal, Causal::No);
}

#[test]
fn a_decoder_that_looks_ahead_or_a_causal_encoder_is_doubted() {
    let full = map(5, 5, |_, _| true);
    let triangle = map(5, 5, |query, key| key <= query);
    let swapped = read(json!({ "encoder_attentions": triangle, "decoder_attentions": full }));
    assert_eq!(swapped.remarks, [Remark::EncoderIsCausal, Remark::DecoderLooksAhead { site: SiteKind::Decoder }]);
    assert_eq!(read(json!({ "decoder_attentions": full, "causal": false })).remarks, []);

    let padded_on_the_left = map(5, 5, |query, key| query < 2 || (2..=query).contains(&key));
    assert_eq!(read(json!({ "decoder_attentions": padded_on_the_left })).remarks, []);

    let steps = [[[[full]]], [[[map(1, 6, |_, _| true)]]]];
    assert!(read(json!(steps)).remarks.contains(&Remark::DecoderLooksAhead { site: SiteKind::SelfAttention }));
}

#[test]
fn the_queries_of_a_key_cache_are_the_last_tokens() {
    let read = read(json!({ "attention": map(2, 4, |query, key| key <= query + 2), "tokens": ["a", "b", "c", "d"] }));
    let queries: Vec<&str> = read.sites[0].queries[0].iter().map(|token| token.text.as_str()).collect();
    assert_eq!(queries, ["c", "d"]);
}

#[test]
fn the_source_s_mask_stays_off_the_target() {
    let square = [[[map(3, 3, |_, key| key < 2)]]];
    let causal = [[[map(3, 3, |query, key| key <= query)]]];
    let cross = read(json!({ "cross_attentions": square, "attention_mask": [1, 1, 0], "causal": true }));
    assert_eq!((cross.sites[0].kind, cross.sites[0].causal), (SiteKind::Cross, Causal::No));
    assert_eq!(cross.padding(), "..P");
    assert!(cross.sites[0].queries[0].iter().all(|token| token.is_real()));

    let decoder = read(json!({ "decoder_attentions": causal, "attention_mask": [1, 1, 0] }));
    assert_eq!((decoder.padding().as_str(), decoder.left_out()), ("...", vec!["attention_mask".to_owned()]));

    let masks = json!({ "attention_mask": [1, 0, 0], "encoder_attention_mask": [1, 1, 0] });
    let maps = json!({ "attentions": causal, "cross_attentions": square });
    let alone = try_read(&[("maps.json", maps), ("masks.json", masks)], json!({})).unwrap();
    assert_eq!((alone.sites[0].kind, alone.padding().as_str()), (SiteKind::Decoder, ".PP"));
    assert_eq!(alone.sites[1].keys.as_ref().unwrap()[0].iter().filter(|token| token.is_real()).count(), 2);
}

#[test]
fn hooks_and_files_are_sorted_into_kinds_by_their_names() {
    let layer = json!([[map(3, 3, |_, _| true)]]);
    let kinds = |read: Read| read.sites.iter().map(|site| site.kind).collect::<Vec<_>>();
    let all = [SiteKind::SelfAttention, SiteKind::Decoder, SiteKind::Cross];
    for names in [
        ["encoder.layers.0.self_attn", "decoder.layers.0.self_attn", "decoder.layers.0.multihead_attn"],
        ["model.encoder.layers.0.self_attn", "model.decoder.layers.0.self_attn", "model.decoder.layers.0.encoder_attn"],
        ["enc_self_attns", "dec_self_attns", "dec_enc_attns"],
        ["encoder", "decoder", "cross"],
    ] {
        assert_eq!(kinds(read(json!({ names[0]: layer, names[1]: layer, names[2]: layer }))), all, "{names:?}");
    }
    let files = ["cross.json", "decoder.json", "encoder.json"].map(|name| (name, layer.clone()));
    assert_eq!(kinds(try_read(&files, json!({})).unwrap()), all);
    assert_eq!(kinds(read(json!({ "cross_encoder.attentions": layer }))), [SiteKind::SelfAttention]);
}

#[test]
fn tokens_and_masks_may_be_files_of_their_own() {
    let files = [
        ("attention.json", json!(map(3, 3, |_, _| true))),
        ("attention_mask.json", json!([[1, 1, 0]])),
        ("input_ids.json", json!([[5, 6, 0]])),
        ("tokens.json", json!(["a", "b", "c"])),
    ];
    let read = try_read(&files, json!({})).unwrap();
    assert_eq!((read.sites.len(), read.padding().as_str()), (1, "..P"));
    assert_eq!(read.sites[0].queries[0][1].text, "b");
    assert_eq!(read.left_out(), ["input_ids.json"]);
}

#[test]
fn tokens_that_number_the_batch_are_remarked_on_and_other_misfits_refused() {
    let with_tokens = |maps: Value, count: usize| try_read(&[("a.json", maps)], json!({ "tokens": vec!["a"; count] }));
    let maps = |count: usize, keys: usize| json!(vec![map(keys, keys, |_, _| true); count]);
    let swapped = with_tokens(maps(7, 2), 7).unwrap();
    assert_eq!(swapped.remarks[0], Remark::TokensNumberTheBatch { tokens: 7, keys: 2 });
    assert_eq!(swapped.sites[0].shape.items, 7);
    assert!(with_tokens(maps(7, 2), 6).is_err());
    // Twelve heads, and twelve tokens that lack [CLS] and [SEP].
    assert!(with_tokens(maps(12, 14), 12).is_err());
}

#[test]
fn whatever_stands_in_place_of_a_weight_a_row_or_a_head_is_refused_by_its_place() {
    let maps = json!({ "attention": vec![vec![map(3, 3, |_, _| true); 3]; 2] });
    let faults = [
        ("/attention/1/2/0/1", json!("n/a"), "attention[1][2][0][1]"),
        ("/attention/1/2/0/1", json!("0.5"), "attention[1][2][0][1]"),
        ("/attention/1/2/0/1", json!([0.5]), "attention[1][2][0]"),
        ("/attention/1/2/0/1", json!({ "weight": 0.5 }), "attention.1.2.0.1.weight"),
        ("/attention/1/2/0/1", json!({}), "attention[1][2][0]"),
        ("/attention/1/2/1", json!(["a", "b", "c"]), "attention[1][2][1]"),
        ("/attention/1/2/1", json!([0.5, 0.5]), "attention[1][2][1]"),
        ("/attention/1/2/1", json!([]), "attention[1][2][1]"),
        ("/attention/1/2/1", json!(null), "attention[1][2][1]"),
        ("/attention/1/2", json!(map(2, 3, |_, _| true)), "attention[1][2]"),
        ("/attention/1/2", json!(null), "attention[1][2]"),
        ("/attention/1", json!("skipped"), "attention[1]"),
    ];
    for (pointer, value, place) in faults {
        let mut faulty = maps.clone();
        *faulty.pointer_mut(pointer).unwrap() = value.clone();
        let message = refusal(faulty);
        assert!(message.contains(place), "{value}: {message}");
    }
    assert!(refusal(json!([["0.5", "0.5"], ["0.5", "0.5"]])).contains("[0] holds the text"));
    assert!(refusal(json!({ "attention": [[1]], "tokens": ["a", null] })).contains("tokens[1]"));
    assert!(refusal(json!({ "attention": [[1]], "attention_mask": [1, "0"] })).contains("attention_mask[1]"));
    // A list that is no attention may hold what it likes.
    assert_eq!(read(json!({ "attention": [[1]], "log": [1, "a", [2, 3]] })).left_out(), ["log"]);
}

#[test]
fn unnamed_lists_that_are_no_generation_are_refused() {
    let layers = |count: usize, queries: usize, keys: usize| vec![[[map(queries, keys, |_, _| true)]]; count];
    let three_kinds = [layers(2, 4, 4), layers(2, 1, 1), layers(2, 1, 4)];
    assert!(refusal(json!(three_kinds)).contains("differ in shape"));
    let two_sentences = [layers(2, 4, 4), layers(2, 5, 5)];
    assert!(refusal(json!(two_sentences)).contains("not causal"));
}

#[test]
fn arrays_with_unlike_names_are_layers_only_with_a_remark() {
    let layer = json!([map(2, 2, |_, _| true)]);
    let read = read(json!({ "before": { "attentions": layer }, "after": { "attentions": layer } }));
    let names = vec!["after.attentions".to_owned(), "before.attentions".to_owned()];
    assert!(read.remarks.contains(&Remark::TakenAsLayers { names }), "{:?}", read.remarks);
}
