//! One map as a table of text: CSV, TSV, or what NumPy's `savetxt` writes. It may have labels along its top and its side.

use super::{Contents, Tensor};
use crate::error::{Error, Result, ensure, fail};
use crate::language::t;

/// The first cell of our own export, where it holds several figures.
const SEVERAL_FIGURES: &str = "figure";

pub(super) fn read(bytes: &[u8]) -> Result<Contents<'static>> {
    let rows = rows(super::text(bytes)?)?;
    let Some(first) = rows.first() else { fail!(BadFile, "it holds no table of numbers.") };
    ensure!(first[0] != SEVERAL_FIGURES, BadFile, "it holds several maps. Export one head, with no comparison.");

    let has_heading = is_heading(first);
    let body = &rows[usize::from(has_heading)..];
    ensure!(!body.is_empty(), BadFile, "it holds no table of numbers.");
    let has_corner = has_heading && (first[0].is_empty() || first.len() < body[0].len());
    let has_side = has_corner || body.iter().any(|row| number(&row[0]).is_none()) || counts_rows(body, has_heading);
    let keys = body[0].len() - usize::from(has_side);

    let mut values = Vec::new();
    for (index, row) in body.iter().enumerate() {
        let cells = &row[usize::from(has_side)..];
        ensure!(
            cells.len() == keys,
            BadFile,
            "row {index} has {count} numbers, and row 0 has {keys}.",
            index,
            count = cells.len(),
            keys
        );
        for (column, cell) in cells.iter().enumerate() {
            values.push(number(cell).ok_or_else(|| no_number(cell, index, column))?);
        }
    }

    let mut contents = Contents::default();
    contents.tensors.push(Tensor::parsed("attention".into(), vec![body.len(), keys], values));
    let top = has_heading.then(|| labels(first.iter().skip(first.len().saturating_sub(keys)))).flatten();
    let side = has_side.then(|| labels(body.iter().map(|row| &row[0]))).flatten();
    // Queries that are not the last of the keys are another sequence's.
    let is_cross = top.as_ref().zip(side.as_ref()).is_some_and(|(top, side)| !top.ends_with(side));
    let side_name = if is_cross || top.is_none() && body.len() != keys { "target_tokens" } else { "tokens" };
    contents.strings.extend(side.filter(|_| is_cross || top.is_none()).map(|side| (side_name.to_owned(), side)));
    contents.strings.extend(top.map(|top| ("tokens".to_owned(), top)));
    Ok(contents)
}

/// The table's rows, without the titles, comments and empty rows and columns around it.
fn rows(text: &str) -> Result<Vec<Vec<String>>> {
    let last_line = text.lines().rfind(|line| line.contains(|char: char| char.is_ascii_digit())).unwrap_or_default();
    let mut rows: Vec<Vec<String>> = match delimiter(last_line) {
        Some(delimiter) => {
            let mut reader = csv::ReaderBuilder::new();
            reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
            let records = reader.from_reader(text.as_bytes()).into_records();
            let rows = records.map(|record| Ok(record?.iter().map(String::from).collect()));
            rows.collect::<csv::Result<_>>()
                .map_err(|error| Error::BadFile(t!("the table is damaged: {error}.", error)))?
        }
        None => text.lines().map(|line| line.split_whitespace().map(String::from).collect()).collect(),
    };
    let filled = |row: &Vec<String>| row.iter().filter(|cell| !cell.is_empty()).count();
    let width = rows.iter().map(|row| row.len() - row.iter().rev().take_while(|cell| cell.is_empty()).count()).max();
    rows.iter_mut().for_each(|row| row.truncate(width.unwrap_or(0)));
    // savetxt starts its heading with "# ".
    for row in
        rows.iter_mut().take(1).filter(|row| row.first().is_some_and(|cell| cell.starts_with("# ") || cell == "#"))
    {
        row[0] = row[0][1..].trim_start().to_owned();
        row.retain(|cell| !cell.is_empty());
    }
    rows.retain(|row| !row.is_empty() && row[..] != [""]);
    let numbers = rows.iter().rfind(|row| filled(row) > 0).map_or(0, filled);
    let titles = rows.iter().take_while(|row| is_heading(row) && filled(row) + 1 < numbers.max(2)).count();
    rows.drain(..titles);
    while rows.pop_if(|row| filled(row) == 0).is_some() {}
    Ok(rows)
}

/// The mark that parts a line into the most numbers. `None` stands for spaces.
fn delimiter(line: &str) -> Option<u8> {
    let numbers =
        |mark: &u8| line.split(char::from(*mark)).filter(|cell| number(cell.trim_matches('"')).is_some()).count();
    // A comma may be a decimal one, so it comes last.
    let marks = [b'\t', b';', b','].into_iter().filter(|&mark| line.contains(char::from(mark)));
    let is_spaced = line.contains(' ') && line.split(' ').all(|cell| !cell.ends_with(',') && number(cell).is_some());
    marks.into_iter().find(|mark| numbers(mark) > 0 && !is_spaced)
}

fn number(cell: &str) -> Option<f32> {
    let cell = cell.trim().replace(',', ".");
    match cell.strip_suffix('%') {
        Some(percentage) => Some(percentage.trim_end().parse::<f32>().ok()? / 100.0),
        None => cell.parse().ok(),
    }
}

fn no_number(cell: &str, row: usize, column: usize) -> Error {
    Error::BadFile(match cell {
        "" => t!("row {row}, column {column} of the map is empty. Write 0, or nan.", row, column),
        _ => t!("row {row}, column {column} of the map is “{cell}”, which is no number.", row, column, cell),
    })
}

/// Whether a row has labels: words, or the columns' own numbers.
fn is_heading(row: &[String]) -> bool {
    let is_word = |cell: &String| !cell.is_empty() && number(cell).is_none();
    let has_no_later_number = row.len() > 1 && row[1..].iter().all(|cell| number(cell).is_none());
    row[0].is_empty() || (has_no_later_number && row.iter().any(is_word)) || has_words(row)
}

fn has_words(row: &[String]) -> bool {
    let words = row.iter().filter(|cell| !cell.is_empty() && number(cell).is_none()).count();
    words > 1 || words == row.len() || row.len() > 2 && is_numbering(row)
}

/// Whether the first column numbers the rows, as a data frame's index does.
fn counts_rows(body: &[Vec<String>], has_heading: bool) -> bool {
    let column: Vec<String> = body.iter().map(|row| row[0].clone()).collect();
    is_numbering(&column) && (body.len() > 2 || has_heading && body[0].len() == body.len() + 1)
}

fn is_numbering(cells: &[String]) -> bool {
    (0..2).any(|first| cells.iter().zip(first..).all(|(cell, index)| cell.parse() == Ok(index)))
}

/// `None` if they are only numbers. An apostrophe in front keeps a spreadsheet from running a label as a formula.
fn labels<'c>(cells: impl Iterator<Item = &'c String>) -> Option<Vec<String>> {
    let unguarded = |cell: &'c String| cell.strip_prefix('\'').filter(|rest| rest.starts_with(['=', '+', '-', '@']));
    let labels: Vec<String> = cells.map(|cell| unguarded(cell).unwrap_or(cell).to_owned()).collect();
    (!is_numbering(&labels)).then_some(labels)
}
