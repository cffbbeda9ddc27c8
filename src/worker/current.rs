//! The trace that the page is showing, and the answers about it.

use std::rc::Rc;

use super::check::Fit;
use super::events::{Checked, Drawn, Failure};
use super::requests::{Drawing, RunRequest, Subject};
use super::run::Traced;
use crate::diagnosis::{Compared, Comparison, Finding};
use crate::error::{Result, ensure};
use crate::figure::{Figure, FigureSpec};
use crate::import::lengths_of;
use crate::language::{Message, msg, t};
use crate::trace::Trace;
use crate::trace::{SiteKind, SiteShape};
use crate::train::GradientFlow;

const PADS_ON_THE_LEFT: Message =
    msg("These cannot be compared: the file has padding before a real token, and a run here pads only at the end.");

pub struct Current {
    /// The id of the request that made it.
    pub id: u32,
    pub traced: Rc<Traced>,
    /// The same, unless a check has put its maps in another order.
    as_asked: Rc<Traced>,
    site: Option<SiteKind>,
    pub item: usize,
    /// What it is compared with, and the title of that trace's figure.
    other: Option<(Rc<Traced>, String)>,
    /// The comparison that was asked for, or why there is none.
    pub comparison: Option<std::result::Result<Compared, String>>,
    /// The answer to the check of a user's code, if that is the comparison.
    pub checked: Option<Checked>,
    pub training: Vec<Finding>,
}

impl Current {
    /// A trace that is compared with nothing.
    fn alone(id: u32, request: &RunRequest, traced: Rc<Traced>) -> Self {
        let (site, item, training) = (request.target.site, request.target.item, request.training.clone());
        Self {
            id,
            as_asked: traced.clone(),
            traced,
            site,
            item,
            other: None,
            comparison: None,
            checked: None,
            training,
        }
    }

    pub fn new(
        id: u32,
        request: &RunRequest,
        traced: Rc<Traced>,
        against: Option<std::result::Result<Rc<Traced>, Failure>>,
    ) -> Self {
        let mut current = Self::alone(id, request, traced);
        let Some((against, asked)) = against.zip(request.target.against.as_ref()) else { return current };
        match against {
            Ok(other) => {
                current.comparison = Some(compare(&current.traced, &other));
                current.other = Some((other, asked.title.clone()));
            }
            Err(failure) if matches!(asked.subject, Subject::Fitted(_)) => {
                current.comparison = Some(Err(t!("Your code was not checked. {message}", message = failure.message)));
            }
            Err(failure) => current.comparison = Some(Err(format!("{}: {}", asked.title, failure.message))),
        }
        current
    }

    /// A user's attention beside the correct encoder that was fitted to it. The check has judged the two already.
    pub fn of_check(id: u32, request: &RunRequest, as_asked: Rc<Traced>, fit: &Fit) -> Self {
        let traced = fit.sorted.clone().unwrap_or(as_asked.clone());
        // Maps that do not line up with the encoder's, as when axes are swapped, have an answer but no differences.
        let gaps = fit.reference.as_ref().and_then(|reference| traced.trace.gaps(&reference.trace).ok());
        let first_fault = fit.checked.findings.iter().find(|finding| finding.is_fault());
        let findings = first_fault.filter(|_| !fit.checked.agrees).cloned().into_iter().collect();
        let comparison = Comparison { findings, ..gaps.unwrap_or_default() };
        let title = request.target.against.as_ref().map(|against| against.title.clone());
        Self {
            other: fit.reference.clone().zip(title),
            comparison: Some(Ok(Compared { comparison, evidence: Vec::new() })),
            checked: Some(fit.checked.clone()),
            traced,
            ..Self::alone(id, request, as_asked)
        }
    }

    /// Those that a new run with the same subject can take over.
    pub fn traces(&self) -> Vec<Rc<Traced>> {
        let other = self.other.iter().map(|(other, _)| other.clone());
        other.chain([self.as_asked.clone()]).collect()
    }

    /// The attention file that a model's run is compared with. It is what the user wants judged.
    pub fn compared_file(&self) -> Option<&Trace> {
        let (other, _) = self.other.as_ref()?;
        (self.traced.model.is_some() && other.model.is_none()).then_some(&other.trace)
    }

    /// The kind of attention that is shown.
    pub fn trace(&self) -> &Trace {
        at_site(&self.traced.trace, self.site).unwrap_or(&self.traced.trace)
    }

    fn lines_up(&self) -> bool {
        matches!(&self.comparison, Some(Ok(compared)) if !compared.comparison.differences.is_empty())
    }

