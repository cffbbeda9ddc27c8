//! What the page is told about a trace.

use super::Clock;
use super::current::{Current, shapes};
use super::events::{Cost, Event, Grid, GridLayer, ModelInfo, Overview, Reply, VectorChecks, detach};
use super::requests::Drawing;
use crate::Model;
use crate::diagnosis::{Compared, Comparison, Examination, Grounds, Verdict};
use crate::error::Result;
use crate::input::Tokenizer;
use crate::input::token::{Kind, Token};
use crate::kernel::Matrix;
use crate::language::{count, t};
use crate::limits;
use crate::model::{DECODER_PREFIX, Media};
use crate::trace::thumbnail::Thumbnail;
use crate::trace::{SiteKind, Trace};
use crate::train::Answer;

impl ModelInfo {
    pub(super) fn of(model: &Model) -> Self {
        let layout = &model.encoder.parts.layout;
        Self {
            config: model.config().clone(),
            parameters: layout.count(|_| true),
            layer_parameters: layout.count(|slot| slot.name.trim_start_matches(DECODER_PREFIX).starts_with("layers.")),
            reads_text: !matches!(model.tokenizer, Tokenizer::Absent),
            assumed: model.assumed().to_vec(),
            unused: model.unused().to_vec(),
        }
    }
}

/// The grid with its first `finished` layers.
pub fn grid(trace: &Trace, item: usize, finished: usize) -> Grid {
    let shapes = shapes(trace);
    let mut layers = Vec::new();
    for (layer, shape) in shapes.iter().enumerate().take(finished) {
        let item = item.min(shape.items - 1);
        let (rows, columns) = Thumbnail::size(trace, layer, item);
        layers.push(GridLayer { heads: trace.head_stats(layer), rows, columns, cells: trace.thumbnails(layer, item) });
    }
    Grid { shapes, layers }
}

/// What ends a run: its overview and its first drawing.
pub fn reply(current: &Current, drawing: &Drawing) -> Reply {
    let mut overview = overview(current);
    let mut drawn = current.draw(drawing);
    let mut arrays = vec![spectrogram(&current.traced.trace)];
    arrays.extend(detach(overview.grid.arrays()));
    arrays.extend(detach(drawn.arrays()));
    Reply { arrays, ..Reply::done(current.id, Event::Ran(Box::new(overview), Box::new(drawn))) }
}

pub fn overview(current: &Current) -> Overview {
    let whole = &current.traced.trace;
    let trace = current.trace();
    let mut grid = grid(trace, current.item, trace.layers());
    let examination = Examination::of(whole);
    let verdict = verdict(current, &examination);
    let mut report = examination.report;
    if trace.kind() != whole.kind() {
        let of_site = trace.report();
        report.heads = of_site.heads;
        report.layers = of_site.layers;
    }
    // A report's heads also mark those that only the whole diagnosis finds at fault.
    let heads = std::mem::take(&mut report.heads);
    for (layer, heads) in grid.layers.iter_mut().zip(heads) {
        layer.heads = heads;
    }
    let lender = current.lender_of_labels();
    if lender.is_some() {
        // A file's sink is a position, which must not be taken for one of the ids on the axes.
        let heads = grid.layers.iter_mut().flat_map(|layer| &mut layer.heads);
        for sink in heads.filter_map(|head| head.sink.as_mut()) {
            *sink = t!("position {sink}", sink);
        }
    }

    let item = current.item.min(trace.items() - 1);
    let record = trace.record();
    let labelled = lender.unwrap_or(trace);
    Overview {
        grid,
        report,
        verdict,
        site: trace.kind(),
        sites: whole.parts().map(Trace::kind).collect(),
        size: size_in_words(trace),
        queries: labels(labelled.site(0).queries_of(item)),
        keys: labels(labelled.site(0).keys_of(item)),
        is_square: trace.site(0).is_square(),
        lengths: whole.record().map(|record| record.batch.sequences.lengths.clone()).unwrap_or_default(),
        tokens: whole.queries(),
        model: current.traced.model.as_ref().map(ModelInfo::of),
        milliseconds: current.traced.milliseconds,
        checks: vector_checks(whole),
        ablation: whole.ablation_effect(),
        comparison: current.comparison.as_ref().map(comparison),
        checked: current.checked.clone(),
        answer: answer(trace, item),
        gives_answers: whole.record().is_some_and(|record| record.encoder.task().is_ok()),
        decoded: current.traced.decoded(item),
        side: record.and_then(|record| record.batch.sequences.grid),
        bands: frames(whole).filter(|_| trace.kind() != SiteKind::Decoder).map(|frames| frames.cols),
    }
}

