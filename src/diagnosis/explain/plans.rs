//! The settings that a user's files allow, and how each is made.

use crate::checkpoint::{Checkpoint, OwnWeights, Reading, StandIns};
use crate::config::{Options, Positions};
use crate::diagnosis::catalogue::InputKind;
use crate::diagnosis::search::kept::Kept;
use crate::diagnosis::search::saved::{Grouping, Saved};
use crate::diagnosis::search::setting::{Axes, Plan, Setting, SinesFirst};
use crate::diagnosis::search::variants::{SearchSpace, Variant};
use crate::error::{Result, ensure, fail};
use crate::import::{self, SavedArray};
use crate::input::token::{Kind, Token};
use crate::input::{Input, Prepared, prepare};
use crate::kernel::Matrix;
use crate::language::{count, t};
use crate::nn::{Sequences, Wiring};
use crate::trace::Trace;

/// Averaged maps do not show the number of heads. These many are tried at most.
const MOST_AVERAGED_HEADS: usize = 32;
/// The rows of a table of sinusoids that is made here, unless the input needs more.
const PLACES: usize = 512;

pub enum ModelSource<'a> {
    Own(&'a OwnWeights<'a>),
    /// Its files say how it is built.
    Described(&'a Checkpoint),
}

pub struct Planner<'a> {
    pub source: ModelSource<'a>,
    pub saved: Saved<'a>,
    /// Each item's real tokens, if the attention file says that some are padding.
    saved_lengths: Option<Vec<usize>>,
    pub output: Option<SavedArray>,
    input: Input,
    /// The sizes of the input's first two axes.
    pub shape: [usize; 2],
    /// Whether a mask was saved with the input, and showed that its first axis is the batch.
    pub mask_fits_input: bool,
    /// The linear layer that the input's vectors were sent through, since they are not d_model wide.
    pub projection: Option<String>,
    /// Whether the real tokens were moved to the front.
    pub padding_was_moved: bool,
}

impl<'a> Planner<'a> {
    pub fn new(
        source: ModelSource<'a>,
        attention: &'a Trace,
        output: Option<SavedArray>,
        mut input: Input,
        mask_fits_input: bool,
    ) -> Result<Self> {
        check_square(attention)?;
        let lengths = import::lengths_of(&attention.real_keys()).unwrap_or_default();
        let saved_lengths = lengths.iter().any(|&length| length < attention.keys()).then_some(lengths);
        let mut projection = None;
        if let (ModelSource::Own(weights), Some((values, [items, tokens, width]))) = (&source, &mut input.vectors) {
            let (d_model, _) = weights.widths()?;
            let vectors = Matrix::new(*items * *tokens, *width, values.clone());
            if *width != d_model
                && let Some((projected, name)) = weights.project(&vectors, d_model)?
            {
                *values = projected.data;
                *width = d_model;
                projection = Some(name);
            }
        }
        let shape = match (&source, &input.ids, &input.vectors) {
            (_, Some(ids), _) if input.pad_to.is_none() => [ids.len(), ids.iter().map(Vec::len).max().unwrap_or(0)],
            (_, _, Some((_, [items, tokens, _]))) => [*items, *tokens],
            (ModelSource::Described(checkpoint), ..) => {
                let sequences = prepare(&input, &checkpoint.encoder, &checkpoint.tokenizer)?.batch.sequences;
                [sequences.items(), sequences.tokens]
            }
            (ModelSource::Own(_), ..) => {
                fail!(InvalidInput, "These weights have no tokenizer, so give ids or vectors.")
            }
        };
        ensure!(!shape.contains(&0), InvalidInput, "The input is empty.");
        Ok(Self {
            source,
            saved: Saved::new(attention),
            saved_lengths,
            output,
            input,
            shape,
            mask_fits_input,
            projection,
            padding_was_moved: false,
        })
    }

    fn layers(&self) -> usize {
        match self.source {
            ModelSource::Own(weights) => weights.layers(),
            ModelSource::Described(checkpoint) => checkpoint.encoder.config.layers,
        }
    }

