//! The Sweep view and its exports: two charts on one scale, and what they say.

use super::chart::{HEIGHT, Scales, WIDTH, colour};
use super::{Axis, Band, Point, SEEDS, Sweep};
use crate::diagnosis::catalogue::{self, Size};
use crate::figure::element::{svg_file, svg_text};
use crate::figure::export::CsvTable;
use crate::lesson::node::FONT_SIZE;
use crate::lesson::{Node, listed};
use crate::limits::counted;

impl Sweep {
    fn title(&self) -> String {
        format!("Sparsity against {}", self.spec.axis.label())
    }

    fn curve_title(&self, is_planted: bool) -> String {
        let bug = catalogue::entry(self.spec.bug).title;
        match self.spec.bug_layer {
            _ if !is_planted => "Correct".to_owned(),
            Some(layer) if self.spec.axis == Axis::Layers && layer > 0 => {
                format!("{bug}, in layer {layer} or the last")
            }
            Some(layer) => format!("{bug}, in layer {layer}"),
            None => bug.to_owned(),
        }
    }

    /// How many runs are done, and how many there will be.
    fn progress(&self) -> (usize, usize) {
        (self.runs.len(), 2 * SEEDS as usize * self.sizes.len())
    }

    fn has_dots(&self) -> bool {
        self.runs.iter().any(|(_, spread)| spread.is_some())
    }

    /// Both curves' ends, in words.
    fn reading(&self, scales: &Scales) -> String {
        let (done, all) = self.progress();
        if done < all {
            return format!("{done} of {all} runs are done.");
        }
        let correct = self.bands(false);
        let Some((first, last)) = correct.first().zip(correct.last()) else {
            return "There is nothing to chart.".to_owned();
        };
        let sizes = match self.spec.axis {
            Axis::DModel => format!("d_model {} to {}", first.size, last.size),
            axis => format!("{} to {} {}", first.size, last.size, axis.label()),
        };
        let with_bug = self.reading_with_bug(&correct, scales);
        format!("From {sizes}, the correct model goes from {:.1} keys to {:.1}.{with_bug}", first.mean, last.mean)
    }

    fn reading_with_bug(&self, correct: &[Band], scales: &Scales) -> String {
        let planted = self.bands(true);
        let Some((first, last)) = planted.first().zip(planted.last()).filter(|_| planted.len() == correct.len()) else {
            return String::new();
        };
        if planted.iter().zip(correct).all(|(planted, correct)| (planted.mean - correct.mean).abs() < 1e-3) {
            return " The bug makes no difference to this measure.".to_owned();
        }
        let is_flat = |band: &&Band| scales.flat(true).is_some_and(|flat| (band.least / flat - 1.0).abs() < 1e-3);
        match planted.iter().rev().take_while(is_flat).last() {
            Some(band) => format!(" With the bug it is flat, at {:.1}, from {} on.", band.mean, band.size),
            None => format!(" With the bug it goes from {:.1} to {:.1}.", first.mean, last.mean),
        }
    }

