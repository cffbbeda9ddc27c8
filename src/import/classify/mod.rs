//! Tells a user's files apart by their contents: weights, an input, attention and an output. One file may hold several.
//!
//! `arrays` gives each array of a file a role, from its key and from what `values` finds. Here the files are taken together.

mod arrays;
mod values;

pub use arrays::{Array, ArrayRole, ClassifiedFile};

use super::saved_input::input_arrays;
use super::{ImportOptions, Imported, SavedArray, SavedInput};
use crate::checkpoint;
use crate::error::{Error, Result, ensure, fail};
use crate::formats::{self, Element, File, Tensor};
use crate::language::t;
use values::Summary;

/// How the names end of the files that Hugging Face's format keeps beside the weights.
const CHECKPOINT_PARTS: [&str; 8] = [
    "config.json",
    "tokenizer.json",
    "vocab.json",
    "special_tokens_map.json",
    "added_tokens.json",
    ".index.json",
    "modules.json",
    "trainer_state.json",
];

/// What some files turned out to hold.
#[derive(Debug, Default)]
pub struct Dropped {
    pub weights: Vec<File>,
    pub input: Option<SavedInput>,
    /// Read them with [`read_attention`](Self::read_attention).
    pub attention: Vec<File>,
    pub output: Option<SavedArray>,
    /// Whether the model is causal, if a file says so.
    pub causal: Option<bool>,
    /// For each file of `attention`, the role of each array. One that is the weights, the input or the output has none.
    roles_beside_maps: Vec<Vec<Option<ArrayRole>>>,
    /// The arrays in the files of `weights` that are not weights.
    pub beside_weights: Vec<String>,
    /// A sentence for each file or array that plays no part, with the reason.
    pub left_out: Vec<String>,
    /// Those of the sentences that are about files which could have been weights or maps.
    pub unread: Vec<String>,
    /// Those that are about damaged files beside a checkpoint, which may have been its input or its maps.
    pub damaged: Vec<String>,
    /// Whether `input` and `attention` are two readings of one square array. [`classify`] refuses that, and the page asks.
    pub is_either: bool,
}

impl Dropped {
    /// The maps, without what was saved beside them.
    pub fn read_attention(&self, options: &ImportOptions) -> Result<Imported> {
        let files = self.attention.iter().zip(&self.roles_beside_maps);
        let files = files.map(|(file, roles)| ClassifiedFile::reopen(file, roles)).collect::<Result<_>>()?;
        super::read_maps(files, Vec::new(), options)
    }
}

pub fn classify(files: impl Into<Vec<File>>) -> Result<Dropped> {
    let dropped = classify_as(files.into(), None)?;
    ensure!(
        !dropped.is_either,
        BadFile,
        "{input}: its square array could be input vectors or raw attention scores. Save a dictionary, with the array under \
         \"input\" or \"attentions\".",
        input = dropped.input.map(|input| input.name).unwrap_or_default()
    );
    Ok(dropped)
}

/// Where one file goes. It may go to both the weights and the attention.
#[derive(Debug, Clone, Copy, Default)]
struct Destination {
    weights: bool,
    attention: bool,
}

/// `asked` is what the user was asked for, which a bare array of floats is then taken to be: vectors or a map.
pub fn classify_as(mut files: Vec<File>, asked: Option<ArrayRole>) -> Result<Dropped> {
    files.retain(|file| !formats::is_hidden(file));
    ensure!(!files.is_empty(), BadFile, "No files were given.");
    let mut dropped = Dropped::default();
    let destinations = plan(&files, asked, &mut dropped)?;
    for (file, destination) in files.into_iter().zip(destinations) {
        if destination.weights && destination.attention {
            dropped.attention.push(file.clone());
        }
        if destination.weights {
            dropped.weights.push(file);
        } else if destination.attention {
            dropped.attention.push(file);
        }
    }
    Ok(dropped)
}

