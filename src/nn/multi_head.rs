//! Concat(head₁, …, headₕ), for every item of a batch.

use super::split::{Columns, HeadIndex, join};
use super::{Head, Pass, Wiring};
use crate::config::LayerSpec;
use crate::kernel::{Matrix, parallel};

/// Every head of every item, but the silenced ones. Those are (layer, head) pairs.
pub fn active(spec: &LayerSpec, silenced: fn(&Wiring) -> &[(usize, usize)], pass: &Pass) -> Vec<HeadIndex> {
    let mut active = Vec::new();
    for item in 0..pass.sequences.items() {
        for head in 0..spec.heads {
            if !silenced(pass.copy_of(item)).contains(&(spec.index, head)) {
                active.push(HeadIndex { item, head });
            }
        }
    }
    active
}

/// The heads' outputs side by side, with zeros for those that are not active. And their maps, if they are to be kept.
pub fn forward<'a>(
    active: &[HeadIndex],
    head: &(dyn Fn(HeadIndex) -> Head<'a> + Sync),
    keep_maps: bool,
    spec: &LayerSpec,
    pass: &Pass,
) -> (Matrix, Vec<Matrix>) {
    let results = parallel::map(active.len(), |task| {
        let head = head(active[task]);
        let mut map = keep_maps.then(|| Vec::with_capacity(head.q.rows * head.k.rows));
        let output = head.forward(map.as_mut());
        (output, map.map(|map| Matrix::new(head.q.rows, head.k.rows, map)))
    });

    let items = pass.sequences.items();
    let columns = Columns::of_queries(spec);
    let mut joined_heads = Matrix::zeros(items * pass.sequences.tokens, columns.width());
    let mut maps = vec![Matrix::default(); if keep_maps { items * spec.heads } else { 0 }];
    for (&index, (output, map)) in active.iter().zip(results) {
        join(&mut joined_heads, columns, index, &output, spec, pass);
        if let Some(map) = map {
            maps[index.item * spec.heads + index.head] = map;
        }
    }
    (joined_heads, maps)
}
