//! Tokens as labels, and as running text.

use unicode_width::UnicodeWidthChar;

use crate::input::token::{Kind, Token};

/// A token for an axis. A piece of a word gets a dot in front.
pub fn label(token: &Token) -> String {
    let dot = if token.kind == Kind::Piece { "·" } else { "" };
    format!("{dot}{}", token.text)
}

/// Whether a label above a column is written downwards with its characters upright, and not turned on its side.
/// Chinese, Japanese and Korean are read that way, and a lone character has no need to turn.
pub fn stands_upright(label: &str) -> bool {
    let is_wide = |char: char| char.width() == Some(2);
    let is_mark = |char: char| matches!(char, '·' | '…');
    label.chars().count() == 1 || label.chars().all(|char| is_wide(char) || is_mark(char))
}

/// What a token adds to running text: its label, without a character that the token before it has shown.
pub fn own_text(token: &Token) -> &str {
    let mut characters = token.text.chars();
    if token.splits_character {
        characters.next();
    }
    characters.as_str()
}
