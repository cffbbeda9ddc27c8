//! Asks for the run that the controls describe, and shows the newest that has come back.

use std::collections::HashMap;
use std::sync::Arc;

use strum::VariantArray;

use super::link::Link;
use super::outbox::Purpose;
use super::plan::Refusal;
use super::{
    CheckProgress, ModelName, Pin, Place, Plan, ReadAs, Reference, Selection, Shown, State, Tab, Workspace, Zoom,
};
use crate::input::Image;
use crate::language::t;
use crate::trace::SiteKind;
use crate::worker::events::{Drawn, Event, Grid, Outcome, Overview, Reply, attach};
use crate::worker::requests::{FileKind, Key, ModelSource, Request, RunRequest, Subject};

/// What was true of a run when it was asked for. The controls may say anything by the time that it comes back.
struct SentRun {
    plan: Plan,
    link: Link,
    picture: Option<Arc<Image>>,
}

#[derive(Default)]
pub struct Runs {
    shown: Option<Arc<Shown>>,
    /// The settings that gave the run that is shown.
    pub shown_link: Option<Link>,
    /// The runs that are under way.
    sent: HashMap<u32, SentRun>,
    /// The request for what the controls describe now, and its plan.
    latest: Option<(u32, Plan)>,
    /// The layers that a long run has finished.
    partial: Option<(u32, Arc<Grid>)>,
    /// How far the check has come that a run waits for.
    check: Option<(u32, CheckProgress)>,
    /// Whether the next run waits for a file or an example.
    waiting: bool,
    /// Why the controls describe no run.
    refusal: Option<Refusal>,
    /// Why the engine refused a tab's last run. It stays until another has an answer.
    failure: Option<(Tab, Refusal)>,
    /// Whether files have just been dropped, so that their check may choose the maps to open on.
    pub awaits_first_check: bool,
    /// Whether a model has just been opened, so that its cross-attention may choose the head to open on.
    pub awaits_first_cross: bool,
    /// The sample picture or sound, if it could not be fetched.
    pub missing_sample: Option<Key>,
    /// A pin of a model in training, whose weights are being saved.
    pub pin_in_making: Option<Pin>,
}

impl Runs {
    pub fn forget_requests(&mut self) {
        self.sent.clear();
        self.latest = None;
        self.pin_in_making = None;
    }

    /// The same controls then give a new run, whose words are new too.
    pub fn ask_again(&mut self) {
        self.latest = None;
    }

    pub fn clear_shown(&mut self) {
        self.shown = None;
        self.shown_link = None;
    }
}

impl State {
    /// The newest run that succeeded.
    pub fn shown(&self) -> Option<&Arc<Shown>> {
        self.runs.shown.as_ref()
    }

    /// The workspace of the run that is shown. After a change of tab it is the last tab's, until the new run comes.
    pub fn shown_work(&self) -> &Workspace {
        self.shown().map_or(self.tabs.work(), |shown| self.tabs.work_of(shown.plan.tab))
    }

    /// The grid of the run that is shown, or as much of a long one as is finished.
    pub fn grid(&self) -> Option<&Arc<Grid>> {
        match &self.runs.partial {
            Some((id, grid)) if self.runs.sent.contains_key(id) => Some(grid),
            _ => Some(&self.shown()?.grid),
        }
    }

    /// How far the check of the user's code has come, while the run that the controls describe waits for it.
    pub fn check_progress(&self) -> Option<&CheckProgress> {
        let (id, progress) = self.runs.check.as_ref()?;
        let is_latest = self.runs.latest.as_ref().is_some_and(|(latest, _)| latest == id);
        (is_latest && self.runs.sent.contains_key(id)).then_some(progress)
    }

    /// Whether the run that the controls describe is still to come.
    pub fn is_running(&self) -> bool {
        self.runs.waiting || self.runs.latest.as_ref().is_some_and(|(id, _)| self.runs.sent.contains_key(id))
    }

    /// Whether the run that is shown is the one that the controls describe.
    pub fn is_current(&self) -> bool {
        self.runs.latest.as_ref().zip(self.shown()).is_some_and(|((_, plan), shown)| *plan == shown.plan)
    }

    /// Whether to mark the picture as out of date. While it follows a training run, it is always a step behind.
    pub fn is_old(&self) -> bool {
        let follows_training = self.is_training()
            && self.tabs.trained().is_some()
            && self.shown().is_some_and(|shown| matches!(shown.plan.model, ModelName::Trained { .. }));
        let awaits_model = self.tabs.chosen == Tab::Pretrained && self.downloading().is_some();
        self.run_problem().is_some() || awaits_model || !(self.is_current() || follows_training)
    }

