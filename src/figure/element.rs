//! A tree of HTML or SVG elements, as plain data. Text is never markup, so a user's tokens stay text.

use serde::{Deserialize, Serialize};

/// An element, which has either text or children. In the page, a click on it may ask for a `Choice`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Element<Choice = ()> {
    pub tag: String,
    pub attributes: Vec<(String, String)>,
    pub text: String,
    pub children: Vec<Self>,
    pub choice: Option<Choice>,
}

impl<Choice> Default for Element<Choice> {
    fn default() -> Self {
        Self { tag: String::new(), attributes: Vec::new(), text: String::new(), children: Vec::new(), choice: None }
    }
}

impl<Choice> Element<Choice> {
    /// `selector` is a tag and then any classes, as in CSS: "p.hint".
    pub(crate) fn new(selector: &str) -> Self {
        let (tag, classes) = selector.split_once('.').unwrap_or((selector, ""));
        let element = Self { tag: tag.to_owned(), ..Self::default() };
        if classes.is_empty() { element } else { element.with("class", classes.replace('.', " ")) }
    }

    pub(crate) fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.attributes.push((name.to_owned(), value.to_string()));
        self
    }

    pub(crate) fn saying(self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..self }
    }

    pub(crate) fn holding(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.children.extend(children);
        self
    }

    /// This element and all below it, in the order of the page.
    pub fn all(&self) -> Vec<&Self> {
        let mut elements = vec![self];
        for child in &self.children {
            elements.extend(child.all());
        }
        elements
    }

    pub(crate) fn to_xml(&self) -> String {
        let mut xml = format!("<{}", self.tag);
        for (name, value) in &self.attributes {
            xml += &format!(" {name}=\"{}\"", escape(value));
        }
        xml += &format!(">{}", escape(&self.text));
        for child in &self.children {
            xml += &child.to_xml();
        }
        // Within a text, a line break would show as a space.
        let ending = if self.tag == "tspan" { "" } else { "\n" };
        xml + &format!("</{}>{ending}", self.tag)
    }
}

fn escape(text: &str) -> String {
    // XML has no way to write a control character, and a file's name may hold one.
    let text = text.replace(char::is_control, " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// An SVG file, black on white.
pub fn svg_file<Choice>(
    title: &str,
    [width, height]: [f32; 2],
    font_size: f32,
    content: Vec<Element<Choice>>,
) -> String {
    let paper = Element::new("rect").with("width", "100%").with("height", "100%").with("fill", "#fff");
    let svg = Element::new("svg")
        .with("xmlns", "http://www.w3.org/2000/svg")
        .with("width", width.round())
        .with("height", height.round())
        .with("viewBox", format!("0 0 {} {}", width.round(), height.round()))
        .with("font-family", "Helvetica, Arial, sans-serif")
        .with("font-size", font_size);
    svg.holding([Element::new("title").saying(title), paper]).holding(content).to_xml()
}

pub fn svg_text<Choice>(x: f32, y: f32, text: impl Into<String>) -> Element<Choice> {
    Element::new("text").with("x", format!("{x:.1}")).with("y", format!("{y:.1}")).saying(text)
}
