//! Tells a user's files apart by their contents: weights, an input, attention and an output. One file may hold several.

use crate::checkpoint;
use crate::error::{Error, Result, fail};
use crate::formats::{self, File, Tensor};
use crate::import::{self, Holdings, ImportSettings, Imported, Role, SavedArray, SavedInput};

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

#[derive(Debug, Default)]
pub struct Dropped {
    pub weights: Vec<File>,
    pub input: Option<SavedInput>,
    /// Read them with [`read_attention`](Self::read_attention).
    pub attention: Vec<File>,
    pub output: Option<SavedArray>,
    /// Whether the model is causal, if a file says so.
    pub causal: Option<bool>,
    /// The arrays in the files of `attention` that are the weights, the input or the output.
    pub beside_maps: Vec<String>,
    /// The arrays in the files of `weights` that are not weights.
    pub beside_weights: Vec<String>,
    /// A sentence for each file or array that plays no part, with the reason.
    pub left_out: Vec<String>,
    /// A file whose square array could be input vectors or raw scores. [`sort`] refuses it, and the page asks.
    pub undecided: Option<File>,
}

impl Dropped {
    /// The maps, without what was saved beside them.
    pub fn read_attention(&self, options: impl Into<ImportSettings>) -> Result<Imported> {
        import::read_except(&self.attention, options, &self.beside_maps)
    }
}

pub fn sort(files: &[File]) -> Result<Dropped> {
    let dropped = sort_with(files.to_vec(), None)?;
    if let Some(file) = &dropped.undecided {
        fail!(
            BadFile,
            "{}: its square array could be input vectors or raw attention scores. Save a dictionary, with the array \
             under \"input\" or \"attentions\".",
            file.name
        );
    }
    Ok(dropped)
}

/// Where one file goes. It may go to both the weights and the attention.
#[derive(Debug, Clone, Copy, Default)]
struct Destination {
    weights: bool,
    attention: bool,
    undecided: bool,
}

/// `floats_are` is what the user says that a bare array of floats is: [`Role::Vectors`] or [`Role::Map`].
pub fn sort_with(mut files: Vec<File>, floats_are: Option<Role>) -> Result<Dropped> {
    files.retain(|file| !formats::is_hidden(file));
    if files.is_empty() {
        fail!(BadFile, "No files were given.");
    }
    let mut dropped = Dropped::default();
    let destinations = plan(&files, floats_are, &mut dropped)?;
    for (file, destination) in files.into_iter().zip(destinations) {
        if destination.weights && destination.attention {
            dropped.attention.push(file.clone());
        }
        if destination.weights {
            dropped.weights.push(file);
        } else if destination.attention {
            dropped.attention.push(file);
        } else if destination.undecided {
            dropped.undecided = Some(file);
        }
    }
    Ok(dropped)
}

/// A file that could be read, and its place among those dropped.
struct Opened<'a> {
    index: usize,
    name: &'a str,
    holdings: Holdings<'a>,
}

/// Fills in all of `dropped` but its files, and says where those go.
fn plan(files: &[File], floats_are: Option<Role>, dropped: &mut Dropped) -> Result<Vec<Destination>> {
    let mut destinations = vec![Destination::default(); files.len()];
    let is_checkpoint = checkpoint::has_family_config(files);
    let mut opened = Vec::new();
    let mut unread = Vec::new();
    for (index, file) in files.iter().enumerate() {
        if is_checkpoint_part(file) {
            destinations[index].weights = true;
            continue;
        }
        match Holdings::of(file) {
            Ok(holdings) => opened.push(Opened { index, name: &file.name, holdings }),
            // A checkpoint's folder often has the weights again, in another format or as a Git LFS pointer.
            Err(error) if is_checkpoint || !formats::names_arrays(&file.name) => unread.push((index, error)),
            Err(error) => return Err(error),
        }
    }
    settle_squares(&mut opened, floats_are);
    let input_file = take_input(&opened, dropped)?;
    take_output(&opened, dropped)?;
    let of_input = dropped.input.as_ref().and_then(|input| input.causal);
    dropped.causal = of_input.or(opened.iter().find_map(|file| file.holdings.causal));

    let has_weights = is_checkpoint || opened.iter().any(|file| file.holdings.has(Role::Weight));
    let has_maps = opened.iter().any(|file| file.holdings.has(Role::Map));
    for file in &opened {
        let holdings = &file.holdings;
        let is_input = input_file == Some(file.index);
        let only_goes_with_maps = holdings.has_companions && !holdings.has(Role::Ids) && !holdings.has(Role::Vectors);
        let destination = &mut destinations[file.index];
        destination.weights = holdings.has(Role::Weight) || (has_weights && holdings.arrays.is_empty());
        destination.attention = holdings.has(Role::Map)
            || (holdings.has_missing_maps && !is_input && !destination.weights)
            || (has_maps && only_goes_with_maps);
        destination.weights &= !(destination.attention && holdings.arrays.is_empty());
        destination.undecided = holdings.has(Role::Square);
        note_the_rest(file, *destination, is_input, dropped);
    }

    let has_any = destinations.iter().any(|to| to.weights || to.attention || to.undecided);
    if !has_any && dropped.input.is_none() && dropped.output.is_none() {
        return Err(why_nothing(files, &opened, unread));
    }
    let has_weight_files = destinations.iter().any(|to| to.weights);
    for (index, error) in unread {
        // A vocabulary is no file of arrays, and the loader knows which files it needs.
        destinations[index].weights = has_weight_files;
        if !is_checkpoint || formats::names_arrays(&files[index].name) {
            dropped.left_out.push(error.to_string());
        }
    }
    Ok(destinations)
}

