//! From one query and every key to the weights. Each step adds a column to the same table.

use super::step::Cells;
use super::{Column, Rows, SOFTMAX, Scene, Step, Table};
use crate::config::Attention;
use crate::diagnosis::catalogue;
use crate::error::Result;
use crate::kernel::larger;
use crate::language::{count, t};
use crate::lesson::number;
use crate::nn::wiring::{Fill, PaddingMask, Softmax, Triangle};
use crate::nn::{Head, Masks, Wiring};
use crate::trace::query::KeyDetail;

/// The ids of the steps whose numbers are all in the table of one query against every key.
pub(super) const IN_QUERY_TABLE: [&str; 5] = ["scores", "scale", "bias", "mask", SOFTMAX];

const HIDDEN: &str = "−∞";
const BIASED: &str = "t′_{ij}";

impl Scene<'_> {
    pub(super) fn weights(&self, head: &Head) -> Result<Vec<Step>> {
        let spec = self.spec;
        let (detail, [query, keys, products]) =
            self.trace.query_detail(spec.layer, spec.head, spec.item, spec.query)?;
        let all = |read: fn(&KeyDetail) -> f32| detail.keys.iter().map(read).collect::<Vec<f32>>();
        let key = &detail.keys[spec.key];

        let columns = vec![Column::new("k", Cells::Vectors, &keys), Column::new("q_i ⊙ k", Cells::Vectors, &products)];
        let mut table = Table { rows: Rows::Keys, labels: self.key_labels(), columns };
        let mut scores = self.scores(key);
        scores.show("q_i", &query);
        scores.show("k_j", table.cell(&table.columns[0], spec.key));
        scores.show("q_i ⊙ k_j", table.cell(&table.columns[1], spec.key));

        let mut steps = Vec::new();
        let mut add = |mut step: Step, columns: Vec<Column>| {
            // The weights need the room of a column that the masked scores repeat.
            table.columns.retain(|column| step.id != SOFTMAX || column.name != BIASED);
            table.columns.extend(columns);
            step.table = Some(table.clone());
            steps.push(step);
        };
        let numbers = |name, read| vec![Column::new(name, Cells::Numbers, &all(read))];
        add(scores, numbers("s_{ij}", |key| key.score));
        add(self.scale(head, key), numbers("t_{ij}", |key| key.scaled));
        let mut unmasked = "t_{ij}";
        if self.layer.relative_bias.is_some() && !self.is_cross() {
            let mut columns = numbers("B_{ij}", |key| key.bias.unwrap_or(0.0));
            columns.extend(numbers(BIASED, KeyDetail::biased));
            add(self.bias(key), columns);
            unmasked = BIASED;
        }
        let masked = all(|key| key.masked);
        add(self.mask(head, unmasked, &masked), numbers("m_{ij}", |key| key.masked));

        let last_weights = all(|key| key.weight);
        let no_dropout = |wiring: &mut Wiring| wiring.layers[spec.layer].weight_dropout = None;
        let weights = self.wiring.weight_dropout.map_or(last_weights.clone(), |_| self.weights_under(no_dropout));
        let mut columns = Vec::new();
        if self.wiring.softmax == Softmax::Twice {
            let once = self.weights_under(|wiring| wiring.layers[spec.layer].softmax = Softmax::OverKeys);
            columns.push(Column::new("p_{ij}", Cells::Weights, &once));
        }
        columns.push(Column::new("w_{ij}", Cells::Weights, &weights));
        let mut softmax = self.softmax(&masked, &weights);
        softmax.show("q_i", &query);
        add(softmax, columns);

        if let Some(dropout) = self.wiring.weight_dropout {
            let mut step = self.map_step("dropout", t("Dropout"));
            step.equation(t!("w′_{{ij}} = 0  with probability {rate}", rate = dropout.rate));
            step.equation(format!("w′_{{ij}} = {{w_{{ij}}}}/{{1 − {}}}  {}", dropout.rate, t("otherwise")));
            step.text = t("This step belongs to training alone. Afterwards it is only noise.").to_owned();
            step.note(t!("The weights now sum to {last_weights}.", last_weights = number(last_weights.iter().sum())));
            add(step, vec![Column::new("w′_{ij}", Cells::Weights, &last_weights)]);
        }
        Ok(steps)
    }

    /// The query's weights in self-attention, with some switches changed.
    fn weights_under(&self, change: impl Fn(&mut Wiring)) -> Vec<f32> {
        let head = self.head_under(&self.block.attention.sublayer, change);
        let mut weights = vec![0.0; head.k.rows];
        head.for_each_row(self.spec.query..self.spec.query + 1, &mut |row| row.spread(&mut weights));
        weights
    }

    fn map_step(&self, id: &str, title: &str) -> Step {
        let shape = self.trace.site(self.spec.layer).shape;
        let axes = [("batch", shape.items), ("heads", shape.heads), ("queries", shape.queries), ("keys", shape.keys)];
        Step::new(id, title, axes.into())
    }

    fn scores(&self, key: &KeyDetail) -> Step {
        let mut step = self.map_step("scores", t("Scores"));
        step.equation("s_{ij} = q_i · k_j");
        if self.wiring.key_reshaped {
            step.equation(t("k_j ← column j of k.reshape(d_k, keys)"));
        }
        step.text = t("The query is held against every key: multiply them feature by feature, and add up. The score \
                     is large where the two point the same way.")
        .to_owned();
        step.worked = Some(format!("s_{{ij}} = Σ (q_i ⊙ k_j) = {}", number(key.score)));
        step
    }

    fn scale(&self, head: &Head, key: &KeyDetail) -> Step {
        let width = self.layer.head_width as f32;
        let divisor = 1.0 / head.scale;
        let planted = self.wiring.scale.and(self.bug);
        let name = planted.and_then(|bug| catalogue::entry(bug).notation).unwrap_or("√{d_k}");

        let mut step = self.map_step("scale", t("Scale"));
        step.text = t!(
            "A sum of $d_k$ = {width} products spreads $√{{d_k}}$ times as widely as one of them. Dividing by that \
             keeps wide heads from saturating the softmax.",
            width
        );
        if head.scale == 1.0 && width > 1.0 {
            step.equation("t_{ij} = s_{ij}");
            step.text = match self.layer.scale {
                1.0 => t("This model rightly does not divide by $√{d_k}$: it was trained without.").to_owned(),
                _ => t!(
                    "Nothing is divided, so the scores are $√{{d_k}}$ = {width:.2} times too large.",
                    width = width.sqrt()
                ),
            };
            return step;
        }
        step.equation(format!("t_{{ij}} = {{s_{{ij}}}}/{{{name}}}"));
        step.worked = Some(format!("t_{{ij}} = {} / {} = {}", number(key.score), number(divisor), number(key.scaled)));
        step
    }

    fn bias(&self, key: &KeyDetail) -> Step {
        let mut step = self.map_step("bias", t("Relative bias"));
        step.equation("t′_{ij} = t_{ij} + B_{ij}");
        if key.bias.is_some() {
            step.equation("B_{ij} = table[head, bucket(j − i)]");
            step.text =
                t("Each head has learned a number for each range of distances. It gives the order of tokens.").into();
        } else {
            step.equation("B_{ij} = 0");
            step.text = t("No bias is added, so no score can depend on where a token stands.").to_owned();
        }
        step
    }

    /// When a pair is outside the layer's window or its pattern.
    fn outside_pattern(&self) -> Vec<String> {
        let has_patches = self.record.batch.sequences.grid.is_some();
        let far = |radius| match has_patches {
            true => t!("j is not within {radius} of i, and neither is the class token", radius),
            false => format!("|i − j| > {radius}"),
        };
        let mut conditions: Vec<String> =
            self.layer.window.iter().map(|radius| format!("|i − j| > {radius}")).collect();
        conditions.extend(match &self.layer.pattern {
            Attention::Full {} | Attention::Linformer { .. } => None,
            Attention::Local { radius } => Some(far(radius)),
            Attention::GlobalLocal { radius, .. } => Some(t!("{far}, and neither is global", far = far(radius))),
            Attention::Strided { stride } => Some(t!("|i − j| ≥ {stride}, and is no multiple of {stride}", stride)),
            Attention::Lsh { .. } => Some(t("j is not near i in any of its hash buckets").to_owned()),
        });
        if matches!(self.layer.pattern, Attention::Lsh { .. }) {
            conditions.push(t("j = i, unless there is no other key").to_owned());
        }
        conditions
    }

    /// What a score becomes, and when. The first case that holds decides.
    fn mask_cases(&self, head: &Head, unmasked: &str) -> Vec<(String, String)> {
        let mut cases = Vec::new();
        let mut case = |value: &str, condition: &str| cases.push((value.to_owned(), condition.to_owned()));
        let has_pattern = head.pattern.is_some();
        if has_pattern {
            for condition in self.outside_pattern() {
                case(HIDDEN, &condition);
            }
        }
        if has_pattern && head.is_causal() {
            case(HIDDEN, "j > i");
        }
        let padding = head.masks.padding;
        match padding {
            PaddingMask::Unguarded => case(HIDDEN, t("query i is padding")),
            PaddingMask::OnQueries => case("0", t("query i is padding")),
            _ => {}
        }
        let mut cover = |fill: Fill, condition: &str| match fill {
            Fill::Hidden => case(HIDDEN, condition),
            Fill::Zero => case("0", condition),
            Fill::AfterSoftmax => {}
            Fill::Added(shift) => {
                let sign = if shift < 0.0 { '−' } else { '+' };
                case(&format!("{unmasked} {sign} {}", number(shift.abs() * head.scale)), condition)
            }
        };
        let Masks { triangle, triangle_fill, padding_fill, real_keys, .. } = head.masks;
        match triangle {
            Triangle::Later if !has_pattern => cover(triangle_fill, "j > i"),
            Triangle::AfterNext => cover(triangle_fill, "j > i + 1"),
            Triangle::Earlier => cover(triangle_fill, "j < i"),
            Triangle::Later | Triangle::Neither => {}
        }
        match padding {
            PaddingMask::Applied | PaddingMask::Unguarded => cover(padding_fill, t("key j is padding")),
            PaddingMask::Inverted => cover(padding_fill, t("key j is not padding")),
            PaddingMask::Tiled => cover(padding_fill, &format!("j ≥ {real_keys}")),
            PaddingMask::Forgotten | PaddingMask::OnQueries => {}
        }
        cases
    }

    fn mask(&self, head: &Head, unmasked: &str, masked: &[f32]) -> Step {
        let mut step = self.map_step("mask", t("Mask"));
        let cases = self.mask_cases(head, unmasked);
        for (index, (value, condition)) in cases.iter().enumerate() {
            let case = if index == 0 { t!("if {condition}", condition) } else { t!("else if {condition}", condition) };
            step.equation(format!("m_{{ij}} = {value}  {case}"));
        }
        step.equation(if cases.is_empty() {
            format!("m_{{ij}} = {unmasked}")
        } else {
            t!("m_{{ij}} = {unmasked}  otherwise", unmasked)
        });
        step.text =
            t("A key that the query must not see gets a score of −∞, which the softmax turns into 0.").to_owned();

        let hidden = masked.iter().filter(|&&score| score == f32::NEG_INFINITY).count();
        step.note(t!("Hidden from this query: {hidden} of {keys}.", hidden, keys = count::keys(masked.len())));
        if head.pattern.is_some() {
            step.note(t("The model never computes a score outside its pattern. They are shown here for comparison."));
        }
        match head.masks.padding {
            PaddingMask::Tiled => {
                let (taken, own) = (head.masks.real_keys, head.masks.real_queries);
                step.note(t!(
                    "This head got the mask of an item of length {taken}. Its own item has {own}.",
                    taken,
                    own
                ));
            }
            PaddingMask::OnQueries => step.note(t("A row filled with −1e9 has the same softmax as this row of 0.")),
            _ => {}
        }
        step
    }

    fn softmax(&self, masked: &[f32], weights: &[f32]) -> Step {
        let mut step = self.map_step(SOFTMAX, t("Softmax"));
        let over_keys =
            |to: &str, from: &str| format!("{to}_{{ij}} = {{exp({from}_{{ij}})}}/{{Σ_n exp({from}_{{i n}})}}");
        let is_masked_late = self.wiring.padding_fill == Fill::AfterSoftmax;
        let is_usual = self.wiring.softmax == Softmax::OverKeys && !is_masked_late;
        let (equations, text) = match self.wiring.softmax {
            _ if is_masked_late => (
                vec![over_keys("w", "m") + " · mask_{ij}"],
                t("The hidden keys take their share, and only then lose it. So the row sums to less than 1."),
            ),
            Softmax::OverKeys => (
                vec![over_keys("w", "m")],
                t(
                    "The scores become weights that are positive and sum to 1. They are this token’s row of the heatmap.",
                ),
            ),
            Softmax::Twice => (
                vec![over_keys("p", "m"), over_keys("w", "p")],
                t("The second softmax is given numbers between 0 and 1, so it makes them nearly equal."),
            ),
            Softmax::OverQueries => (
                vec!["w_{ij} = {exp(m_{ij})}/{Σ_n exp(m_{n j})}".to_owned()],
                t("The sum runs down the key’s column, over the queries $n$. A hidden score counts as −1e9."),
            ),
            Softmax::OverHeads => (
                vec![t("w_{ij} = {exp(m_{ij})}/{Σ_n exp(m_{ij} of head n)}").to_owned()],
                t("The sum runs over the heads $n$, which share out each cell. A hidden score counts as −1e9."),
            ),
        };
        step.equations = equations;
        step.text = text.to_owned();

        let total: f64 = masked.iter().map(|&score| f64::from(score).exp()).sum();
        if total == 0.0 && masked.iter().all(|score| score.is_infinite()) {
            let outcome = match weights[0].is_nan() {
                true => t("Every key is hidden, so this is 0/0. It gives NaN."),
                false => t("Every key is hidden, so this is 0/0. It gives 0, where PyTorch gives NaN."),
            };
            let is_over_keys = matches!(self.wiring.softmax, Softmax::OverKeys | Softmax::Twice);
            step.notes.extend(is_over_keys.then(|| outcome.to_owned()));
        } else if is_usual && (1e-3..1e4).contains(&total) {
            let [score, total, weight] = [masked[self.spec.key], total as f32, weights[self.spec.key]].map(number);
            step.worked = Some(format!("w_{{ij}} = exp({score}) / {total} = {weight}"));
        } else if is_usual && weights.iter().all(|weight| weight.is_finite()) {
            let largest = masked.iter().copied().fold(f32::NEG_INFINITY, larger);
            let total: f32 = masked.iter().map(|score| (score - largest).exp()).sum();
            let [gap, total, weight] = [masked[self.spec.key] - largest, total, weights[self.spec.key]].map(number);
            step.worked = Some(format!("w_{{ij}} = exp({gap}) / {total} = {weight}"));
            step.note(t!(
                "The largest score, {largest}, is first taken from each. That changes no weight.",
                largest = number(largest)
            ));
        }
        step.note(t!("The weights sum to {weights}.", weights = number(weights.iter().sum())));
        step
    }
}
