//! From stored arrays to the maps of each layer.

use super::axes::{Axes, StatedAxes};
use super::names::{list_and_index, place};
use crate::error::{Result, ensure, fail};
use crate::formats::{Element, Tensor};
use crate::language::t;
use crate::limits;
use crate::trace::SiteShape;

#[derive(Debug)]
pub struct Layer {
    pub shape: SiteShape,
    /// [item][head][query][key]
    pub values: Vec<f32>,
    pub half_precision: bool,
}

impl Layer {
    pub fn row(&self, item: usize, head: usize, query: usize) -> &[f32] {
        &self.values[self.row_start(item, head, query)..][..self.shape.keys]
    }

    pub fn row_mut(&mut self, item: usize, head: usize, query: usize) -> &mut [f32] {
        let start = self.row_start(item, head, query);
        &mut self.values[start..][..self.shape.keys]
    }

    fn row_start(&self, item: usize, head: usize, query: usize) -> usize {
        let SiteShape { heads, queries, keys, .. } = self.shape;
        ((item * heads + head) * queries + query) * keys
    }
}

/// How a file's arrays were read.
#[derive(Debug, Clone, Default)]
pub struct Layout {
    /// The sizes of the lists that the arrays were in, and then the first array's shape.
    pub shape: Vec<usize>,
    /// A letter for each of those axes.
    pub axes: String,
    /// Whether another reading was as likely.
    pub assumed: bool,
}

/// Layers, of which there is at least one.
#[derive(Debug)]
pub struct Stack {
    pub layers: Vec<Layer>,
    pub layout: Layout,
}

/// `arrays` are in order, and there is at least one.
pub fn read(arrays: &[&Tensor], stated: StatedAxes) -> Result<Stack> {
    if let Some(empty) = arrays.iter().find(|array| array.len() == 0) {
        fail!(BadFile, "its shape {shape} holds no values.", shape = format!("{:?}", empty.shape));
    }
    if have_one_shape(arrays) { read_alike(arrays, stated) } else { read_unlike(arrays, stated) }
}

pub fn have_one_shape(arrays: &[&Tensor]) -> bool {
    arrays.iter().all(|array| array.shape == arrays[0].shape)
}

/// The axes of arrays of one shape, and the shape that they have when stacked.
pub fn stacked_axes(arrays: &[&Tensor], stated: StatedAxes) -> Result<(Axes, Vec<usize>)> {
    let lists = list_sizes(arrays);
    let shape = [&lists[..], &arrays[0].shape].concat();
    let axes = Axes::new(stated, &shape, !lists.is_empty())?;
    Ok((axes, shape))
}

fn read_alike(arrays: &[&Tensor], stated: StatedAxes) -> Result<Stack> {
    let (axes, shape) = stacked_axes(arrays, stated)?;
    let layers = decode(arrays, &axes)?;
    Ok(Stack { layers, layout: Layout { shape, axes: axes.letters, assumed: axes.assumed } })
}

/// Each array is one layer, as in a model that merges tokens or has had heads pruned.
fn read_unlike(arrays: &[&Tensor], stated: StatedAxes) -> Result<Stack> {
    check_layers_of_one_model(arrays)?;
    let shape = [&[arrays.len()], &arrays[0].shape[..]].concat();
    let first = Axes::new(stated, &shape, true)?;
    check_sizes(&first.letters, first.layers, first.shape)?;
    ensure!(
        first.letters.starts_with('L'),
        InvalidInput,
        "axes \"{letters}\" must start with L, since the arrays differ in shape, and only layers may.",
        letters = first.letters
    );
    let mut layers = Vec::new();
    for &array in arrays {
        let as_list_of_one = [&[1], &array.shape[..]].concat();
        let axes = Axes::new(StatedAxes::Letters(&first.letters, crate::error::Error::BadFile), &as_list_of_one, true)?;
        check_sizes(&axes.letters, arrays.len(), axes.shape)?;
        layers.extend(decode(&[array], &axes)?);
    }
    Ok(Stack { layers, layout: Layout { shape, axes: first.letters, assumed: first.assumed } })
}

