//! Sets equations that are written in a little of TeX's notation: `x_i`, `W^Q`, `s_{ij}`, `{a}/{b}` and `√{d_k}`.
//!
//! A letter that stands alone is a variable. In prose, what stands between two `$` is an equation.

use crate::language::t;
use std::iter::Peekable;
use std::str::Chars;

use super::Node;

enum Piece {
    Upright(String),
    Variable(String),
    Below(Vec<Piece>),
    Above(Vec<Piece>),
    Root(Vec<Piece>),
    Fraction(Vec<Piece>, Vec<Piece>),
}

type Reader<'a> = Peekable<Chars<'a>>;

/// Reads up to the end, or to a closing brace.
fn read(reader: &mut Reader) -> Vec<Piece> {
    let mut pieces = Vec::new();
    while let Some(character) = reader.next().filter(|&character| character != '}') {
        // The e of "1e−5" is no variable.
        let follows_digit = matches!(pieces.last(), Some(Piece::Upright(text)) if text.ends_with(char::is_numeric));
        let is_in_number = character == 'e' && follows_digit;
        match character {
            '_' => pieces.push(Piece::Below(read_argument(reader))),
            '^' => pieces.push(Piece::Above(read_argument(reader))),
            '√' => pieces.push(Piece::Root(read_argument(reader))),
            '{' => {
                let numerator = read(reader);
                reader.next_if_eq(&'/');
                pieces.push(Piece::Fraction(numerator, read_argument(reader)));
            }
            _ if character.is_ascii_alphabetic() && !is_in_number => pieces.push(read_word(character, reader)),
            _ => match pieces.last_mut() {
                Some(Piece::Upright(text)) => text.push(character),
                _ => pieces.push(Piece::Upright(character.into())),
            },
        }
    }
    pieces
}

/// A group in braces, or else one character.
fn read_argument(reader: &mut Reader) -> Vec<Piece> {
    match reader.next() {
        Some('{') => read(reader),
        Some(letter) if letter.is_ascii_alphabetic() => vec![Piece::Variable(letter.into())],
        other => other.map(|character| Piece::Upright(character.into())).into_iter().collect(),
    }
}

fn read_word(first: char, reader: &mut Reader) -> Piece {
    let mut word = String::from(first);
    while let Some(letter) = reader.next_if(char::is_ascii_alphabetic) {
        word.push(letter);
    }
    if word.len() == 1 || word == "ij" { Piece::Variable(word) } else { Piece::Upright(word) }
}

fn pieces(equation: &str) -> Vec<Piece> {
    read(&mut equation.chars().peekable())
}

fn html(pieces: &[Piece]) -> Vec<Node> {
    let group = |selector, inner: &[Piece]| Node::new(selector).holding(html(inner));
    let node = |piece: &Piece| match piece {
        Piece::Upright(text) => Node::new("span").saying(text),
        Piece::Variable(name) => Node::new("var").saying(name),
        Piece::Below(inner) => group("sub", inner),
        Piece::Above(inner) => group("sup", inner),
        Piece::Root(inner) => Node::new("span.root").holding([Node::new("span").saying("√"), group("span", inner)]),
        Piece::Fraction(above, below) => {
            let spoken_bar = Node::new("span.unseen").saying(format!(" {} ", t("over")));
            Node::new("span.fraction").holding([group("span", above), spoken_bar, group("span", below)])
        }
    };
    pieces.iter().map(node).collect()
}

pub fn math(equation: &str) -> Node {
    Node::new("span.math").holding(html(&pieces(equation)))
}

pub fn prose(text: &str) -> Vec<Node> {
    let part = |(index, part): (usize, &str)| if index % 2 == 0 { Node::new("span").saying(part) } else { math(part) };
    text.split('$').enumerate().map(part).collect()
}

/// Text on one line, and how far below the baseline it stands.
struct Run {
    text: String,
    drop: f32,
    is_variable: bool,
}

fn add_runs(pieces: &[Piece], drop: f32, runs: &mut Vec<Run>) {
    let upright = |text: &str| Run { text: text.to_owned(), drop, is_variable: false };
    let add_bracketed = |inner: &[Piece], runs: &mut Vec<Run>| {
        let has_space = inner.iter().any(|piece| matches!(piece, Piece::Upright(text) if text.contains(' ')));
        runs.extend(has_space.then(|| upright("(")));
        add_runs(inner, drop, runs);
        runs.extend(has_space.then(|| upright(")")));
    };
    for piece in pieces {
        match piece {
            Piece::Upright(text) => runs.push(upright(text)),
            Piece::Variable(name) => runs.push(Run { is_variable: true, ..upright(name) }),
            Piece::Below(inner) => add_runs(inner, drop + 4.0, runs),
            Piece::Above(inner) => add_runs(inner, drop - 6.0, runs),
            Piece::Root(inner) => {
                runs.push(upright("√"));
                add_bracketed(inner, runs);
            }
            Piece::Fraction(above, below) => {
                add_bracketed(above, runs);
                runs.push(upright(" / "));
                add_bracketed(below, runs);
            }
        }
    }
}

/// The content of an SVG `text`, with fractions on one line.
pub fn svg_math(equation: &str) -> Vec<Node> {
    let mut runs = Vec::new();
    add_runs(&pieces(equation), 0.0, &mut runs);
    let mut spans = Vec::new();
    let mut last_drop = 0.0;
    for run in runs {
        let size = if run.drop == 0.0 { "100%" } else { "72%" };
        let style = if run.is_variable { "italic" } else { "normal" };
        let span = Node::new("tspan").with("dy", run.drop - last_drop).with("font-size", size);
        spans.push(span.with("font-style", style).saying(run.text.replace(' ', "\u{a0}")));
        last_drop = run.drop;
    }
    spans
}

/// For a label or a cell of a CSV file: "s_ij".
pub fn plain(text: &str) -> String {
    text.replace(['{', '}', '$'], "")
}
