//! Numbers with their units, such as "1 layer" and "2 layers".

use super::tn;

pub fn encoders(count: usize) -> String {
    tn!("{count} encoder", "{count} encoders", count)
}

pub fn heads(count: usize) -> String {
    tn!("{count} head", "{count} heads", count)
}

pub fn items(count: usize) -> String {
    tn!("{count} item", "{count} items", count)
}

pub fn keys(count: usize) -> String {
    tn!("{count} key", "{count} keys", count)
}

pub fn layers(count: usize) -> String {
    tn!("{count} layer", "{count} layers", count)
}

pub fn padding_tokens(count: usize) -> String {
    tn!("{count} padding token", "{count} padding tokens", count)
}

pub fn rounds(count: usize) -> String {
    tn!("{count} round", "{count} rounds", count)
}

pub fn rows(count: usize) -> String {
    tn!("{count} row", "{count} rows", count)
}

pub fn runs(count: usize) -> String {
    tn!("{count} run", "{count} runs", count)
}

pub fn slots(count: usize) -> String {
    tn!("{count} slot", "{count} slots", count)
}

pub fn steps(count: usize) -> String {
    tn!("{count} step", "{count} steps", count)
}

pub fn tensors(count: usize) -> String {
    tn!("{count} tensor", "{count} tensors", count)
}

pub fn texts(count: usize) -> String {
    tn!("{count} text", "{count} texts", count)
}

pub fn tokens(count: usize) -> String {
    tn!("{count} token", "{count} tokens", count)
}

pub fn queries(count: usize) -> String {
    tn!("{count} query", "{count} queries", count)
}
