//! A reading of a user's weights: a role for each tensor that plays a part.

use super::guess::Guess;
use super::names::{self, are_alike};
use super::roles::{self, BY_HEAD, IGNORE, OUTER_ROLES, ROLES, Roles, SEGMENTS};
use super::stack::Stack;
use crate::error::{Result, ensure, fail};
use crate::formats::Tensor;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reading {
    /// By the names within a layer.
    pub layer: Roles,
    /// By the full names.
    pub outer: Roles,
}

impl Reading {
    /// The roles that a user gave, each for one tensor. A module's name and role stand for its weight and its bias.
    pub fn of_given(given: &Roles, stack: &Stack, tensors: &[Tensor]) -> Result<Self> {
        let in_layer: Vec<&str> = stack.fullest().iter().map(|(name, _)| name.as_str()).collect();
        let outside: Vec<&str> = tensors.iter().map(|tensor| tensor.name.as_str()).collect();
        let mut reading = Self::default();
        for (name, role) in given {
            let is_listed = |list: &[&str]| list.iter().any(|known| is_or_is_module_of(role, known));
            ensure!(
                is_listed(ROLES) || is_listed(OUTER_ROLES),
                InvalidConfig,
                "\"{role}\" is not a role. In a layer, use {roles}. Outside the layers, use {outer_roles}.",
                role,
                roles = ROLES.join(", "),
                outer_roles = OUTER_ROLES.join(", ")
            );
            let of_layer = expand(name, role, &in_layer);
            let of_outer = expand(name, role, &outside);
            if is_listed(ROLES) && !of_layer.is_empty() {
                reading.layer.extend(of_layer);
            } else if is_listed(OUTER_ROLES) && !of_outer.is_empty() {
                reading.outer.extend(of_outer);
            } else if is_listed(ROLES) {
                fail!(
                    InvalidConfig,
                    "roles names {name}, and a layer has only {in_layer}.",
                    name,
                    in_layer = in_layer.join(", ")
                );
            } else {
                fail!(InvalidConfig, "roles names {name}, and no tensor has that full name.", name);
            }
        }
        Ok(reading)
    }

    /// Whether it has each of the given roles.
    pub fn follows(&self, given: &Self) -> bool {
        let follows = |ours: &Roles, given: &Roles| {
            given.iter().all(|(name, role)| ours.get(name).map_or(IGNORE, String::as_str) == role)
        };
        follows(&self.layer, &given.layer) && follows(&self.outer, &given.outer)
    }

    /// With the given roles in place of its own.
    pub fn overridden(&self, given: &Self) -> Self {
        let overridden = |ours: &Roles, given: &Roles| {
            let mut roles = ours.clone();
            roles.retain(|_, role| !given.values().any(|taken| taken == role));
            roles.extend(given.clone());
            roles.retain(|_, role| role != IGNORE);
            roles
        };
        Self { layer: overridden(&self.layer, &given.layer), outer: overridden(&self.outer, &given.outer) }
    }

    /// The roles that turn `other` into this reading.
    pub fn changes_from(&self, other: &Self) -> Roles {
        let mut changes = Roles::new();
        for (ours, theirs) in [(&self.layer, &other.layer), (&self.outer, &other.outer)] {
            for name in ours.keys().chain(theirs.keys()) {
                if ours.get(name) != theirs.get(name) {
                    changes.insert(name.clone(), ours.get(name).map_or(IGNORE, String::as_str).to_owned());
                }
            }
        }
        changes
    }

    /// Checks that the roles make one whole layer.
    pub fn check(&self) -> Result<()> {
        for roles in [&self.layer, &self.outer] {
            for (name, role) in roles {
                let clashes = |(other, its_role): &(&String, &String)| {
                    let are_heads = role == *its_role && is_projection(role) && are_alike(name, other);
                    *other != name && overlap(role, its_role) && !are_heads
                };
                if let Some((other, its_role)) = roles.iter().find(clashes) {
                    fail!(
                        InvalidConfig,
                        "{name} cannot be {role} while {other} is {its_role}.",
                        name,
                        role,
                        other,
                        its_role
                    );
                }
            }
        }
        if let Some(module) = roles::first_missing(&self.layer) {
            fail!(
                BadFile,
                "its layers have no tensor for {module}.weight, or none whose shape fits the others.",
                module
            );
        }
        Ok(())
    }