    /// The trace to draw beside it, and its title.
    fn other(&self) -> Option<(&Trace, &str)> {
        let (other, title) = self.other.as_ref()?;
        let kind = self.trace().kind();
        let part = if kind == self.traced.trace.kind() { &other.trace } else { at_site(&other.trace, Some(kind))? };
        Some((part, title))
    }

    /// The trace beside it, if that names the tokens and this one does not.
    pub fn lender_of_labels(&self) -> Option<&Trace> {
        let (other, _) = self.other().filter(|_| self.lines_up())?;
        let is_needed = self.trace().tokens().is_empty() && !other.tokens().is_empty();
        (is_needed && other.site(0).shape == self.trace().site(0).shape).then_some(other)
    }

    pub fn draw(&self, drawing: &Drawing) -> Drawn {
        let drawing = drawing.within(&shapes(self.trace()), self.traced.model.is_some());
        let mut drawn = Drawn { drawing, figures: Vec::new(), problem: None };
        if let Err(error) = self.fill(&mut drawn) {
            drawn.problem = Some(error.to_string());
        }
        drawn
    }

    /// What it has filled in by the time of an error is still drawn.
    fn fill(&self, drawn: &mut Drawn) -> Result<()> {
        let trace = self.trace();
        let spec = drawn.drawing.spec();
        let mut figure = trace.figure(&spec)?;
        if let Some(site) = self.lender_of_labels().and_then(|lender| lender.sites().get(spec.layer)) {
            figure.label_with(site, spec.item);
        }
        drawn.figures.push(figure);
        match &drawn.drawing {
            Drawing::Heatmap(spec) => {
                if let Some((other, title)) = self.other() {
                    let pair = if self.lines_up() { compared } else { side_by_side };
                    drawn.figures = pair(drawn.figures[0].clone(), other, title, spec)?;
                }
            }
            Drawing::Arcs(spec, heads) => {
                trace.reserve_maps(heads.len() + 3)?;
                for &head in heads {
                    drawn.figures.push(trace.figure(&FigureSpec { head, ..*spec })?);
                }
            }
            Drawing::Query(..) => {}
        }
        Ok(())
    }

    /// Every head's weight from a query to a key, or from the nearest ones that its layer has.
    pub fn weights(&self, query: usize, key: usize) -> Vec<f32> {
        let mut weights = Vec::new();
        for (layer, shape) in shapes(self.trace()).into_iter().enumerate() {
            let item = self.item.min(shape.items - 1);
            for head in 0..shape.heads {
                let row = self.trace().row(layer, head, item, query.min(shape.queries - 1));
                weights.push(row[key.min(shape.keys - 1)]);
            }
        }
        weights
    }

    pub fn gradients(&self) -> Result<GradientFlow> {
        let record = self.trace().record_for(t("Gradient flow"))?;
        let is_encoder = self.trace().kind() == SiteKind::SelfAttention;
        ensure!(is_encoder, Unsupported, "Gradient flow is measured only in the encoder's layers.");
        crate::train::probe(&record.encoder, &record.batch, None)
    }
}

fn compare(ours: &Traced, other: &Traced) -> std::result::Result<Compared, String> {
    if ours.model.is_some() && lengths_of(&other.trace.real_keys()).is_none() {
        return Err(PADS_ON_THE_LEFT.to_string());
    }
    ours.trace.compared_with(&other.trace).map_err(|error| error.to_string())
}

pub fn shapes(trace: &Trace) -> Vec<SiteShape> {
    trace.sites().iter().map(|site| site.shape).collect()
}

fn at_site(trace: &Trace, site: Option<SiteKind>) -> Option<&Trace> {
    trace.parts().find(|part| Some(part.kind()) == site)
}

/// Both traces' figures, and their difference if their cells line up.
fn compared(ours: Figure, other: &Trace, title: &str, spec: &FigureSpec) -> Result<Vec<Figure>> {
    let mut theirs = other.figure(spec)?;
    theirs.title = title.to_owned();
    if other.tokens().is_empty() && theirs.size() == ours.size() {
        theirs.take_labels(&ours);
    }
    Ok(ours.compared(theirs))
}

/// A figure, and the nearest one that a trace of another size has.
fn side_by_side(ours: Figure, other: &Trace, title: &str, spec: &FigureSpec) -> Result<Vec<Figure>> {
    let nearest = Drawing::Heatmap(*spec).within(&shapes(other), other.record().is_some()).spec();
    let mut theirs = other.figure(&nearest)?;
    theirs.title = if nearest == *spec { title.to_owned() } else { format!("{title}: {}", theirs.title) };
    Ok(ours.beside(theirs))
}
