//! What the page is told about a trace.

use super::Clock;
use super::current::{Current, shapes};
use super::events::{Cost, Event, Grid, GridLayer, ModelInfo, Overview, Reply, VectorChecks, detach};
use super::requests::Drawing;
use crate::Model;
use crate::diagnosis::Finding;
use crate::diagnosis::Verdict;
use crate::diagnosis::{Level, Report};
use crate::error::Result;
use crate::input::Tokenizer;
use crate::input::token::{Kind, Token};
use crate::kernel::Matrix;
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

impl Overview {
    /// The one verdict on the attention, the comparison, and what went wrong in the model's training.
    pub fn verdict(&self, training: &[Finding]) -> Verdict {
        let Some(checked) = &self.checked else {
            return Verdict::without_repeating(
                &self.report,
                &self.untitled_verdict,
                self.comparison.as_ref(),
                training,
            );
        };
        let first = checked.findings.iter().find(|finding| finding.is_fault()).cloned();
        Verdict { level: checked.level, headline: checked.headline.clone(), detail: checked.verdict.clone(), first }
    }

    /// The findings behind that verdict.
    pub fn findings(&self, training: &[Finding]) -> Vec<Finding> {
        if let Some(checked) = &self.checked {
            return checked.findings.clone();
        }
        let mut findings = Vec::new();
        if let Some(Ok(comparison)) = &self.comparison {
            findings.extend_from_slice(&comparison.findings);
        }
        findings.extend_from_slice(training);
        findings.extend_from_slice(&self.report.findings);
        findings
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
    let (mut report, mut untitled_verdict) = whole.report_and_untitled_verdict();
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
            sink.insert_str(0, "position ");
        }
    }

    if let Some(file) = current.compared_file() {
        let has_planted_bug = current.traced.subject.run().is_some_and(|run| run.options.bug.is_some());
        report = with_file(report, file.report(), has_planted_bug);
        // It speaks of two runs, so it must say which has which fault.
        untitled_verdict.clone_from(&report.verdict);
    }

    let item = current.item.min(trace.items() - 1);
    let record = trace.record();
    let labelled = lender.unwrap_or(trace);
    Overview {
        grid,
        report,
        untitled_verdict,
        site: trace.kind(),
        sites: whole.parts().map(Trace::kind).collect(),
        size: size_in_words(trace),
        queries: labels(labelled.site(0).queries_of(item)),
        keys: labels(labelled.site(0).keys_of(item)),
        is_square: trace.site(0).is_square(),
        lengths: whole.record().map(|record| record.batch.sequences.lengths.clone()).unwrap_or_default(),
        model: current.traced.model.as_ref().map(ModelInfo::of),
        milliseconds: current.traced.milliseconds,
        checks: vector_checks(whole),
        ablation: whole.ablation_effect(),
        comparison: current.comparison.clone(),
        checked: current.checked.clone(),
        answer: answer(trace),
        decoded: current.traced.decoded(item),
        side: record.and_then(|record| record.batch.sequences.grid),
        bands: frames(whole).filter(|_| trace.kind() != SiteKind::Decoder).map(|frames| frames.cols),
    }
}

/// The report on an attention file, with any faults of the run that it is compared with.
fn with_file(run: Report, mut file: Report, run_first: bool) -> Report {
    let faults: Vec<Finding> = run.findings.into_iter().filter(Finding::is_fault).collect();
    file.verdict = format!("Your attention file: {}", file.verdict);
    if !faults.is_empty() {
        file.verdict += &format!(" The model's run here: {}", run.verdict);
    }
    let place = if run_first { 0 } else { file.findings.iter().filter(|finding| finding.is_fault()).count() };
    file.findings.splice(place..place, faults);
    file.level = Level::of(&file.findings);
    file.heads.clear();
    file.layers = run.layers;
    file
}

fn size_in_words(trace: &Trace) -> String {
    if trace.has_one_shape() {
        return trace.shape.to_string();
    }
    let heads = trace.sites().iter().map(|site| site.shape.heads).sum();
    format!("{} layers of different shapes, with {} in all", trace.layers(), limits::counted(heads, "head"))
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

fn answer(trace: &Trace) -> Option<Answer> {
    let record = trace.record()?;
    let can_answer = record.encoder.config.training.is_some() && !record.batch.ids.is_empty();
    can_answer.then(|| crate::train::answer(&record.encoder, &record.batch, &record.state))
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
    let record = trace.record_for("Timing")?;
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
