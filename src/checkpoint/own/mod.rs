//! A user's own weights, which come with no config. docs/own-encoder.md says what is read, and how.
//!
//! `stack` finds the layers, `guess` gives their tensors roles, `outer` does so for the tensors around them, and
//! `build` makes an encoder from such a reading. What no name or shape shows is assumed, and listed.

mod build;
mod fill;
mod foreign;
mod gather;
mod guess;
mod kernels;
mod linears;
mod modules;
mod names;
mod numbering;
mod outer;
mod reading;
mod roles;
mod sizes;
mod stack;
mod stated;

pub use build::StandIns;
pub use gather::gather;
pub use guess::guess_d_model;
pub use reading::Reading;
pub use roles::{Proposal, Proposed, ROLES, Roles};

use gather::Gathered;
use guess::Guess;
use sizes::Sizes;
use stack::Stack;
use stated::StatedSettings;

use super::Checkpoint;
use super::families::Family;
use crate::config::Options;
use crate::error::{Error, Result, fail};
use crate::formats::{self, Contents, File, Tensor};
use crate::kernel::{Matrix, dot};
use crate::language::t;

/// Weights whose layers have been found. They can be built under any of their readings.
pub struct OwnWeights<'g> {
    gathered: &'g Gathered<'g>,
    stack: Stack<'g>,
    guess: Guess,
    /// The roles that the user gave.
    given: Reading,
    /// The readings that names, shapes and the user leave, the likeliest first. There is at least one.
    likely: Vec<Reading>,
}

impl<'g> OwnWeights<'g> {
    pub fn open(gathered: &'g Gathered<'g>, given: Option<&Roles>) -> Result<Self> {
        Self::open_unnamed(gathered, given).map_err(|error| error.in_file(&gathered.source))
    }

    fn open_unnamed(gathered: &'g Gathered<'g>, given: Option<&Roles>) -> Result<Self> {
        let contents = &gathered.contents;
        let stack = find_stack(contents).map_err(|error| family_of(contents).map_or(error, lacks_config))?;
        let guess = guess::guess(stack.fullest());
        let given = Reading::of_given(given.unwrap_or(&Roles::new()), &stack, &contents.tensors)?;

        let of_layer = reading::likely(&guess, &Roles::new(), &given).remove(0);
        let sizes = of_layer.check().and_then(|()| Sizes::of(stack.fullest(), &of_layer.layer));
        let outer = sizes.map(|sizes| outer::roles(&contents.tensors, &stack, sizes.d_model)).unwrap_or_default();
        let likely = reading::likely(&guess, &outer, &given);
        Ok(Self { gathered, stack, guess, given, likely })
    }

    pub fn build(&self, reading: &Reading, options: &Options, stand_ins: StandIns) -> Result<Checkpoint> {
        build::build(self, reading, options, stand_ins).map_err(|error| error.in_file(&self.gathered.source))
    }

    /// Every reading that is usual in some encoder, the likeliest first.
    pub fn usual_readings(&self) -> Vec<Reading> {
        self.with_variants(self.likely.clone())
    }

    /// The readings that use tensors outside the layers for their shapes alone, that leave out the table of positions,
    /// or that go against the order of the modules' numbers.
    pub fn unusual_readings(&self) -> Vec<Reading> {
        let likeliest = &self.likely[0];
        let tensors = &self.gathered.contents.tensors;
        let by_shape = |sizes: Sizes| outer::roles_by_shape(tensors, &self.stack, sizes.d_model, &likeliest.outer);
        let mut readings = Vec::new();
        for outer in self.sizes().map(by_shape).unwrap_or_default() {
            readings.extend(self.likely.iter().map(|likely| Reading { outer: outer.clone(), ..likely.clone() }));
        }
        // A table may be saved and never added, as when rotary positions have taken its place.
        let mut without_table = likeliest.clone();
        without_table.outer.retain(|_, role| role != "positions.weight");
        readings.extend((without_table != *likeliest).then_some(without_table));
        readings.extend(self.guess.unusual.iter().map(|layer| Reading { layer: layer.clone(), ..likeliest.clone() }));
        self.with_variants(readings)
    }

    fn with_variants(&self, readings: Vec<Reading>) -> Vec<Reading> {
        let is_doubtful = outer::final_norm_is_doubtful(&self.likely[0].outer, &self.stack);
        let variants = readings.into_iter().flat_map(|reading| reading.with_variants(is_doubtful));
        variants.filter(|reading| reading.follows(&self.given)).collect()
    }

    /// The roles that [`load`] needs to be given for this reading, beyond those that were given here.
    pub fn roles_for(&self, reading: &Reading) -> Roles {
        let mut roles = reading.changes_from(&self.likely[0]);
        if self.likely.len() > 1 {
            roles.extend(reading.layer.clone());
        }
        roles
    }

    /// d_model, and the width of all heads together.
    pub fn widths(&self) -> Result<(usize, usize)> {
        let sizes = self.sizes().map_err(|error| error.in_file(&self.gathered.source))?;
        Ok((sizes.d_model, sizes.inner))
    }