    /// Why the curves part, for the two pictures that the view is made for. It is given only where they do part.
    fn moral(&self) -> Option<&'static str> {
        let (correct, planted) = (self.bands(false), self.bands(true));
        let pairs = || correct.iter().zip(&planted).filter(|(correct, planted)| correct.size == planted.size);
        let is_sharper = pairs().any(|(correct, planted)| planted.most < 0.9 * correct.least);
        let is_flatter = pairs().any(|(correct, planted)| planted.least > correct.most + 0.05);
        let sweep = catalogue::entry(self.spec.bug).sweep.filter(|sweep| sweep.along == self.spec.axis.size())?;
        let do_part = match sweep.along {
            Size::Width => is_sharper && self.config.head_width == 0,
            Size::Depth => is_flatter,
        };
        (do_part && self.next_point().is_none() && self.spec.bug_layer.is_none()).then_some(sweep.moral)
    }

    /// What was measured, on which models, and what is missing.
    fn notes(&self, scales: &Scales) -> Vec<String> {
        let config = &self.config;
        let fixed = match self.spec.axis {
            Axis::DModel => format!("{} and {}", counted(config.heads, "head"), counted(config.layers, "layer")),
            Axis::Heads => format!("d_model {} and {}", config.d_model, counted(config.layers, "layer")),
            Axis::Layers => format!("d_model {} and {}", config.d_model, counted(config.heads, "head")),
        };
        let mut notes = vec![
            "The measure is the verdict’s: the median over all heads of the effective keys, the number of equal weights \
             that would be as spread out. Fewer keys is sparser."
                .to_owned(),
            format!(
                "Each dot is an untrained model with {fixed} and no head silenced, from seeds {} to {}. The line is \
                 their mean, and the band their range. The dotted line repeats the correct one.",
                self.first_seed,
                self.first_seed + SEEDS - 1
            ),
        ];
        if scales.is_magnified() && self.has_dots() {
            notes.push("The scale is magnified, and does not start at 0: all these models are close to flat.".into());
        }
        let unjudged = self.runs.iter().filter(|(_, spread)| spread.is_none()).count();
        if unjudged > 0 {
            let runs = counted(unjudged, "run");
            notes.push(format!("No dot is drawn for {runs} with no valid row, or with only one key to attend to."));
        }
        let mut reasons: Vec<&String> = Vec::new();
        for (_, reason) in &self.left_out {
            if !reasons.contains(&reason) {
                reasons.push(reason);
            }
        }
        for reason in reasons {
            let sizes: Vec<usize> = self.left_out.iter().filter(|left| left.1 == *reason).map(|left| left.0).collect();
            notes.push(format!("Left out: {} {}. {reason}", self.spec.axis.label(), listed(&sizes)));
        }
        notes
    }

    /// `open` is the run that the page is showing.
    pub fn to_node(&self, open: Option<Point>) -> Node {
        let scales = Scales::of(self);
        let notes =
            Node::new("div.hint").holding(self.notes(&scales).into_iter().map(|note| Node::new("p").saying(note)));
        if self.sizes.is_empty() {
            return Node::new("div.stack").holding([Node::notice("This model cannot be swept at any size."), notes]);
        }
        let figure = |is_planted: bool| {
            let title = self.curve_title(is_planted);
            let svg = Node::new("svg").with("viewBox", format!("0 0 {WIDTH} {HEIGHT}")).with("role", "group");
            let svg = svg.with("aria-label", format!("{}: {title}", self.title()));
            let figure = Node::new(if is_planted { "figure.planted" } else { "figure.correct" });
            figure.holding([Node::new("figcaption").saying(title), svg.holding(self.chart(is_planted, &scales, open))])
        };
        let opened = self.runs.iter().find(|(point, _)| Some(*point) == open).and_then(|(_, spread)| *spread);
        let advice = match opened {
            Some(spread) => format!("The ringed dot is the model on show, at {spread}. Click another to open it."),
            None if self.has_dots() => "Click a dot to open that model.".to_owned(),
            None => String::new(),
        };
        let (done, all) = self.progress();
        Node::new("div.stack.sweep").with("aria-busy", done < all).holding([
            Node::new("div.curves").holding([figure(false), figure(true)]),
            Node::new("p.reading").saying(self.reading(&scales)),
            Node::new("p.purpose").saying(self.moral().unwrap_or_default()),
            Node::new("p").saying(advice),
            notes,
        ])
    }

    /// `caption` names the run that was varied.
    pub fn to_svg(&self, caption: &str) -> String {
        const MARGIN: f32 = 16.0;
        const CHARTS_TOP: f32 = 64.0;
        let scales = Scales::of(self);
        let mut nodes = vec![svg_text(MARGIN, 28.0, self.title()).with("font-size", 15).with("font-weight", "bold")];
        for (is_planted, left) in [(false, MARGIN), (true, 2.0 * MARGIN + WIDTH)] {
            let title = svg_text(left + WIDTH / 2.0, CHARTS_TOP - 6.0, self.curve_title(is_planted));
            nodes.push(title.with("text-anchor", "middle").with("font-size", 14).with("fill", colour(is_planted)));
            let chart = Node::new("g").with("transform", format!("translate({left} {CHARTS_TOP})"));
            nodes.push(chart.holding(self.chart(is_planted, &scales, None)));
        }
        let mut paragraphs = vec![self.reading(&scales)];
        paragraphs.extend(self.notes(&scales));
        let text = paragraphs.join("\n");
        let mut lines = textwrap::wrap(&text, 140);
        if !caption.is_empty() {
            lines.push(format!("Varied from: {caption}").into());
        }
        let width = (2.0 * WIDTH + 3.0 * MARGIN).max(100.0 + 6.5 * caption.chars().count() as f32);
        let mut y = CHARTS_TOP + HEIGHT;
        for line in lines {
            y += 17.0;
            nodes.push(svg_text(MARGIN, y, line).with("fill", "#444"));
        }
        svg_file(&self.title(), [width, y + MARGIN], FONT_SIZE, nodes)
    }

    /// A row for each finished run. One that could not be judged has empty cells.
    pub fn to_csv(&self) -> Vec<u8> {
        let mut csv = CsvTable::new();
        let headings = [self.spec.axis.label(), "seed", "bug", "bug_layer", "typical_keys", "keys"];
        csv.add(headings.map(String::from).into());
        let mut runs = self.runs.clone();
        runs.sort_by_key(|(point, _)| (point.is_planted, point.size, point.seed));
        for (point, spread) in runs {
            let layers = if point.axis == Axis::Layers { point.size } else { self.config.layers };
            let bug = point.is_planted.then_some(point.bug.to_string());
            let layer = point.bug_layer.filter(|_| point.is_planted).map(|layer| layer.min(layers - 1).to_string());
            let typical = spread.map(|spread| spread.typical.to_string());
            let keys = spread.map(|spread| spread.keys.to_string());
            let mut row = vec![point.size.to_string(), point.seed.to_string()];
            row.extend([bug, layer, typical, keys].map(Option::unwrap_or_default));
            csv.add(row);
        }
        csv.finish()
    }
}
