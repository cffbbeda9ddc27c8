//! Works out which of a layer's matrices is which.
//!
//! Every assignment that the shapes allow is scored by how well the names suit it. The best one is the answer, and
//! if several are as good, the names leave a choice.

use std::cmp::Reverse;

use super::modules::Module;
use super::names::{self, are_alike, mentions, numbers, shared_path};
use super::sizes::is_shared_by_heads;

/// The linear layers that a layer can have, in the order in which code usually makes them.
const PROJECTIONS: &[&[&str]] = &[&["query", "key", "value"], &["qkv"], &["query", "kv"]];
const NETWORKS: &[&[&str]] = &[&["up", "down"], &["gate", "up", "down"]];

/// With more matrices whose names say nothing, there are too many assignments to try.
const MOST_NAMELESS: usize = 8;
const MOST_CHOICES: usize = 24;

/// One matrix, or one for each head.
#[derive(Debug)]
pub struct Linear<'m> {
    pub modules: Vec<&'m Module>,
    plain_role: Option<&'static str>,
    /// The size of the axis that is not d_model, over all of its modules.
    width: usize,
    /// Whether d_model is its input, if it is stored as its name suggests. `None` if it is square.
    reads_states: Option<bool>,
    in_attention: bool,
    in_feed_forward: bool,
}

impl Linear<'_> {
    fn name(&self) -> &str {
        &self.modules[0].name
    }

    fn may_be(&self, role: &str) -> bool {
        if let Some(plain) = self.plain_role {
            return plain == role;
        }
        if is_of_network(role) { self.in_feed_forward || !self.in_attention } else { !self.in_feed_forward }
    }
}

/// A role for some of the linear layers, each by its index.
#[derive(Debug, Clone)]
pub struct Assignment {
    pub roles: Vec<(&'static str, usize)>,
    score: Score,
}

/// Earlier fields count first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    names: usize,
    /// Numbered modules, such as `linears.0` to `linears.3`, nearly always follow the order of the computation.
    numbers_in_order: usize,
    /// The order in the file is only a hint, since some formats sort by name.
    stored_in_order: usize,
}

impl Assignment {
    /// Whether nothing but their order in the file tells the two apart.
    pub fn is_as_good_as(&self, other: &Self) -> bool {
        self.score.names == other.score.names && self.score.numbers_in_order == other.score.numbers_in_order
    }
}

/// The matrices with an axis of `d_model`. Those that the heads have one each of are joined.
pub fn of(modules: &[Module], d_model: usize) -> Vec<Linear<'_>> {
    let mut linears: Vec<Linear> = Vec::new();
    for module in modules {
        let Some(&[rows, cols]) = module.shape.as_deref() else { continue };
        let plain_role = names::plain_role(&module.name);
        let width = if cols == d_model {
            rows
        } else if rows == d_model {
            cols
        } else if plain_role.is_some() && is_shared_by_heads([rows, cols], d_model) {
            d_model
        } else {
            continue;
        };
        let is_twin = |other: &&mut Linear| plain_role.is_some() && are_alike(other.name(), &module.name);
        if let Some(twin) = linears.iter_mut().find(is_twin) {
            twin.modules.push(module);
            twin.width += width;
            continue;
        }
        let inputs = if module.is_bare { rows } else { cols };
        linears.push(Linear {
            modules: vec![module],
            plain_role,
            width,
            reads_states: (rows != cols).then_some(inputs == d_model),
            in_attention: names::is_in_attention(&module.name),
            in_feed_forward: names::is_in_feed_forward(&module.name),
        });
    }
    linears
}

/// The assignments that the names suit best, the likeliest first. Empty if the matrices make no layer.
pub fn assign(linears: &[Linear], d_model: usize) -> Vec<Assignment> {
    let nameless = linears.iter().filter(|linear| linear.plain_role.is_none()).count();
    if nameless > MOST_NAMELESS || linears.len() > 2 * MOST_NAMELESS {
        return Vec::new();
    }
    let mut search = Search { linears, d_model, taken: Vec::new(), best: Vec::new() };
    // A few encoders join their heads and go on, with no output projection.
    for output in [&["output"][..], &[]] {
        for projections in PROJECTIONS {
            for network in NETWORKS {
                search.extend(&[projections, output, network].concat());
            }
        }
    }
    let mut best = search.best;
    best.sort_by_key(|assignment| Reverse(assignment.score));
    best.truncate(MOST_CHOICES);
    best
}

fn is_of_network(role: &str) -> bool {
    matches!(role, "gate" | "up" | "down")
}

struct Search<'a> {
    linears: &'a [Linear<'a>],
    d_model: usize,
    taken: Vec<(&'static str, usize)>,
    best: Vec<Assignment>,
}

