//! What is asked about the run that is shown: its figures, and the measurements that only some panels need.
//!
//! An answer is kept only as long as that run is shown, and is asked for only while something on screen needs it.

use std::sync::Arc;

use super::outbox::Purpose;
use super::ranking::Ranking;
use super::{Format, Order, Panel, Place, Shown, State, View};
use crate::config::Attention;
use crate::lesson::Node;
use crate::trace::SiteKind;
use crate::train::GradientFlow;
use crate::worker::answers::Answers;
use crate::worker::events::{Cost, Drawn, Event, Outcome, Reply, attach};
use crate::worker::requests::{Drawing, Question, Request};

/// A forward pass this quick has its gradients measured without being asked.
pub const QUICK_MILLISECONDS: f64 = 150.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Detail {
    Drawing,
    Weights,
    Cost,
    Gradients,
    Answers,
    Lesson,
}

/// The last question of one kind, and its answer once that has come.
#[derive(Default)]
struct LastQuestion {
    question: Option<Question>,
    answer: Option<Event>,
}

#[derive(Default)]
pub struct Details {
    drawn: Option<Arc<Drawn>>,
    /// One for each [`Detail`].
    last_questions: [LastQuestion; 6],
    /// Whether a new run has made their questions and answers stale.
    has_new_run: bool,
    pub gradients_requested: bool,
    /// The last that came. They stay in sight until the next come, so that the panel does not jump.
    answers: Option<Box<Answers>>,
    /// Likewise the last of Steps or Sweep, and which of the two it is.
    lesson: Option<(View, Arc<Node>)>,
    pub ranking: Option<Ranking>,
    /// The exports that the user asked for and has not got yet, in order.
    pub exports: Vec<Format>,
    /// False from a restart of the engine until it has made a trace again.
    pub has_trace: bool,
}

impl Details {
    /// Starts afresh with a new run, and the drawing that came with it.
    pub fn replace_run(&mut self, drawn: Drawn) {
        self.drawn = Some(Arc::new(drawn));
        self.last_questions = Default::default();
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
        self.last_questions[detail as usize].answer.as_ref()
    }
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

    pub fn answers(&self) -> Option<&Answers> {
        self.details.answers.as_deref()
    }

    /// Whether those answers are of an earlier run or another token.
    pub fn awaits_answers(&self) -> bool {
        self.outbox.is_pending(Purpose::Detail(Detail::Answers))
    }

    /// Steps or Sweep, as the engine has laid it out.
    pub fn lesson(&self) -> Option<&Arc<Node>> {
        self.details.lesson.as_ref().map(|(_, node)| node)
    }

    /// Whether that is of an earlier run or selection.
    pub fn awaits_lesson(&self) -> bool {
        self.details.answer(Detail::Lesson).is_none()
    }

    pub(super) fn measure_gradients(&mut self) {
        self.details.gradients_requested = true;
        if self.problems.remove(&Place::Gradients).is_some() {
            self.details.last_questions[Detail::Gradients as usize] = LastQuestion::default();
        }
    }

    pub(super) fn sync_details(&mut self) {
        let Some(shown) = self.shown().cloned() else { return };
        if std::mem::take(&mut self.details.has_new_run) {
            self.outbox.withdraw(|purpose| matches!(purpose, Purpose::Detail(_)));
            self.dismiss(Place::Gradients);
        }
        if self.question(Detail::Answers, &shown).is_none() {
            self.details.answers = None;
        }
        let view = self.shown_work().selection.view;
        self.details.lesson.take_if(|(its_view, _)| *its_view != view);
        if !self.details.has_trace {
            return;
        }
        for detail in
            [Detail::Drawing, Detail::Weights, Detail::Cost, Detail::Gradients, Detail::Answers, Detail::Lesson]
        {
            let question = self.question(detail, &shown);
            if question != self.details.last_questions[detail as usize].question {
                self.ask(detail, question, shown.id);
            }
        }
    }

    /// What there is a need to ask now.
    fn question(&self, detail: Detail, shown: &Shown) -> Option<Question> {
        let work = self.tabs.work_of(shown.plan.tab);
        let model = shown.overview.model.as_ref();
        let is_encoder = shown.overview.site == SiteKind::SelfAttention;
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
                let has_pattern = model?.config.attention != Attention::Full {} && is_encoder;
                // Timing takes a while, and would hold up a slider or a training run.
                (has_pattern && !self.is_training() && !self.is_running()).then_some(Question::Cost)
            }
            Detail::Gradients => {
                let is_quick = is_encoder && shown.overview.milliseconds < QUICK_MILLISECONDS;
                let is_wanted = self.details.gradients_requested || (is_quick && work.selection.panel == Panel::Layers);
                (model.is_some() && is_wanted).then_some(Question::Gradients)
            }
            Detail::Lesson => self.lesson_of(shown).map(Question::Lesson),
            Detail::Answers => {
                let question = Question::Answers { token: work.selection.token };
                (model.is_some() && work.selection.panel == Panel::Predictions).then_some(question)
            }
        }
    }

    fn ask(&mut self, detail: Detail, question: Option<Question>, run: u32) {
        self.outbox.withdraw(|purpose| purpose == Purpose::Detail(detail));
        self.details.last_questions[detail as usize] = LastQuestion { question: question.clone(), answer: None };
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
            Outcome::Done(Event::Answers(answers)) => self.details.answers = Some(answers),
            Outcome::Progress(Event::Lesson(node)) | Outcome::Done(Event::Lesson(node)) => {
                self.details.lesson = Some((self.shown_work().selection.view, Arc::new(node)));
                self.details.last_questions[detail as usize].answer = Some(Event::Nothing);
            }
            Outcome::Done(event) => self.details.last_questions[detail as usize].answer = Some(event),
            Outcome::Failed(failure) if detail == Detail::Gradients => self.report(Place::Gradients, failure.message),
            _ => {}
        }
    }
}
