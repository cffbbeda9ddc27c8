//! Files made from the trace that the page is showing.

use super::current::Current;
use super::events::Drawn;
use super::overview;
use super::requests::{Drawing, Export};
use crate::error::{Error, Result, fail};
use crate::figure::export::{self, svg};
use crate::formats::File;
use crate::trace::SiteKind;

impl Current {
    pub fn export(&self, export: &Export) -> Result<File> {
        match export {
            Export::Svg { drawing, scale, colours, zoom, sentences, caption } => {
                let mut drawn = self.draw_whole(drawing)?;
                let svg = match drawn.drawing {
                    Drawing::Query(spec, query) => {
                        let (detail, vectors) = self.trace().query_detail(spec.layer, spec.head, spec.item, query)?;
                        svg::query_table(&drawn.figures[0], &detail, vectors.each_ref().map(Vec::as_slice), caption)
                    }
                    Drawing::Arcs(..) => svg::arcs(&drawn.figures, *sentences, *scale, caption),
                    Drawing::Heatmap(_) => {
                        drawn.figures.iter_mut().for_each(|figure| figure.crop(*zoom));
                        svg::heatmaps(&drawn.figures, *scale, *colours, caption)
                    }
                };
                Ok(File::new(self.with_site(file_name(&drawn, "svg")), svg.into_bytes()))
            }
            Export::Grid { scale, colours, caption } => {
                let item = self.item.min(self.trace().items() - 1);
                let svg = svg::grid(self.trace(), item, *scale, *colours, caption)?;
                Ok(File::new(self.with_site("grid.svg".into()), svg.into_bytes()))
            }
            Export::Csv(drawing) => {
                let drawn = self.draw_whole(drawing)?;
                let csv = match drawn.drawing {
                    Drawing::Query(spec, query) => {
                        export::query_csv(&self.trace().query_detail(spec.layer, spec.head, spec.item, query)?.0)
                    }
                    _ => export::csv(&drawn.figures),
                };
                Ok(File::new(self.with_site(file_name(&drawn, "csv")), csv))
            }
            Export::Npy => Ok(File::new(self.with_site("attention.npy".into()), self.trace().to_npy()?)),
            Export::Json => {
                Ok(File::new(self.with_site("attention.json".into()), self.trace().to_json()?.into_bytes()))
            }
            Export::Markdown { about } => Ok(File::new("attention-report.md", self.markdown(about).into_bytes())),
            Export::Model { step } => {
                let Some(model) = &self.traced.model else {
                    fail!(InvalidInput, "An attention file has no weights to save.")
                };
                let mut file = model.save()?.swap_remove(0);
                if let Some(step) = step {
                    file.name = file.name.replace(".safetensors", &format!("-step-{step}.safetensors"));
                }
                Ok(file)
            }
        }
    }

    /// A file holds the one kind of attention that is shown, and says which.
    pub fn with_site(&self, name: String) -> String {
        match self.trace().kind() {
            SiteKind::SelfAttention => name,
            kind => format!("{kind}-{name}"),
        }
    }

    /// An export has all of its view, or fails.
    fn draw_whole(&self, drawing: &Drawing) -> Result<Drawn> {
        let mut drawn = self.draw(drawing);
        match drawn.problem.take() {
            Some(problem) => Err(Error::Unsupported(problem)),
            None => Ok(drawn),
        }
    }

    fn markdown(&self, about: &[(String, String)]) -> String {
        let overview = overview::overview(self);
        let heads: Vec<_> = overview.grid.layers.iter().map(|layer| layer.heads.clone()).collect();
        export::markdown(&export::Document {
            verdict: &overview.verdict,
            about,
            size: &overview.size,
            tokens: &self.trace().tokens(),
            items: self.trace().items(),
            heads: &heads,
        })
    }
}

/// "layer-0-head-3-arcs.svg"
fn file_name(drawn: &Drawn, extension: &str) -> String {
    let title = drawn.figures[0].title.to_lowercase();
    let words: Vec<&str> = title.split(|char: char| !char.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let view = match drawn.drawing {
        _ if drawn.is_comparison() => "-compared".to_owned(),
        Drawing::Heatmap(_) => String::new(),
        Drawing::Arcs(..) => "-arcs".to_owned(),
        Drawing::Query(_, query) => format!("-query-{query}"),
    };
    format!("{}{view}.{extension}", words.join("-"))
}
