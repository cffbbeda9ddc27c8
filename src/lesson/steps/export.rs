//! The step that is open, as a file.

use super::Steps;
use super::numbers::{MOST_CELLS, Tint, pooled};
use super::scores::IN_QUERY_TABLE;
use super::step::{Cells, Rows, Table};
use crate::figure::element::{svg_file, svg_text};
use crate::figure::export::{CsvTable, as_text};
use crate::language::t;
use crate::lesson::node::FONT_SIZE;
use crate::lesson::notation::{plain, svg_math};
use crate::lesson::{Node, number, rounded};

const WIDTH: f32 = 720.0;
const LEFT: f32 = 16.0;
/// Where the numbers start, after their names.
const NUMBERS_LEFT: f32 = 130.0;
const NUMBERS_WIDTH: f32 = WIDTH - NUMBERS_LEFT - LEFT;
const LINE: f32 = 18.0;
const LINE_CHARACTERS: usize = 115;

/// A drawing that grows downwards.
#[derive(Default)]
struct Sheet {
    nodes: Vec<Node>,
    y: f32,
}

impl Sheet {
    fn paragraph(&mut self, text: &str, colour: &str) {
        for line in textwrap::wrap(text, crate::language::line_breaking(LINE_CHARACTERS)) {
            self.y += LINE;
            self.nodes.push(svg_text(LEFT, self.y, line).with("fill", colour));
        }
    }

    fn math(&mut self, x: f32, equation: &str, size: f32) {
        let text = svg_text(x, self.y, "").with("font-family", "Times New Roman, serif").with("font-size", size);
        self.nodes.push(text.holding(svg_math(equation)));
    }

    fn strip(&mut self, left: f32, width: f32, values: &[f32], tint: Tint) {
        let cells = pooled(values, MOST_CELLS);
        let cell_width = width / cells.len() as f32;
        for (index, &value) in cells.iter().enumerate() {
            let (colour, opacity) = tint.colour(value);
            let cell = Node::new("rect").with("x", format!("{:.2}", left + index as f32 * cell_width));
            let cell = cell.with("y", self.y - 11.0).with("width", format!("{cell_width:.2}")).with("height", 14);
            self.nodes.push(cell.with("fill", colour).with("fill-opacity", format!("{opacity:.2}")));
        }
    }

    fn table(&mut self, table: &Table, rows: std::ops::Range<usize>) {
        let width = NUMBERS_WIDTH / table.columns.len() as f32;
        let left = |place: usize| NUMBERS_LEFT + place as f32 * width;
        let tints: Vec<Tint> = table.columns.iter().map(|column| Tint::of(&column.values)).collect();
        self.y += 2.0 * LINE;
        self.nodes.push(svg_text(LEFT, self.y, table.heading()));
        for (place, column) in table.columns.iter().enumerate() {
            let scale = format!("  ±{}", rounded(tints[place].top, 2));
            let scale = if column.kind == Cells::Vectors { scale.as_str() } else { "" };
            self.math(left(place), &format!("{}{scale}", column.name), 14.0);
        }
        for row in rows {
            self.y += LINE;
            let label: String = table.labels[row].chars().take(14).collect();
            self.nodes.push(svg_text(LEFT, self.y, format!("{row} {label}")));
            for (place, column) in table.columns.iter().enumerate() {
                let values = table.cell(column, row);
                match column.kind {
                    Cells::Vectors => self.strip(left(place), width - 10.0, values, tints[place]),
                    _ => self.nodes.push(svg_text(left(place), self.y, number(values[0]))),
                }
            }
        }
    }
}

impl Steps {
    /// Whether the open step is exported as the table of one query against every key.
    pub fn exports_query_table(&self) -> bool {
        // That table ends with the map's weights, which dropout has changed since the softmax.
        let has_dropout = self.steps.iter().any(|step| step.id == "dropout");
        IN_QUERY_TABLE.contains(&self.open().id.as_str()) && !has_dropout
    }

