//! What each kind of evidence makes of a scene, with or without a planted bug.

use attnscope::{Attention, Bug, Cause, File, Finding, ImportOptions, RunOptions, Severity, Trace};

use super::scenes::{Padding, Scene};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// The first fault has the planted cause.
    Named,
    /// There is a fault, and no cause is claimed.
    Noticed,
    /// Some fault claims another cause.
    Misnamed,
    Missed,
}

/// The faults that each kind of evidence gives. `None` where it does not apply.
pub struct Faults {
    pub run: Option<Vec<Finding>>,
    pub maps: Option<Vec<Finding>>,
    pub comparison: Option<Vec<Finding>>,
}

impl Faults {
    pub fn each(&self) -> [Option<&[Finding]>; 3] {
        [self.run.as_deref(), self.maps.as_deref(), self.comparison.as_deref()]
    }
}

fn faults(findings: Vec<Finding>) -> Vec<Finding> {
    findings.into_iter().filter(|finding| finding.severity != Severity::Note).collect()
}

fn run(scene: &Scene, options: &RunOptions) -> Trace {
    scene.model.run(&scene.input, options).expect("a scene runs")
}

/// A correct run is compared with its own saved maps.
pub fn correct(scene: &Scene) -> Faults {
    let trace = run(scene, &RunOptions::default());
    let saved = saved(scene, &trace, &trace);
    Faults {
        run: Some(faults(trace.report().findings)),
        maps: saved.as_ref().map(|saved| faults(saved.report().findings)),
        comparison: saved.and_then(|saved| trace.compare(&saved).ok()).map(|comparison| faults(comparison.findings)),
    }
}

/// `None` if the bug changes neither the output nor a map of a real token.
pub fn planted(scene: &Scene, bug: Bug, bug_layer: Option<usize>) -> Option<Faults> {
    let right = run(scene, &RunOptions::default());
    let wrong =
        scene.model.run(&scene.input, &RunOptions { bug: Some(bug), bug_layer, ..RunOptions::default() }).ok()?;
    if !changes_real_tokens(scene, &right, &wrong) {
        return None;
    }
    let comparison = right.compare(&wrong).ok().map(|comparison| faults(comparison.findings));
    // A fault that the correct model has too says nothing of the bug.
    let is_quiet = |trace: &Trace| faults(trace.report().findings).is_empty();
    let can_use_maps = saved(scene, &right, &right).is_some_and(|saved| is_quiet(&saved));
    let saved = saved(scene, &wrong, &right).filter(|_| can_use_maps);
    Some(Faults {
        run: Some(faults(wrong.report().findings)),
        maps: saved.map(|saved| faults(saved.report().findings)),
        comparison,
    })
}

/// By the raw numbers, and not by any verdict on them.
fn changes_real_tokens(scene: &Scene, right: &Trace, wrong: &Trace) -> bool {
    /// Two orders of the same f32 sums differ by less.
    const ROUNDING: f32 = 1e-6;
    if right.shape_of(0) != wrong.shape_of(0) {
        return true;
    }
    let queries = right.queries();
    let differ = |right: &[f32], wrong: &[f32], length: usize| {
        let real = right.len() / queries * length;
        right[..real].iter().zip(wrong).any(|(a, b)| (a - b).abs() > ROUNDING * a.abs().max(1.0) || b.is_nan())
    };
    lengths(scene, right).into_iter().enumerate().any(|(item, length)| {
        let mut maps = (0..right.layers()).flat_map(|layer| (0..right.heads()).map(move |head| (layer, head)));
        let map = |trace: &Trace, (layer, head)| trace.attention(layer, head, item).expect("a map");
        let [right_output, wrong_output] = [right, wrong].map(|trace| trace.output(item).expect("a run"));
        differ(right_output, wrong_output, length) || maps.any(|at| differ(&map(right, at), &map(wrong, at), length))
    })
}

fn lengths(scene: &Scene, right: &Trace) -> Vec<usize> {
    match &scene.padding {
        Padding::Lengths(lengths) => lengths.clone(),
        Padding::AtEnd(padding) => vec![right.queries() - padding],
    }
}

pub fn outcome(bug: Bug, faults: &[Finding]) -> Outcome {
    let planted = Cause::from(bug);
    // Where two mistakes are one computation, a finding names both.
    let names_it = |finding: &Finding| {
        finding.cause == Some(planted) || (finding.cause.is_some() && finding.alternatives.contains(&planted))
    };
    if faults.iter().any(|finding| finding.cause.is_some() && !names_it(finding)) {
        return Outcome::Misnamed;
    }
    match faults.first() {
        Some(first) if names_it(first) => Outcome::Named,
        Some(_) => Outcome::Noticed,
        None => Outcome::Missed,
    }
}

/// A run's maps as a user would save them: a list of layers, with the tokens and the padding mask.
fn saved(scene: &Scene, trace: &Trace, right: &Trace) -> Option<Trace> {
    // Slots are no tokens, so a file of them would need labels of its own.
    if matches!(scene.model.config().attention, Attention::Linformer { .. }) {
        return None;
    }
    let mut items = Vec::new();
    for layer in 0..trace.layers() {
        let head = |item, head| {
            let map = trace.attention(layer, head, item).expect("a map");
            let rows: Vec<String> = map.chunks(trace.keys()).map(|row| format!("{row:?}")).collect();
            format!("[{}]", rows.join(","))
        };
        let item =
            |item| format!("[{}]", (0..trace.heads()).map(|index| head(item, index)).collect::<Vec<_>>().join(","));
        items.push(format!("[{}]", (0..trace.items()).map(item).collect::<Vec<_>>().join(",")));
    }

    let tokens = right.keys();
    let lengths = lengths(scene, right);
    let mask: Vec<Vec<u8>> =
        lengths.iter().map(|&length| (0..tokens).map(|token| u8::from(token < length)).collect()).collect();
    let ids = scene.ids.clone().unwrap_or_else(|| vec![right.ids().to_vec()]);
    let label = |item: &Vec<u32>, token: usize| item.get(token).map_or("padding".to_owned(), |id| format!("w{id}"));
    let labels: Vec<Vec<String>> =
        ids.iter().map(|item| (0..tokens).map(|token| label(item, token)).collect()).collect();

    let maps = items.join(",").replace("inf", "Infinity");
    let causal = scene.model.config().causal;
    let json = format!(r#"{{"attentions":[{maps}],"tokens":{labels:?},"attention_mask":{mask:?},"causal":{causal}}}"#);
    attnscope::import_attention(&[File::new("attention.json", json)], &ImportOptions::default()).ok()
}
