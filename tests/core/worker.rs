//! The worker's state machine, driven by messages and a clock that the test sets.

use std::cell::Cell;

use attnscope::internal::figure::arcs::Sentences;
use attnscope::internal::figure::palette::{Colours, Scale};
use attnscope::internal::figure::{Figure, FigureSpec, MASKED, Pool};
use attnscope::internal::worker::events::{Event, Outcome, Reply};
use attnscope::internal::worker::requests::{
    Drawing, Export, InputSpec, ModelRun, ModelSource, Question, Request, RunRequest, Subject, Target,
};
use attnscope::internal::worker::{Attachment, HubAddress, Session};
use attnscope::{ImportOptions, import_attention};
use serde_json::json;

use super::*;

thread_local!(static NOW: Cell<f64> = const { Cell::new(0.0) });

fn session() -> Session {
    Session::new(|| NOW.get())
}

fn subject(source: ModelSource, input: InputSpec) -> Subject {
    let options = RunOptions::default();
    Subject::Run(Box::new(ModelRun {
        source,
        input,
        target: String::new(),
        padding: 0,
        causal: false,
        attention: None,
        options,
    }))
}

fn request(subject: Subject) -> Request {
    let target = Target { subject, site: None, item: 0, against: None };
    Request::Run(Box::new(RunRequest {
        target,
        drawing: Drawing::Heatmap(FigureSpec::of_head(0, 0)),
        training: Vec::new(),
    }))
}

/// Requests that are sent one at a time all have the id 0.
fn about_run(question: Question) -> Request {
    Request::Ask { run: 0, question }
}

fn open(key: u32) -> Request {
    Request::Open { key, kind: None }
}

fn fresh(layers: usize) -> Subject {
    subject(
        ModelSource::Fresh(options(json!({"layers": layers}))),
        InputSpec::Text { text: SENTENCE.into(), pair: String::new() },
    )
}

fn drain(session: &mut Session) -> Vec<Reply> {
    std::iter::from_fn(|| session.is_busy().then(|| session.step())).flatten().collect()
}

fn ask_with(session: &mut Session, request: Request, files: Vec<File>) -> Reply {
    session.submit(0, request, Attachment { files, ..Attachment::default() });
    drain(session).pop().unwrap()
}

fn ask(session: &mut Session, request: Request) -> Reply {
    ask_with(session, request, Vec::new())
}

fn endings(replies: &[Reply]) -> Vec<(u32, &str)> {
    let ending = |reply: &Reply| match reply.outcome {
        Outcome::Progress(_) => None,
        Outcome::Done(_) => Some((reply.id, "done")),
        Outcome::Cancelled => Some((reply.id, "cancelled")),
        Outcome::Failed { .. } => Some((reply.id, "failed")),
    };
    replies.iter().filter_map(ending).collect()
}

fn figure(session: &mut Session, spec: FigureSpec) -> Figure {
    let Reply { outcome: Outcome::Done(Event::Drawn(mut drawn)), mut arrays, .. } =
        ask(session, about_run(Question::Draw(Drawing::Heatmap(spec))))
    else {
        panic!()
    };
    Figure { cells: arrays.remove(0), ..drawn.figures.remove(0) }
}

/// A session that shows BERT's attention under these tokens.
fn showing(tokens: [&str; 10]) -> Session {
    let mut session = session();
    ask_with(&mut session, open(1), vec![fixture("attention/ok_padded.npy")]);
    let options = ImportOptions {
        tokens: Some(tokens.map(String::from).into()),
        padding: Some((0..10).map(|key| key > 6).collect()),
        ..Default::default()
    };
    ask(&mut session, request(Subject::Imported { key: 1, options }));
    session
}

#[test]
fn a_short_run_finishes_and_only_the_newest_waiting_one_follows_it() {
    let mut session = session();
    session.submit(1, request(fresh(3)), Attachment::default());
    let mut replies = session.step();
    (2..=4).for_each(|id| session.submit(id, request(fresh(id as usize + 2)), Attachment::default()));
    replies.extend(drain(&mut session));
    assert_eq!(endings(&replies), [(2, "cancelled"), (3, "cancelled"), (1, "done"), (4, "done")]);
}

#[test]
fn a_long_run_shows_its_layers_and_gives_way_to_a_new_one() {
    let mut session = session();
    session.submit(1, request(fresh(6)), Attachment::default());
    session.step();
    NOW.set(1000.0);
    assert!(matches!(&session.step()[0].outcome, Outcome::Progress(Event::Layers(grid)) if grid.layers.len() == 1));
    session.submit(2, request(fresh(1)), Attachment::default());
    assert_eq!(endings(&drain(&mut session)), [(1, "cancelled"), (2, "done")]);
}

#[test]
fn a_failure_leaves_the_last_trace_and_the_open_files() {
    let mut session = showing(["a"; 10]);
    let before = figure(&mut session, FigureSpec::of_head(0, 0));
    let failures = [
        ask(&mut session, request(fresh(0))),
        ask_with(&mut session, open(1), vec![fixture("attention/cut_short.npy")]),
    ];
    assert_eq!(endings(&failures), [(0, "failed"); 2]);
    ask(&mut session, request(Subject::Imported { key: 1, options: Default::default() }));
    assert_eq!(figure(&mut session, FigureSpec::of_head(0, 0)).cells[..7], before.cells[..7]);
}

