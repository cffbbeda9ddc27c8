//! Every map of one kind of attention, in files that the importer reads again.

use crate::error::{Result, ensure};
use crate::input::token::{Kind, Token};
use crate::language::t;
use crate::limits;
use crate::trace::{Shape, SiteKind, Trace};

impl Trace {
    /// Every map, as [layers, items, heads, queries, keys]. `bytes_each` is what one weight will take in all.
    fn all_maps(&self, bytes_each: u64) -> Result<([usize; 5], Vec<f32>)> {
        ensure!(self.has_one_shape(), Unsupported, "Layers of different shapes do not fit in one array.");
        let Shape { items, layers, heads, queries, keys } = self.shape;
        let shape = [layers, items, heads, queries, keys];
        let bytes = limits::product(&shape).saturating_mul(bytes_each);
        limits::reserve(t("This export"), bytes, limits::WORKING_BYTES)?;

        let mut values = Vec::with_capacity(shape.iter().product());
        for layer in 0..layers {
            for item in 0..items {
                for head in 0..heads {
                    values.extend(self.attention(layer, head, item)?);
                }
            }
        }
        Ok((shape, values))
    }

    pub(crate) fn to_npy(&self) -> Result<Vec<u8>> {
        let (shape, values) = self.all_maps(8)?;
        Ok(crate::formats::write_npy(&shape, &values))
    }

    /// Version 1 of our JSON. NaN is written bare, as Python writes and reads it.
    pub(crate) fn to_json(&self) -> Result<String> {
        let (shape, values) = self.all_maps(32)?;
        let site = self.site(0);
        let of_keys = |describe: fn(&Token) -> serde_json::Value| -> serde_json::Value {
            let of_item = |item| site.keys_of(item).iter().map(describe).collect::<serde_json::Value>();
            (0..self.items()).map(of_item).collect()
        };

        let causal = site.is_causal();
        let mut json = format!(r#"{{"format":"attnscope-attention","version":1,"axes":"LBHQK","causal":{causal}"#);
        if site.is_square() && !self.tokens().is_empty() {
            let tokens = of_keys(|token| word_piece(token).into());
            let tokens = if self.items() == 1 { &tokens[0] } else { &tokens };
            json += &format!(r#","tokens":{tokens}"#);
        }
        let mask = of_keys(|token| u8::from(token.is_real()).into());
        // Square cross-attention would otherwise be read as self-attention.
        let name = if self.kind() == SiteKind::Cross { "cross_attentions" } else { "attention" };
        json += &format!(r#","attention_mask":{mask},"{name}":"#);
        write_nested(&mut json, &shape, &values);
        Ok(json + "}\n")
    }
}

/// A token as BERT's tokenizer spells it.
fn word_piece(token: &Token) -> String {
    let mark = if token.kind == Kind::Piece { "##" } else { "" };
    format!("{mark}{}", token.text)
}

/// Writes values as lists of lists of this shape.
fn write_nested(json: &mut String, shape: &[usize], values: &[f32]) {
    let Some((&count, inner)) = shape.split_first() else {
        return json.push_str(&format!("{:?}", values[0]).replace("inf", "Infinity"));
    };
    for (index, part) in values.chunks_exact(values.len() / count).enumerate() {
        json.push(if index == 0 { '[' } else { ',' });
        write_nested(json, inner, part);
    }
    json.push(']');
}
