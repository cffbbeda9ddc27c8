//! Tells a model from what a training checkpoint keeps beside it, by the words in their names.

/// Words for a second copy of the model: a teacher, or a running average of the weights.
const COPY: &[&str] =
    &["teacher", "ema", "swa", "avg", "average", "averaged", "polyak", "momentum", "shadow", "target"];
/// Words for a decoder and for an optimizer.
const OTHER_PART: &[&str] = &["decoder", "dec", "tgt", "trg", "optimizer", "optim", "opt"];
/// Words that leave no doubt that this is the model being trained.
const MAIN: &[&str] = &["model", "net", "network", "module", "state", "dict", "weights", "student", "online"];

/// The words of a name such as `state_dict.emaModel`, in lower case.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower_case = false;
    for letter in name.chars() {
        if after_lower_case && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        after_lower_case = letter.is_ascii_lowercase();
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

fn has_word(name: &str, list: &[&str]) -> bool {
    words(name).iter().any(|word| list.contains(&word.as_str()))
}

/// Whether a name belongs to a teacher or to an averaged copy.
pub fn is_copy(name: &str) -> bool {
    has_word(name, COPY)
}

/// Whether a name belongs to a copy, a decoder or an optimizer.
pub fn is_aside(name: &str) -> bool {
    is_copy(name) || has_word(name, OTHER_PART)
}

/// Which of several prefixes is that of the model being trained, if their names tell.
pub fn main_prefix(prefixes: &[&str]) -> Option<usize> {
    let not_copies: Vec<usize> = (0..prefixes.len()).filter(|&index| !is_copy(prefixes[index])).collect();
    if let [only] = not_copies[..] {
        return Some(only);
    }
    // The main one has no word of its own but plain ones: `model.` beside `best_model.`, `encoder.` beside `encoder_m.`.
    let all_words: Vec<Vec<String>> = prefixes.iter().map(|prefix| words(prefix)).collect();
    let is_plain = |word: &String| MAIN.contains(&word.as_str()) || all_words.iter().all(|its| its.contains(word));
    let plain: Vec<usize> = (0..prefixes.len()).filter(|&index| all_words[index].iter().all(is_plain)).collect();
    match plain[..] {
        [only] => Some(only),
        _ => None,
    }
}
