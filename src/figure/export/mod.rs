//! Figures, values and reports as files. Tokens are the user's text, and stay text in each of them.

mod markdown;
pub mod svg;
mod table;
mod values;

pub use markdown::{Document, markdown};
pub use table::{Table as CsvTable, as_text, csv, query_csv};

use crate::error::Result;
use crate::figure::FigureSpec;
use crate::figure::palette::{Colours, Scale};
use crate::trace::Trace;

impl Trace {
    /// One head of the first item as a labelled heatmap, with its legend.
    pub fn svg(&self, layer: usize, head: usize) -> Result<String> {
        svg_of(self, Some((layer, head)), 0)
    }
}

/// One item's map in one (layer, head), or else the grid of them all.
pub fn svg_of(trace: &Trace, head: Option<(usize, usize)>, item: usize) -> Result<String> {
    let Some((layer, head)) = head else { return svg::grid(trace, item, Scale::Auto, Colours::Standard, "") };
    let figure = trace.figure(&FigureSpec { item, ..FigureSpec::of_head(layer, head) })?;
    Ok(svg::heatmaps(&[figure], Scale::Head, Colours::Standard, ""))
}
