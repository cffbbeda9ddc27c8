//! A position of a sequence, as the user is shown it.

use serde::{Deserialize, Serialize};

use crate::language::t;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Word,
    /// Continues the word before it.
    Piece,
    /// Added by the tokenizer or the model: [CLS], [SEP], the class token.
    Special,
    Padding,
    /// Has only a number: a vector, an id, a Linformer slot.
    Numbered,
    Patch,
    /// 20 ms of sound.
    Frame,
    /// A frame past the end of the clip. The model attends to it like any other, but figures leave it out.
    Silence,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub text: String,
    pub kind: Kind,
    /// 0 in sentence A, or in the media of a fused sequence; 1 in what follows it.
    pub segment: u32,
    /// Whether the token before it holds the first bytes of its first character, so that both labels show that.
    pub splits_character: bool,
}

impl Token {
    pub fn new(text: impl Into<String>, kind: Kind) -> Self {
        Self { text: text.into(), kind, segment: 0, splits_character: false }
    }

    /// A token for some typed characters. Space around them is dropped, and space alone gets a visible sign.
    pub fn typed(text: &str, kind: Kind) -> Self {
        let shown = match text.trim() {
            "" if text.is_empty() => " ",
            "" => text,
            trimmed => trimmed,
        };
        Self::new(shown.chars().map(visible).collect::<String>(), kind)
    }

    pub fn numbered(count: usize, prefix: &str) -> Vec<Self> {
        (0..count).map(|index| Self::new(format!("{prefix}{index}"), Kind::Numbered)).collect()
    }

    pub fn is_real(&self) -> bool {
        self.kind != Kind::Padding
    }
}

/// A character, or a sign for one that cannot be seen.
fn visible(character: char) -> char {
    match character {
        '\n' | '\r' => '↵',
        _ if character.is_whitespace() => '␣',
        _ if character.is_control() => '□',
        char::REPLACEMENT_CHARACTER | '\u{fffe}' | '\u{ffff}' => '□',
        // These would turn the text around the label right to left.
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => '□',
        _ => character,
    }
}

const SPECIAL: [&str; 7] = ["[CLS]", "[SEP]", "[PAD]", "<s>", "</s>", "<pad>", "<|endoftext|>"];
/// The special tokens that end sentence A.
const SEPARATORS: [&str; 2] = ["[SEP]", "</s>"];
/// How byte-level tokenizers and SentencePiece write the space before a word.
const BYTE_LEVEL_SPACE: char = 'Ġ';
pub const SENTENCE_PIECE_SPACE: char = '▁';
const LAST_BYTE_LEVEL_CHARACTER: char = '\u{143}';

/// Labels for tokens as Python's `convert_ids_to_tokens` gives them, without the tokenizers' own marks.
pub fn from_pieces(pieces: &[String]) -> Vec<Token> {
    let has_mark = |mark: char| pieces.iter().any(|piece| piece.contains(mark));
    let decoded = if has_mark(BYTE_LEVEL_SPACE) { from_byte_level(pieces) } else { None };
    let is_byte_level = decoded.is_some();
    let spaces_are_marked = is_byte_level || has_mark(SENTENCE_PIECE_SPACE);
    let texts = match decoded {
        Some(texts) => texts,
        None => pieces.iter().map(|piece| piece.replace([SENTENCE_PIECE_SPACE, BYTE_LEVEL_SPACE], " ")).collect(),
    };

    let mut tokens: Vec<Token> = Vec::new();
    let mut segment = 0;
    for (text, piece) in texts.iter().zip(pieces) {
        let previous = tokens.last();
        let token = label(text, spaces_are_marked && previous.is_some_and(ends_in_a_word));
        let follows_separator = previous.is_some_and(|previous| SEPARATORS.contains(&previous.text.as_str()));
        if follows_separator && token.kind != Kind::Special {
            segment = 1;
        }
        let splits_character = is_byte_level && starts_within_character(piece);
        tokens.push(Token { segment, splits_character, ..token });
    }
    tokens
}