    /// The plans that suit most code. It fails if the files cannot be of one run.
    pub fn usual(&self, options: &Options) -> Result<Vec<Plan>> {
        let readings = match self.source {
            ModelSource::Own(weights) => weights.usual_readings(),
            ModelSource::Described(_) => vec![Reading::default()],
        };
        let input = if self.input.vectors.is_some() { InputKind::States } else { InputKind::Ids };
        let mut plans = Vec::new();
        for (axes, items) in self.axes(input)? {
            for grouping in self.saved.groupings(items, self.layers()) {
                for heads in self.heads(grouping, options)? {
                    let plan = |reading: &Reading| {
                        let reading = reading.clone();
                        Plan { reading, heads, grouping, axes, input, sines_first: None }
                    };
                    plans.extend(readings.iter().map(plan));
                }
            }
        }
        if plans.is_empty() {
            let layers = count::layers(self.layers());
            let size = options
                .heads
                .map_or(layers.clone(), |heads| t!("{layers} of {heads}", heads = count::heads(heads), layers));
            fail!(
                InvalidInput,
                "The attention file has {maps}, which do not suit a model with {size} on an input of shape {shape}. \
                 Check that the files are from one run.",
                maps = self.saved.trace.shape,
                size,
                shape = format!("{:?}", self.shape)
            );
        }
        Ok(plans)
    }

    /// The plans that suit less common code, given the usual ones.
    pub fn unusual(&self, usual: &[Plan]) -> Vec<Plan> {
        let mut plans = Vec::new();
        if let ModelSource::Own(weights) = self.source {
            for plan in usual {
                let has_table = plan.reading.outer.values().any(|role| role == "positions.weight");
                let mut through_stem = plan.clone();
                if plan.input == InputKind::States {
                    through_stem.input = InputKind::Embeddings;
                    plans.push(through_stem.clone());
                    if plan.axes == Axes::TokensFirst {
                        plans.push(Plan { axes: Axes::Mixed, ..through_stem.clone() });
                    }
                }
                if !has_table {
                    plans.extend(
                        SinesFirst::ALL
                            .map(|sines_first| Plan { sines_first: Some(sines_first), ..through_stem.clone() }),
                    );
                }
            }
            let other_readings = weights.unusual_readings();
            for plan in usual.iter().filter(|plan| plan.reading == usual[0].reading) {
                plans.extend(other_readings.iter().map(|reading| Plan { reading: reading.clone(), ..plan.clone() }));
            }
        }
        // Much code returns only its last layer's maps.
        let of_last_layers = |plan: &Plan| {
            let first_layer = self.layers() - plan.grouping.layers;
            (first_layer > 0).then(|| Plan { grouping: Grouping { first_layer, ..plan.grouping }, ..plan.clone() })
        };
        let usual_of_last: Vec<Plan> = usual.iter().filter_map(of_last_layers).collect();
        let unusual_of_last: Vec<Plan> = plans.iter().filter_map(of_last_layers).collect();
        [usual_of_last, plans, unusual_of_last].concat()
    }

    /// The readings of the input's axes that give maps of the saved size, each with the size of its batch.
    fn axes(&self, input: InputKind) -> Result<Vec<(Axes, usize)>> {
        let [first, second] = self.shape;
        let keys = self.saved.keys();
        let mut axes = Vec::new();
        if keys == second {
            axes.push((Axes::BatchFirst, first));
        }
        if keys == first && (first, second) != (1, 1) {
            let is_array = self.input.ids.is_some() || self.input.vectors.is_some();
            axes.extend(is_array.then_some((Axes::TokensFirst, second)));
            axes.extend((input == InputKind::Ids).then_some((Axes::Mixed, second)));
        }
        ensure!(
            !axes.is_empty(),
            InvalidInput,
            "The maps have {keys}, and the input has shape {shape}. If your model adds a class token or makes patches, save \
             the vectors that enter its first layer as the input.",
            keys = count::keys(keys),
            shape = format!("{:?}", self.shape)
        );
        Ok(axes)
    }