#[test]
fn the_ranking_matches_pytorch_and_can_be_cancelled() {
    let mut session = session();
    ask_with(&mut session, open(1), vec![fixture("encoders/post_relu.safetensors"), fixture("views/vectors.npy")]);
    let source = ModelSource::Loaded { key: 1, options: options(json!({"heads": 4})), roles: None };
    ask(&mut session, request(subject(source, InputSpec::File { key: 1, tokens_first: false, lengths: vec![] })));
    let Outcome::Done(Event::Ranked { effects, .. }) = ask(&mut session, about_run(Question::Rank)).outcome else {
        panic!()
    };
    assert_close(&effects, &views::expected("effects"), 1e-5);

    session.submit(1, about_run(Question::Rank), Attachment::default());
    (0..3).for_each(|_| drop(session.step()));
    session.submit(2, Request::Cancel(1), Attachment::default());
    assert_eq!(endings(&drain(&mut session)), [(1, "cancelled"), (2, "done")]);
}

#[test]
fn figures_pool_merge_and_hide_and_say_so() {
    let mut session = showing(["[CLS]", "un", "##do", "##ne", "a", "b", "[SEP]", "[PAD]", "[PAD]", "[PAD]"]);
    let heads: Vec<Figure> = (0..5).map(|head| figure(&mut session, FigureSpec::of_head(1, head))).collect();
    assert_eq!(heads[0].row(0)[7..], [MASKED; 3]);
    let pooled =
        |session: &mut Session, pool| figure(session, FigureSpec { pool, ..FigureSpec::of_head(1, 0) }).cells[12];
    let cell = heads.iter().map(|head| head.cells[12]);
    assert_close(
        &[pooled(&mut session, Pool::LayerMean), pooled(&mut session, Pool::LayerMax)],
        &[cell.clone().sum::<f32>() / 5.0, cell.fold(0.0, f32::max)],
        1e-6,
    );

    let words =
        figure(&mut session, FigureSpec { hide_special: true, merge_pieces: true, ..FigureSpec::of_head(1, 0) });
    assert_eq!(words.keys.iter().map(|line| line.token.text.as_str()).collect::<Vec<_>>(), ["undone", "a", "b"]);
    assert_close(&words.cells[..1], &[(1..4).flat_map(|row| &heads[0].row(row)[1..4]).sum::<f32>() / 3.0], 1e-6);
    assert_eq!(words.notes.len(), 2);
}

#[test]
fn scores_saved_in_place_of_weights_are_drawn_with_their_sign() {
    let centred = |name| {
        let trace = import_attention(&[fixture(name)], &ImportOptions::default()).unwrap();
        trace.svg(0, 0).unwrap().contains("centred on 0")
    };
    assert!(centred("attention/scores_not_weights.npy") && !centred("attention/ok_causal.npy"));
}

#[test]
fn exports_keep_tokens_as_text_and_import_again_unchanged() {
    let tokens = ["<script>", "=1+1", "\"quoted\"", "a,b", "שלום", "*_[x](y)|", "&", "[PAD]", "[PAD]", "[PAD]"];
    let (mut session, spec) = (showing(tokens), FigureSpec::of_head(0, 0));
    let mut export = |export| ask(&mut session, about_run(Question::Export(Box::new(export)))).bytes;
    let text = |bytes| String::from_utf8(bytes).unwrap();
    for drawing in [Drawing::Heatmap(spec), Drawing::Arcs(spec, vec![1])] {
        let svg = text(export(Export::Svg {
            colours: Colours::Standard,
            zoom: Default::default(),
            drawing,
            scale: Scale::Fixed,
            sentences: Sentences::All,
            caption: "<script>".into(),
        }));
        assert!(
            svg.contains(">&lt;script&gt;<")
                && svg.contains(">&amp;<")
                && svg.contains(">שלום<")
                && !svg.contains("<script")
        );
    }
    assert!(
        text(export(Export::Csv(Drawing::Heatmap(spec))))
            .starts_with("\u{feff}query \\ key,<script>,'=1+1,\"\"\"quoted\"\"\",\"a,b\",שלום,")
    );
    assert!(
        text(export(Export::Markdown { about: Vec::new() }))
            .contains("&lt;script&gt; =1+1 \"quoted\" a,b שלום \\*\\_\\[x\\](y)\\| &amp;")
    );

    let import = |file| import_attention(&[file], &ImportOptions::default()).unwrap();
    let original = import(fixture("attention/ok_padded.npy"));
    let (npy, json) =
        (import(File::new("a.npy", export(Export::Npy))), import(File::new("a.json", export(Export::Json))));
    for copy in [&npy, &json] {
        assert!(original.compare(copy).unwrap().differences.iter().flatten().all(|&difference| difference == 0.0));
    }
    assert_eq!(json.tokens(), tokens);
    assert!(json.report().checked.contains(&Rule::PaddingLeak));
}

#[test]
fn hub_names_and_addresses_lead_to_the_same_files() {
    let url = |model, endpoint| HubAddress::parse(model, endpoint, None).map(|address| address.url("f"));
    for model in
        [" a/b ", "huggingface.co/a/b", "https://huggingface.co/a/b/", "https://hf.co/a/b/blob/main/config.json?x=1"]
    {
        assert_eq!(url(model, None).unwrap(), "https://huggingface.co/a/b/resolve/main/f");
    }
    assert_eq!(
        url("https://huggingface.co/a/b/tree/v2", Some("http://localhost:1/hub/")).unwrap(),
        "http://localhost:1/hub/a/b/resolve/v2/f"
    );
    for (model, endpoint) in [
        ("", None),
        ("a/../b", None),
        ("a b/c", None),
        ("a/b", Some("ftp://x")),
        ("a/b", Some("https://huggingface.co@other.example")),
    ] {
        assert_eq!(url(model, endpoint).unwrap_err().code(), "invalid-input", "{model}");
    }
}
