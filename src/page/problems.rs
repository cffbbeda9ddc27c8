//! What went wrong, and where on the page it is said.

use super::{Panel, State, Tab};
use crate::error::Part;

/// Where a problem belongs: beside its cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Link,
    Engine,
    Storage,
    Export,
    Model,
    Masks,
    /// The padding of the user's files.
    Padding,
    Bug,
    Input,
    Media,
    Hub,
    Files,
    Training,
    Gradients,
    Ablation,
    Predictions,
    Compare,
}

impl Place {
    /// A problem with a run lasts as long as its cause. The others can be dismissed.
    pub fn can_be_dismissed(self) -> bool {
        !matches!(self, Self::Model | Self::Masks | Self::Padding | Self::Bug | Self::Input)
    }

    pub(super) fn of_part(part: Option<Part>) -> Self {
        match part {
            Some(Part::Masks) => Self::Masks,
            Some(Part::Bug) => Self::Bug,
            Some(Part::Input) => Self::Input,
            Some(Part::Model) | None => Self::Model,
        }
    }
}

impl State {
    pub(super) fn report(&mut self, place: Place, message: impl Into<String>) {
        self.problems.insert(place, message.into());
    }

    pub(super) fn dismiss(&mut self, place: Place) {
        self.problems.remove(&place);
    }

    /// Every problem that there is now.
    pub fn problems(&self) -> Vec<(Place, String)> {
        let lasting = self.problems.iter().map(|(place, message)| (*place, message.clone()));
        lasting.chain(self.run_problem().cloned()).collect()
    }

    /// The problem to show at a place, if that place is on screen.
    pub fn problem_at(&self, place: Place) -> Option<String> {
        let of_run = self.run_problem().filter(|problem| problem.0 == place).map(|problem| &problem.1);
        of_run.or(self.problems.get(&place)).filter(|_| self.is_on_screen(place)).cloned()
    }

    /// The problems to show at the top of the page: those with no control, or whose control is not on screen.
    pub fn general_problems(&self) -> Vec<(Place, String)> {
        let mut problems = self.problems();
        problems.retain(|(place, _)| !self.is_on_screen(*place));
        problems
    }

    /// The problems to show where there is only a picture.
    pub fn problems_without_controls(&self) -> Vec<(Place, String)> {
        let mut problems = self.problems();
        problems.retain(|(place, _)| *place != Place::Gradients);
        problems
    }

    fn is_on_screen(&self, place: Place) -> bool {
        let panel = self.panel();
        let has_model = self.has_model_in_view();
        match place {
            Place::Link | Place::Engine | Place::Storage | Place::Export => false,
            // The checklist says why there are no gradients.
            Place::Model | Place::Media | Place::Gradients => true,
            Place::Masks | Place::Bug | Place::Input => has_model,
            Place::Hub => self.tabs.chosen == Tab::Pretrained,
            Place::Files | Place::Padding => self.tabs.chosen == Tab::Files,
            Place::Training => panel == Panel::Training,
            Place::Ablation => has_model && panel == Panel::Ablation,
            Place::Predictions => has_model && panel == Panel::Predictions,
            Place::Compare => panel == Panel::Compare,
        }
    }
}