/// Arrays that differ can be layers only if they have the same axes, heads among them, and lie in one list.
fn check_layers_of_one_model(arrays: &[&Tensor]) -> Result<()> {
    let first = arrays[0];
    // They could be stages of one model, but as well its encoder and decoder, or two inputs.
    ensure!(
        inner_lists(arrays) <= 1,
        BadFile,
        "it holds lists of maps that differ in shape, and nothing says what each list is. Save one model's layers in \
         one list, or a dictionary with \"encoder_attentions\", \"decoder_attentions\" and \"cross_attentions\"."
    );
    let can_be_layers = (3..=4).contains(&first.shape.len());
    let odd_axes = arrays.iter().find(|array| array.shape.len() != first.shape.len());
    let odd_shape = arrays.iter().find(|array| array.shape != first.shape && !can_be_layers);
    if let Some(other) = odd_axes.or(odd_shape) {
        let describe = |array: &Tensor| format!("{} {:?}", place(&array.name), array.shape).trim().to_owned();
        fail!(
            BadFile,
            "its arrays differ in shape ({first} and {other}), so they are not one model's attention. Save a dictionary, with \
             the maps under \"attentions\".",
            first = describe(first),
            other = describe(other)
        );
    }
    Ok(())
}

/// How many lists there are that lie in another list, and hold more than one of the arrays.
fn inner_lists(arrays: &[&Tensor]) -> usize {
    let is_inner = |array: &Tensor| list_and_index(&array.name).and_then(|(list, _)| list_and_index(list)).is_some();
    let lists = arrays.chunk_by(|a, b| in_same_list(a, b));
    lists.filter(|list| list.len() > 1 && is_inner(list[0])).count()
}

pub fn in_same_list(a: &Tensor, b: &Tensor) -> bool {
    match (list_and_index(&a.name), list_and_index(&b.name)) {
        // Two files may each have a list of the same name, and the index then starts again.
        (Some((a_list, a_index)), Some((b_list, b_index))) => a_list == b_list && a_index < b_index,
        _ => false,
    }
}

/// The sizes of the lists that the arrays were in: none, one, or two for a list of lists such as layers of heads.
fn list_sizes(arrays: &[&Tensor]) -> Vec<usize> {
    let last = arrays[arrays.len() - 1];
    let inner = list_and_index(&last.name);
    if arrays.len() == 1 {
        let is_whole = inner.is_none() || last.shape.len() > 4;
        return if is_whole { Vec::new() } else { vec![1] };
    }
    let lists: Vec<&[&Tensor]> = arrays.chunk_by(|a, b| in_same_list(a, b)).collect();
    let inner_size = lists[0].len();
    let is_nested = inner.is_some_and(|(list, _)| list_and_index(list).is_some()) && lists.len() > 1;
    let is_even = lists.iter().all(|list| list.len() == inner_size);
    // A list of one adds no axis where there is no room for one, or where other items were left out.
    let adds_axis = inner_size > 1 || (last.shape.len() < 4 && inner.is_some_and(|(_, index)| index == 0));
    if is_nested && is_even && adds_axis { vec![lists.len(), inner_size] } else { vec![arrays.len()] }
}

/// Refuses `layers` layers of this shape if they are past a limit.
pub fn check_sizes(letters: &str, layers: usize, shape: SiteShape) -> Result<()> {
    let SiteShape { items, heads, queries, keys } = shape;
    let counts = [
        (t("items"), items, limits::TOKENS),
        (t("layers"), layers, limits::LAYERS),
        (t("heads"), heads, limits::HEADS),
        (t("tokens"), queries.max(keys), limits::TOKENS),
        (t("maps"), items.saturating_mul(layers).saturating_mul(heads), limits::ENTRIES),
    ];
    for (what, count, limit) in counts {
        ensure!(
            count <= limit,
            TooLarge,
            "read as {letters} it has {count} {what}, and the limit is {limit}.",
            letters,
            count,
            what,
            limit
        );
    }
    Ok(())
}

fn decode(arrays: &[&Tensor], axes: &Axes) -> Result<Vec<Layer>> {
    check_sizes(&axes.letters, axes.layers, axes.shape)?;
    let SiteShape { items, heads, queries, keys } = axes.shape;
    let mut values: Vec<Vec<f32>> = (0..axes.layers).map(|_| vec![0.0; items * heads * queries * keys]).collect();
    for (index, array) in arrays.iter().enumerate() {
        let values_before = index * array.len();
        array.decode(|start, run| axes.scatter(values_before + start, run, &mut values))?;
    }
    let half_precision = arrays.iter().all(|array| array.element == Element::F16);
    Ok(values.into_iter().map(|values| Layer { shape: axes.shape, values, half_precision }).collect())
}
