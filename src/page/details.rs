//! What is asked about the run that is shown: its figures, and the measurements that only some panels need.
//!
//! An answer is kept only as long as that run is shown, and is asked for only while something on screen needs it.

use std::sync::Arc;

use super::outbox::Purpose;
use super::{Format, Order, Panel, Place, Shown, State};
use crate::config::Attention;
use crate::train::GradientFlow;
use crate::worker::events::{Cost, Drawn, Event, Outcome, Reply, attach};
use crate::worker::requests::{Drawing, Question, Request, Subject};

/// A forward pass this quick has its gradients measured without being asked.
const QUICK_MILLISECONDS: f64 = 150.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Detail {
    Drawing,
    Weights,
    Cost,
    Gradients,
}

/// The last question of one kind, and its answer once that has come.
#[derive(Default)]
struct Inquiry {
    question: Option<Question>,
    answer: Option<Event>,
}

/// Every head's effect on the output. It holds for one model and input, whichever heads are silenced.
struct Ranking {
    subject: Subject,
    effects: Vec<f32>,
    is_finished: bool,
}

#[derive(Default)]
pub struct Details {
    drawn: Option<Arc<Drawn>>,
    /// One for each [`Detail`].
    inquiries: [Inquiry; 4],
    /// Whether a new run has made their questions and answers stale.
    has_new_run: bool,
    gradients_requested: bool,
    ranking: Option<Ranking>,
    /// The exports that the user asked for and has not got yet, in order.
    pub exports: Vec<Format>,
    /// False from a restart of the engine until it has made a trace again.
    pub has_trace: bool,
}

impl Details {
    /// Starts afresh with a new run, and the drawing that came with it.
    pub fn replace_run(&mut self, drawn: Drawn) {
        self.drawn = Some(Arc::new(drawn));
        self.inquiries = Default::default();
        self.has_new_run = true;
        self.gradients_requested = false;
        self.has_trace = true;
    }

    pub fn forget_requests(&mut self) {
        self.has_trace = false;
        self.exports.clear();
        self.ranking.take_if(|ranking| !ranking.is_finished);
    }

    fn answer(&self, detail: Detail) -> Option<&Event> {
        self.inquiries[detail as usize].answer.as_ref()
    }
}

fn without_silencing(shown: &Shown) -> Subject {
    let mut subject = shown.plan.target.subject.clone();
    if let Subject::Run(run) = &mut subject {
        run.options.ablate.clear();
    }
    subject
}

impl State {
    /// The figures of the run that is shown.
    pub fn drawn(&self) -> Option<&Arc<Drawn>> {
        self.details.drawn.as_ref()
    }

    /// Each head's weight from the selected query to the selected key. Empty unless the heads are sorted by it.
    pub fn weights(&self) -> &[f32] {
        match self.details.answer(Detail::Weights) {
            Some(Event::HeadValues(weights)) => weights,
            _ => &[],
        }
    }

    pub fn cost(&self) -> Option<&Cost> {
        match self.details.answer(Detail::Cost) {
            Some(Event::Cost(cost)) => Some(cost),
            _ => None,
        }
    }

    pub fn gradient_flow(&self) -> Option<&GradientFlow> {
        match self.details.answer(Detail::Gradients) {
            Some(Event::Gradients(flow)) => Some(flow),
            _ => None,
        }
    }

    pub fn is_measuring_gradients(&self) -> bool {
        self.outbox.is_pending(Purpose::Detail(Detail::Gradients))
    }

    /// Each head's effect on the output, layer by layer, as far as the ranking has come.
    pub fn effects(&self) -> &[f32] {
        self.details.ranking.as_ref().map_or(&[], |ranking| &ranking.effects)
    }

    pub fn is_ranking(&self) -> bool {
        self.details.ranking.as_ref().is_some_and(|ranking| !ranking.is_finished)
    }

    pub(super) fn measure_gradients(&mut self) {
        self.details.gradients_requested = true;
        self.details.inquiries[Detail::Gradients as usize] = Inquiry::default();
    }

    pub(super) fn start_ranking(&mut self) {
        self.stop_ranking();
        self.dismiss(Place::Ablation);
        let subject = self.shown().map(|shown| without_silencing(shown));
        self.details.ranking = subject.map(|subject| Ranking { subject, effects: Vec::new(), is_finished: false });
    }

