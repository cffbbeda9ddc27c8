//! A view's numbers as CSV.

use crate::figure::{Figure, MASKED};
use crate::input::token::Token;
use crate::trace::query::QueryDetail;

/// A spreadsheet runs a cell that starts with one of these as a formula, unless an apostrophe comes first.
const FORMULA: [char; 4] = ['=', '+', '-', '@'];

/// A cell that no spreadsheet will run.
pub fn as_text(text: &str) -> String {
    let guard = if text.starts_with(FORMULA) { "'" } else { "" };
    format!("{guard}{text}")
}

fn label(token: &Token) -> String {
    as_text(&token.text)
}

fn number(cell: f32) -> String {
    if cell == MASKED { "0".to_owned() } else { format!("{cell:?}") }
}

pub struct Table(csv::Writer<Vec<u8>>);

impl Table {
    pub(crate) fn new() -> Self {
        // The byte-order mark is what makes Excel read UTF-8.
        let start = "\u{feff}".as_bytes().to_vec();
        Self(csv::WriterBuilder::new().flexible(true).from_writer(start))
    }

    pub(crate) fn add(&mut self, row: Vec<String>) {
        self.0.write_record(row).expect("it goes to memory");
    }

    pub(crate) fn finish(self) -> Vec<u8> {
        self.0.into_inner().expect("it goes to memory")
    }
}

/// A row for each query and a column for each key. Several figures follow each other, and a first column names them.
pub fn csv(figures: &[Figure]) -> Vec<u8> {
    let start_of_row = |name: &str| if figures.len() > 1 { vec![name.to_owned()] } else { Vec::new() };
    let mut table = Table::new();
    let mut heading = Vec::new();
    for figure in figures {
        let mut own_heading = start_of_row("figure");
        own_heading.push("query \\ key".to_owned());
        own_heading.extend(figure.keys.iter().map(|line| label(&line.token)));
        if own_heading != heading {
            heading = own_heading;
            table.add(heading.clone());
        }
        for (index, query) in figure.queries.iter().enumerate() {
            let mut row = start_of_row(&figure.title);
            let written = query.writes.iter().map(|written| format!(" ▸ {written}"));
            row.push(label(&query.token) + &written.collect::<String>());
            row.extend(figure.row(index).iter().copied().map(number));
            table.add(row);
        }
    }
    table.finish()
}

/// One query against every key, from score to weight.
pub fn query_csv(detail: &QueryDetail) -> Vec<u8> {
    let mut table = Table::new();
    // Programs read these, so they stay in English.
    let steps = crate::Language::default().during(|| detail.step_names());
    let headings = ["query", "key"].iter().chain(&steps);
    table.add(headings.map(|heading| heading.to_lowercase()).collect());
    for key in &detail.keys {
        let mut cells = vec![label(&detail.query), label(&key.token)];
        cells.extend(key.steps(|number| format!("{number:?}"), "-inf"));
        table.add(cells);
    }
    table.finish()
}
