//! The elements of a lesson, which the user can click.

use super::Choice;
use crate::figure::element::Element;
use crate::language::t;

/// The size of the text in an exported lesson.
pub(super) const FONT_SIZE: f32 = 12.0;

pub type Node = Element<Choice>;

impl Node {
    pub(super) fn choosing(self, choice: Choice) -> Self {
        Self { choice: Some(choice), ..self }
    }

    /// A button that is there but disabled if it has nothing to choose.
    pub(super) fn button(text: &str, choice: Option<Choice>) -> Self {
        let button = Self::new("button").saying(text).with("aria-disabled", choice.is_none());
        Self { choice, ..button }
    }

    /// All that a view shows where it does not apply.
    pub fn notice(reason: impl Into<String>) -> Self {
        Self::new("p.notice").saying(reason)
    }

    /// A mistake and its cure, as lines of PyTorch.
    pub(super) fn code_fix(wrong: &str, right: &str) -> Self {
        let line = |selector, name: &str, code: &str| {
            let code = Self::new("dd").holding([Self::new("code").saying(code)]);
            Self::new(selector).holding([Self::new("dt").saying(name), code])
        };
        Self::new("dl.fix").holding([line("div.error", t("Wrong"), wrong), line("div.healthy", t("Right"), right)])
    }
}
