//! The Steps view: the list of a layer's steps, and beside it the one that is open.

use super::numbers::{Tint, strip};
use super::step::{Bypass, Cells};
use super::{Rows, Step, Steps};
use crate::diagnosis::catalogue;
use crate::language::{joined, t};
use crate::lesson::notation::{math, prose};
use crate::lesson::{Choice, Node, rounded};

/// In place of an id, it opens the first step that a planted bug marks.
pub(super) const MARKED: &str = "bug";
const THUMBNAIL_CELLS: usize = 32;

impl Step {
    /// "[1, 8, 12, 12]"
    pub(super) fn sizes(&self) -> String {
        let sizes: Vec<usize> = self.shape.iter().map(|&(_, size)| size).collect();
        format!("{sizes:?}")
    }

    /// "[batch, heads, queries, keys]"
    pub(super) fn axes(&self) -> String {
        let names: Vec<&str> = self.shape.iter().map(|&(name, _)| name).collect();
        format!("[{}]", names.join(", "))
    }
}

impl Steps {
    pub fn to_node(&self) -> Node {
        let columns = Node::new("div.steps").holding([self.list(), self.panel()]);
        Node::new("div.stack").holding([self.banner(), columns])
    }

    /// Says where the planted bug acts, and leads there.
    fn banner(&self) -> Node {
        let marked = self.steps.iter().enumerate().find(|(_, step)| step.bug.is_some());
        let (bug, reason, button) = match (&self.elsewhere, marked) {
            (Some(elsewhere), _) => {
                let go =
                    |layer| Node::button(&t!("Go to layer {layer}", layer), Some(Choice::StepIn(layer, MARKED.into())));
                (Some(elsewhere.bug), elsewhere.reason.clone(), elsewhere.layer.map(go))
            }
            (None, Some((place, step))) => {
                let go = Node::button(
                    &t!("Go to step {place}", place = place + 1),
                    (place != self.open_place()).then(|| Choice::Step(step.id.clone())),
                );
                (step.bug, t("It acts in this layer, where the list is marked.").to_owned(), Some(go))
            }
            (None, None) => (None, String::new(), None),
        };
        let Some(bug) = bug else { return Node::new("div.row") };
        let text = t!("Planted: {title}. {reason}", title = catalogue::entry(bug).title, reason);
        Node::new("div.row.notice").holding([Node::new("span.grow").saying(text)]).holding(button)
    }

    fn list(&self) -> Node {
        let mut tabs = Vec::new();
        for (place, step) in self.steps.iter().enumerate() {
            let is_open = place == self.open_place();
            let starts_part = place > 0 && self.steps[place - 1].part != step.part;
            let mut selector = "button".to_owned();
            selector += match step.bypass {
                Bypass::Outside => "",
                Bypass::Passes => ".passed",
                Bypass::Joins => ".joined",
            };
            let mut badge = Node::new("span.place").saying((place + 1).to_string());
            if step.bug.is_some() {
                selector += ".error";
                badge = Node::new("span.sign").with("role", "img").with("aria-label", t("Bug:")).saying("✕");
            }
            let mut tab = Node::new(&selector).with("role", "tab").with("aria-selected", is_open);
            tab = tab.with("tabindex", if is_open { 0 } else { -1 });
            if starts_part {
                tab = tab.with("data-part", step.part);
            }
            let result = strip(step.result(), Tint::of(step.result()), THUMBNAIL_CELLS);
            let content =
                [badge, Node::new("span").saying(&step.title), result, Node::new("code").saying(step.sizes())];
            tabs.push(tab.holding(content).choosing(Choice::Step(step.id.clone())));
        }
        let list = Node::new("div.flow").with("role", "tablist").with("aria-orientation", "vertical");
        list.with("aria-label", t("Steps of the layer")).holding(tabs)
    }

    fn panel(&self) -> Node {
        let step = self.open();
        let equations = step.equations.iter().map(|equation| Node::new("div").holding([math(equation)]));
        let selector = if step.bug.is_some() { "div.equations.error" } else { "div.equations" };
        let mut parts = vec![self.heading(), Node::new(selector).holding(equations)];
        if let Some((title, remedy)) = step.bug.and(self.planted) {
            let title = Node::new("b").saying(t!("The bug acts here: {title}.", title) + " ");
            let about = Node::new("p").holding([title, Node::new("span").saying(remedy.advice)]);
            parts.push(Node::new("div.planted.error").holding([about, Node::code_fix(remedy.wrong, remedy.right)]));
        }
        parts.push(Node::new("p.purpose").holding(prose(&step.text)));
        let take_apart = |site| Node::new("p").holding([Node::button(t("Take it apart"), Some(Choice::Site(site)))]);
        parts.extend(step.stands_for.map(take_apart));
        parts.push(Node::new("p.subject").holding(self.subject()));

        let tint = Tint::of_vectors(&step.vectors);
        let mut numbers = vec![Node::new("div.stack").holding(step.vectors.iter().map(|vector| vector.to_node(tint)))];
        numbers.extend(step.table.iter().map(|table| table.to_node(&self.spec)));
        parts.push(Node::new("div.stack").holding(numbers));

        let mut notes = step.notes.clone();
        notes.push(match step.vectors.is_empty() {
            true => t!("Blue is above zero and orange below."),
            false => t!("Blue is above zero and orange below, in full at ±{top}.", top = rounded(tint.top, 2)),
        });
        if step.table.iter().flat_map(|table| &table.columns).any(|column| column.kind == Cells::Vectors) {
            notes.push(
                t("A column of vectors, where there is room for one, has its own scale: the ± in its heading.")
                    .to_owned(),
            );
        }
        parts.push(Node::new("p.hint").holding(prose(&joined(&notes))));
        Node::new("div.step").with("role", "tabpanel").with("aria-label", &step.title).holding(parts)
    }

    fn heading(&self) -> Node {
        let place = self.open_place();
        let step = self.open();
        let choice = |place: usize| self.steps.get(place).map(|step| Choice::Step(step.id.clone()));
        let title = Node::new("h3").saying(format!("{}. {}", place + 1, step.title));
        let shape = [Node::new("code").saying(step.sizes()), math(&step.axes())];
        Node::new("div.row").holding([
            title,
            Node::new("span.shape.grow").holding(shape),
            Node::button(t("Back"), place.checked_sub(1).and_then(choice)),
            Node::button(t("Next"), choice(place + 1)),
        ])
    }

    /// Who i and j are, and the arithmetic for them.
    fn subject(&self) -> Vec<Node> {
        let step = self.open();
        let token =
            |index: String, label: &str| Node::new("span").holding([math(&index), Node::new("bdi.chip").saying(label)]);
        let mut parts = vec![token(format!("i = {}", self.spec.query), &self.token)];
        if let Some(table) = step.table.as_ref().filter(|table| table.rows == Rows::Keys) {
            parts.push(token(format!("j = {}", self.spec.key), &table.labels[self.spec.key]));
        }
        parts.extend(step.worked.as_deref().map(math));
        parts
    }
}