    pub(super) fn stop_ranking(&mut self) {
        self.outbox.withdraw(|purpose| purpose == Purpose::Rank);
        if let Some(ranking) = &mut self.details.ranking {
            ranking.is_finished = true;
        }
    }

    pub(super) fn sync_details(&mut self) {
        let Some(shown) = self.shown().cloned() else { return };
        if std::mem::take(&mut self.details.has_new_run) {
            self.outbox.withdraw(|purpose| matches!(purpose, Purpose::Detail(_)));
            self.dismiss(Place::Gradients);
            if self.details.ranking.as_ref().is_some_and(|ranking| ranking.subject != without_silencing(&shown)) {
                self.stop_ranking();
                self.details.ranking = None;
            }
        }
        if !self.details.has_trace {
            return;
        }
        for detail in [Detail::Drawing, Detail::Weights, Detail::Cost, Detail::Gradients] {
            let question = self.question(detail, &shown);
            if question != self.details.inquiries[detail as usize].question {
                self.ask(detail, question, shown.id);
            }
        }
        if self.is_ranking() && !self.is_running() && !self.outbox.is_pending(Purpose::Rank) {
            self.outbox.send(Purpose::Rank, Request::Ask { run: shown.id, question: Question::Rank });
        }
    }

    /// What there is a need to ask now.
    fn question(&self, detail: Detail, shown: &Shown) -> Option<Question> {
        let work = self.tabs.work_of(shown.plan.tab);
        let model = shown.overview.model.as_ref();
        match detail {
            Detail::Drawing => {
                let drawing = self.drawing()?;
                (drawing != self.drawn()?.drawing).then_some(Question::Draw(drawing))
            }
            Detail::Weights => {
                let question = Question::Weights { query: work.selection.query, key: work.selection.key };
                (work.arrangement.sort == Order::Weight).then_some(question)
            }
            Detail::Cost => {
                let has_pattern = model?.config.attention != Attention::Full {};
                // Timing takes a while, and would hold up a slider or a training run.
                (has_pattern && !self.is_training() && !self.is_running()).then_some(Question::Cost)
            }
            Detail::Gradients => {
                let is_wanted = self.details.gradients_requested || shown.overview.milliseconds < QUICK_MILLISECONDS;
                (model.is_some() && is_wanted && work.selection.panel == Panel::Layers).then_some(Question::Gradients)
            }
        }
    }

    fn ask(&mut self, detail: Detail, question: Option<Question>, run: u32) {
        self.outbox.withdraw(|purpose| purpose == Purpose::Detail(detail));
        self.details.inquiries[detail as usize] = Inquiry { question: question.clone(), answer: None };
        if let Some(question) = question {
            self.outbox.send(Purpose::Detail(detail), Request::Ask { run, question });
        }
    }

    /// What the view should show of the run that is shown.
    pub fn drawing(&self) -> Option<Drawing> {
        let shown = self.shown()?;
        let mut selection = self.tabs.work_of(shown.plan.tab).selection.clone();
        // Another item needs other thumbnails, so it comes with a run of its own.
        selection.item = shown.plan.target.item;
        Some(selection.drawing().within(&shown.grid.shapes, shown.overview.model.is_some()))
    }

    pub(super) fn on_detail(&mut self, detail: Detail, reply: Reply) {
        match reply.outcome {
            Outcome::Done(Event::Drawn(mut drawn)) => {
                attach(drawn.arrays(), &mut reply.arrays.into_iter());
                self.details.drawn = Some(Arc::new(*drawn));
            }
            Outcome::Done(event) => self.details.inquiries[detail as usize].answer = Some(event),
            Outcome::Failed(failure) if detail == Detail::Gradients => self.report(Place::Gradients, failure.message),
            _ => {}
        }
    }

    pub(super) fn on_ranking(&mut self, reply: Reply) {
        let Some(ranking) = &mut self.details.ranking else { return };
        match reply.outcome {
            Outcome::Progress(Event::HeadValues(effects)) => ranking.effects = effects,
            Outcome::Done(Event::HeadValues(effects)) => {
                ranking.effects = effects;
                ranking.is_finished = true;
            }
            Outcome::Failed(failure) => {
                ranking.is_finished = true;
                self.report(Place::Ablation, failure.message);
            }
            // The engine has a newer trace already. It is asked again, and answers once that one is shown.
            _ => {}
        }
    }
}
