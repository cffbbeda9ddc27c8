//! A short guided tour. It has tabs of its own, and gives the user's back when it ends.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::outbox::Purpose;
use super::{InputKind, Panel, State, Tab, Tabs, Workspace};
use crate::config::Bug;
use crate::language::t;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "kebab-case")]
pub enum TourStop {
    #[default]
    Untrained,
    Trained,
    Pretrained,
    Broken,
}

impl std::fmt::Display for TourStop {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Untrained => t("Untrained"),
            Self::Trained => t("Trained"),
            Self::Pretrained => t("Pretrained"),
            Self::Broken => t("Broken"),
        })
    }
}

impl TourStop {
    pub fn next(self) -> Option<Self> {
        Self::VARIANTS.get(self as usize + 1).copied()
    }

    pub fn previous(self) -> Option<Self> {
        Some(Self::VARIANTS[(self as usize).checked_sub(1)?])
    }
}

pub struct Tour {
    stop: TourStop,
    /// The user's own tabs.
    pub before: Tabs,
}

impl State {
    pub fn tour_stop(&self) -> Option<TourStop> {
        Some(self.tour.as_ref()?.stop)
    }

    /// What the tour says at its present stop.
    pub fn tour_text(&self) -> Option<&'static str> {
        let shows_pretrained = self.shown().is_some_and(|shown| shown.plan.tab == Tab::Pretrained);
        Some(match self.tour_stop()? {
            TourStop::Untrained => {
                t("Each square is one head: its rows are queries, and its columns the keys they look at. With random \
                 weights every row is spread almost evenly. That is correct, though tutorials say that attention \
                 should be sparse.")
            }
            TourStop::Trained => t(
                "The same encoder is learning to reverse a list of digits. Watch one head find the opposite diagonal: \
                 sparsity comes from training.",
            ),
            TourStop::Pretrained if shows_pretrained => {
                t("A real model has heads with habits: the next token, the one before, or a rest on a special token. \
                 Some stay broad, and that is healthy too.")
            }
            TourStop::Pretrained => t("This stop needs a real model. Load one, or go on without it."),
            TourStop::Broken => {
                t("Now the padding mask is forgotten. The maps look plausible and every row sums to 1, but the \
                 diagnosis finds the leak. Try the other mistakes under Break it.")
            }
        })
    }

    /// The tabs in use, unless they are the tour's.
    pub(super) fn own_tabs(&self) -> &Tabs {
        self.tour.as_ref().map_or(&self.tabs, |tour| &tour.before)
    }

    /// The tabs in use, the user's own if the tour has put them aside, and those on the shelf.
    pub(super) fn all_tabs_mut(&mut self) -> impl Iterator<Item = &mut Tabs> {
        let shelved = self.shelf.iter_mut().filter_map(|entry| entry.content.tabs_mut());
        std::iter::once(&mut self.tabs).chain(self.tour.as_mut().map(|tour| &mut tour.before)).chain(shelved)
    }

    /// Nothing is downloaded without a click.
    pub(super) fn go_to_stop(&mut self, stop: TourStop) {
        if stop == TourStop::Untrained || self.tour.is_none() {
            self.begin_tour();
        }
        self.pause_training();
        // The last stop's bug must not be seen at an earlier one.
        self.tabs.work_mut().interventions.plant(None, None);
        match stop {
            TourStop::Untrained => {}
            TourStop::Trained => self.start_training(None),
            TourStop::Pretrained => {
                self.tabs.chosen = Tab::Pretrained;
                self.tabs.work_mut().selection.panel = Panel::Findings;
            }
            TourStop::Broken => {
                // A causal mask would hide the padding anyway.
                let is_unfit = self.tabs.input().kind != InputKind::Text || self.tabs.is_always_causal();
                if is_unfit || self.what_is_missing().is_some() {
                    self.tabs.chosen = Tab::Build;
                }
                let work = self.tabs.work_mut();
                work.interventions.plant(Some(Bug::MaskForgotten), None);
                work.selection.panel = Panel::Findings;
            }
        }
        if let Some(tour) = &mut self.tour {
            tour.stop = stop;
        }
    }

    fn begin_tour(&mut self) {
        self.end_tour();
        self.pause_training();
        self.drop_what_is_incoming();
        let mut before = std::mem::take(&mut self.tabs);
        before.build.training.abandon_start();
        let pretrained = &mut self.tabs.pretrained;
        pretrained.choice = before.pretrained.choice.take();
        pretrained.model.clone_from(&before.pretrained.model);
        pretrained.work = Workspace::default();
        pretrained.work.suit(pretrained.model.as_ref().map(|model| &model.info));
        self.tour = Some(Tour { stop: TourStop::Untrained, before });
    }

    pub(super) fn end_tour(&mut self) {
        let Some(Tour { before, .. }) = self.tour.take() else { return };
        self.pause_training();
        self.drop_what_is_incoming();
        let during = std::mem::replace(&mut self.tabs, before);
        // A model that was fetched for the tour is not thrown away, unless it would replace the user's own.
        if self.tabs.pretrained.model.is_none() {
            let work = self.tabs.first_workspace();
            let pretrained = &mut self.tabs.pretrained;
            pretrained.choice = during.pretrained.choice;
            if let Some(model) = during.pretrained.model {
                pretrained.work = work;
                pretrained.work.suit(Some(&model.info));
                pretrained.model = Some(model);
                pretrained.used = true;
            }
        }
    }

    /// It was meant for tabs that are being put away.
    fn drop_what_is_incoming(&mut self) {
        self.assets.incoming_files.clear();
        self.assets.incoming_media.clear();
        self.outbox.withdraw(|purpose| matches!(purpose, Purpose::Example(Tab::Files, _)));
    }
}
