//! The lists and dictionaries of JSON and pickles, flattened into names.

use std::borrow::Cow;

use super::{Contents, Tensor};
use crate::error::{Result, ensure};
use crate::limits;

/// The text of all names and strings together. A pickle can refer to one long string a million times.
const TEXT_BYTES: usize = 200_000_000;

#[derive(Debug)]
pub enum Node<'a> {
    Null,
    Number(f64),
    Text(Cow<'a, str>),
    /// Evenly nested lists of numbers: a shape and the values.
    Numbers(Vec<usize>, Vec<f32>),
    Tensor(Box<Tensor<'a>>),
    List(Vec<Node<'a>>),
    /// A key of `""` adds nothing to the names below it.
    Dictionary(Vec<(Cow<'a, str>, Node<'a>)>),
}

/// Counts what a reader keeps, against the limits.
#[derive(Debug, Default)]
pub struct Budget {
    nodes: usize,
    text: usize,
    copied: u64,
}

impl Budget {
    pub fn nodes(&mut self, count: usize) -> Result<()> {
        self.nodes = self.nodes.saturating_add(count);
        ensure!(self.nodes <= limits::ENTRIES, TooLarge, "it holds more than {} separate values.", limits::ENTRIES);
        Ok(())
    }

    /// Counts an array's bytes, which a pickle can refer to many times.
    pub fn copied(&mut self, bytes: usize) -> Result<()> {
        self.copied += bytes as u64;
        limits::reserve("its arrays", self.copied, limits::FILE_BYTES)
    }

    pub fn text(&mut self, text: &str) -> Result<()> {
        self.text = self.text.saturating_add(text.len());
        let limit = limits::readable;
        ensure!(self.text <= TEXT_BYTES, TooLarge, "it holds more than {} of text.", limit(TEXT_BYTES as u64));
        Ok(())
    }
}

pub fn check_depth(depth: usize) -> Result<()> {
    ensure!(depth <= limits::NESTING, TooLarge, "it is nested more than {} deep.", limits::NESTING);
    Ok(())
}

/// Builds a list, as one flat array for as long as its items are numbers of one shape.
#[derive(Debug, Default)]
pub struct ListBuilder<'a> {
    item_shape: Vec<usize>,
    count: usize,
    values: Vec<f32>,
    mixed: Vec<Node<'a>>,
}

impl<'a> ListBuilder<'a> {
    pub fn push(&mut self, item: Node<'a>, budget: &mut Budget) -> Result<()> {
        let fits = |shape: &[usize]| self.mixed.is_empty() && (self.count == 0 || self.item_shape == shape);
        match item {
            Node::Number(value) if fits(&[]) => self.extend(&[value as f32]),
            Node::Numbers(shape, values) if fits(&shape) => {
                self.item_shape = shape;
                self.extend(&values)
            }
            item => {
                budget.nodes(self.count + 1)?;
                let (values, size) = (std::mem::take(&mut self.values), self.item_shape.iter().product::<usize>());
                self.mixed.extend((0..std::mem::take(&mut self.count)).map(|index| match self.item_shape[..] {
                    [] => Node::Number(values[index].into()),
                    _ => Node::Numbers(self.item_shape.clone(), values[index * size..][..size].to_vec()),
                }));
                self.mixed.push(item);
                Ok(())
            }
        }
    }

    fn extend(&mut self, values: &[f32]) -> Result<()> {
        let bytes = 4 * (self.values.len() + values.len()) as u64;
        let room = bytes <= limits::WORKING_BYTES && self.values.try_reserve(values.len()).is_ok();
        ensure!(room, TooLarge, "its numbers do not fit in memory.");
        self.values.extend_from_slice(values);
        self.count += 1;
        Ok(())
    }

    pub fn finish(mut self) -> Node<'a> {
        if self.count == 0 {
            return Node::List(self.mixed);
        }
        self.item_shape.insert(0, self.count);
        Node::Numbers(self.item_shape, self.values)
    }
}

/// Names everything under `root`, whose depth has been checked.
pub fn flatten(root: Node<'_>) -> Result<Contents<'_>> {
    let mut contents = Contents::default();
    add(&mut contents, String::new(), root, &mut Budget::default())?;
    Ok(contents)
}

fn add<'a>(contents: &mut Contents<'a>, name: String, node: Node<'a>, budget: &mut Budget) -> Result<()> {
    budget.text(&name)?;
    let below =
        |key: &str| if name.is_empty() || key.is_empty() { name.clone() + key } else { format!("{name}.{key}") };
    match node {
        Node::Null => contents.nulls.push(name),
        Node::Number(value) => contents.scalars.push((name, value)),
        Node::Text(text) => contents.strings.push((name, vec![text.into_owned()])),
        Node::Numbers(shape, values) => contents.tensors.push(Tensor::parsed(name, shape, values)),
        Node::Tensor(mut tensor) => {
            tensor.name = name;
            contents.add(*tensor)?;
        }
        Node::List(items) if items.iter().all(|item| matches!(item, Node::Text(_))) => {
            let texts =
                items.into_iter().filter_map(|item| if let Node::Text(text) = item { Some(text) } else { None });
            contents.strings.push((name, texts.map(Cow::into_owned).collect()));
        }
        Node::List(items) => {
            for (index, item) in items.into_iter().enumerate() {
                add(contents, below(&index.to_string()), item, budget)?;
            }
        }
        Node::Dictionary(items) => {
            for (key, item) in items {
                add(contents, below(&key), item, budget)?;
            }
        }
    }
    Ok(())
}
