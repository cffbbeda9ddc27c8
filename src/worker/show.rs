//! Requests about the current trace that are answered at once.

use std::rc::Rc;

use super::events::{Event, Outcome, Reply};
use super::requests::{Drawing, Export, Subject};
use crate::Model;
use crate::diagnosis::Finding;
use crate::error::{Error, Result, ensure};
use crate::figure::export;
use crate::figure::{Figure, FigureSpec};
use crate::formats::File;
use crate::trace::Trace;

/// The positional encoding's picture shows no more rows than this.
const MOST_POSITIONS: usize = 512;

/// The trace that the page is showing.
pub struct Current {
    pub subject: Subject,
    pub trace: Rc<Trace>,
    pub model: Option<Model>,
    pub milliseconds: f64,
    /// What it is compared with, if their shapes agree, and that trace's name.
    pub other: Option<(Rc<Trace>, &'static str)>,
    /// What the comparison found.
    pub mismatch: Vec<Finding>,
}

impl Current {
    fn figures(&self, drawing: &Drawing) -> Result<Vec<Figure>> {
        match (drawing, &self.other) {
            (Drawing::Heatmap(spec), Some((other, name))) => {
                let mut ours = self.trace.figure(spec)?;
                let Ok(mut theirs) = other.figure(spec) else { return Ok(vec![ours]) };
                let difference = ours.minus(&theirs);
                // One scale for both, or equal colours would not mean equal weights.
                ours.most = ours.most.max(theirs.most);
                (theirs.title, theirs.most) = ((*name).to_owned(), ours.most);
                if difference.is_some() && other.tokens().is_empty() {
                    let lines =
                        theirs.queries.iter_mut().zip(&ours.queries).chain(theirs.keys.iter_mut().zip(&ours.keys));
                    lines.for_each(|(line, named)| line.token = named.token.clone());
                }
                Ok([ours, theirs].into_iter().chain(difference).collect())
            }
            (Drawing::Heatmap(spec), None) => Ok(vec![self.trace.figure(spec)?]),
            (Drawing::Arcs(spec, others), _) => {
                self.trace.reserve_maps(others.len() + 3)?;
                std::iter::once(&spec.head)
                    .chain(others)
                    .map(|&head| self.trace.figure(&FigureSpec { head, ..*spec }))
                    .collect()
            }
        }
    }

    pub fn show(&self, id: u32, drawing: &Drawing) -> Result<Reply> {
        let mut figures = self.figures(drawing)?;
        let arrays = figures.iter_mut().map(|figure| std::mem::take(&mut figure.cells)).collect();
        Ok(Reply { arrays, ..Reply::new(id, Outcome::Done(Event::Figures(figures))) })
    }

    pub fn query(&self, id: u32, spec: &FigureSpec, query: usize) -> Result<Reply> {
        let (detail, vectors) = self.trace.query_detail(spec.layer, spec.head, spec.item, query)?;
        let record = self.trace.record_for("The Q·K view")?;
        let mut arrays = Vec::from(vectors);
        let positions = record.positions();
        arrays.push(positions.map_or(Vec::new(), |table| table.band(0..table.rows.min(MOST_POSITIONS)).to_vec()));
        Ok(Reply { arrays, ..Reply::new(id, Outcome::Done(Event::Query(detail))) })
    }

    pub fn weights(&self, item: usize, query: usize, key: usize) -> Result<Event> {
        let shape = self.trace.shape;
        self.trace.check(0, 0, item)?;
        ensure!(query < shape.queries && key < shape.keys, InvalidInput, "There is no cell ({query}, {key}).");
        let weight = |index: usize| self.trace.row(index / shape.heads, index % shape.heads, item, query)[key];
        Ok(Event::HeadValues((0..shape.layers * shape.heads).map(weight).collect()))
    }

    pub fn export(&self, id: u32, export: &Export) -> Result<Reply> {
        let file = |name: &str, bytes: Vec<u8>| File { name: name.to_owned(), bytes };
        let named = |figure: &Figure, extension: &str| {
            let words: Vec<&str> =
                figure.title.split(|char: char| !char.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
            format!("{}.{extension}", words.join("-").to_lowercase())
        };
        let File { name, bytes } = match export {
            Export::Svg { drawing, scale, sentences } => {
                let figures = self.figures(drawing)?;
                let svg = match drawing {
                    Drawing::Heatmap(_) => export::svg::heatmaps(&figures, *scale),
                    Drawing::Arcs(..) => export::svg::arcs(&figures, *sentences),
                };
                file(&named(&figures[0], "svg"), svg.into_bytes())
            }
            Export::Csv(spec) => {
                self.trace.figure(spec).map(|figure| file(&named(&figure, "csv"), export::csv(&figure)))?
            }
            Export::Npy => file("attention.npy", self.trace.to_npy()?),
            Export::Json => file("attention.json", self.trace.to_json()?.into_bytes()),
            Export::Markdown => {
                let mut report = self.trace.report();
                report.findings.splice(0..0, self.mismatch.clone());
                file("attention-report.md", export::markdown(&self.trace, &report).into_bytes())
            }
            Export::Model => {
                let model = self
                    .model
                    .as_ref()
                    .ok_or_else(|| Error::InvalidInput("An attention file has no weights to save.".into()))?;
                model.save()?.swap_remove(0)
            }
        };
        Ok(Reply { bytes, ..Reply::new(id, Outcome::Done(Event::File { name })) })
    }
}
