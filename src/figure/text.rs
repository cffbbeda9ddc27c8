//! Tokens as labels, and as running text.

use crate::input::token::{Kind, Token};

/// A token for an axis. A piece of a word gets a dot in front.
pub fn label(token: &Token) -> String {
    let dot = if token.kind == Kind::Piece { "·" } else { "" };
    format!("{dot}{}", token.text)
}

/// What a token adds to running text: its label, without a character that the token before it has shown.
pub fn own_text(token: &Token) -> &str {
    let mut characters = token.text.chars();
    if token.splits_character {
        characters.next();
    }
    characters.as_str()
}
