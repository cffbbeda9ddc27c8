//! What `generate()` returns: the attention of each step, which is joined here into one map for each head.

use std::borrow::Cow;

use super::axes::StatedAxes;
use super::layers::{self, Layer, Stack, have_one_shape, in_same_list};
use super::names::{key, list_and_index};
use crate::error::{Result, ensure, fail};
use crate::formats::Tensor;
use crate::language::t;
use crate::limits;
use crate::trace::SiteShape;

/// For each step, its arrays: one for each layer, or one for all.
pub type Steps<'t, 'a> = Vec<Vec<&'t Tensor<'a>>>;

/// How a layer's maps change from step to step.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Growth {
    /// With a key cache, a step has only its new queries, and they add to the keys.
    NewQueries,
    /// Without one, a step has every query again, and one more.
    AllQueries,
    /// One new query, and keys that do not grow with it: cross-attention, a static cache or a sliding window.
    FixedKeys,
}

/// `sizes` are the queries and keys of each step.
fn growth(sizes: &[(usize, usize)]) -> Option<Growth> {
    let mut adds_keys = true;
    let mut repeats_queries = true;
    let mut has_one_query = true;
    for pair in sizes.windows(2) {
        let (queries_before, keys_before) = pair[0];
        let (queries, keys) = pair[1];
        adds_keys &= keys == keys_before + queries;
        repeats_queries &= queries == queries_before + 1 && (keys == queries || keys == keys_before);
        has_one_query &= queries == 1;
    }
    // A sliding window may drop keys after the prompt. From then on it keeps its size, or fills up.
    let keys_are_steady = sizes[1..].windows(2).all(|pair| (pair[0].1..=pair[0].1 + 1).contains(&pair[1].1));
    match (adds_keys, repeats_queries, has_one_query && keys_are_steady) {
        (true, _, _) => Some(Growth::NewQueries),
        (_, true, _) => Some(Growth::AllQueries),
        (_, _, true) => Some(Growth::FixedKeys),
        _ => None,
    }
}

/// The last two sizes of an array with at least two axes.
fn queries_and_keys(array: &Tensor) -> (usize, usize) {
    let axes = array.shape.len();
    (array.shape[axes - 2], array.shape[axes - 1])
}

/// How each layer grows, if this arrangement of the arrays could be steps.
fn growths(steps: &Steps) -> Option<Vec<Growth>> {
    let first = steps.first()?;
    if steps.len() < 2 || steps.iter().any(|step| step.len() != first.len()) {
        return None;
    }
    let mut growths = Vec::new();
    for (layer, array) in first.iter().enumerate() {
        let outer_axes = array.shape.len() - 2;
        let same_batch_and_heads = |step: &Vec<&Tensor>| step[layer].shape[..outer_axes] == array.shape[..outer_axes];
        if !steps.iter().all(same_batch_and_heads) {
            return None;
        }
        let sizes: Vec<(usize, usize)> = steps.iter().map(|step| queries_and_keys(step[layer])).collect();
        growths.push(growth(&sizes)?);
    }
    Some(growths)
}

/// The arrays by step, if their shapes are those of a generation.
pub fn find<'t, 'a>(arrays: &[&'t Tensor<'a>], stated: StatedAxes) -> Option<Steps<'t, 'a>> {
    let axes = arrays[0].shape.len();
    if axes < 2 || arrays.iter().any(|array| array.shape.len() != axes) {
        return None;
    }
    let lists: Steps = arrays.chunk_by(|a, b| in_same_list(a, b)).map(<[_]>::to_vec).collect();
    let outer_list = list_and_index(&arrays[0].name).and_then(|(list, _)| list_and_index(list));
    if lists.len() == 1 && axes == 4 && outer_list.is_some_and(|(name, index)| index == 0 && !key(name).is_empty()) {
        // A generation of one token.
        return Some(lists);
    }

    // Where lists are within lists, or each array holds all layers, the steps are set apart from the layers.
    let mut set_apart = Vec::new();
    if axes == 5 {
        set_apart.push(arrays.iter().map(|&array| vec![array]).collect());
    } else if lists.len() > 1 && lists[0].len() > 1 {
        // generate() lists layers within steps. Hooks list steps under the name of each layer.
        set_apart.push(transposed(&lists));
        if outer_list.is_some() {
            set_apart.insert(0, lists);
        }
    }
    if let Some(steps) = set_apart.iter().find(|steps| grows(steps)) {
        return Some(steps.clone());
    }
    // Maps that never change could be anything, unless they have one axis too many.
    let cannot_be_layers = axes >= 4 || !have_one_shape(arrays);
    if cannot_be_layers && let Some(steps) = set_apart.into_iter().find(|steps| growths(steps).is_some()) {
        return Some(steps);
    }

    // In one flat list, a step ends where the shape changes. Stated axes may say that the list is of layers.
    if matches!(stated, StatedAxes::Letters(letters, _) if letters.trim().len() == axes + 1) {
        return None;
    }
    let runs: Steps = arrays.chunk_by(|a, b| queries_and_keys(a) == queries_and_keys(b)).map(<[_]>::to_vec).collect();
    // Two sentences that differ by a token would look like two steps without a cache.
    let could_be_chance = runs.len() == 2 && growths(&runs)?.contains(&Growth::AllQueries);
    (grows(&runs) && !could_be_chance).then_some(runs)
}