/// Fills in all of `dropped` but its files, and says where those go.
fn plan(files: &[File], asked: Option<ArrayRole>, dropped: &mut Dropped) -> Result<Vec<Destination>> {
    let mut destinations = vec![Destination::default(); files.len()];
    let is_checkpoint = checkpoint::has_family_config(files);
    let mut opened = Vec::new();
    let mut places = Vec::new();
    let mut unread = Vec::new();
    for (place, file) in files.iter().enumerate() {
        if is_checkpoint_part(file) {
            destinations[place].weights = true;
            continue;
        }
        match ClassifiedFile::open(file) {
            Ok(classified) => {
                opened.push(classified);
                places.push(place);
            }
            // A checkpoint's folder often has the weights again, in another format or as a Git LFS pointer.
            Err(error) if is_checkpoint || !formats::names_arrays(&file.name) => unread.push((place, error)),
            Err(error) => return Err(error),
        }
    }
    settle(&mut opened)?;
    if let Some(role) = asked {
        take_as_asked(&mut opened, role);
    }
    let input_file = take_input_or_square(&mut opened, dropped)?;
    take_output(&opened, dropped)?;
    let of_input = dropped.input.as_ref().and_then(|input| input.causal);
    dropped.causal = of_input.or(opened.iter().find_map(|file| file.causal));

    let has_weights = is_checkpoint || opened.iter().any(|file| file.has(ArrayRole::Weight));
    let has_maps = opened.iter().any(|file| file.has(ArrayRole::Map));
    for (index, file) in opened.iter().enumerate() {
        let is_input = input_file == Some(index);
        let destination = &mut destinations[places[index]];
        destination.weights = file.has(ArrayRole::Weight) || (has_weights && file.arrays.is_empty());
        destination.attention = file.has(ArrayRole::Map)
            || (file.has_missing_maps() && !is_input && !destination.weights)
            || (has_maps && file.has_companions() && !file.has_input());
        destination.weights &= !(destination.attention && file.arrays.is_empty());
        note_the_rest(file, *destination, is_input, dropped);
    }

    let has_any = destinations.iter().any(|to| to.weights || to.attention);
    if !has_any && dropped.input.is_none() && dropped.output.is_none() {
        return Err(why_nothing(opened, unread));
    }
    let has_weight_files = destinations.iter().any(|to| to.weights);
    let names: Vec<String> = files.iter().map(|file| file.name.clone()).collect();
    let beside_checkpoint = checkpoint::beside_checkpoint(&names);
    for (place, error) in unread {
        if beside_checkpoint.contains(&place) {
            dropped.damaged.push(error.to_string());
        }
        // A vocabulary is no file of arrays, and the loader knows which files it needs.
        destinations[place].weights = has_weight_files;
        if !is_checkpoint || formats::names_arrays(&files[place].name) {
            dropped.left_out.push(error.to_string());
        }
        if !is_checkpoint && !formats::is_document(&files[place]) {
            dropped.unread.push(error.to_string());
        }
    }
    Ok(destinations)
}

fn is_checkpoint_part(file: &File) -> bool {
    let name = file.name.to_lowercase();
    checkpoint::is_saved(file) || CHECKPOINT_PARTS.iter().any(|end| name.ends_with(end))
}

/// Decides, where the other files allow it, what the arrays are that their own file leaves open.
pub fn settle(files: &mut [ClassifiedFile]) -> Result<()> {
    let shapes = |role: ArrayRole| -> Vec<Vec<usize>> {
        files.iter().flat_map(|file| file.with_role(role)).map(|array| array.tensor.shape.clone()).collect()
    };
    let map_shapes = shapes(ArrayRole::Map);
    let square_is = match &shapes(ArrayRole::Square)[..] {
        [only] if !files.iter().any(ClassifiedFile::has_input) => {
            match checkpoint::guess_d_model(shapes(ArrayRole::Weight)) {
                Some(d_model) => ArrayRole::of_square(only, d_model),
                None if map_shapes.is_empty() => ArrayRole::Square,
                // One of several files, each with a layer.
                None if map_shapes.contains(only) => ArrayRole::Map,
                None => ArrayRole::Vectors,
            }
        }
        _ => ArrayRole::Map,
    };
    for array in files.iter_mut().flat_map(|file| &mut file.arrays) {
        let is_like_maps = map_shapes.contains(&array.tensor.shape);
        array.role = match array.role {
            ArrayRole::Square => square_is,
            ArrayRole::Picture if is_like_maps || map_shapes.is_empty() => ArrayRole::Map,
            ArrayRole::Vectors if is_like_maps && !array.is_named => ArrayRole::Map,
            role => role,
        };
    }
    set_states_aside(files)
}

