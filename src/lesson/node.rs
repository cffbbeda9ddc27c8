//! A tree of HTML or SVG elements, as plain data. Text is never markup, so a user's tokens stay text.

use serde::{Deserialize, Serialize};

use super::Choice;

/// An element, which has either text or children.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub tag: String,
    pub attributes: Vec<(String, String)>,
    pub text: String,
    pub children: Vec<Self>,
    pub choice: Option<Choice>,
}

impl Node {
    /// `selector` is a tag and then any classes, as in CSS: "p.hint".
    pub(super) fn new(selector: &str) -> Self {
        let (tag, classes) = selector.split_once('.').unwrap_or((selector, ""));
        let node = Self { tag: tag.to_owned(), ..Self::default() };
        if classes.is_empty() { node } else { node.with("class", classes.replace('.', " ")) }
    }

    pub(super) fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.attributes.push((name.to_owned(), value.to_string()));
        self
    }

    pub(super) fn saying(self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..self }
    }

    pub(super) fn holding(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.children.extend(children);
        self
    }

    pub(super) fn choosing(self, choice: Choice) -> Self {
        Self { choice: Some(choice), ..self }
    }

    /// A button that is there but disabled if it has nothing to choose.
    pub(super) fn button(text: &str, choice: Option<Choice>) -> Self {
        let button = Self::new("button").saying(text).with("aria-disabled", choice.is_none());
        Self { choice, ..button }
    }

    /// All that a view shows where it does not apply.
    pub fn notice(reason: impl Into<String>) -> Self {
        Self::new("p.notice").saying(reason)
    }

    /// A mistake and its cure, as lines of PyTorch.
    pub(super) fn code_fix(wrong: &str, right: &str) -> Self {
        let line = |selector, name: &str, code: &str| {
            let code = Self::new("dd").holding([Self::new("code").saying(code)]);
            Self::new(selector).holding([Self::new("dt").saying(name), code])
        };
        Self::new("dl.fix").holding([line("div.error", "Wrong", wrong), line("div.healthy", "Right", right)])
    }

    /// This node and all below it, in the order of the page.
    pub fn all(&self) -> Vec<&Self> {
        let mut nodes = vec![self];
        for child in &self.children {
            nodes.extend(child.all());
        }
        nodes
    }

    /// The tree as XML, for an export.
    pub(super) fn to_xml(&self) -> String {
        use crate::figure::export::svg::escape;
        let mut xml = format!("<{}", self.tag);
        for (name, value) in &self.attributes {
            xml += &format!(" {name}=\"{}\"", escape(value));
        }
        xml += &format!(">{}", escape(&self.text));
        for child in &self.children {
            xml += &child.to_xml();
        }
        let ending = if self.tag == "tspan" { "" } else { "\n" };
        xml + &format!("</{}>{ending}", self.tag)
    }
}

/// An SVG file, black on white.
pub(super) fn svg_file(title: &str, width: f32, height: f32, content: Vec<Node>) -> String {
    let paper = Node::new("rect").with("width", "100%").with("height", "100%").with("fill", "#fff");
    let svg = Node::new("svg")
        .with("xmlns", "http://www.w3.org/2000/svg")
        .with("width", width)
        .with("height", height)
        .with("viewBox", format!("0 0 {width} {height}"))
        .with("font-family", "Helvetica, Arial, sans-serif")
        .with("font-size", 12);
    svg.holding([Node::new("title").saying(title), paper]).holding(content).to_xml()
}

pub(super) fn svg_text(x: f32, y: f32, text: impl Into<String>) -> Node {
    Node::new("text").with("x", format!("{x:.1}")).with("y", format!("{y:.1}")).saying(text)
}
