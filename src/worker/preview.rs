//! Answers the page's first run with none of the code that reads files, downloads or trains.
//!
//! That code is most of the engine. So a small module made of this function draws the first picture, and the engine is
//! fetched afterwards (www/worker.js).

use std::rc::Rc;

use super::Clock;
use super::current::Current;
use super::events::Reply;
use super::overview;
use super::requests::{InputSpec, RunRequest, Source};
use super::run::Traced;
use crate::Model;
use crate::config::Config;
use crate::diagnosis::catalogue;
use crate::input::{Input, prepare_text};
use crate::limits;
use crate::trace::Trace;

// The engine repeats the run, and a preview cannot be cancelled, so it takes only runs that are short.
const MOST_WEIGHTS: u64 = 2_000_000;
const MOST_TOKENS: usize = 64;

/// The reply that a session would give. `None` unless it is a short text through a small untrained model, and succeeds.
pub fn preview(id: u32, request: &RunRequest, clock: Clock) -> Option<Reply> {
    let target = &request.target;
    let run = target.subject.run()?;
    let (Source::Fresh(options), InputSpec::Text { text, pair }) = (&run.source, &run.input) else { return None };
    let config = options.over(Config::default());
    let inner_width = config.d_model.max(config.heads.saturating_mul(config.head_width));
    let width = inner_width.saturating_mul(2).saturating_add(config.d_ff);
    let layer_weights = limits::product(&[2, config.layers, config.d_model, width]);
    let weights = layer_weights.saturating_add(limits::product(&[config.vocab_size, config.d_model]));
    let silences_decoder = !run.options.ablate_decoder.is_empty() || !run.options.ablate_cross.is_empty();
    if weights > MOST_WEIGHTS || silences_decoder || target.against.is_some() {
        return None;
    }

    let mut model = Model::random(options).ok()?;
    let attention = run.attention.clone().unwrap_or(config.attention);
    model.encoder = model.encoder.masked(run.causal, attention).ok()?;
    let input = Input { extra_padding: run.padding, ..Input::text(text).with_pair(pair) };
    // `Model::start` and `Tracing` do the same, but bring the code for pictures, sound and decoders with them.
    let prepared = prepare_text(&input, &model.encoder, &model.tokenizer).ok()?;
    let wiring = catalogue::wiring_for(&run.options, model.config()).ok()?;
    let mut trace = Trace::start(&model.encoder, prepared, wiring).ok()?;
    if trace.queries() > MOST_TOKENS {
        return None;
    }
    let start = clock();
    while trace.advance_encoder() {}
    let milliseconds = clock() - start;

    let traced = Traced { milliseconds, ..Traced::new(target.subject.clone(), trace, Some(model)) };
    let current = Current::alone(id, target, Rc::new(traced));
    Some(overview::reply(&current, &request.drawing))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::{Attention, Bug};
    use crate::figure::FigureSpec;
    use crate::trace::RunOptions;
    use crate::worker::Session;
    use crate::worker::requests::{Drawing, ModelRun, Request, Subject, Target};

    fn run(options: serde_json::Value, text: &str) -> ModelRun {
        ModelRun {
            target: String::new(),
            source: Source::Fresh(serde_json::from_value(options).unwrap()),
            input: InputSpec::Text { text: text.to_owned(), pair: "and another".to_owned() },
            padding: 2,
            causal: false,
            attention: None,
            options: RunOptions::default(),
        }
    }

    fn request(run: ModelRun) -> RunRequest {
        let target = Target { subject: Subject::Run(Box::new(run)), site: None, item: 0, against: None };
        RunRequest { target, drawing: Drawing::Heatmap(FigureSpec::of_head(0, 0)) }
    }

    #[test]
    fn it_gives_the_reply_of_a_session() {
        let plain = run(json!({}), "The cat sat on the mat");
        let broken = RunOptions { bug: Some(Bug::MaskForgotten), ablate: vec![(0, 1)], ..RunOptions::default() };
        for run in [
            plain.clone(),
            run(json!({"preset": "numpy", "dModel": 32, "heads": 2, "layers": 2}), "a b a"),
            ModelRun { causal: true, attention: Some(Attention::Local { radius: 1 }), ..plain.clone() },
            ModelRun { options: broken, ..plain },
        ] {
            let request = request(run);
            let mut session = Session::new(|| 0.0);
            session.submit(7, Request::Run(Box::new(request.clone())), Default::default());
            let mut replies = Vec::new();
            while session.is_busy() {
                replies.extend(session.step());
            }
            // As text, since NaN is not equal to itself.
            assert_eq!(format!("{:?}", [preview(7, &request, || 0.0).unwrap()]), format!("{replies:?}"));
        }
    }

    #[test]
    fn it_leaves_long_runs_and_failures_to_the_engine() {
        for run in [run(json!({"dModel": 1024}), "a"), run(json!({}), &"a ".repeat(100)), run(json!({"heads": 7}), "a")]
        {
            assert!(preview(7, &request(run), || 0.0).is_none());
        }
    }
}
