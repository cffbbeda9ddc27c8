//! What the page is told about a trace.

use super::events::{Cost, Grid, ModelInfo, Overview, VectorChecks};
use crate::Model;
use crate::diagnosis::Comparison;
use crate::error::Result;
use crate::input::token::{Kind, Token};
use crate::model::Media;
use crate::trace::Trace;
use crate::trace::thumbnail::Thumbnail;

/// The first `layers` layers of the grid, and their thumbnails.
pub fn grid(trace: &Trace, item: usize, layers: usize) -> (Grid, Vec<f32>) {
    let heads = (0..layers).map(|layer| trace.head_stats(layer)).collect();
    let thumbnails = (0..layers).flat_map(|layer| trace.thumbnails(layer, item)).collect();
    (Grid { shape: trace.shape, thumbnail: Thumbnail::size(trace, 0, item), heads }, thumbnails)
}

/// The overview, with the thumbnails and any spectrogram.
pub fn overview(
    trace: &Trace,
    model: Option<&Model>,
    item: usize,
    milliseconds: f64,
    comparison: Option<Result<Comparison>>,
) -> (Overview, Vec<Vec<f32>>) {
    let (mut grid, thumbnails) = grid(trace, item, trace.shape.layers);
    let mut report = trace.report();
    grid.heads = std::mem::take(&mut report.heads);
    let (record, texts) = (trace.record(), |tokens: &[Token]| tokens.iter().map(|token| token.text.clone()).collect());
    let (bands, spectrogram) = match record.and_then(|record| record.batch.media.as_ref()) {
        Some(Media::Spectrogram(frames)) => {
            let heard = trace.site(0).queries_of(0).iter().filter(|token| token.kind == Kind::Frame).count();
            (Some(frames.cols), frames.band(0..2 * heard).to_vec())
        }
        _ => (None, Vec::new()),
    };
    let trained =
        record.filter(|record| record.encoder.config.extras.training.is_some() && !record.batch.ids.is_empty());
    let overview = Overview {
        grid,
        report,
        item,
        tokens: (texts(trace.site(0).queries_of(item)), texts(trace.site(0).keys_of(item))),
        model: model.map(ModelInfo::of),
        milliseconds,
        checks: vector_checks(trace),
        ablation: trace.ablation_effect(),
        comparison: comparison.map(|result| result.map_err(|error| error.to_string())),
        answer: trained.map(|record| crate::train::answer(&record.encoder, &record.batch, &record.state)),
        side: record.and_then(|record| record.batch.sequences.grid),
        bands,
    };
    (overview, vec![thumbnails, spectrogram])
}

fn vector_checks(trace: &Trace) -> Option<VectorChecks> {
    let record = trace.record()?;
    let Some(Media::Vectors(input)) = &record.batch.media else { return None };
    let (output, sequences) = (&record.state, &record.batch.sequences);
    let cells = sequences.all_real().flat_map(|row| input.row(row).iter().zip(output.row(row)));
    let change: f64 = cells.clone().map(|(before, after)| f64::from((after - before).abs())).sum();
    Some(VectorChecks {
        shapes: [input, output].map(|matrix| [sequences.items(), matrix.rows / sequences.items(), matrix.cols]),
        finite: output.data.iter().all(|value| value.is_finite()),
        mean_change: (change / cells.count() as f64) as f32,
    })
}

pub fn cost(trace: &Trace, clock: fn() -> f64) -> Result<Cost> {
    /// Browsers round their clocks to as much as a millisecond.
    const LEAST_MILLISECONDS: f64 = 10.0;
    let (record, shape) = (trace.record_for("Timing")?, trace.shape);
    let time = |work: &dyn Fn()| {
        let (start, mut repeats) = (clock(), 0.0);
        while repeats == 0.0 || clock() - start < LEAST_MILLISECONDS {
            work();
            repeats += 1.0;
        }
        (clock() - start) / repeats
    };
    let head = || record.head(0, 0, 0);
    let sample = head();
    Ok(Cost {
        pairs: [
            (0..shape.layers).flat_map(|layer| trace.survey(layer)).map(|head| head.pairs).sum(),
            crate::limits::product(&[shape.items, shape.layers, shape.heads, shape.queries, shape.queries]),
        ],
        milliseconds: [time(&|| drop(head().forward(None))), time(&|| drop(sample.dense_twin().forward(None)))],
    })
}
