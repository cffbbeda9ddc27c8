//! Weights as Keras and Flax keep them, made like any others.
//!
//! Their kernels have an axis for the heads. And Keras numbers each kind of module through the whole model, so that the
//! second block of `dense` and `dense_1` has `dense_2` and `dense_3`.

use std::collections::BTreeMap;

use super::names::plain_role;
use crate::error::Result;
use crate::formats::{Contents, Tensor};

/// A layer has two norms, and up to three linear maps in its feed-forward network.
const MOST_OF_A_KIND: usize = 3;

/// Any other weights are left as they are.
pub fn make_plain(contents: &mut Contents) -> Result<()> {
    if !contents.tensors.iter().any(Tensor::is_kernel) {
        return Ok(());
    }
    let mut paths = Vec::new();
    for tensor in &mut contents.tensors {
        if let Some(heads) = join_heads(tensor)? {
            contents.scalars.push(("num_heads".into(), heads as f64));
        }
        let path = tensor.name.trim_end_matches(":0").split(['/', '.']).map(String::from).collect();
        paths.push(Path { keys: path, shape: tensor.shape.clone() });
    }
    renumber(&mut paths.iter_mut().collect::<Vec<_>>(), 0);
    for (tensor, path) in contents.tensors.iter_mut().zip(paths) {
        tensor.name = path.keys.join(".");
    }
    Ok(())
}

/// Joins the axes of heads and of d_k. Returns the number of heads, if these are the queries' weights.
fn join_heads(tensor: &mut Tensor) -> Result<Option<usize>> {
    let mut keys = tensor.name.trim_end_matches(":0").rsplit(['/', '.']);
    let (part, module) = (keys.next().unwrap_or_default(), keys.next().unwrap_or_default());
    let role = plain_role(module);
    let (shape, heads) = match (part, &tensor.shape[..]) {
        ("kernel", &[inputs, heads, width]) if role.is_some() => (vec![inputs, heads * width], Some(heads)),
        ("kernel", &[heads, width, outputs]) if module.contains("out") || module == "o" => {
            (vec![heads * width, outputs], None)
        }
        ("bias", &[heads, width]) if role.is_some() => (vec![heads * width], None),
        _ => return Ok(None),
    };
    *tensor = tensor.reshaped(shape)?;
    Ok(heads.filter(|_| role == Some("query")))
}

struct Path {
    keys: Vec<String>,
    shape: Vec<usize>,
}

/// "dense_2" is number 2 of the kind "dense", and "dense" is number 0.
fn kind_and_number(key: &str) -> (&str, usize) {
    let numbered = key.rsplit_once('_').and_then(|(kind, number)| Some((kind, number.parse().ok()?)));
    numbered.unwrap_or((key, 0))
}

/// Numbers the modules of each kind from 0 within their parent. `paths` share their first `depth` keys.
fn renumber(paths: &mut Vec<&mut Path>, depth: usize) {
    let mut kinds: BTreeMap<String, BTreeMap<usize, Vec<&mut Path>>> = BTreeMap::new();
    for path in paths.drain(..).filter(|path| path.keys.len() > depth + 1) {
        let (kind, number) = kind_and_number(&path.keys[depth]);
        kinds.entry(kind.to_owned()).or_default().entry(number).or_default().push(path);
    }
    let is_attention = |module: &Vec<&mut Path>| module.iter().any(|path| plain_role(&path.keys[depth + 1]).is_some());
    let attentions = kinds.values().filter(|modules| modules.values().all(is_attention));
    let layers = attentions.map(BTreeMap::len).max().unwrap_or(0);

    for (kind, modules) in kinds {
        let mut modules: Vec<Vec<&mut Path>> = modules.into_values().collect();
        let shapes: Vec<Vec<Vec<usize>>> = modules.iter().map(|module| shapes_of(module)).collect();
        // Several attentions side by side are layers that have no module of their own.
        let in_layers = (layers > 1).then(|| run_of_layers(&shapes, layers)).flatten();
        for (rank, module) in modules.iter_mut().enumerate() {
            let name = match in_layers {
                Some((first, each)) if (first..first + each * layers).contains(&rank) => {
                    format!("layer_{}.{kind}_{}", (rank - first) / each, (rank - first) % each)
                }
                _ if shapes.len() == 1 => kind.clone(),
                _ => format!("{kind}_{rank}"),
            };
            module.iter_mut().for_each(|path| path.keys[depth].clone_from(&name));
            renumber(module, depth + 1);
        }
    }
}

fn shapes_of(module: &[&mut Path]) -> Vec<Vec<usize>> {
    let mut shapes: Vec<Vec<usize>> = module.iter().map(|path| path.shape.clone()).collect();
    shapes.sort();
    shapes
}

/// The first of the modules of one kind that belong to layers, and how many each layer has.
fn run_of_layers(shapes: &[Vec<Vec<usize>>], layers: usize) -> Option<(usize, usize)> {
    let are_norms = shapes.iter().flatten().all(|shape| shape.len() == 1);
    let most = if are_norms { 2 } else { MOST_OF_A_KIND };
    (1..=most).rev().find_map(|each| {
        let repeats = |run: &[Vec<Vec<usize>>]| run[each..] == run[..run.len() - each];
        Some((shapes.windows(each * layers).position(repeats)?, each))
    })
}