fn is_checkpoint_part(file: &File) -> bool {
    let name = file.name.to_lowercase();
    checkpoint::is_saved(file) || CHECKPOINT_PARTS.iter().any(|end| name.ends_with(end))
}

/// Decides, where the other files allow it, whether square arrays are input vectors or raw scores.
fn settle_squares(opened: &mut [Opened], floats_are: Option<Role>) {
    let with_role = |role: Role| opened.iter().flat_map(move |file| file.holdings.with_role(role));
    let model_width = opened.iter().find_map(|file| file.holdings.model_width());
    let has_input = with_role(Role::Ids).chain(with_role(Role::Vectors)).next().is_some();
    let squares: Vec<&Tensor> = with_role(Role::Square).map(|array| &array.tensor).collect();
    let map_shapes: Vec<Vec<usize>> = with_role(Role::Map).map(|array| array.tensor.shape.clone()).collect();

    let verdict = match squares[..] {
        [only] if !has_input => match model_width {
            Some(width) if only.shape.last() == Some(&width) => Role::Vectors,
            Some(_) => Role::Map,
            None if map_shapes.is_empty() => Role::Square,
            // One of several files, each with a layer.
            None if map_shapes.contains(&only.shape) => Role::Map,
            None => Role::Vectors,
        },
        _ => Role::Map,
    };
    for file in opened {
        let is_alone = file.holdings.arrays.len() == 1;
        for array in &mut file.holdings.arrays {
            let is_floats = matches!(array.role, Role::Square | Role::Vectors | Role::Map);
            let could_be_either = is_floats && is_alone && !array.is_named && array.tensor.shape.len() <= 3;
            let could_be_layer = map_shapes.is_empty() || map_shapes.contains(&array.tensor.shape);
            match floats_are {
                Some(role) if could_be_either => array.role = role,
                _ if array.role == Role::Square => array.role = verdict,
                _ if array.role == Role::Picture && could_be_layer => array.role = Role::Map,
                _ => {}
            }
        }
    }
}

/// Reads the input, and returns the index of its file.
fn take_input(opened: &[Opened], dropped: &mut Dropped) -> Result<Option<usize>> {
    let mut inputs = Vec::new();
    for file in opened {
        let in_file = |error: Error| error.in_file(file.name);
        let arrays = import::input_arrays(&file.holdings).map_err(in_file)?;
        if !arrays.is_empty() {
            let input = SavedInput::read(file.name, &arrays, &masks_for(file, opened), &file.holdings);
            inputs.push((file, input.map_err(in_file)?));
        }
    }
    // A file that holds nothing else was dropped as the input. One beside maps or weights may be there by chance.
    let holds_more = |file: &Opened| file.holdings.has(Role::Map) || file.holdings.has(Role::Weight);
    inputs.sort_by_key(|(file, _)| holds_more(file));
    let mut inputs = inputs.into_iter();
    let Some((file, input)) = inputs.next() else { return Ok(None) };
    for (other_file, other) in inputs {
        if other.input.ids == input.input.ids && other.input.vectors == input.input.vectors {
            continue;
        }
        if holds_more(other_file) == holds_more(file) {
            fail!(
                BadFile,
                "{} and {} could each be the input. Drop one of them. If the other is the model's output, save it in a \
                 dictionary, under \"output\".",
                input.name,
                other.name
            );
        }
        dropped.left_out.push(format!("{}: its input differs from {}, which is used.", other.name, input.name));
    }
    dropped.input = Some(input);
    Ok(Some(file.index))
}