fn verdict(current: &Current, examination: &Examination) -> Verdict {
    let Some(checked) = current.checked.clone() else {
        return Verdict::of(Grounds {
            trace: &current.traced.trace,
            examination,
            comparison: current.comparison.as_ref(),
            file: current.compared_file(),
            training: &current.training,
        });
    };
    Verdict::of_explanation(&current.traced.trace, examination, [checked.headline, checked.verdict], checked.findings)
}

fn comparison(result: &std::result::Result<Compared, String>) -> std::result::Result<Comparison, String> {
    result.as_ref().map(|compared| compared.comparison.clone()).map_err(Clone::clone)
}

fn size_in_words(trace: &Trace) -> String {
    if trace.has_one_shape() {
        return trace.shape.to_string();
    }
    let heads = trace.sites().iter().map(|site| site.shape.heads).sum();
    t!("{layers} layers of different shapes, with {heads} in all", layers = trace.layers(), heads = count::heads(heads))
}

fn labels(tokens: &[Token]) -> Vec<String> {
    tokens.iter().map(|token| token.text.clone()).collect()
}

fn frames(trace: &Trace) -> Option<&Matrix> {
    match &trace.record()?.batch.media {
        Some(Media::Spectrogram(frames)) => Some(frames),
        _ => None,
    }
}

/// The part of a sound's spectrogram that is not the silence after it. Empty for any other input.
pub fn spectrogram(trace: &Trace) -> Vec<f32> {
    let Some(frames) = frames(trace) else { return Vec::new() };
    let heard = trace.site(0).queries_of(0).iter().filter(|token| token.kind == Kind::Frame).count();
    // The stem makes one position of two frames.
    frames.band(0..2 * heard).to_vec()
}

fn answer(trace: &Trace, item: usize) -> Option<Answer> {
    let record = trace.record()?;
    let can_answer = record.encoder.config.training.is_some() && !record.batch.ids.is_empty();
    can_answer.then(|| crate::train::answer(&record.encoder, &record.batch, &record.state, item))
}

fn vector_checks(trace: &Trace) -> Option<VectorChecks> {
    let record = trace.record()?;
    let Some(Media::Vectors(input)) = &record.batch.media else { return None };
    let output = &record.state;
    let sequences = &record.batch.sequences;
    let mut change = 0.0;
    let mut count = 0;
    for row in sequences.all_real() {
        for (before, after) in input.row(row).iter().zip(output.row(row)) {
            change += f64::from((after - before).abs());
            count += 1;
        }
    }
    let shape = |matrix: &Matrix| [sequences.items(), matrix.rows / sequences.items(), matrix.cols];
    Some(VectorChecks {
        input_shape: shape(input),
        output_shape: shape(output),
        finite: output.data.iter().all(|value| value.is_finite()),
        mean_change: (change / f64::from(count)) as f32,
    })
}

pub fn cost(trace: &Trace, clock: Clock) -> Result<Cost> {
    let record = trace.record_for(t("Timing"))?;
    let surveys = (0..trace.layers()).flat_map(|layer| trace.survey(layer));
    let pairs = surveys.map(|head| head.pairs).sum();
    let all_pairs = limits::product(&[trace.items(), trace.layers(), trace.heads(), trace.queries(), trace.queries()]);

    let head = || record.head(0, 0, 0);
    let milliseconds = time(clock, &|| drop(head().forward(None)));
    let sample = head();
    let full_milliseconds = time(clock, &|| drop(sample.dense_twin().forward(None)));
    Ok(Cost { pairs: [pairs, all_pairs], milliseconds: [milliseconds, full_milliseconds] })
}

fn time(clock: Clock, work: &dyn Fn()) -> f64 {
    /// Browsers round their clocks to as much as a millisecond.
    const LEAST_MILLISECONDS: f64 = 10.0;
    let start = clock();
    let mut repeats = 0.0;
    loop {
        work();
        repeats += 1.0;
        let elapsed = clock() - start;
        if elapsed >= LEAST_MILLISECONDS {
            return elapsed / repeats;
        }
    }
}
