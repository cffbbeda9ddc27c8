//! The file that Python's `trace.save()` writes: attention like any other, with measurements in its metadata.

use serde::Serialize;

use crate::error::{Result, ensure, fail};
use crate::formats::Contents;
use crate::input::token::{Kind, Token};
use crate::trace::measured::{Measured, migrate};
use crate::trace::{Causal, SiteKind, SiteShape, Trace};

const FORMAT: &str = "attnscope-capture";
const VERSION: u32 = 2;

/// Takes out of a file what only a capture has. Any other file is left as it is.
pub fn take_measured(contents: &mut Contents) -> Result<Option<Measured>> {
    if contents.string("format") != Some(FORMAT) {
        return Ok(None);
    }
    let Some(version) = contents.string("version").and_then(|text| text.parse::<u32>().ok()) else {
        fail!(BadFile, "it is a capture with no version.")
    };
    ensure!(version <= VERSION, Unsupported, "it is a capture of version {version}. Use a newer attnscope.", version);

    let read = |text| if version == 1 { migrate(&serde_json::from_str(text)?) } else { serde_json::from_str(text) };
    let measured = contents.string("measured").map(read).transpose();
    contents.strings.retain(|(name, _)| !["format", "version", "measured"].contains(&name.as_str()));
    measured.or_else(|error| fail!(BadFile, "its measurements are damaged: {error}.", error))
}

/// Gives a trace its measurements, which must be of the same layers.
pub fn attach(trace: &mut Trace, measured: Measured) -> Result<()> {
    for &kind in SiteKind::ALL {
        let with_maps = trace.parts().find(|part| part.kind() == kind).map_or(0, Trace::layers);
        let with_measurements = measured.layers_of(kind).count();
        ensure!(
            with_maps == with_measurements,
            BadFile,
            "there are maps for {with_maps} layers, and a capture's measurements for {with_measurements}. \
             Open a capture by itself, with its own axes.",
            with_maps,
            with_measurements
        );
    }
    trace.attach(measured);
    Ok(())
}

/// All but the maps of a trace: what Python shows of it, and needs to save it again.
#[derive(Debug, Serialize)]
pub struct Description<'a> {
    parts: Vec<PartDescription>,
    is_declared_causal: bool,
    measured: Option<&'a Measured>,
}

#[derive(Debug, Serialize)]
struct PartDescription {
    kind: SiteKind,
    shapes: Vec<SiteShape>,
    /// Those of layer 0.
    queries: SequenceDescription,
    keys: SequenceDescription,
}

/// Each field has a row for each item.
#[derive(Debug, Serialize)]
struct SequenceDescription {
    /// `None` if the tokens have only numbers.
    labels: Option<Vec<Vec<String>>>,
    real: Vec<Vec<bool>>,
}

pub fn describe(trace: &Trace) -> Description<'_> {
    let describe_part = |part: &Trace| {
        let first = part.site(0);
        let items = 0..first.shape.items;
        PartDescription {
            kind: part.kind(),
            shapes: part.sites().iter().map(|site| site.shape).collect(),
            queries: describe_sequence(items.clone().map(|item| first.queries_of(item)).collect()),
            keys: describe_sequence(items.map(|item| first.keys_of(item)).collect()),
        }
    };
    Description {
        parts: trace.parts().map(describe_part).collect(),
        is_declared_causal: trace.parts().any(|part| part.site(0).causal == Causal::Declared),
        measured: trace.measured(),
    }
}

fn describe_sequence(rows: Vec<&[Token]>) -> SequenceDescription {
    let is_labelled = |token: &Token| !matches!(token.kind, Kind::Numbered | Kind::Padding);
    // The mark is WordPiece's, which the reader takes off again.
    let label = |token: &Token| format!("{}{}", if token.kind == Kind::Piece { "##" } else { "" }, token.text);
    let has_labels = rows.iter().any(|row| row.iter().any(is_labelled));
    SequenceDescription {
        labels: has_labels.then(|| rows.iter().map(|row| row.iter().map(label).collect()).collect()),
        real: rows.iter().map(|row| row.iter().map(Token::is_real).collect()).collect(),
    }
}