impl Search<'_> {
    /// Tries each free linear layer in the first of the `open` roles, and so on with the rest.
    fn extend(&mut self, open: &[&'static str]) {
        let Some((&role, later)) = open.split_first() else { return self.consider() };
        for (index, linear) in self.linears.iter().enumerate() {
            let is_free = self.taken.iter().all(|&(_, taken)| taken != index);
            if is_free && linear.may_be(role) {
                self.taken.push((role, index));
                self.extend(later);
                self.taken.pop();
            }
        }
    }

    fn consider(&mut self) {
        if self.passes_over_names() || !self.shapes_fit() {
            return;
        }
        let score = self.score();
        let best_names = self.best.first().map_or(0, |best| best.score.names);
        if score.names > best_names {
            self.best.clear();
        }
        if score.names >= best_names {
            self.best.push(Assignment { roles: self.taken.clone(), score });
        }
    }

    fn with_role(&self, role: &str) -> Option<&Linear<'_>> {
        let &(_, index) = self.taken.iter().find(|(taken, _)| *taken == role)?;
        Some(&self.linears[index])
    }

    fn width_of(&self, role: &str) -> Option<usize> {
        self.with_role(role).map(|linear| linear.width)
    }

    /// Whether some matrices are plainly called projections, and none of those is used as one.
    fn passes_over_names(&self) -> bool {
        let is_named = |linear: &Linear| linear.plain_role.is_some_and(|role| !is_of_network(role));
        self.linears.iter().any(is_named) && !self.taken.iter().any(|&(_, index)| is_named(&self.linears[index]))
    }

    fn shapes_fit(&self) -> bool {
        let lacks_output = self.with_role("output").is_none();
        let is_any_left = self.taken.len() < self.linears.len();
        // Otherwise the output projection could be standing in for one that is missing.
        let mut projections = self.taken.iter().filter(|(role, _)| !is_of_network(role));
        let projections_are_named = projections.all(|&(_, index)| self.linears[index].plain_role.is_some());
        if lacks_output && (is_any_left || !projections_are_named) {
            return false;
        }

        let inner = self.width_of("output").unwrap_or(self.d_model);
        let keys_and_values = match (self.width_of("qkv"), self.width_of("kv")) {
            (Some(fused), _) => fused.saturating_sub(inner),
            (_, Some(both)) => both,
            _ => 2 * self.width_of("key").unwrap_or(0),
        };
        let key_width = keys_and_values / 2;
        let hidden = self.width_of("down");
        self.width_of("query").is_none_or(|width| width == inner)
            && self.width_of("key") == self.width_of("value")
            && keys_and_values.is_multiple_of(2)
            && key_width > 0
            && inner.is_multiple_of(key_width)
            && self.width_of("up") == hidden
            && self.width_of("gate").is_none_or(|width| Some(width) == hidden)
    }

    fn score(&self) -> Score {
        let mut score = Score::default();
        for (place, &(role, index)) in self.taken.iter().enumerate() {
            let linear = &self.linears[index];
            score.names += suitability(linear, role);
            for &(later_role, later_index) in &self.taken[place + 1..] {
                let later = &self.linears[later_index];
                if are_alike(linear.name(), later.name()) && numbers(linear.name()) < numbers(later.name()) {
                    score.numbers_in_order += 1;
                }
                if index < later_index {
                    score.stored_in_order += 1;
                }
                let is_same_sublayer = is_of_network(role) == is_of_network(later_role);
                if is_same_sublayer && are_neighbours(linear.name(), later.name()) {
                    score.names += 1;
                }
            }
        }
        score
    }
}

/// Whether two modules lie in one parent module, or are numbered twins.
fn are_neighbours(first: &str, second: &str) -> bool {
    let are_top_level = !first.contains('.') && !second.contains('.');
    shared_path(first, second) > 0 || (are_top_level && are_alike(first, second))
}

/// Each sign that the linear layer has this role adds to it, and so does having a role at all.
fn suitability(linear: &Linear, role: &str) -> usize {
    let hints: &[&str] = match role {
        "output" => &["o", "out", "output", "proj", "projection", "concat", "unifyheads", "unify", "combine", "merge"],
        "up" => &["up", "in", "wi", "fc", "intermediate", "expand", "first"],
        "down" => &["down", "out", "output", "proj", "wo", "second"],
        _ => &[],
    };
    let is_on_its_side = if is_of_network(role) { linear.in_feed_forward } else { linear.in_attention };
    let should_read_states = !matches!(role, "output" | "down");
    let signs = [
        (true, 8),
        (linear.plain_role.is_some(), 8),
        (is_on_its_side, 4),
        (mentions(linear.name(), hints), 2),
        (linear.reads_states != Some(!should_read_states), 1),
    ];
    signs.iter().filter(|(holds, _)| *holds).map(|(_, weight)| weight).sum()
}
