//! Silencing every head in turn: for how far the output moves, or for what becomes of the answer.

use super::outbox::Purpose;
use super::{Panel, Place, Shown, State};
use crate::language::{count, t};
use crate::trace::{Prediction, RunOptions, SiteKind};
use crate::worker::events::{Event, Outcome, Reply};
use crate::worker::requests::{Question, Request, Subject};

/// What is measured as each head is silenced.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RankBy {
    Output,
    /// The answer of the item in view.
    Answer,
    /// The answers of all items of a batch.
    AllAnswers,
}

/// It holds for as long as its scope does, whichever heads are silenced.
pub struct Ranking {
    by: RankBy,
    scope: Scope,
    /// For each head, layer by layer, as far as it has come.
    pub effects: Vec<f32>,
    /// The answers that are followed, one for each item.
    pub answers: Vec<Prediction>,
    /// The heads that there are to measure.
    pub heads: usize,
    /// Whether it has ended, with all heads measured or not.
    pub is_finished: bool,
}

impl Ranking {
    pub fn has_all_heads(&self) -> bool {
        self.effects.len() == self.heads
    }

    /// How far it got, if it was stopped before the last head.
    pub fn shortfall(&self) -> Option<String> {
        let (measured, heads) = (self.effects.len(), count::heads(self.heads));
        let is_cut_short = self.is_finished && !self.has_all_heads();
        is_cut_short.then(|| t!("Stopped after {measured} of {heads}. The others were not measured.", measured, heads))
    }
}

/// All that decides a ranking.
#[derive(PartialEq)]
struct Scope {
    subject: Subject,
    site: SiteKind,
    item: Option<usize>,
    question: Question,
    /// The decoder's tokens that matter. One that writes its own may write others once a head is silenced.
    decoder_ids: Vec<Vec<u32>>,
}

impl RankBy {
    fn place(self) -> Place {
        if self == Self::Output { Place::Ablation } else { Place::Predictions }
    }
}

impl State {
    /// The ranking by how far the output moves.
    pub fn output_ranking(&self) -> Option<&Ranking> {
        self.details.ranking.as_ref().filter(|ranking| ranking.by == RankBy::Output)
    }

    /// The ranking by how far the best answer's probability falls.
    pub fn answer_ranking(&self) -> Option<&Ranking> {
        self.details.ranking.as_ref().filter(|ranking| ranking.by != RankBy::Output)
    }

    /// The falls that colour the grid. They do so only while their legend is in sight.
    pub fn grid_effects(&self) -> &[f32] {
        let is_explained = self.tabs.work().selection.panel == Panel::Predictions;
        let is_of_this_grid =
            self.grid().zip(self.shown()).is_some_and(|(grid, shown)| grid.shapes == shown.grid.shapes);
        self.answer_ranking().filter(|_| is_explained && is_of_this_grid).map_or(&[], |ranking| &ranking.effects)
    }

    pub fn is_ranking(&self) -> bool {
        self.details.ranking.as_ref().is_some_and(|ranking| !ranking.is_finished)
    }

    fn scope(&self, by: RankBy, shown: &Shown) -> Scope {
        let mut subject = shown.plan.target.subject.clone();
        if let Subject::Run(run) = &mut subject {
            run.options =
                RunOptions { bug: run.options.bug, bug_layer: run.options.bug_layer, ..RunOptions::default() };
        }
        let token = self.tabs.work_of(shown.plan.tab).selection.token;
        let question = match by {
            RankBy::Output => Question::Rank,
            RankBy::Answer => Question::Effects { token, all_items: false },
            RankBy::AllAnswers => Question::Effects { token: None, all_items: true },
        };
        let item = (by == RankBy::Answer).then_some(shown.plan.target.item);
        let mut decoder_ids = Vec::new();
        if let Some(decoded) = &shown.overview.decoded {
            decoder_ids.clone_from(&decoded.ids);
            if let Question::Effects { token, .. } = question
                && let Some(last_read) = token.or(decoded.first_writer)
            {
                decoder_ids.iter_mut().for_each(|ids| ids.truncate(last_read.saturating_add(1)));
            }
        }
        Scope { subject, site: shown.overview.site, item, question, decoder_ids }
    }

    pub(super) fn start_ranking(&mut self, by: RankBy) {
        self.forget_ranking();
        self.dismiss(by.place());
        let Some(shown) = self.shown() else { return };
        let (scope, heads) = (self.scope(by, shown), shown.grid.head_ids().len());
        self.details.ranking =
            Some(Ranking { by, scope, effects: Vec::new(), answers: Vec::new(), heads, is_finished: false });
    }

    /// What has been measured so far stays.
    pub(super) fn stop_ranking(&mut self) {
        self.outbox.withdraw(|purpose| purpose == Purpose::Rank);
        if let Some(ranking) = &mut self.details.ranking {
            ranking.is_finished = true;
        }
    }

    pub(super) fn forget_ranking(&mut self) {
        self.stop_ranking();
        if let Some(ranking) = self.details.ranking.take() {
            self.dismiss(ranking.by.place());
        }
    }

    pub(super) fn sync_ranking(&mut self) {
        let (Some(shown), Some(ranking)) = (self.shown(), &self.details.ranking) else { return };
        if ranking.scope != self.scope(ranking.by, shown) {
            return self.forget_ranking();
        }
        let can_ask = self.details.has_trace && !self.is_running() && !self.outbox.is_pending(Purpose::Rank);
        if can_ask && !ranking.is_finished {
            let request = Request::Ask { run: shown.id, question: ranking.scope.question.clone() };
            self.outbox.send(Purpose::Rank, request);
        }
    }

    pub(super) fn on_ranking(&mut self, reply: Reply) {
        let Some(ranking) = &mut self.details.ranking else { return };
        let is_done = matches!(reply.outcome, Outcome::Done(_));
        match reply.outcome {
            Outcome::Progress(Event::Ranked { effects, answers })
            | Outcome::Done(Event::Ranked { effects, answers }) => {
                ranking.effects = effects;
                ranking.answers = answers;
                ranking.is_finished = is_done;
            }
            Outcome::Failed(failure) => {
                ranking.is_finished = true;
                let place = ranking.by.place();
                self.report(place, failure.message);
            }
            // The engine has a newer trace already. It is asked again, and answers once that one is shown.
            _ => {}
        }
    }
}
