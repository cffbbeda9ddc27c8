//! Puts named values into a message.

use std::fmt::Display;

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
            Some((gap, after)) if let ("{", Some(value)) = (brace, value_for(gap, values)) => {
                text += space_between(&text, &value);
                text += &value;
                text += space_between(&value, after);
                after
            }
            _ => {
                text += brace;
                after_brace.strip_prefix(brace).unwrap_or(after_brace)
            }
        };
    }
    text + rest
}

fn value_for(gap: &str, values: &[(&str, &dyn Display)]) -> Option<String> {
    let (name, decimals) = gap.split_once(":.").unwrap_or((gap, ""));
    let (_, value) = values.iter().find(|(known, _)| *known == name)?;
    Some(match decimals.parse::<u8>().map(usize::from) {
        Ok(decimals) => format!("{value:.decimals$}"),
        Err(_) => value.to_string(),
    })
}

/// Chinese sets a Latin word or a number apart by a space, and a translator cannot know which a value will be.
fn space_between(left: &str, right: &str) -> &'static str {
    let is_han = |char: char| ('\u{4e00}'..='\u{9fff}').contains(&char);
    let is_latin = |char: char| char.is_ascii_alphanumeric();
    let meet = (left.ends_with(is_han) && right.starts_with(is_latin))
        || (left.ends_with(is_latin) && right.starts_with(is_han));
    if meet { " " } else { "" }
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
        assert_eq!(fill("{a}和{b}和{a}", &[("a", &"GELU"), ("b", &"残差")]), "GELU 和残差和 GELU");
    }
}