/// Whether these could be steps in which some layer's maps grow.
fn grows(steps: &Steps) -> bool {
    growths(steps).is_some_and(|growths| growths.iter().any(|&growth| growth != Growth::FixedKeys))
}

/// Empty if the lists differ in length.
fn transposed<'t, 'a>(lists: &Steps<'t, 'a>) -> Steps<'t, 'a> {
    let length = lists[0].len();
    if lists.iter().any(|list| list.len() != length) {
        return Vec::new();
    }
    (0..length).map(|index| lists.iter().map(|list| list[index]).collect()).collect()
}

/// For each sequence, the row of the batch that holds it at each step, until it ends.
///
/// Beam search reorders its batch at every step, and `beam_indices` records this.
#[derive(Debug, Clone)]
pub struct BeamPaths(Vec<Vec<usize>>);

impl BeamPaths {
    pub fn of_beams(indices: &Tensor) -> Result<Self> {
        let &[sequences @ (1..), steps @ (1..)] = &indices.shape[..] else {
            fail!(
                BadFile,
                "beam_indices has shape {shape}, and should be [sequences, steps].",
                shape = format!("{:?}", indices.shape)
            )
        };
        ensure!(sequences <= limits::TOKENS, TooLarge, "it has more than {limit} beams.", limit = limits::TOKENS);
        let mut paths = Vec::new();
        for row in indices.values()?.chunks(steps) {
            // A sequence that has ended has −1.
            paths.push(row.iter().take_while(|&&index| index >= 0.0).map(|&index| index as usize).collect());
        }
        Ok(Self(paths))
    }

    fn straight(items: usize, steps: usize) -> Self {
        Self((0..items).map(|item| vec![item; steps]).collect())
    }

    fn longest(&self) -> usize {
        self.0.iter().map(Vec::len).max().unwrap_or(0)
    }
}

/// What joining showed about a generation.
#[derive(Debug, Clone)]
pub struct Generation {
    pub steps: usize,
    pub cached: bool,
    /// Whether the keys are of another sequence than the queries.
    pub is_cross: bool,
    /// The tokens that the first step saw.
    pub prompt: usize,
    /// For each item, how many tokens it has before it ends.
    pub lengths: Vec<usize>,
}

/// `is_cross` says that the arrays are named as cross-attention.
pub fn join(
    steps: &Steps,
    stated: StatedAxes,
    is_cross: bool,
    beams: Option<&BeamPaths>,
) -> Result<(Stack, Generation)> {
    let most = limits::TOKENS;
    ensure!(
        steps.len() <= most,
        TooLarge,
        "it has {count} steps of generation, and the limit is {most}.",
        count = steps.len(),
        most
    );
    let steps = &steps[..beams.map_or(steps.len(), BeamPaths::longest).clamp(1, steps.len())];
    let stacks = steps.iter().map(|step| layers::read(step, stated)).collect::<Result<Vec<Stack>>>()?;
    let layer_count = stacks[0].layers.len();
    let items = stacks[0].layers[0].shape.items;
    let paths = beams.map_or_else(|| Cow::Owned(BeamPaths::straight(items, steps.len())), Cow::Borrowed);

    let mut plans = Vec::new();
    for layer in 0..layer_count {
        let by_step: Vec<&Layer> = stacks.iter().filter_map(|stack| stack.layers.get(layer)).collect();
        ensure!(by_step.len() == steps.len(), BadFile, "its steps differ in their number of layers.");
        plans.push(Plan::new(by_step, is_cross, &paths)?);
    }
    let layout = stacks[0].layout.clone();
    let mut bytes = 0_u64;
    for plan in &plans {
        layers::check_sizes(&layout.axes, layer_count, plan.shape)?;
        let SiteShape { items, heads, queries, keys } = plan.shape;
        bytes += limits::product(&[4, items, heads, queries, keys]);
    }
    limits::reserve(t("The joined steps"), bytes, limits::WORKING_BYTES)?;

    let layers = plans.iter().map(|plan| plan.join(&paths)).collect();
    Ok((Stack { layers, layout }, plans[0].generation(&paths)))
}