    /// This reading, and those that differ in what no name or shape can show.
    pub fn with_variants(self, final_norm_is_doubtful: bool) -> Vec<Self> {
        let mut readings = vec![self];
        let mut vary = |change: &dyn Fn(&Self) -> Vec<Self>| {
            let changed: Vec<Self> = readings.iter().flat_map(change).collect();
            for reading in changed {
                if !readings.contains(&reading) {
                    readings.push(reading);
                }
            }
        };
        vary(&|reading| vec![Self { layer: roles::renamed(&reading.layer, "qkv", BY_HEAD), ..reading.clone() }]);
        vary(&|reading| reading.with_norm_moved(final_norm_is_doubtful));
        vary(&Self::with_other_segments);
        readings
    }

    /// With a lone norm outside the layers at the other end of them.
    fn with_norm_moved(&self, final_norm_is_doubtful: bool) -> Vec<Self> {
        let has = |norm| roles::has(&self.outer, norm, "weight");
        let outer = match (has("input_norm"), has("final_norm")) {
            (false, true) if final_norm_is_doubtful => roles::renamed(&self.outer, "final_norm", "input_norm"),
            (true, false) => roles::renamed(&self.outer, "input_norm", "final_norm"),
            _ => return Vec::new(),
        };
        vec![Self { outer, ..self.clone() }]
    }

    fn with_other_segments(&self) -> Vec<Self> {
        let Some((table, _)) = self.outer.iter().find(|(_, role)| *role == SEGMENTS[0]) else { return Vec::new() };
        let with = |role: &str| {
            let outer = Roles::from([(table.clone(), role.to_owned())]);
            self.overridden(&Self { layer: Roles::new(), outer })
        };
        vec![with(SEGMENTS[1]), with(SEGMENTS[2]), with(IGNORE)]
    }
}

/// The readings that a guess allows, given what the user has said. The likeliest is first.
pub fn likely(guess: &Guess, outer: &Roles, given: &Reading) -> Vec<Reading> {
    let reading = |layer: &Roles| Reading { layer: layer.clone(), outer: outer.clone() }.overridden(given);
    let of_layer_alone = Reading { outer: Roles::new(), ..given.clone() };
    let suits = |layer: &&Roles| Reading { layer: (*layer).clone(), outer: Roles::new() }.follows(&of_layer_alone);

    let equals = std::iter::once(&guess.roles).chain(&guess.rivals);
    let mut readings: Vec<Reading> = equals.filter(suits).map(reading).collect();
    if readings.is_empty() {
        readings.push(reading(guess.unusual.iter().find(suits).unwrap_or(&guess.roles)));
    }
    readings
}

fn is_or_is_module_of(role: &str, known: &str) -> bool {
    known == role || known.strip_suffix(".weight") == Some(role)
}

/// The role of each of the tensors that `name` stands for.
fn expand(name: &str, role: &str, tensors: &[&str]) -> Roles {
    let mut roles = Roles::new();
    for &tensor in tensors {
        let (module, part) = names::split(tensor);
        let names_part = role.contains('.');
        if tensor != name && (module != name || names_part) {
            continue;
        }
        let full_role = if names_part || role == IGNORE { role.to_owned() } else { format!("{role}.{}", part.name()) };
        roles.insert(tensor.to_owned(), full_role);
    }
    roles
}

fn is_projection(role: &str) -> bool {
    ["query.", "key.", "value.", "qkv_by_head."].iter().any(|start| role.starts_with(start))
}

/// Whether two roles fill some of the same parameters.
fn overlap(first: &str, second: &str) -> bool {
    let (Some((ours, our_part)), Some((theirs, their_part))) = (first.split_once('.'), second.split_once('.')) else {
        return false;
    };
    let theirs = roles::members(theirs);
    our_part == their_part && roles::members(ours).iter().any(|member| theirs.contains(member))
}
