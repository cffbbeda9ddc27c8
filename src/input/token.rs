//! A position of a sequence, as the user is shown it.

use serde::{Deserialize, Serialize};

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
}

impl Token {
    pub fn new(text: impl Into<String>, kind: Kind) -> Self {
        Self { text: text.into(), kind, segment: 0 }
    }

    /// A token for some typed characters. Space around them is dropped, and space alone gets a visible sign.
    pub fn typed(text: &str, kind: Kind) -> Self {
        let visible = |char: char| match char {
            '\n' | '\r' => '↵',
            _ if char.is_whitespace() => '␣',
            _ if char.is_control() || matches!(char, char::REPLACEMENT_CHARACTER | '\u{fffe}' | '\u{ffff}') => '□',
            // These would turn the text around the label right to left.
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => '□',
            _ => char,
        };
        let shown = [text.trim(), text, " "].into_iter().find(|text| !text.is_empty()).unwrap_or_default();
        Self::new(shown.chars().map(visible).collect::<String>(), kind)
    }

    pub fn numbered(count: usize, prefix: &str) -> Vec<Self> {
        (0..count).map(|index| Self::new(format!("{prefix}{index}"), Kind::Numbered)).collect()
    }

    pub fn is_real(&self) -> bool {
        self.kind != Kind::Padding
    }
}

const SPECIAL: [&str; 7] = ["[CLS]", "[SEP]", "[PAD]", "<s>", "</s>", "<pad>", "<|endoftext|>"];

/// Labels for tokens as Python's `convert_ids_to_tokens` gives them, without the tokenizers' own marks.
pub fn from_pieces(pieces: &[String]) -> Vec<Token> {
    let marked = |mark: char| pieces.iter().any(|piece| piece.contains(mark));
    let texts = if marked('Ġ') { from_byte_level(pieces) } else { None };
    let spaced = texts.is_some() || marked('▁');
    let texts = texts.unwrap_or_else(|| pieces.iter().map(|piece| piece.replace(['▁', 'Ġ'], " ")).collect());
    let mut tokens: Vec<Token> = Vec::new();
    let mut segment = 0;
    for text in &texts {
        let after_word =
            tokens.last().is_some_and(|last| last.kind != Kind::Special && last.text.ends_with(char::is_alphanumeric));
        let token = match text.strip_prefix("##") {
            _ if SPECIAL.contains(&text.as_str()) => Token::new(text, Kind::Special),
            Some(rest) if !rest.is_empty() => Token::typed(rest, Kind::Piece),
            _ if spaced && after_word && text.starts_with(char::is_alphanumeric) => Token::typed(text, Kind::Piece),
            _ => Token::typed(text, Kind::Word),
        };
        if token.kind != Kind::Special
            && tokens.last().is_some_and(|last| ["[SEP]", "</s>"].contains(&last.text.as_str()))
        {
            segment = 1;
        }
        tokens.push(Token { segment, ..token });
    }
    tokens
}

/// Undoes GPT-2's spelling of bytes as characters. A piece that holds part of a character gets all of it.
fn from_byte_level(pieces: &[String]) -> Option<Vec<String>> {
    // Printable bytes stand for themselves, and the others count up from U+0100.
    let printable = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..);
    let others: Vec<u8> = (0..=255).filter(|byte| !printable(byte)).collect();
    let byte = |char: char| u8::try_from(char).ok().or_else(|| others.get(char as usize - 256).copied());
    let pieces: Vec<Vec<u8>> = pieces.iter().map(|piece| piece.chars().map(byte).collect()).collect::<Option<_>>()?;
    let text = String::from_utf8(pieces.concat()).ok()?;
    let mut end = 0;
    let whole_characters = |piece: &Vec<u8>| {
        end += piece.len();
        text[text.floor_char_boundary(end - piece.len())..text.ceil_char_boundary(end)].to_owned()
    };
    Some(pieces.iter().map(whole_characters).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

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