/// The masks in the input's file, or else those that are files of their own.
fn masks_for<'o, 'a>(input: &'o Opened<'a>, opened: &'o [Opened<'a>]) -> Vec<&'o Tensor<'a>> {
    let mut holders = vec![input];
    if !input.holdings.has(Role::Mask) {
        holders.extend(opened.iter().filter(|file| file.holdings.arrays.len() == 1));
    }
    let masks = holders.into_iter().flat_map(|file| file.holdings.with_role(Role::Mask));
    masks.map(|array| &array.tensor).collect()
}

fn take_output(opened: &[Opened], dropped: &mut Dropped) -> Result<()> {
    let mut outputs = Vec::new();
    for file in opened {
        outputs.extend(file.holdings.with_role(Role::Output).map(|array| (file.name, &array.tensor)));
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
        [(name, first), (_, second), ..] => dropped.left_out.push(format!(
            "{name}: {} and {} could each be the encoder's output, so neither is compared.",
            first.name, second.name
        )),
    }
    Ok(())
}

/// Lists a file's arrays that its readers are to pass over, and says so if nothing reads the file.
fn note_the_rest(file: &Opened, destination: Destination, is_input: bool, dropped: &mut Dropped) {
    let holdings = &file.holdings;
    for array in &holdings.arrays {
        let name = &array.tensor.name;
        let is_used_elsewhere = match array.role {
            Role::Weight | Role::TokenTypes => true,
            Role::Output => dropped.output.is_some(),
            Role::Ids => is_input || array.is_named,
            Role::Vectors => is_input && (array.is_named || !holdings.has(Role::Map)),
            _ => false,
        };
        if destination.attention && is_used_elsewhere && !name.is_empty() {
            dropped.beside_maps.push(name.clone());
        }
        if destination.weights && array.role != Role::Weight {
            dropped.beside_weights.push(name.clone());
        }
    }
    let is_used_mask =
        holdings.has(Role::Mask) && dropped.input.as_ref().is_some_and(|input| input.real_tokens.is_some());
    let has_input = holdings.has(Role::Ids) || holdings.has(Role::Vectors);
    let is_read = destination.weights || destination.attention || destination.undecided;
    if !is_read && !is_used_mask && !has_input && !holdings.has(Role::Output) {
        dropped.left_out.push(holds_nothing(file));
    }
}

fn holds_nothing(file: &Opened) -> String {
    let name = file.name;
    if file.holdings.has_companions || file.holdings.has(Role::Mask) {
        return format!(
            "{name}: it holds only a mask or tokens. Save or drop them together with the maps or the input."
        );
    }
    if file.holdings.has(Role::Picture) {
        return format!(
            "{name}: it looks like a batch of pictures. Save the vectors that enter the first layer instead."
        );
    }
    match file.holdings.arrays.first().map(|array| &array.tensor) {
        Some(first) if first.name.is_empty() => {
            format!("{name}: its array of shape {:?} is not weights, token ids, vectors or attention.", first.shape)
        }
        Some(first) => {
            format!("{name}: its arrays, such as {}, are not weights, token ids, vectors or attention.", first.name)
        }
        None => format!("{name}: it holds no arrays."),
    }
}

/// The error for files of which none can be used.
fn why_nothing(files: &[File], opened: &[Opened], unread: Vec<(usize, Error)>) -> Error {
    if let Some(file) = opened.first() {
        // A list of numbers with a fault in it falls apart, and the reader of attention can say where.
        let as_attention = import::read(&files[file.index..=file.index], ImportSettings::default());
        return match as_attention {
            Err(error) if formats::extension(file.name) == "json" && !file.holdings.has_companions => error,
            _ => Error::BadFile(holds_nothing(file)),
        };
    }
    // "ONNX cannot be read" helps more than that the README beside it holds no arrays.
    let errors = unread.into_iter().map(|(_, error)| error);
    let first = errors.min_by_key(|error| !matches!(error, Error::Unsupported(_)));
    first.unwrap_or_else(|| Error::BadFile("No files were given.".into()))
}