    /// The numbers of heads that could have given a grouping's maps.
    fn heads(&self, grouping: Grouping, options: &Options) -> Result<Vec<usize>> {
        let (given, width) = match self.source {
            ModelSource::Own(weights) => (options.heads, Some(weights.widths()?.1)),
            ModelSource::Described(checkpoint) => (Some(checkpoint.encoder.config.heads), None),
        };
        let mut counts = match (grouping.maps_each, given) {
            (1, Some(heads)) => vec![heads],
            (1, None) => (1..=MOST_AVERAGED_HEADS).collect(),
            (maps, _) if given.is_none_or(|heads| heads == maps) => vec![maps],
            _ => Vec::new(),
        };
        counts.retain(|&heads| width.is_none_or(|width| width.is_multiple_of(heads)));
        Ok(counts)
    }

    /// The saved maps as a plan sorts them, if that is not how the file does.
    pub fn sorted_maps(&self, setting: &Setting) -> Option<Trace> {
        let (trace, grouping) = (self.saved.trace, setting.plan.grouping);
        let mut tokens = setting.prepared.tokens.clone();
        let is_as_saved = (grouping.layers, grouping.items) == (trace.layers(), trace.items());
        if is_as_saved || tokens.len() != grouping.items || tokens[0].len() != trace.keys() {
            return None;
        }
        if grouping.items == 1 && !trace.tokens().is_empty() {
            tokens = vec![trace.site(0).keys_of(0).to_vec()];
        }
        Some(trace.parted(grouping.layers, &tokens))
    }

    /// The roles of a plan's weights that are not what loading assumes, each as "name as role".
    pub fn changed_roles(&self, plan: &Plan) -> Vec<String> {
        let ModelSource::Own(weights) = self.source else { return Vec::new() };
        let mut changes = weights.roles_for(&plan.reading);
        changes.retain(|_, role| !role.ends_with(".bias"));
        changes.iter().map(|(name, role)| t!("{name} as {role}", name, role)).collect()
    }

    /// The model under a plan. Unless `for_input` is set, it is as users would load it, and takes no vectors for embeddings.
    pub fn checkpoint(&self, plan: &Plan, options: &Options, for_input: bool) -> Result<Checkpoint> {
        let weights = match self.source {
            ModelSource::Own(weights) => weights,
            ModelSource::Described(checkpoint) => return Ok(checkpoint.clone()),
        };
        let (d_model, _) = weights.widths()?;
        let positions = plan
            .sines_first
            .map(|sines_first| sines_first.table(PLACES.max(self.shape[0]).max(self.shape[1]), d_model));
        let embedding = self.vectors(plan.axes).filter(|_| for_input && plan.input == InputKind::Embeddings);
        let stand_ins = StandIns { embedding: embedding.as_ref(), positions: positions.as_ref() };
        weights.build(&plan.reading, &Options { heads: Some(plan.heads), ..options.clone() }, stand_ins)
    }

    pub fn setting(&self, plan: &Plan, options: &Options) -> Result<Setting> {
        let checkpoint = self.checkpoint(plan, options, true)?;
        let config = &checkpoint.encoder.config;
        let mut prepared = prepare(&self.input_for(plan), &checkpoint.encoder, &checkpoint.tokenizer)?;
        if plan.input == InputKind::Embeddings {
            prepared.tokens.fill(Token::numbered(prepared.batch.sequences.tokens, ""));
        }
        let padding_is_guessed = self.add_padding(&mut prepared, plan);
        let sequences = match plan.axes {
            Axes::Mixed => Sequences::full(self.shape[1], self.shape[0]),
            _ => prepared.batch.sequences.clone(),
        };
        let fixed = match self.source {
            ModelSource::Own(_) if plan.sines_first.is_some() => {
                Options { positions: Some(Positions::Learned), ..options.clone() }
            }
            ModelSource::Own(_) => options.clone(),
            ModelSource::Described(_) => Variant::of(config).options(),
        };
        Ok(Setting {
            plan: plan.clone(),
            space: SearchSpace::new(config, &fixed, plan.input),
            outputs: self.outputs(&sequences, config.d_model),
            wiring: Wiring::new(config),
            input_was_saved: true,
            kept: Kept::new(config),
            encoder: checkpoint.encoder,
            prepared,
            sequences,
            has_mask: self.mask_fits_input || self.saved_lengths.is_some(),
            padding_is_guessed,
        })
    }

