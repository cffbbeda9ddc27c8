//! Whether a checkpoint's weights are kept as f32 or in 16 bits.

use super::settings::Settings;
use crate::formats::Element;
use crate::kernel::{Half, Width};
use crate::limits;

/// The narrowest width that holds such values exactly, or as closely as any.
pub fn of(element: Element) -> Width {
    match element {
        Element::Bf16 => Width::Half(Half::Bf16),
        Element::F16 => Width::Half(Half::F16),
        _ => Width::F32,
    }
}

/// The width of most values in a file, given each tensor's type and shape.
pub fn usual<'a>(tensors: impl Iterator<Item = (Element, &'a [usize])> + Clone) -> Width {
    let count = |width: &Width| {
        let floats = tensors.clone().filter(|(element, _)| element.is_float() && of(*element) == *width);
        floats.map(|(_, shape)| limits::product(shape)).fold(0, u64::saturating_add)
    };
    let widths = [Width::Half(Half::Bf16), Width::Half(Half::F16), Width::F32];
    widths.into_iter().max_by_key(count).unwrap_or_default()
}

/// What config.json says. It is often wrong about a file that was converted afterwards.
pub fn declared(settings: &Settings) -> Width {
    let name = settings.value("dtype").or(settings.value("torch_dtype"));
    match name.and_then(|name| name.as_str()) {
        Some("bfloat16") => Width::Half(Half::Bf16),
        Some("float16") => Width::Half(Half::F16),
        _ => Width::F32,
    }
}
