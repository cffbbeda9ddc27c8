//! The Sweep view and its exports: two charts on one scale, and what they say.

use super::chart::{HEIGHT, Scales, WIDTH, colour};
use super::{Axis, Band, Point, SEEDS, Sweep};
use crate::Language;
use crate::diagnosis::catalogue::{self, Size};
use crate::figure::element::{svg_file, svg_text};
use crate::figure::export::CsvTable;
use crate::language::{all_of, count, joined, t};
use crate::lesson::Node;
use crate::lesson::node::FONT_SIZE;

impl Sweep {
    fn title(&self) -> String {
        t!("Sparsity against {label}", label = self.spec.axis.label())
    }

    fn curve_title(&self, is_planted: bool) -> String {
        let bug = catalogue::entry(self.spec.bug).title;
        match self.spec.bug_layer {
            _ if !is_planted => t("Correct").to_owned(),
            Some(layer) if self.spec.axis == Axis::Layers && layer > 0 => {
                t!("{bug}, in layer {layer} or the last", bug, layer)
            }
            Some(layer) => t!("{bug}, in layer {layer}", bug, layer),
            None => bug.to_string(),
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
            return t!("{done} of {all} runs are done.", done, all);
        }
        let correct = self.bands(false);
        let Some((first, last)) = correct.first().zip(correct.last()) else {
            return t("There is nothing to chart.").to_owned();
        };
        let (least, most) = (first.size, last.size);
        let (first, last) = (first.mean, last.mean);
        let reading = match self.spec.axis {
            Axis::DModel => t!(
                "From d_model {least} to {most}, the correct model goes from {first:.1} keys to {last:.1}.",
                least,
                most,
                first,
                last
            ),
            Axis::Heads => t!(
                "From {least} to {most} heads, the correct model goes from {first:.1} keys to {last:.1}.",
                least,
                most,
                first,
                last
            ),
            Axis::Layers => t!(
                "From {least} to {most} layers, the correct model goes from {first:.1} keys to {last:.1}.",
                least,
                most,
                first,
                last
            ),
        };
        joined([reading, self.reading_with_bug(&correct, scales)])
    }

    fn reading_with_bug(&self, correct: &[Band], scales: &Scales) -> String {
        let planted = self.bands(true);
        let Some((first, last)) = planted.first().zip(planted.last()).filter(|_| planted.len() == correct.len()) else {
            return String::new();
        };
        if planted.iter().zip(correct).all(|(planted, correct)| (planted.mean - correct.mean).abs() < 1e-3) {
            return t("The bug makes no difference to this measure.").to_owned();
        }
        let is_flat = |band: &&Band| scales.flat(true).is_some_and(|flat| (band.least / flat - 1.0).abs() < 1e-3);
        match planted.iter().rev().take_while(is_flat).last() {
            Some(band) => {
                t!("With the bug it is flat, at {mean:.1}, from {band} on.", mean = band.mean, band = band.size)
            }
            None => t!("With the bug it goes from {first:.1} to {last:.1}.", first = first.mean, last = last.mean),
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
        (do_part && self.next_point().is_none() && self.spec.bug_layer.is_none()).then_some(sweep.moral.text())
    }

    /// What was measured, on which models, and what is missing.
    fn notes(&self, scales: &Scales) -> Vec<String> {
        let config = &self.config;
        let fixed = match self.spec.axis {
            Axis::DModel => {
                t!("{heads} and {layers}", heads = count::heads(config.heads), layers = count::layers(config.layers))
            }
            Axis::Heads => {
                t!("d_model {d_model} and {layers}", d_model = config.d_model, layers = count::layers(config.layers))
            }
            Axis::Layers => {
                t!("d_model {d_model} and {heads}", d_model = config.d_model, heads = count::heads(config.heads))
            }
        };
        let mut notes = vec![
            t("The measure is the verdict’s: the median over all heads of the effective keys, the number of equal weights \
             that would be as spread out. Fewer keys is sparser.")
                .to_owned(),
            t!("Each dot is an untrained model with {fixed} and no head silenced, from seeds {first_seed} to {last}. The line is \
                 their mean, and the band their range. The dotted line repeats the correct one.", fixed, first_seed = self.first_seed, last = self.first_seed + SEEDS - 1),
        ];
        if scales.is_magnified() && self.has_dots() {
            notes
                .push(t("The scale is magnified, and does not start at 0: all these models are close to flat.").into());
        }
        let unjudged = self.runs.iter().filter(|(_, spread)| spread.is_none()).count();
        if unjudged > 0 {
            let runs = count::runs(unjudged);
            notes.push(t!("No dot is drawn for {runs} with no valid row, or with only one key to attend to.", runs));
        }
        let mut reasons: Vec<&String> = Vec::new();
        for (_, reason) in &self.left_out {
            if !reasons.contains(&reason) {
                reasons.push(reason);
            }
        }
        for reason in reasons {
            let sizes: Vec<usize> = self.left_out.iter().filter(|left| left.1 == *reason).map(|left| left.0).collect();
            notes.push(t!(
                "Left out: {label} {sizes}. {reason}",
                label = self.spec.axis.label(),
                sizes = all_of(&sizes),
                reason
            ));
        }
        notes
    }

    /// `open` is the run that the page is showing.
    pub fn to_node(&self, open: Option<Point>) -> Node {
        let scales = Scales::of(self);
        let notes =
            Node::new("div.hint").holding(self.notes(&scales).into_iter().map(|note| Node::new("p").saying(note)));
        if self.sizes.is_empty() {
            return Node::new("div.stack").holding([Node::notice(t("This model cannot be swept at any size.")), notes]);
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
            Some(spread) => t!("The ringed dot is the model on show, at {spread}. Click another to open it.", spread),
            None if self.has_dots() => t("Click a dot to open that model.").to_owned(),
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
        let mut lines = textwrap::wrap(&text, crate::language::line_breaking(140));
        if !caption.is_empty() {
            lines.push(t!("Varied from: {caption}", caption).into());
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
        let headings =
            [Language::default().during(|| self.spec.axis.label()), "seed", "bug", "bug_layer", "typical_keys", "keys"];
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