/// One entry of a vocabulary as readable text. One that holds only part of a character stays as it is spelled, and says so.
pub fn piece_as_text(piece: &str, is_byte_level: bool) -> String {
    let is_bytes = is_byte_level && piece.chars().all(|character| character <= LAST_BYTE_LEVEL_CHARACTER);
    if is_bytes && !piece.is_ascii() && from_byte_level(&[piece.to_owned()]).is_none() {
        return t!("{piece} (part of a character)", piece);
    }
    Token::typed(&spelled(piece, is_byte_level), Kind::Word).text
}

/// The text of one or more entries that were joined, with the vocabulary's marks for spaces and bytes undone.
pub fn spelled(pieces: &str, is_byte_level: bool) -> String {
    let decoded = if is_byte_level { from_byte_level(&[pieces.to_owned()]) } else { None };
    match decoded {
        Some(texts) => texts.concat(),
        None => pieces.replace([SENTENCE_PIECE_SPACE, BYTE_LEVEL_SPACE], " "),
    }
}

fn ends_in_a_word(token: &Token) -> bool {
    token.kind != Kind::Special && token.text.ends_with(char::is_alphanumeric)
}

/// `in_word` says that a word is under way, which only a space or a sign would end.
fn label(text: &str, in_word: bool) -> Token {
    if SPECIAL.contains(&text) || (text.starts_with("<|") && text.ends_with("|>")) {
        return Token::new(text, Kind::Special);
    }
    match text.strip_prefix("##") {
        Some(rest) if !rest.is_empty() => Token::typed(rest, Kind::Piece),
        _ if in_word && text.starts_with(char::is_alphanumeric) => Token::typed(text, Kind::Piece),
        _ => Token::typed(text, Kind::Word),
    }
}

/// Whether a piece starts with one of the bytes 0x80 to 0xbf, as GPT-2 spells them.
fn starts_within_character(piece: &str) -> bool {
    piece.starts_with(|character| matches!(character, '\u{122}'..='\u{143}' | '\u{a1}'..='\u{bf}'))
}

/// Undoes GPT-2's spelling of bytes as characters. A piece that holds part of a character gets all of it.
fn from_byte_level(pieces: &[String]) -> Option<Vec<String>> {
    // Printable bytes stand for themselves, and the others count up from U+0100.
    let unprintable: Vec<u8> = (0..=255).filter(|byte| !matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..)).collect();
    let mut bytes = Vec::new();
    let mut ranges = Vec::new();
    for piece in pieces {
        let start = bytes.len();
        for character in piece.chars() {
            match u8::try_from(character) {
                Ok(byte) => bytes.push(byte),
                Err(_) => bytes.push(*unprintable.get(character as usize - 0x100)?),
            }
        }
        ranges.push(start..bytes.len());
    }
    let text = String::from_utf8(bytes).ok()?;
    let mut texts = Vec::new();
    for range in ranges {
        let whole_characters = text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end);
        texts.push(text[whole_characters].to_owned());
    }
    Some(texts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_that_is_part_of_a_character_says_so() {
        let texts = ["âĢ", "Ã©", "Ġthe"].map(|piece| piece_as_text(piece, true));
        assert_eq!(texts, ["âĢ (part of a character)", "é", "the"]);
    }

    fn labels(pieces: &[&str]) -> Vec<(String, Kind)> {
        let pieces: Vec<String> = pieces.iter().map(|&piece| piece.into()).collect();
        from_pieces(&pieces).into_iter().map(|token| (token.text, token.kind)).collect()
    }

    #[test]
    fn tokenizer_marks_become_kinds() {
        let expected = [("play".into(), Kind::Word), ("ing".into(), Kind::Piece)];
        assert_eq!(labels(&["play", "##ing"]), expected);
        assert_eq!(labels(&["▁play", "ing"]), expected);
        assert_eq!(labels(&["Ġplay", "ing"]), expected);
    }

    #[test]
    fn a_character_split_over_byte_level_pieces_stays_readable() {
        let texts: Vec<String> =
            labels(&["<s>", "ä½", "ł", "ĠðŁ", "ĻĤ", "Ċ"]).into_iter().map(|label| label.0).collect();
        assert_eq!(texts, ["<s>", "你", "你", "🙂", "🙂", "↵"]);
    }
}