/// Where the steps of one layer lie in its joined maps.
struct Plan<'s> {
    steps: Vec<&'s Layer>,
    cached: bool,
    is_cross: bool,
    /// How many tokens there are after each step.
    ends: Vec<usize>,
    shape: SiteShape,
}

impl<'s> Plan<'s> {
    fn new(steps: Vec<&'s Layer>, named_cross: bool, paths: &BeamPaths) -> Result<Self> {
        let first = steps[0].shape;
        let sizes: Vec<(usize, usize)> = steps.iter().map(|step| (step.shape.queries, step.shape.keys)).collect();
        let same_batch = steps.iter().all(|step| step.shape.items == first.items && step.shape.heads == first.heads);
        let Some(growth) = growth(&sizes).filter(|_| same_batch) else {
            fail!(BadFile, "with these axes, its steps do not have the shapes of a generation.")
        };
        if let Some(row) = paths.0.iter().flatten().find(|&&row| row >= first.items) {
            fail!(
                BadFile,
                "beam_indices names row {row}, and each step's batch has {items} rows.",
                row,
                items = first.items
            );
        }

        let cached = growth != Growth::AllQueries;
        let keys_stay = steps.iter().all(|step| step.shape.keys == first.keys);
        ensure!(keys_stay || !named_cross, BadFile, "its cross-attention has other keys at each step.");
        ensure!(
            cached || keys_stay || !sees_last_token_early(steps[steps.len() - 1]),
            BadFile,
            "each of its lists has one more token than the one before, but the maps are not causal, so they are not \
             the steps of a generation. Save one input's attention in each file."
        );
        // A static cache has keys that stay too, but those that are not yet written get no weight.
        let has_spare_keys = steps.len() > 1 && keys_stay && first.keys > first.queries;
        let is_cross = named_cross || (has_spare_keys && uses_keys_from(steps[0], first.queries));
        let cached_before = if is_cross || has_spare_keys { 0 } else { first.keys.saturating_sub(first.queries) };

        let mut ends = Vec::new();
        let mut end = cached_before;
        for step in &steps {
            end = if cached { end + step.shape.queries } else { step.shape.queries };
            ends.push(end);
        }
        let shape = SiteShape {
            items: paths.0.len(),
            heads: first.heads,
            queries: if cached { end - cached_before } else { end },
            keys: if is_cross { first.keys } else { end },
        };
        Ok(Self { steps, cached, is_cross, ends, shape })
    }

    /// A step that has every query again writes over the steps before it.
    fn join(&self, paths: &BeamPaths) -> Layer {
        let SiteShape { items, heads, queries, keys } = self.shape;
        let values = vec![0.0; items * heads * queries * keys];
        let mut joined = Layer { shape: self.shape, values, half_precision: self.steps[0].half_precision };
        let tokens = self.ends[self.ends.len() - 1];
        for (item, path) in paths.0.iter().enumerate() {
            for ((step, &end), &batch_row) in self.steps.iter().zip(&self.ends).zip(path) {
                let later_queries = tokens - end;
                let first_query = queries - later_queries - step.shape.queries;
                // A sliding window has only the latest keys, and a static cache has spare ones.
                let first_key = if self.is_cross { 0 } else { end.saturating_sub(step.shape.keys) };
                let width = step.shape.keys.min(keys - first_key);
                for head in 0..heads {
                    for query in 0..step.shape.queries {
                        let weights = &step.row(batch_row, head, query)[..width];
                        joined.row_mut(item, head, first_query + query)[first_key..][..width].copy_from_slice(weights);
                    }
                }
            }
        }
        joined
    }

    fn generation(&self, paths: &BeamPaths) -> Generation {
        let length = |path: &Vec<usize>| self.ends.iter().take(path.len()).next_back().copied().unwrap_or(0);
        Generation {
            steps: self.steps.len(),
            cached: self.cached,
            is_cross: self.is_cross,
            prompt: self.ends[0],
            lengths: paths.0.iter().map(length).collect(),
        }
    }
}

/// Whether in every square map the query before the last has weight on the last token.
fn sees_last_token_early(layer: &Layer) -> bool {
    let SiteShape { items, heads, queries, keys } = layer.shape;
    let sees_it = |item, head| layer.row(item, head, queries - 2)[keys - 1] > 0.0;
    (0..items).all(|item| (0..heads).all(|head| sees_it(item, head)))
}

/// Whether any head's last query has weight on `first_key` or a later one.
fn uses_keys_from(layer: &Layer, first_key: usize) -> bool {
    let SiteShape { items, heads, queries, .. } = layer.shape;
    let is_used = |item, head| layer.row(item, head, queries - 1)[first_key..].iter().any(|&weight| weight > 0.0);
    (0..items).any(|item| (0..heads).any(|head| is_used(item, head)))
}