/// A tuple such as (output, weights) has states beside its maps, under the same key.
fn set_states_aside(files: &mut [ClassifiedFile]) -> Result<()> {
    let mut maps: Vec<&mut Array> = files.iter_mut().flat_map(|file| &mut file.arrays).collect();
    maps.retain(|array| array.role == ArrayRole::Map && array.tensor.element != Element::Other);
    if maps.iter().all(|array| array.tensor.shape == maps[0].tensor.shape) {
        return Ok(());
    }
    let mut states = Vec::new();
    let mut has_probabilities = false;
    for array in maps {
        if array.looks_like_states()? {
            states.push(array);
        } else if !has_probabilities && array.tensor.shape.len() >= 2 {
            has_probabilities = !Summary::of(&array.tensor)?.has_negatives();
        }
    }
    // Without probabilities to go by, they may be raw scores.
    if has_probabilities {
        states.into_iter().for_each(|array| array.role = ArrayRole::Other);
    }
    Ok(())
}

/// If no array has the role that was asked for, each file that is one bare array of floats takes it.
fn take_as_asked(files: &mut [ClassifiedFile], role: ArrayRole) {
    if files.iter().any(|file| file.has(role)) {
        return;
    }
    for file in files {
        if let [array] = &mut file.arrays[..]
            && matches!(array.role, ArrayRole::Square | ArrayRole::Vectors | ArrayRole::Map)
            && !array.is_named
            && array.tensor.shape.len() <= 3
        {
            array.role = role;
        }
    }
}

/// A square array that nothing has settled is read as the input, and then stays as a map.
fn take_input_or_square(opened: &mut [ClassifiedFile], dropped: &mut Dropped) -> Result<Option<usize>> {
    let find_square = |file: &ClassifiedFile| file.arrays.iter().position(|array| array.role == ArrayRole::Square);
    let square = opened.iter().enumerate().find_map(|(index, file)| Some((index, find_square(file)?)));
    let Some((file, array)) = square else { return take_input(opened, dropped) };
    opened[file].arrays[array].role = ArrayRole::Vectors;
    let input_file = take_input(opened, dropped)?;
    opened[file].arrays[array].role = ArrayRole::Map;
    dropped.is_either = input_file.is_some();
    Ok(input_file)
}

/// Reads the input, and returns the index of its file.
fn take_input(opened: &[ClassifiedFile], dropped: &mut Dropped) -> Result<Option<usize>> {
    let mut inputs = Vec::new();
    for (index, file) in opened.iter().enumerate() {
        let in_file = |error: Error| error.in_file(file.name);
        let arrays = input_arrays(file).map_err(in_file)?;
        if !arrays.is_empty() {
            let input = SavedInput::read(file, &arrays, &masks_for(file, opened));
            inputs.push((index, input.map_err(in_file)?));
        }
    }
    // A file that holds nothing else was dropped as the input. One beside maps or weights may be there by chance.
    let holds_more = |file: usize| opened[file].has(ArrayRole::Map) || opened[file].has(ArrayRole::Weight);
    inputs.sort_by_key(|&(file, _)| holds_more(file));
    let mut inputs = inputs.into_iter();
    let Some((file, input)) = inputs.next() else { return Ok(None) };
    for (other_file, other) in inputs {
        if other.input.ids == input.input.ids && other.input.vectors == input.input.vectors {
            continue;
        }
        if holds_more(other_file) == holds_more(file) {
            fail!(
                BadFile,
                "{name} and {other_name} could each be the input. Drop one of them. If the other is the model's output, save it in a \
                 dictionary, under \"output\".",
                name = input.name,
                other_name = other.name
            );
        }
        dropped.left_out.push(t!(
            "{name}: its input differs from {other_name}, which is used.",
            name = other.name,
            other_name = input.name
        ));
    }
    dropped.input = Some(input);
    Ok(Some(file))
}

/// The masks in the input's file, or else those that are files of their own.
fn masks_for<'o, 'a>(input: &'o ClassifiedFile<'a>, opened: &'o [ClassifiedFile<'a>]) -> Vec<&'o Tensor<'a>> {
    let mut holders = vec![input];
    if !input.has(ArrayRole::Mask) {
        holders.extend(opened.iter().filter(|file| file.arrays.len() == 1));
    }
    let masks = holders.into_iter().flat_map(|file| file.with_role(ArrayRole::Mask));
    masks.map(|array| &array.tensor).collect()
}