    pub(super) fn run_problem(&self) -> Option<&Refusal> {
        let failure = self.runs.failure.as_ref().filter(|(tab, _)| *tab == self.tabs.in_view());
        self.runs.refusal.as_ref().or(failure.map(|(_, refusal)| refusal))
    }

    pub(super) fn sync_run(&mut self) {
        self.runs.waiting = false;
        self.runs.refusal = None;
        if self.open_question().is_some() {
            self.runs.failure = None;
            return self.abandon_runs();
        }
        let plan = match self.plan() {
            Ok(plan) => plan,
            Err(refusal) if self.give_up_link(&refusal.1) => return self.sync_run(),
            Err(refusal) => {
                if self.check_progress().is_some() {
                    self.abandon_runs();
                }
                self.runs.latest = None;
                self.runs.refusal = Some(refusal);
                return;
            }
        };
        if self.runs.latest.as_ref().is_none_or(|(_, latest)| *latest != plan) {
            self.runs.latest = None;
            let is_ready = self.require_all(&plan);
            if self.plan().as_ref() != Ok(&plan) {
                // Something that it needed turned out to be gone.
                return self.sync_run();
            }
            self.runs.waiting = !is_ready;
            if is_ready {
                self.send_run(plan);
            }
        }
        if self.is_current() {
            // The link also has settings that do not change the run, such as those of a pattern that is not in use.
            let mut link = self.link_of(self.tabs.in_view());
            // Its selection follows only once that is drawn.
            if let Some(earlier) = self.runs.shown_link.take() {
                link.selection = earlier.selection;
            }
            self.runs.shown_link = Some(link);
        }
    }

    fn abandon_runs(&mut self) {
        self.outbox.withdraw(|purpose| purpose == Purpose::Run);
        self.runs.sent.clear();
        self.runs.latest = None;
    }

    /// Whether a run can be sent now.
    fn require_all(&mut self, plan: &Plan) -> bool {
        let mut is_ready = true;
        for key in plan.keys() {
            is_ready &= self.require(key);
        }
        let awaits_example =
            self.outbox.any_pending(|purpose| matches!(purpose, Purpose::Example(tab, _) if tab == plan.tab));
        // A new run would replace the trace that is being exported.
        is_ready && !awaits_example && !self.outbox.is_pending(Purpose::Export)
    }

    fn send_run(&mut self, plan: Plan) {
        let drawing = self.tabs.work().selection.drawing();
        let request = RunRequest { target: plan.target.clone(), drawing, training: plan.training.clone() };
        let id = self.outbox.send(Purpose::Run, Request::Run(Box::new(request)));

        let input_key = plan.target.subject.run().and_then(|run| run.input.key());
        let picture = input_key.and_then(|key| self.assets.all.get(&key)?.picture.clone());
        let link = self.link_of(plan.tab);
        self.runs.sent.insert(id, SentRun { plan: plan.clone(), link, picture });
        self.runs.latest = Some((id, plan));
    }

    pub(super) fn on_run(&mut self, reply: Reply) {
        let Reply { id, outcome, arrays, .. } = reply;
        let is_latest = self.runs.latest.as_ref().is_some_and(|(latest, _)| *latest == id);
        if let Outcome::Progress(event) = outcome {
            match event {
                Event::Layers(mut grid) if is_latest => {
                    attach(grid.arrays(), &mut arrays.into_iter());
                    self.runs.partial = Some((id, Arc::new(grid)));
                }
                Event::Checking { share, doing } if is_latest => {
                    self.runs.check = Some((id, CheckProgress { share, doing }));
                }
                _ => {}
            }
            return;
        }
        let Some(sent) = self.runs.sent.remove(&id) else { return };
        match outcome {
            Outcome::Done(Event::Ran(overview, drawn)) => {
                if is_latest {
                    self.runs.failure = None;
                }
                // An earlier run is shown too, or a dragged slider would never paint. But never after a later one.
                if self.shown().is_none_or(|shown| shown.id < id) {
                    self.show(id, sent, *overview, *drawn, arrays);
                }
            }
            Outcome::Failed(failure) if is_latest => {
                if !self.give_up_link(&failure.message) {
                    self.runs.failure = Some((sent.plan.tab, (Place::of_part(failure.part), failure.message)));
                }
            }
            _ if is_latest => self.runs.latest = None,
            _ => {}
        }
    }

