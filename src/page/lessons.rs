//! What the page asks for in Steps and Sweep, and what a click in them does.

use super::bugs::needs_padding;
use super::{Design, Selection, Shown, State, View};
use crate::config::Bug;
use crate::diagnosis::catalogue;
use crate::lesson::steps::{SOFTMAX, StepsSpec};
use crate::lesson::sweep::{Axis, Point, SweepSpec};
use crate::lesson::{Choice, Lesson};
use crate::worker::requests::Drawing;

impl State {
    /// The bug that a sweep sets beside the correct model, and its layer. One that is planted comes first.
    pub fn sweep_bug(&self) -> (Bug, Option<usize>) {
        let Selection { sweep, sweep_bug, sweep_layer, .. } = self.shown_work().selection;
        let planted = self.runs.shown_link.as_ref().and_then(|link| Some((link.fields.bug?, link.fields.bug_layer)));
        let (bug, layer) = match planted {
            Some(planted) => planted,
            None => (sweep_bug.unwrap_or(sweep.usual_bug()), sweep_layer),
        };
        (bug, layer.filter(|_| catalogue::entry(bug).fits_one_layer()))
    }

    /// What the view shows of a run, if it is Steps or Sweep.
    pub(super) fn lesson_of(&self, shown: &Shown) -> Option<Lesson> {
        let selection = &self.shown_work().selection;
        if selection.view == View::Sweep {
            let (bug, bug_layer) = self.sweep_bug();
            let d_ff_follows = self.runs.shown_link.as_ref()?.design.d_ff.is_none();
            let [usual, for_masks] = shown.plan.paddings;
            let padding = [usual, if needs_padding(Some(bug)) { for_masks } else { usual }];
            return Some(Lesson::Sweep(SweepSpec { axis: selection.sweep, bug, bug_layer, d_ff_follows, padding }));
        }
        let Drawing::Query(figure, query) = self.drawing().filter(|_| selection.view == View::Steps)? else {
            return None;
        };
        let key = selection.key.min(shown.grid.shapes[figure.layer].keys - 1);
        // Links from before there were steps name none. They led to the table of scores and weights.
        let step = if selection.step.is_empty() { SOFTMAX } else { &selection.step }.to_owned();
        Some(Lesson::Steps(StepsSpec { layer: figure.layer, head: figure.head, item: figure.item, query, key, step }))
    }

    pub(super) fn choose(&mut self, choice: Choice) {
        let mut selection = self.tabs.work().selection.clone();
        match choice {
            Choice::Step(step) => selection.step = step,
            Choice::StepIn(layer, step) => selection = Selection { layer, step, ..selection },
            Choice::Site(site) => selection = Selection { site: Some(site), step: "qkv".to_owned(), ..selection },
            Choice::Head(head) => selection.head = head,
            Choice::Query(query) => selection.query = query,
            Choice::Key(key) => selection.key = key,
            Choice::Open(point) => return self.open_point(point),
        }
        self.select(selection);
    }

    /// If a bug is planted, this one takes its place.
    pub(super) fn set_sweep_bug(&mut self, bug: Bug) {
        let work = self.tabs.work_mut();
        work.selection.sweep_bug = Some(bug);
        work.selection.sweep_layer = None;
        if work.interventions.bug.is_some() {
            work.interventions.plant(Some(bug), None);
        }
    }

    fn open_point(&mut self, point: Point) {
        // The chart of an earlier tab stays in sight until the new tab's run has come.
        if !self.tabs.uses_design() {
            return;
        }
        let mut design = Design { seed: point.seed as usize, ..self.tabs.build.design.clone() };
        match point.axis {
            Axis::DModel => design.d_model = point.size,
            Axis::Heads => design.heads = point.size,
            Axis::Layers => design.layers = point.size,
        }
        self.tabs.build.set_design(design);
        // The point is the untrained model, even if one of that size has been trained.
        let is_trained = self.tabs.trained().is_some();
        if let Some(run) = &mut self.tabs.build.training.run {
            run.set_aside |= is_trained;
        }

        let work = self.tabs.work_mut();
        work.interventions.restore_heads();
        work.interventions.plant(point.is_planted.then_some(point.bug), point.bug_layer);
        // The chart must stay as it is once the bug is no longer planted.
        if point.bug != point.axis.usual_bug() || work.selection.sweep_bug.is_some() {
            work.selection.sweep_bug = Some(point.bug);
        }
        work.selection.sweep_layer = point.bug_layer;
    }
}
