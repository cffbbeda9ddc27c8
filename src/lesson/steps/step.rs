//! What one step says and shows. Names, equations and anything between two `$` are in `notation`.

use crate::config::Bug;
use crate::trace::SiteKind;

/// The name and the size of each axis.
pub type Shape = Vec<(&'static str, usize)>;

#[derive(Debug, Clone, Default)]
pub struct Step {
    /// It is part of the link's format.
    pub id: String,
    /// The sublayer that it belongs to, if any.
    pub part: &'static str,
    pub title: String,
    /// Of the whole tensor that it makes.
    pub shape: Shape,
    pub equations: Vec<String>,
    /// What the step is for.
    pub text: String,
    /// The equation again, with numbers in it.
    pub worked: Option<String>,
    /// The last is the step's result, unless it has a table of keys.
    pub vectors: Vec<Vector>,
    pub table: Option<Table>,
    pub notes: Vec<String>,
    pub bypass: Bypass,
    /// The attention that it stands for, if it is a whole one in a single step.
    pub stands_for: Option<SiteKind>,
    /// The planted bug, if it acts here.
    pub bug: Option<Bug>,
}

/// Where a step stands to the residual connection of its sublayer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Bypass {
    #[default]
    Outside,
    /// The connection runs past it.
    Passes,
    Joins,
}

#[derive(Debug, Clone)]
pub struct Vector {
    pub name: String,
    pub values: Vec<f32>,
    /// Only a few values are written out, from this one on.
    pub first_written: usize,
}

/// What a table has a row for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rows {
    Tokens,
    Keys,
    Heads,
}

#[derive(Debug, Clone)]
pub struct Table {
    pub rows: Rows,
    pub labels: Vec<String>,
    /// The last is the step's result.
    pub columns: Vec<Column>,
}

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    pub kind: Cells,
    /// Row after row.
    pub values: Vec<f32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cells {
    Vectors,
    Numbers,
    Weights,
}

impl Step {
    pub(super) fn new(id: impl Into<String>, title: impl Into<String>, shape: Shape) -> Self {
        Self { id: id.into(), title: title.into(), shape, ..Self::default() }
    }

    pub(super) fn equation(&mut self, equation: impl Into<String>) {
        self.equations.push(equation.into());
    }

    pub(super) fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    pub(super) fn show(&mut self, name: impl Into<String>, values: &[f32]) {
        self.show_from(0, name, values);
    }

    pub(super) fn show_from(&mut self, first_written: usize, name: impl Into<String>, values: &[f32]) {
        self.vectors.push(Vector { name: name.into(), values: values.to_vec(), first_written });
    }

    /// The values of the vector or the column with this name.
    pub fn values(&self, name: &str) -> Option<&[f32]> {
        let vector = self.vectors.iter().find(|vector| vector.name == name);
        let column = self.table.iter().flat_map(|table| &table.columns).find(|column| column.name == name);
        vector.map(|vector| &vector.values[..]).or(column.map(|column| &column.values[..]))
    }

    /// What the step makes for the followed token: a number for each key, or else a vector.
    pub fn result(&self) -> &[f32] {
        let last_column = self.table.as_ref().and_then(|table| table.columns.last());
        match last_column.filter(|column| column.kind != Cells::Vectors) {
            Some(column) => &column.values,
            None => self.vectors.last().map_or(&[], |vector| &vector.values),
        }
    }
}

impl Column {
    pub(super) fn new(name: impl Into<String>, kind: Cells, values: &[f32]) -> Self {
        Self { name: name.into(), kind, values: values.to_vec() }
    }
}

impl Table {
    /// One row's part of a column.
    pub fn cell<'c>(&self, column: &'c Column, row: usize) -> &'c [f32] {
        let width = column.values.len() / self.labels.len();
        &column.values[row * width..][..width]
    }
}