    fn show(&mut self, id: u32, sent: SentRun, mut overview: Overview, mut drawn: Drawn, arrays: Vec<Vec<f32>>) {
        let mut arrays = arrays.into_iter();
        let spectrogram = arrays.next().unwrap_or_default();
        attach(overview.grid.arrays(), &mut arrays);
        attach(drawn.arrays(), &mut arrays);

        let SentRun { plan, link, picture } = sent;
        let resized = self.shown().is_some_and(|before| {
            let has_same_size = before.overview.queries.len() == overview.queries.len()
                && before.overview.keys.len() == overview.keys.len();
            before.plan.tab == plan.tab && !has_same_size
        });
        if resized && !self.address.is_settling() {
            self.tabs.work_of_mut(plan.tab).zoom = Zoom::default();
        }
        if self.runs.partial.as_ref().is_some_and(|(partial, _)| *partial <= id) {
            self.runs.partial = None;
        }
        // A training run may have moved on and thinned out its earlier weights, so only the model knows its steps.
        let record = overview.model.as_ref().and_then(|model| model.config.training.as_ref());
        let model = match (&plan.model, record) {
            (ModelName::Trained { .. }, Some(record)) => ModelName::Trained { steps: record.steps },
            (name, _) => name.clone(),
        };
        let is_new_answer = overview.checked.is_some() && std::mem::take(&mut self.runs.awaits_first_check);
        let first_difference = overview.checked.as_ref().and_then(|checked| checked.first_difference);
        if let Some((layer, head, item)) = first_difference.filter(|_| is_new_answer) {
            let selection = &mut self.tabs.work_of_mut(plan.tab).selection;
            *selection = Selection { layer, head, item, ..selection.clone() };
        }
        let is_of_model_in_view = plan.model == self.model_name() && plan.tab == self.tabs.in_view();
        if is_of_model_in_view && std::mem::take(&mut self.runs.awaits_first_cross) && overview.site == SiteKind::Cross
        {
            let (layer, head) = overview.grid.most_diagonal_head();
            let selection = &mut self.tabs.work_of_mut(plan.tab).selection;
            *selection = Selection { layer, head, ..selection.clone() };
        }
        let grid = Arc::new(std::mem::take(&mut overview.grid));
        self.runs.shown = Some(Arc::new(Shown { id, plan, model, overview, grid, spectrogram, picture }));
        self.runs.shown_link = Some(link);
        self.details.replace_run(drawn);
    }

    pub(super) fn pin_shown(&mut self) {
        let Some(shown) = self.shown().cloned() else { return };
        let subject = shown.plan.target.subject.clone();
        if !subject.keys().iter().all(|key| self.assets.all.contains_key(key)) {
            return self
                .report(Place::Compare, t("This run cannot be pinned, since its model or input has been replaced."));
        }
        self.unpin();
        self.tabs.work_mut().reference = Reference::Pinned;
        let pin = Pin {
            key: self.assets.new_key(),
            subject,
            model: shown.model.clone(),
            details: shown.described(String::new()),
            added_padding: shown.plan.added_padding,
        };
        match pin.subject.run().map(|run| &run.source) {
            // Training goes on, or is reset, so the pin needs weights of its own.
            Some(&ModelSource::Trained { key, step }) => {
                self.outbox.send(Purpose::PinTrained, Request::SaveTrained { key, step });
                self.runs.pin_in_making = Some(pin);
            }
            _ => self.pin = Some(pin),
        }
    }

    pub(super) fn on_pinned_weights(&mut self, reply: Reply) {
        let Some(mut pin) = self.runs.pin_in_making.take() else { return };
        match (reply.outcome, &mut pin.subject) {
            (Outcome::Done(Event::Saved { step }), Subject::Run(run)) => {
                let key = self.hold_weights("pinned-model", reply.bytes);
                run.source = ModelSource::whole(key);
                pin.model = ModelName::Trained { steps: step };
                self.pin = Some(pin);
            }
            (Outcome::Failed(failure), _) => self.report(Place::Compare, failure.message),
            _ => {}
        }
    }

    pub(super) fn hold_weights(&mut self, name: &str, bytes: Vec<u8>) -> Key {
        let reading = ReadAs::Files(Some(FileKind::Weights));
        self.hold(format!("{name}.safetensors"), bytes, reading)
    }

    /// A reference that Python has compared a model with.
    pub(super) fn pin_file(&mut self, key: Key, name: String) {
        self.unpin();
        let subject = Subject::Imported { key, options: Default::default() };
        let model = ModelName::Named(name);
        self.pin =
            Some(Pin { key: self.assets.new_key(), subject, model, details: String::new(), added_padding: false });
    }

    pub(super) fn unpin(&mut self) {
        self.pin = None;
        self.runs.pin_in_making = None;
        self.outbox.withdraw(|purpose| purpose == Purpose::PinTrained);
        self.dismiss(Place::Compare);
        // Or a later pin would at once be compared with in tabs that the user has not looked at since.
        for tab in Tab::VARIANTS {
            let reference = &mut self.tabs.work_of_mut(*tab).reference;
            if *reference == Reference::Pinned {
                *reference = if *tab == Tab::Files { Reference::File } else { Reference::Nothing };
            }
        }
    }
}
