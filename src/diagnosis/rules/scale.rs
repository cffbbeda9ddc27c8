//! What the scores were multiplied by, from a run's scores, Q and K.

use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Rule;
use crate::diagnosis::layer::Layer;
use crate::diagnosis::observation::{Observation, ScoreScale};
use crate::trace::view::{RunView, TraceView};

pub fn find(trace: TraceView, run: RunView) -> Option<Evidence> {
    let config = run.config();
    Layer::all(trace).find_map(|layer| {
        let scale = ScoreScale {
            factor: slope(&layer)?,
            expected: config.score_scale(),
            precision: 1e-3,
            head_width: config.head_width(),
            model_widths: [config.d_model; 2],
        };
        let is_wrong = !scale.is(scale.expected);
        is_wrong.then(|| Evidence::measured(Rule::ScoreScale, layer.index, Observation::ScoreScale(scale)))
    })
}

/// The least-squares slope of one row's scores, less any relative bias, against its q·k.
fn slope(layer: &Layer) -> Option<f32> {
    let place = layer.widest_row()?;
    let head = layer.head(place.head, place.item)?;

    let mut with_scores = 0.0;
    let mut with_itself = 0.0;
    let mut largest_possible = 0.0;
    let mut squared_biases = 0.0;
    for (key, &score) in head.scores(place.query).iter().enumerate() {
        if score.is_finite() && !layer.site.hides(place.item, place.query, key) {
            let product = f64::from(head.product(place.query, key));
            let bias = head.bias(place.query, key);
            with_scores += product * f64::from(score - bias);
            with_itself += product * product;
            squared_biases += f64::from(bias * bias);
            largest_possible += f64::from(head.largest_product(place.query, key)).powi(2);
        }
    }
    // Where q·k all but cancels out, or is lost beside the bias, rounding decides the slope.
    let least = 1e-6 * largest_possible + 1e-4 * squared_biases;
    (with_itself > least).then(|| (with_scores / with_itself) as f32)
}