fn take_output(opened: &[ClassifiedFile], dropped: &mut Dropped) -> Result<()> {
    let mut outputs = Vec::new();
    for file in opened {
        outputs.extend(file.with_role(ArrayRole::Output).map(|array| (file.name, &array.tensor)));
    }
    // Beside an encoder's last state, a plain `last_hidden_state` is its decoder's.
    if outputs.iter().any(|(_, tensor)| tensor.name.contains("encoder")) {
        outputs.retain(|(_, tensor)| tensor.name.contains("encoder"));
    }
    match outputs[..] {
        [] => {}
        [(name, tensor)] => {
            let output = SavedArray::of(tensor).map_err(|error| error.in_file(name))?;
            let is_tokens_first = dropped.input.as_ref().is_some_and(|input| {
                input.was_tokens_first && output.shape.starts_with(&[input.shape[1], input.shape[0]])
            });
            dropped.output = Some(if is_tokens_first { output.transposed() } else { output });
        }
        [(name, first), (_, second), ..] => dropped.left_out.push(t!(
            "{name}: {other_name} and {name_2} could each be the encoder's output, so neither is compared.",
            name,
            other_name = first.name,
            name_2 = second.name
        )),
    }
    Ok(())
}

/// Lists a file's arrays that its readers are to pass over, and says so if nothing reads the file.
fn note_the_rest(file: &ClassifiedFile, destination: Destination, is_input: bool, dropped: &mut Dropped) {
    let is_used_elsewhere = |array: &Array| match array.role {
        ArrayRole::Weight | ArrayRole::TokenTypes => true,
        ArrayRole::Output => dropped.output.is_some(),
        ArrayRole::Ids => is_input || array.is_named,
        ArrayRole::Vectors => is_input && (array.is_named || !file.has(ArrayRole::Map)),
        _ => false,
    };
    if destination.attention {
        let roles = file.arrays.iter().map(|array| (!is_used_elsewhere(array)).then_some(array.role)).collect();
        dropped.roles_beside_maps.push(roles);
    }
    if destination.weights {
        let others = file.arrays.iter().filter(|array| array.role != ArrayRole::Weight);
        dropped.beside_weights.extend(others.map(|array| array.tensor.name.clone()));
    }
    let is_used_mask =
        file.has(ArrayRole::Mask) && dropped.input.as_ref().is_some_and(|input| input.real_tokens.is_some());
    let is_read = destination.weights || destination.attention;
    if !is_read && !is_used_mask && !file.has_input() && !file.has(ArrayRole::Output) {
        dropped.left_out.push(holds_nothing(file));
        dropped.unread.extend((!file.arrays.is_empty()).then(|| holds_nothing(file)));
    }
}

fn holds_nothing(file: &ClassifiedFile) -> String {
    let name = file.name;
    if file.has_companions() || file.has(ArrayRole::Mask) {
        return t!(
            "{name}: it holds only a mask or tokens. Save or drop them together with the maps or the input.",
            name
        );
    }
    if file.has(ArrayRole::Picture) {
        return t!(
            "{name}: it looks like a batch of pictures. Save the vectors that enter the first layer instead.",
            name
        );
    }
    match file.arrays.first().map(|array| &array.tensor) {
        Some(first) if first.name.is_empty() => {
            t!(
                "{name}: its array of shape {shape} is not weights, token ids, vectors or attention.",
                name,
                shape = format!("{:?}", first.shape)
            )
        }
        Some(first) => {
            t!(
                "{name}: its arrays, such as {other_name}, are not weights, token ids, vectors or attention.",
                name,
                other_name = first.name
            )
        }
        None => t!("{name}: it holds no arrays.", name),
    }
}

/// The error for files of which none can be used.
fn why_nothing(opened: Vec<ClassifiedFile>, unread: Vec<(usize, Error)>) -> Error {
    if let Some(file) = opened.into_iter().next() {
        let usual = Error::BadFile(holds_nothing(&file));
        if formats::extension(file.name) != "json" || file.has_companions() {
            return usual;
        }
        // A list of numbers with a fault in it falls apart, and the reader of attention can say where.
        return super::read_maps(vec![file], Vec::new(), &ImportOptions::default()).err().unwrap_or(usual);
    }
    // "ONNX cannot be read" helps more than that the README beside it holds no arrays.
    let errors = unread.into_iter().map(|(_, error)| error);
    let first = errors.min_by_key(|error| !matches!(error, Error::Unsupported(_)));
    first.unwrap_or_else(|| Error::BadFile(t("No files were given.").into()))
}
