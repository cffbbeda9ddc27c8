//! The lists and dictionaries of JSON and pickles, flattened into names.

use std::borrow::Cow;

use super::{Contents, Tensor, child_name};
use crate::error::{Result, ensure};
use crate::language::t;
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
    /// A Python object that cannot be opened, and the class or function that makes it.
    Unread(Cow<'a, str>),
    /// A Python class or function, as "module.name".
    Code(Cow<'a, str>),
}

impl Node<'_> {
    /// A value that leaves no trace in a file's contents.
    pub const NOTHING: Self = Self::Dictionary(Vec::new());

    /// Two values under one name.
    pub fn merged(first: Self, second: Self) -> Self {
        Self::Dictionary(vec![("".into(), first), ("".into(), second)])
    }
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
        ensure!(
            self.nodes <= limits::ENTRIES,
            TooLarge,
            "it holds more than {limit} separate values.",
            limit = limits::ENTRIES
        );
        Ok(())
    }

    /// Counts an array's bytes, which a pickle can refer to many times.
    pub fn copied(&mut self, bytes: usize) -> Result<()> {
        self.copied += bytes as u64;
        limits::reserve(t("its arrays"), self.copied, limits::FILE_BYTES)
    }

    pub fn text(&mut self, text: &str) -> Result<()> {
        self.text = self.text.saturating_add(text.len());
        let limit = TEXT_BYTES as u64;
        ensure!(
            self.text <= TEXT_BYTES,
            TooLarge,
            "it holds more than {limit} of text.",
            limit = limits::readable(limit)
        );
        Ok(())
    }
}

pub fn check_depth(depth: usize) -> Result<()> {
    ensure!(depth <= limits::NESTING, TooLarge, "it is nested more than {limit} deep.", limit = limits::NESTING);
    Ok(())
}

/// Builds a list, as one flat array for as long as its items are numbers of one shape.
#[derive(Debug, Default)]
pub struct ListBuilder<'a> {
    /// While the items are alike: their shape, their number, and all their values.
    item_shape: Vec<usize>,
    count: usize,
    values: Vec<f32>,
    /// Every item, once one of them has differed.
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
                self.separate_items();
                self.mixed.push(item);
                Ok(())
            }
        }
    }

    /// Gives up the flat array, and makes a node of each item in it.
    fn separate_items(&mut self) {
        let values = std::mem::take(&mut self.values);
        let item_size: usize = self.item_shape.iter().product();
        for index in 0..self.count {
            let item = &values[index * item_size..][..item_size];
            if self.item_shape.is_empty() {
                self.mixed.push(Node::Number(item[0].into()));
            } else {
                self.mixed.push(Node::Numbers(self.item_shape.clone(), item.to_vec()));
            }
        }
        self.count = 0;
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

/// Names everything under `node`, which is called `name`.
pub fn add<'a>(contents: &mut Contents<'a>, name: String, node: Node<'a>, budget: &mut Budget) -> Result<()> {
    budget.text(&name)?;
    match node {
        Node::Null => contents.nulls.push(name),
        Node::Number(value) => contents.scalars.push((name, value)),
        Node::Text(text) => contents.strings.push((name, vec![text.into_owned()])),
        Node::Numbers(shape, values) => contents.tensors.push(Tensor::parsed(name, shape, values)),
        Node::Unread(maker) => contents.unread.push((name, maker.into_owned())),
        Node::Code(code) => contents.code.push((name, code.into_owned())),
        Node::Tensor(mut tensor) => {
            tensor.name = name;
            contents.add(*tensor)?;
        }
        Node::List(items) if items.iter().all(|item| matches!(item, Node::Text(_))) => {
            let mut texts = Vec::new();
            for item in items {
                if let Node::Text(text) = item {
                    texts.push(text.into_owned());
                }
            }
            contents.strings.push((name, texts));
        }
        Node::List(items) => {
            for (index, item) in items.into_iter().enumerate() {
                add(contents, child_name(&name, &index.to_string()), item, budget)?;
            }
        }
        Node::Dictionary(items) => {
            for (key, item) in items {
                add(contents, child_name(&name, &key), item, budget)?;
            }
        }
    }
    Ok(())
}
