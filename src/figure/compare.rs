//! Two runs' figures side by side, and their difference.

use super::{Figure, Line, MASKED, Role, extent};
use crate::language::t;
use crate::trace::Site;

impl Figure {
    /// Turns two figures into a comparison: both on one scale, then the first minus the second if their cells line up.
    pub fn compared(mut self, mut other: Self) -> Vec<Self> {
        if self.size() != other.size() {
            self.drop_trailing_padding();
            other.drop_trailing_padding();
        }
        self.share_scale(&mut other);
        if !same_positions(&self.queries, &other.queries) || !same_positions(&self.keys, &other.keys) {
            self.notes
                .push(t("The two runs hide or merge different tokens, so there is no difference to draw.").to_owned());
            return vec![self, other];
        }
        let difference = self.minus(&other);
        vec![self, other, difference]
    }

    /// The figures of two runs that are of different sizes, on one scale.
    pub fn beside(mut self, mut other: Self) -> Vec<Self> {
        self.share_scale(&mut other);
        self.notes.push(t("The two runs do not line up, so there is no difference to draw.").to_owned());
        vec![self, other]
    }

    /// For a file that names no tokens. The two figures must be of one size.
    pub fn take_labels(&mut self, other: &Self) {
        for (line, named) in self.queries.iter_mut().zip(&other.queries) {
            line.token.clone_from(&named.token);
        }
        for (line, named) in self.keys.iter_mut().zip(&other.keys) {
            line.token.clone_from(&named.token);
        }
    }

    /// The same, from the tokens of one item at a site.
    pub(crate) fn label_with(&mut self, site: &Site, item: usize) {
        if item >= site.shape.items {
            return;
        }
        for (lines, tokens) in [(&mut self.queries, site.queries_of(item)), (&mut self.keys, site.keys_of(item))] {
            for line in lines {
                if let Some(token) = tokens.get(line.index) {
                    line.token.clone_from(token);
                }
            }
        }
    }

    /// So that equal colours are equal weights.
    fn share_scale(&mut self, other: &mut Self) {
        let most = self.most.max(other.most);
        let auto_top = self.auto_top.max(other.auto_top);
        let signed = self.signed || other.signed;
        for figure in [self, other] {
            figure.most = most;
            figure.auto_top = auto_top;
            figure.signed = signed;
            figure.role = Role::Compared;
        }
    }

    fn drop_trailing_padding(&mut self) {
        let real =
            |lines: &[Line]| lines.iter().rposition(|line| line.token.is_real()).map_or(lines.len(), |last| last + 1);
        let rows = real(&self.queries);
        let columns = real(&self.keys);
        if (rows, columns) == self.size() {
            return;
        }
        self.cells = (0..rows).flat_map(|row| &self.row(row)[..columns]).copied().collect();
        self.queries.truncate(rows);
        self.keys.truncate(columns);
        self.notes.push(t("The runs differ in their padding, so it is left out.").to_owned());
    }

    fn minus(&self, other: &Self) -> Self {
        let cells: Vec<f32> = self.cells.iter().zip(&other.cells).map(|(&a, &b)| subtract(a, b)).collect();
        let most = extent(&cells);
        Self {
            title: t("Difference").to_owned(),
            head: self.head,
            notes: self.notes.clone(),
            queries: self.queries.iter().map(|line| Line { entropy: None, fault: None, ..line.clone() }).collect(),
            keys: self.keys.clone(),
            role: Role::Difference,
            signed: true,
            most,
            auto_top: most,
            cells,
        }
    }
}

fn same_positions(a: &[Line], b: &[Line]) -> bool {
    a.iter().map(|line| line.index).eq(b.iter().map(|line| line.index))
}

/// A cell that only one side masks is a weight of 0 there.
fn subtract(a: f32, b: f32) -> f32 {
    match (a, b) {
        (MASKED, MASKED) => MASKED,
        (MASKED, _) => -b,
        (_, MASKED) => a,
        _ => a - b,
    }
}
