//! Attention on either side of the weights: from a token to one head's q, k and v, and from the values back to a token.

use super::block::linear;
use super::step::{Cells, Shape};
use super::{Column, Rows, Scene, Step, Table};
use crate::config::{Attention, LayerSpec};
use crate::error::Result;
use crate::language::{all_of, t};
use crate::nn::wiring::{PositionAxis, Softmax};
use crate::nn::{AttentionActivations, Head, Layout, SelfAttention, Wiring};

impl Scene<'_> {
    /// `input` is the vector that attention reads, and `projected` what it makes of it.
    pub(super) fn heads(
        &self,
        input: (&str, &[f32]),
        kept: &AttentionActivations,
        projected: &[f32],
    ) -> Result<Vec<Step>> {
        let head = self.record.head(self.spec.layer, self.spec.head, self.spec.item);
        let mut steps = vec![self.projections(input, kept)];
        if self.is_cross() {
            steps.push(self.split(kept, &head));
        } else {
            steps.extend(self.preparations(kept));
        }
        steps.extend(self.weights(&head)?);

        let weights = steps.last().map_or(&[][..], Step::result);
        let mixed = head.forward(None);
        let output = mixed.row(self.spec.query);
        steps.push(self.weighted_values(&head, weights, output));
        steps.push(self.join(kept, output));

        let mut project = Step::new("project", t("Project"), self.state_shape());
        project.equation(format!("a_i = {}", linear("c_i", "^O", self.layer.output_bias)));
        project.text =
            t("One more linear layer mixes what the heads have found. This is attention’s result.").to_owned();
        project.show("c_i", self.row(&kept.joined_heads));
        project.show("a_i", projected);
        steps.push(project);
        Ok(steps)
    }

    /// The head as the pass computes it with some switches changed, which stops it short of a later step.
    pub(super) fn head_under<'h>(&self, attention: &'h SelfAttention, change: impl Fn(&mut Wiring)) -> Head<'h> {
        let mut wiring = self.record.wiring.clone();
        change(&mut wiring);
        let pass = self.record.encoder.pass(&wiring, &self.record.batch.sequences);
        attention.head(&self.kept.attention.sublayer.qkv, self.spec.item, self.spec.head, &pass)
    }

    fn is_hashed(&self) -> bool {
        matches!(self.layer.pattern, Attention::Lsh { .. })
    }

    fn head_shape(&self, heads: usize, (name, rows): (&'static str, usize)) -> Shape {
        vec![("batch", self.items()), ("heads", heads), (name, rows), ("d_k", self.layer.head_width)]
    }

    fn query_shape(&self) -> Shape {
        self.head_shape(self.layer.heads, ("tokens", self.tokens()))
    }

    fn projections(&self, (input, values): (&str, &[f32]), kept: &AttentionActivations) -> Step {
        let layer = self.layer;
        let query_width = layer.heads * layer.head_width;
        let mut step = Step::new("qkv", t("Q, K and V"), self.shape_by_token("heads · d_k", query_width));
        step.text = t("Three linear layers read the same vector. The query is what this token looks for, the key is \
                     what others can find it by, and the value is what it hands over when they do.")
        .to_owned();
        step.equation(format!("Q_i = {}", linear(input, "^Q", layer.attention_bias)));
        let (queries, rest) = self.row(&kept.qkv).split_at(query_width);
        step.show(input, values);
        step.show("Q_i", queries);

        if self.is_cross() {
            step.equation(format!("K_j = {}", linear("E_j", "^K", layer.attention_bias)));
            step.equation(format!("V_j = {}", linear("E_j", "^V", layer.attention_bias)));
            step.text = t("The query comes from the decoder’s token. Keys and values come from $E$, the encoder’s \
                         output. The next step shows them.")
            .to_owned();
            return step;
        }
        let is_swapped = self.wiring.keys_values_swapped;
        if self.is_hashed() {
            let name = if is_swapped { "K_i" } else { "V_i" };
            step.equation(format!("{name} = {}", linear(input, "^V", layer.attention_bias)));
            step.text = t("Under LSH there is no layer for keys: each head makes them from its queries.").to_owned();
            step.show(name, rest);
            return step;
        }
        let (by_key_weights, by_value_weights) = rest.split_at(rest.len() / 2);
        let mut parts = [("^K", by_key_weights), ("^V", by_value_weights)];
        if is_swapped {
            parts.reverse();
        }
        for (name, (mark, values)) in ["K_i", "V_i"].into_iter().zip(parts) {
            step.equation(format!("{name} = {}", linear(input, mark, layer.attention_bias)));
            step.show(name, values);
        }
        if self.record.encoder.config.cloned && queries == by_key_weights && queries == by_value_weights {
            step.note(t(
                "The three are equal, since this model’s projections all start as copies of one linear layer.",
            ));
        }
        if layer.key_heads != layer.heads {
            step.note(t!("K and V are only {rest} wide, since query heads share them.", rest = rest.len() / 2));
        }
        step
    }

    /// The split into heads, and whatever self-attention then does to q, k and v.
    fn preparations(&self, kept: &AttentionActivations) -> Vec<Step> {
        let layer = self.layer;
        let before_scores = |wiring: &mut Wiring| {
            wiring.layers[layer.index].key_reshaped = false;
            wiring.layers[layer.index].softmax = Softmax::OverKeys;
        };
        let before_rotation = |wiring: &mut Wiring| {
            before_scores(wiring);
            wiring.input.positions = PositionAxis::LeftOut;
        };
        // The same attention, without the parts that have weights of their own.
        let pattern = if self.is_hashed() { layer.pattern.clone() } else { Attention::Full {} };
        let bare_spec = LayerSpec { head_norm: None, relative_bias: None, pattern, ..layer.clone() };
        let bare = SelfAttention::new(&mut Layout::default(), "", &bare_spec);
        let whole = &self.block.attention.sublayer;
        let has_slots = matches!(layer.pattern, Attention::Linformer { .. });

        let mut head = self.head_under(&bare, before_rotation);
        let mut steps = vec![self.split(kept, &head)];
        if layer.head_norm.is_some() {
            let normed = self.head_under(whole, before_rotation);
            let mut step = self.change("head-norm", t("Normalise q and k"), &head, &normed);
            step.equation(format!("q_i ← {}(q_i)", self.norm_name()));
            step.equation(format!("k_j ← {}(k_j)", self.norm_name()));
            step.text =
                t("Each head’s queries and keys get a norm of their own, which keeps the scores in bounds.").into();
            steps.push(step);
            head = normed;
        }
        if layer.rotary.is_some() {
            let rotated = self.head_under(if has_slots { &bare } else { whole }, before_scores);
            steps.push(self.rotation(&head, &rotated));
            head = rotated;
        }
        if has_slots {
            steps.push(self.slots(&head, &self.head_under(whole, before_scores)));
        }
        steps
    }

    fn split(&self, kept: &AttentionActivations, head: &Head) -> Step {
        let layer = self.layer;
        let width = layer.head_width;
        let index = self.spec.head;
        let sharing = layer.heads / layer.key_heads;
        let key_index = if self.wiring.key_heads_tiled { index % layer.key_heads } else { index / sharing };
        let slice = |whole: &str, token: &str, head: usize| match self.wiring.split_by_reshape {
            true => format!("{whole}.view(heads, tokens, d_k)[{head}, {token}]"),
            false => format!("{whole}_{token}[{} : {}]", head * width, (head + 1) * width),
        };

        let mut step = Step::new("split", t("Split into heads"), self.query_shape());
        step.equation(format!("q_i = {}", slice("Q", "i", index)));
        for (part, whole) in [("k", "K"), ("v", "V")] {
            let is_made_of_queries = self.is_hashed() && (part == "k") != self.wiring.keys_values_swapped;
            let formula = if is_made_of_queries { "q_j / ‖q_j‖".to_owned() } else { slice(whole, "j", key_index) };
            step.equation(format!("{part}_j = {formula}"));
        }
        step.text = match self.wiring.split_by_reshape {
            true => t!(
                "Head {index} should get {width} numbers of every token. It gets a run of memory instead.",
                index,
                width
            ),
            false => t!(
                "Each head takes its own {width} numbers of every token, and works alone until the heads are \
                 joined. From here on this is head {index}.",
                width,
                index
            ),
        };
        if sharing > 1 {
            step.note(t!(
                "{sharing} query heads share each key head. This one reads key head {key_index}.",
                sharing,
                key_index
            ));
        }
        step.show_from(index * width, "Q_i", &self.row(&kept.qkv)[..layer.heads * width]);
        step.show("q_i", head.q.row(self.spec.query));

        let mut table = Table { rows: Rows::Keys, labels: self.key_labels(), columns: Vec::new() };
        if !self.is_cross() {
            let queries = Column::new("q", Cells::Vectors, &head.q.data);
            table = Table { rows: Rows::Tokens, labels: self.query_labels(), columns: vec![queries] };
        }
        table.columns.push(Column::new("k", Cells::Vectors, &head.k.data));
        table.columns.push(Column::new("v", Cells::Vectors, &head.v.data));
        step.table = Some(table);
        step
    }

    /// A step that changes every q and k.
    fn change(&self, id: &str, title: &str, before: &Head, after: &Head) -> Step {
        let mut step = Step::new(id, title, self.query_shape());
        step.show(t("q_i before"), before.q.row(self.spec.query));
        step.show(t("q_i after"), after.q.row(self.spec.query));
        let columns = [
            (t("q before"), &before.q),
            (t("q after"), &after.q),
            (t("k before"), &before.k),
            (t("k after"), &after.k),
        ];
        let columns = columns.map(|(name, matrix)| Column::new(name, Cells::Vectors, &matrix.data));
        step.table = Some(Table { rows: Rows::Tokens, labels: self.query_labels(), columns: columns.into() });
        step
    }

    fn rotation(&self, before: &Head, after: &Head) -> Step {
        let mut step = self.change("rotate", t("Rotate q and k"), before, after);
        let Some(rotary) = self.layer.rotary.filter(|_| self.record.wiring.has_positions()) else {
            step.equation("q_i ← q_i");
            step.equation("k_j ← k_j");
            step.text = t("Nothing is turned, so no score can depend on where a token stands.").to_owned();
            return step;
        };
        let made_of_queries = if self.is_hashed() && self.wiring.keys_values_swapped { "v" } else { "k" };
        step.equation("q_i ← Rotate(q_i, i θ)");
        step.equation(format!("{made_of_queries}_j ← Rotate({made_of_queries}_j, j θ)"));
        let angle = format!("θ_n = {}^{{−2n / d_k}}", rotary.base);
        step.equation(if rotary.scaling.is_some() { t!("{angle}, then slowed for long texts", angle) } else { angle });
        let pair = if rotary.pairs_neighbours { t("$2n$ and $2n + 1$") } else { t("$n$ and $n + d_k / 2$") };
        step.text = t!(
            "Features {pair} are turned as a pair, by the token’s position times $θ_n$. A score then depends on how \
             far apart two tokens are. Position 0 is not turned.",
            pair
        );
        step
    }

    fn slots(&self, before: &Head, after: &Head) -> Step {
        let shape = self.head_shape(self.layer.key_heads, ("slots", after.k.rows));
        let mut step = Step::new("slots", t("Mix into slots"), shape);
        step.equation("k_j ← Σ_t E_{t j} k_t");
        step.equation("v_j ← Σ_t F_{t j} v_t");
        step.text = t!(
            "Linformer mixes the keys and values of the real tokens $t$ into {rows} slots. The query attends to those, \
             and not to the {other_rows} tokens.",
            rows = after.k.rows,
            other_rows = before.k.rows
        );
        step.show("k_j", after.k.row(self.spec.key));
        step.show("v_j", after.v.row(self.spec.key));
        let columns =
            [("k", &after.k), ("v", &after.v)].map(|(name, all)| Column::new(name, Cells::Vectors, &all.data));
        step.table = Some(Table { rows: Rows::Keys, labels: self.key_labels(), columns: columns.into() });
        step
    }

    fn weighted_values(&self, head: &Head, weights: &[f32], output: &[f32]) -> Step {
        let mut step = Step::new("values", t("Weigh the values"), self.query_shape());
        let weight = if self.wiring.weight_dropout.is_some() { "w′_{ij}" } else { "w_{ij}" };
        step.equation(format!("o_i = Σ_j {weight} v_j"));
        step.text = t("The token takes a share of every value, by its weight. This is how information moves \
                     from token to token.")
        .to_owned();
        let mut shares = Vec::new();
        for (key, weight) in weights.iter().enumerate() {
            shares.extend(head.v.row(key).iter().map(|value| weight * value));
        }
        let table = Table {
            rows: Rows::Keys,
            labels: self.key_labels(),
            columns: vec![
                Column::new(weight, Cells::Weights, weights),
                Column::new("v", Cells::Vectors, &head.v.data),
                Column::new(format!("{weight} v"), Cells::Vectors, &shares),
            ],
        };
        step.show("v_j", head.v.row(self.spec.key));
        step.show(format!("{weight} v_j"), table.cell(&table.columns[2], self.spec.key));
        step.show("o_i", output);
        step.table = Some(table);
        step
    }

    fn join(&self, kept: &AttentionActivations, output: &[f32]) -> Step {
        let layer = self.layer;
        let joined = self.row(&kept.joined_heads);
        let mut step = Step::new("join", t("Join the heads"), self.shape_by_token("heads · d_k", joined.len()));
        if self.wiring.joined_by_reshape {
            step.equation("c_i = o.reshape(tokens, heads · d_k)[i]");
            step.text =
                t("The token should get its own result from every head. It gets a run of memory instead.").into();
        } else {
            step.equation(t("c_i = Concat(o_i of each head)"));
            step.text = t("Every head has done the same with its own numbers. Their results go side by side.").into();
        }

        let wiring = &self.record.wiring;
        let all_silenced = if self.is_cross() { &wiring.silenced_cross } else { &wiring.silenced };
        let silenced: Vec<usize> =
            (0..layer.heads).filter(|&head| all_silenced.contains(&(layer.index, head))).collect();
        if !silenced.is_empty() {
            step.equation(match silenced[..] {
                [head] => t!("with 0 in place of o_i for silenced head {head}", head),
                _ => t!("with 0 in place of o_i for silenced heads {heads}", heads = all_of(&silenced)),
            });
        }
        step.show("o_i", output);
        step.show_from(self.spec.head * layer.head_width, "c_i", joined);
        let labels = (0..layer.heads).map(|head| if silenced.contains(&head) { t("silenced") } else { "" }.to_owned());
        let columns = vec![Column::new(t("its place in c_i"), Cells::Vectors, joined)];
        step.table = Some(Table { rows: Rows::Heads, labels: labels.collect(), columns });
        step
    }
}
