//! The charts of the Layers and Training panels.

use super::{Shown, TrainingRun};
use crate::diagnosis::LayerStats;
use crate::figure::chart::{Axis, Chart, Series};
use crate::kernel::{larger, smaller};
use crate::language::t;
use crate::train::{GradientFlow, HeldOut, Step};

fn by_layer(title: &'static str, axis: Axis, series: Vec<Series>) -> Chart {
    Chart { title, along: t("layer"), axis, series }
}

impl Shown {
    fn series(&self, name: &str, read: fn(&LayerStats) -> Option<f32>) -> Series {
        let layers = self.overview.report.layers.iter().enumerate();
        Series::new(name, layers.filter_map(|(layer, stats)| Some((layer, read(stats)?))))
    }

    pub fn entropy_chart(&self) -> Chart {
        let extreme = |name: &str, pick: fn(f32, f32) -> f32| {
            let layers = self.grid.layers.iter();
            let extremes = layers.filter_map(|layer| layer.heads.iter().map(|head| head.entropy).reduce(pick));
            Series::new(name, extremes.enumerate())
        };
        let mean = self.series(t("mean"), |stats| stats.entropy);
        by_layer(
            t("Entropy"),
            Axis::Unit,
            vec![extreme(t("broadest head"), larger), mean, extreme(t("sharpest"), smaller)],
        )
    }

    pub fn scale_chart(&self) -> Chart {
        let attention = self.series(t("attention"), |stats| stats.attention_scale);
        let feed_forward = self.series(t("feed-forward"), |stats| stats.feed_forward_scale);
        by_layer(t("Sublayer scale"), Axis::Log, vec![attention, feed_forward])
    }

    pub fn keep_chart(&self) -> Chart {
        by_layer(t("Residual keep"), Axis::Unit, vec![self.series(t("keep"), |stats| Some(stats.keep?.max(0.0)))])
    }
}

impl GradientFlow {
    #[doc(hidden)]
    pub fn chart(&self) -> Chart {
        by_layer(t("Gradient flow"), Axis::Log, vec![Series::new(t("norm"), self.norms.iter().copied().enumerate())])
    }
}

impl TrainingRun {
    pub fn charts(&self) -> Vec<Chart> {
        let series = |name: &str, read: &dyn Fn(&Step) -> Option<f32>| {
            Series::new(name, self.history().iter().filter_map(|step| Some((step.step, read(step)?))))
        };
        let held_out =
            |name: &str, read: &dyn Fn(&HeldOut) -> Option<f32>| series(name, &|step| read(step.held_out.as_ref()?));
        let loss =
            vec![series(t("training"), &|step| Some(step.loss)), held_out(t("held-out"), &|test| Some(test.loss))];
        let accuracy = vec![
            series(t("training"), &|step| Some(step.accuracy)),
            held_out(t("held-out"), &|test| Some(test.accuracy)),
        ];
        let rate = vec![series(t("rate"), &|step| Some(step.learning_rate))];
        let entropy = |layer| held_out(&t!("layer {layer}", layer), &|test| test.entropy.get(layer).copied());
        let gradient = |layer| series(&t!("layer {layer}", layer), &|step| step.gradient_norms.get(layer).copied());

        let layers = 0..self.design.layers;
        let by_step = |title, axis, series| Chart { title, along: t("step"), axis, series };
        vec![
            by_step(t("Loss"), Axis::FromZero, loss),
            by_step(t("Accuracy"), Axis::Unit, accuracy),
            by_step(t("Learning rate"), Axis::FromZero, rate),
            by_step(t("Entropy"), Axis::Unit, layers.clone().map(entropy).collect()),
            by_step(t("Gradient norm"), Axis::Log, layers.map(gradient).collect()),
        ]
    }
}