    fn sizes(&self) -> Result<Sizes> {
        self.likely[0].check()?;
        Sizes::of(self.stack.fullest(), &self.likely[0].layer)
    }

    pub fn layers(&self) -> usize {
        self.stack.layers.len()
    }

    /// Vectors through the one linear layer outside the layers that makes them `width` wide, with that layer's name.
    pub fn project(&self, vectors: &Matrix, width: usize) -> Result<Option<(Matrix, String)>> {
        let found = outer::projection(&self.gathered.contents.tensors, &self.stack, [width, vectors.cols]);
        let Some((weight, bias)) = found else { return Ok(None) };
        let matrix = Matrix::new(width, vectors.cols, weight.values()?);
        let bias = bias.map(Tensor::values).transpose()?.unwrap_or_default();
        let projected = Matrix::from_fn(vectors.rows, width, |row, col| {
            dot(vectors.row(row), matrix.row(col)) + bias.get(col).unwrap_or(&0.0)
        });
        Ok(Some((projected, names::module_of(&weight.name))))
    }

    fn is_json(&self) -> bool {
        formats::extension(&self.gathered.source) == "json"
    }

    /// Refuses what is likely a Hugging Face checkpoint without its config, unless something says how it is built.
    fn refuse_family(&self, options: &Options) -> Result<()> {
        let contents = &self.gathered.contents;
        let Some(family) = family_of(contents) else { return Ok(()) };
        let has_heads =
            options.heads.is_some() || StatedSettings::read(contents, &self.stack, options)?.heads.is_some();
        // nanoGPT has GPT-2's names, and stores its matrices the other way round.
        let sizes = self.sizes();
        let is_stored_otherwise = sizes.is_ok_and(|sizes| sizes.up_is_transposed() == Some(!family.transposed));
        if has_heads || is_stored_otherwise { Ok(()) } else { Err(lacks_config(family).in_file(&self.gathered.source)) }
    }

    /// The error for weights that have several likely readings.
    fn ask_for_roles(&self) -> Error {
        let first = &self.likely[0].layer;
        let is_open = |name: &String| self.likely.iter().any(|other| other.layer.get(name) != first.get(name));
        let mut example = Roles::new();
        for (name, role) in first.iter().filter(|(name, _)| is_open(name)) {
            let module_role = role.split('.').next().unwrap_or(role);
            example.insert(names::module_of(name), module_role.to_owned());
        }
        let modules: Vec<&str> = example.keys().map(String::as_str).collect();
        Error::MissingOption(t!(
            "{source}: names and shapes do not say which of {modules} is which. Give roles, such as {example}, or let explain find them.",
            source = self.gathered.source,
            modules = modules.join(", "),
            example = serde_json::json!(example)
        ))
    }
}

fn family_of(contents: &Contents) -> Option<&'static Family> {
    let names: Vec<&str> = contents.tensors.iter().map(|tensor| tensor.name.as_str()).collect();
    super::names::family_of(&names)
}

fn lacks_config(family: &Family) -> Error {
    Error::BadFile(t!(
        "these are {name} weights, and their config.json is missing. Load them together.",
        name = family.name
    ))
}

fn find_stack<'t>(contents: &'t Contents) -> Result<Stack<'t>> {
    let names: Vec<&str> = contents.tensors.iter().map(|tensor| tensor.name.as_str()).collect();
    let Some(stack) = Stack::find(&contents.tensors) else {
        fail!(BadFile, "no encoder layers were found. Save the model's state_dict; import attention maps as attention.")
    };
    foreign::refuse(&names, &stack)?;
    stack.check()?;
    Ok(stack)
}

pub fn load(files: &[File], options: &Options, roles: Option<&Roles>) -> Result<Checkpoint> {
    let gathered = gather(files)?;
    let weights = OwnWeights::open(&gathered, roles)?;
    weights.refuse_family(options)?;
    if weights.likely.len() > 1 {
        return Err(weights.ask_for_roles());
    }
    weights.build(&weights.likely[0], options, StandIns::default())
}

pub fn propose(files: &[File]) -> Result<Proposal> {
    let gathered = gather(files)?;
    let weights = OwnWeights::open(&gathered, None)?;
    weights.refuse_family(&Options::default())?;
    let mut tensors = Vec::new();
    for (name, tensor) in weights.stack.fullest() {
        if !modules::is_buffer(name, tensor) {
            let role = weights.guess.roles.get(name).map_or(roles::IGNORE, String::as_str);
            tensors.push(Proposed { name: name.clone(), shape: tensor.shape.clone(), role: role.to_owned() });
        }
    }
    let is_certain = weights.guess.is_whole() && weights.likely.len() == 1;
    let head_counts = weights.sizes().map(|sizes| sizes.head_counts()).unwrap_or_default();
    Ok(Proposal { layers: weights.layers(), tensors, is_certain, head_counts })
}