    /// `caption` names the run.
    pub fn to_svg(&self, caption: &str) -> String {
        let step = self.open();
        let spec = &self.spec;
        let title = t!(
            "Layer {layer}, head {head}, token {query} “{token}”: {title}",
            layer = spec.layer,
            head = spec.head,
            query = spec.query,
            token = self.token,
            title = step.title
        );
        let mut sheet = Sheet { y: 28.0, ..Sheet::default() };
        sheet.nodes.push(svg_text(LEFT, sheet.y, &title).with("font-size", 15).with("font-weight", "bold"));
        sheet.paragraph(&format!("{} = {}", plain(&step.axes()), step.sizes()), "#444");
        if let Some(table) = step.table.as_ref().filter(|table| table.rows == Rows::Keys) {
            sheet.paragraph(
                &t!(
                    "i is that token, and j is key {key} “{other_key}”.",
                    key = spec.key,
                    other_key = table.labels[spec.key]
                ),
                "#444",
            );
        }
        for equation in step.equations.iter().chain(&step.worked) {
            sheet.y += 28.0;
            sheet.math(LEFT, equation, 18.0);
        }
        sheet.y += LINE / 2.0;
        if let Some((title, remedy)) = step.bug.and(self.planted) {
            sheet.paragraph(&t!("The bug acts here: {title}.", title), "#bd2130");
            sheet.paragraph(&t!("Wrong: {wrong}", wrong = remedy.wrong), "#bd2130");
            sheet.paragraph(&t!("Right: {right}", right = remedy.right), "#14713f");
        }
        sheet.paragraph(&plain(&step.text), "#000");

        let tint = Tint::of_vectors(&step.vectors);
        for vector in &step.vectors {
            sheet.y += 1.6 * LINE;
            sheet.math(LEFT, &vector.name, 16.0);
            sheet.strip(NUMBERS_LEFT, NUMBERS_WIDTH, &vector.values, tint);
            sheet.y += LINE;
            let written: Vec<String> = vector.values[vector.written()].iter().map(|&value| number(value)).collect();
            let line = format!("{}: {}", vector.extent_in_words(), written.join(", "));
            sheet.nodes.push(svg_text(NUMBERS_LEFT, sheet.y, line).with("fill", "#444"));
        }
        if let Some(table) = &step.table {
            sheet.table(table, table.page(spec));
        }

        sheet.y += LINE / 2.0;
        for note in &step.notes {
            sheet.paragraph(&plain(note), "#444");
        }
        sheet.paragraph(
            &t!("Blue is above zero and orange below, in full at ±{top}.", top = rounded(tint.top, 2)),
            "#444",
        );
        sheet.y += LINE;
        sheet.nodes.push(svg_text(LEFT, sheet.y, caption).with("fill", "#444"));
        let width = WIDTH.max(2.0 * LEFT + 6.5 * caption.chars().count() as f32);
        svg_file(&title, [width, sheet.y + LINE], FONT_SIZE, sheet.nodes)
    }

    /// A row for each vector of the step, and then one for each cell of its table.
    pub fn to_csv(&self) -> Vec<u8> {
        let step = self.open();
        let mut csv = CsvTable::new();
        csv.add(["name", "index", "label", "values"].map(String::from).into());
        let mut add = |name: &str, index: usize, label: &str, values: &[f32]| {
            let mut row = vec![plain(name), index.to_string(), as_text(label)];
            row.extend(values.iter().map(|value| format!("{value:?}")));
            csv.add(row);
        };
        for vector in &step.vectors {
            match step.table.as_ref().filter(|_| vector.name.ends_with("_j")) {
                Some(table) => add(&vector.name, self.spec.key, &table.labels[self.spec.key], &vector.values),
                None => add(&vector.name, self.spec.query, &self.token, &vector.values),
            }
        }
        if let Some(table) = &step.table {
            for column in &table.columns {
                for (row, label) in table.labels.iter().enumerate() {
                    add(&column.name, row, label, table.cell(column, row));
                }
            }
        }
        csv.finish()
    }
}
