//! Puts named values into a message.

use std::fmt::{Display, Write};

/// A message with named values, each given as `name` or as `name = value`. `{share:.2}` has two decimals.
#[doc(hidden)]
#[macro_export]
macro_rules! translated {
    ($english:literal $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        $crate::filled!($crate::internal::language::t($english), $english $(, $name $(= $value)?)*)
    };
}

/// The same with a form for one and a form for several. The first value is the count.
#[doc(hidden)]
#[macro_export]
macro_rules! translated_for_count {
    ($one:literal, $several:literal, $count:ident $(= $number:expr)? $(, $name:ident $(= $value:expr)?)* $(,)?) => {{
        $(let $count = $number;)?
        let form = $crate::internal::language::plural($one, $several, $count as u64);
        $crate::filled!(form, $several, $count $(, $name $(= $value)?)*)
    }};
}

#[doc(hidden)]
#[macro_export]
macro_rules! filled {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    ($template:expr, $english:literal $(, $name:ident $(= $value:expr)?)*) => {{
        // The compiler checks that the names are those of the message. `concat!` keeps it from finding them by itself.
        let _ = || format!(concat!($english) $(, $name = 0.0)*);
        let text = $crate::internal::language::fill($template, &[$((stringify!($name), &$crate::filled!(@value $name $($value)?))),*]);
        text
    }};
}

pub use {translated as t, translated_for_count as tn};

/// As in `format!`, a doubled brace stands for itself. So does a gap for which there is no value.
pub fn fill(template: &str, values: &[(&str, &dyn Display)]) -> String {
    let mut text = String::new();
    let mut rest = template;
    while let Some(start) = rest.find(['{', '}']) {
        let (before, from_brace) = rest.split_at(start);
        text += before;
        let (brace, after_brace) = from_brace.split_at(1);
        rest = match after_brace.split_once('}') {
            Some((gap, after)) if brace == "{" && write_gap(&mut text, gap, values) => after,
            _ => {
                text += brace;
                after_brace.strip_prefix(brace).unwrap_or(after_brace)
            }
        };
    }
    text + rest
}

/// Returns whether there is a value for it.
fn write_gap(text: &mut String, gap: &str, values: &[(&str, &dyn Display)]) -> bool {
    let (name, decimals) = gap.split_once(":.").unwrap_or((gap, ""));
    let Some((_, value)) = values.iter().find(|(known, _)| *known == name) else { return false };
    match decimals.parse::<u8>().map(usize::from) {
        Ok(decimals) => write!(text, "{value:.decimals$}").is_ok(),
        Err(_) => write!(text, "{value}").is_ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_format_and_leaves_values_as_they_are() {
        let (name, share) = ("{share}", 0.126);
        let values: &[(&str, &dyn Display)] = &[("name", &name), ("share", &share)];
        assert_eq!(
            fill("w_{{{name}}} 是 {share:.2}, {{share}}", values),
            format!("w_{{{name}}} 是 {share:.2}, {{share}}")
        );
        assert_eq!(fill("{other} } {", values), "{other} } {");
    }
}
