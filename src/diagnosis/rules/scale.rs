//! What the scores were multiplied by, from a run's scores, Q and K.

use crate::config::Cause;
use crate::diagnosis::Rule;
use crate::diagnosis::evidence::{Evidence, Observation, Suspects};
use crate::diagnosis::layer::Layer;
use crate::kernel::dot;
use crate::trace::Trace;

pub fn find(trace: &Trace) -> Option<Observation> {
    let record = trace.record()?;
    Layer::all(trace).find_map(|layer| {
        let spec = &record.encoder.parts.blocks[layer.index].spec;
        let slope = slope(&layer)?;
        let is_near = |scale: f32| (slope / scale - 1.0).abs() < 1e-3;
        if is_near(spec.scale) {
            return None;
        }
        let suspects = suspects(is_near, &[spec.d_model], spec.head_width);
        let evidence = Evidence::ScoreSlope { slope, expected: spec.scale, head_width: spec.head_width };
        Some(Observation::new(Rule::ScoreScale, layer.index, evidence).blaming(suspects))
    })
}

/// The mistakes whose scale `is_near` accepts. Each of `widths` may be what the code calls d_model.
pub fn suspects(is_near: impl Fn(f32) -> bool, widths: &[usize], head_width: usize) -> Suspects {
    let mut causes = Vec::new();
    causes.extend(is_near(1.0).then_some(Cause::NoScale));
    causes.extend(widths.iter().any(|&width| is_near(1.0 / (width as f32).sqrt())).then_some(Cause::ScaleDModel));
    causes.extend(is_near(1.0 / head_width as f32).then_some(Cause::NoRoot));
    causes.split_first().map_or_else(Suspects::default, |(&cause, others)| Suspects::named(cause, others))
}

/// The least-squares slope of one row's scores, less any relative bias, against its q·k.
fn slope(layer: &Layer) -> Option<f32> {
    let place = layer.widest_row()?;
    let head = layer.head(place.head, place.item)?;
    let q = head.q.row(place.query);

    let mut with_scores = 0.0;
    let mut with_itself = 0.0;
    let mut largest_possible = 0.0;
    let mut squared_biases = 0.0;
    for (key, &score) in head.scores(place.query).iter().enumerate() {
        if score.is_finite() && !layer.site.hides(place.item, place.query, key) {
            let k = head.k.row(key);
            let product = f64::from(dot(q, k));
            let bias = head.bias_of(place.query).map_or(0.0, |biases| biases[key]);
            with_scores += product * f64::from(score - bias);
            with_itself += product * product;
            squared_biases += f64::from(bias * bias);
            largest_possible += f64::from(dot(q, q)) * f64::from(dot(k, k));
        }
    }
    // Where q·k all but cancels out, or is lost beside the bias, rounding decides the slope.
    let least = 1e-6 * largest_possible + 1e-4 * squared_biases;
    (with_itself > least).then(|| (with_scores / with_itself) as f32)
}
