//! What each clue from a live model means. A new form or law in Python needs one entry here, and no more.

mod attention;
mod block;
mod laws;
mod ports;

use crate::diagnosis::finding::Rule;
use crate::language::Message;

pub struct ClueKind {
    pub id: &'static str,
    pub rule: Rule,
    /// `{place}` stands for the layer, and any other name in braces for one of the clue's values.
    pub message: Message,
    /// Empty if that of its cause will do.
    pub advice: Message,
    /// The wrong line and the right one, if they are not its cause's.
    pub lines: Option<[&'static str; 2]>,
    /// The rules that it accounts for, besides those that its cause does.
    pub explains: &'static [Rule],
    /// Whether many other faults break it too, so that it is news only where none has gone before.
    pub is_aftermath: bool,
}

const fn clue(id: &'static str, rule: Rule, message: Message) -> ClueKind {
    ClueKind { id, rule, message, advice: Message::NONE, lines: None, explains: &[], is_aftermath: false }
}

impl ClueKind {
    const fn advice(self, advice: Message) -> Self {
        Self { advice, ..self }
    }

    const fn lines(self, wrong: &'static str, right: &'static str) -> Self {
        Self { lines: Some([wrong, right]), ..self }
    }

    const fn explaining(self, explains: &'static [Rule]) -> Self {
        Self { explains, ..self }
    }

    const fn aftermath(self) -> Self {
        Self { is_aftermath: true, ..self }
    }
}

pub fn kinds() -> impl Iterator<Item = &'static ClueKind> {
    [attention::KINDS, block::KINDS, laws::KINDS, ports::KINDS].into_iter().flatten()
}

pub fn kind(id: &str) -> Option<&'static ClueKind> {
    kinds().find(|kind| kind.id == id)
}
