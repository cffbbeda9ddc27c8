//! Figures, values and reports as files. Tokens are the user's text, and stay text in each of them.

mod markdown;
pub mod svg;
mod table;
mod values;

pub use markdown::{Document, markdown};
pub use table::{Table as CsvTable, as_text, csv, query_csv};

use crate::error::Result;
use crate::figure::FigureSpec;
use crate::figure::palette::Scale;
use crate::trace::Trace;

impl Trace {
    /// One head of the first item as a labelled heatmap, with its legend.
    pub fn svg(&self, layer: usize, head: usize) -> Result<String> {
        Ok(svg::heatmaps(&[self.figure(&FigureSpec::of_head(layer, head))?], Scale::Head, ""))
    }
}
