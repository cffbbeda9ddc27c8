//! The encoder here has its padding after the real tokens. A run that has it elsewhere is put in that order first.
//!
//! That changes nothing for code whose positions skip the padding, and code that counts the padding no longer fits.

use crate::error::{Result, ensure};
use crate::import::{SavedArray, lengths_of};
use crate::input::Input;
use crate::trace::Trace;

/// Moves the real tokens of the input and the output to the front, and returns maps to match. `None` if they are there.
pub fn move_to_the_end(attention: &Trace, input: &mut Input, output: Option<&mut SavedArray>) -> Result<Option<Trace>> {
    let real_tokens = attention.real_keys();
    if lengths_of(&real_tokens).is_some() {
        return Ok(None);
    }
    let size = [real_tokens.len(), attention.keys()];
    let has_ids =
        input.ids.as_ref().is_some_and(|ids| ids.len() == size[0] && ids.iter().all(|row| row.len() == size[1]));
    let has_vectors = input.vectors.as_ref().is_some_and(|(_, shape)| shape.starts_with(&size));
    ensure!(
        (has_ids || has_vectors) && attention.has_one_shape() && attention.site(0).is_square(),
        Unsupported,
        "The mask hides tokens that come before real ones. Such a run can be repeated here only from square maps, and \
         an input of shape {size} that has the padding too.",
        size = format!("{size:?}")
    );
    let order_of = |is_real: &Vec<bool>| {
        let mut places: Vec<usize> = (0..is_real.len()).collect();
        places.sort_by_key(|&place| !is_real[place]);
        places
    };
    let orders: Vec<Vec<usize>> = real_tokens.iter().map(order_of).collect();

    for rows in input.ids.iter_mut().chain(&mut input.types) {
        for (row, order) in rows.iter_mut().zip(&orders) {
            *row = order.iter().map(|&place| row[place]).collect();
        }
    }
    let output = output.filter(|output| output.shape.starts_with(&size)).map(|output| &mut output.values);
    for values in input.vectors.iter_mut().map(|(values, _)| values).chain(output) {
        let width = values.len() / (size[0] * size[1]);
        let places =
            orders.iter().enumerate().flat_map(|(item, order)| order.iter().map(move |place| item * size[1] + place));
        *values = places.flat_map(|place| &values[place * width..][..width]).copied().collect();
    }
    input.lengths = Some(real_tokens.iter().map(|row| row.iter().filter(|&&is_real| is_real).count()).collect());
    Ok(Some(attention.with_tokens_in(&orders)))
}