    /// Each way to lay the saved output out as [items · tokens, width].
    fn outputs(&self, sequences: &Sequences, width: usize) -> Vec<Matrix> {
        let Some(output) = &self.output else { return Vec::new() };
        let (items, tokens) = (sequences.items(), sequences.tokens);
        let as_saved = || Matrix::new(items * tokens, width, output.values.clone());
        let mut outputs = Vec::new();
        if output.shape == [items, tokens, width] || (items == 1 && output.shape == [tokens, width]) {
            outputs.push(as_saved());
        }
        if output.shape == [tokens, items, width] {
            outputs.push(as_saved().swap_row_axes(tokens));
        }
        outputs
    }

    /// The input's vectors, item after item.
    fn vectors(&self, axes: Axes) -> Option<Matrix> {
        let (values, [first, second, width]) = self.input.vectors.as_ref()?;
        let as_saved = Matrix::new(first * second, *width, values.clone());
        Some(if axes == Axes::TokensFirst { as_saved.swap_row_axes(*first) } else { as_saved })
    }

    fn input_for(&self, plan: &Plan) -> Input {
        let is_turned = plan.axes == Axes::TokensFirst;
        let [items, tokens] = if is_turned { [self.shape[1], self.shape[0]] } else { self.shape };
        let mut input = match (self.vectors(plan.axes), &self.input.ids) {
            (Some(_), _) if plan.input == InputKind::Embeddings => {
                let rows_of = |item| (item * tokens..(item + 1) * tokens).map(|row| row as u32).collect();
                Input::batch((0..items).map(rows_of).collect())
            }
            (Some(vectors), _) => Input::vectors(vectors.data, [items, tokens, vectors.cols]),
            (None, Some(ids)) if is_turned => {
                let column = |item: usize| ids.iter().map(|row| row.get(item).copied().unwrap_or(0)).collect();
                Input::batch((0..items).map(column).collect())
            }
            (None, _) => return self.input.clone(),
        };
        input.lengths = if is_turned && items != tokens { self.turned_lengths() } else { self.input.lengths.clone() };
        input
    }

    /// The items' lengths if the mask is [tokens, batch] as the input is, which `src != 0` makes it. That reading takes
    /// more tokens than items, and padding that follows the real tokens.
    pub fn turned_lengths(&self) -> Option<Vec<usize>> {
        let [tokens, items] = self.shape;
        let real_items = self.input.lengths.clone().unwrap_or(vec![items; tokens]);
        let is_possible = tokens > items && real_items.is_sorted_by(|earlier, later| earlier >= later);
        let length_of = |item| real_items.iter().filter(|&&count| item < count).count();
        is_possible.then(|| (0..items).map(length_of).collect())
    }

    /// Takes the padding from the attention file, if the input has none. Returns whether only the maps showed it.
    fn add_padding(&self, prepared: &mut Prepared, plan: &Plan) -> bool {
        let sequences = &mut prepared.batch.sequences;
        let is_full = |lengths: &[usize]| lengths.iter().all(|&length| length == sequences.tokens);
        if plan.axes == Axes::Mixed || !is_full(&sequences.lengths) {
            return false;
        }
        let stated = self.saved_lengths.clone().filter(|lengths| lengths.len() == sequences.items());
        let is_guessed = stated.is_none() && !self.mask_fits_input;
        let from_maps = || is_guessed.then(|| self.saved.lengths_from_maps(plan.grouping));
        let Some(lengths) = stated.or_else(from_maps).filter(|lengths| !is_full(lengths)) else { return false };
        for (tokens, &length) in prepared.tokens.iter_mut().zip(&lengths) {
            for token in &mut tokens[length..] {
                token.kind = Kind::Padding;
            }
        }
        sequences.lengths = lengths;
        is_guessed
    }
}

fn check_square(attention: &Trace) -> Result<()> {
    let tokens = attention.keys();
    for (layer, site) in attention.sites().iter().enumerate() {
        let (queries, keys) = (site.shape.queries, site.shape.keys);
        ensure!(
            queries == tokens && keys == tokens,
            Unsupported,
            "The maps of layer {layer} are {queries} × {keys}. To be explained, all must be {tokens} × {tokens}: \
             an encoder's self-attention over its whole input, with no key cache.",
            layer,
            queries,
            keys,
            tokens
        );
    }
    attention.reserve_maps(2)
}
