//! The numbers themselves.

use crate::error::{Result, ensure};
use crate::figure::{Figure, Line, MASKED};
use crate::input::token::{Kind, Token};
use crate::limits;
use crate::trace::{Shape, Trace};

/// A spreadsheet runs a cell that starts with one of these as a formula, unless an apostrophe comes first.
const FORMULA: [char; 4] = ['=', '+', '-', '@'];

/// A figure as a table: a row for each query, a column for each key.
pub fn csv(figure: &Figure) -> Vec<u8> {
    let label =
        |line: &Line| format!("{}{}", if line.token.text.starts_with(FORMULA) { "'" } else { "" }, line.token.text);
    // The byte-order mark is what makes Excel read UTF-8.
    let mut writer = csv::Writer::from_writer("\u{feff}".as_bytes().to_vec());
    let mut write = |first: String, rest: &mut dyn Iterator<Item = String>| {
        writer.write_record(std::iter::once(first).chain(rest)).expect("rows are equally long and go to memory");
    };
    write("query \\ key".to_owned(), &mut figure.keys.iter().map(label));
    for (row, query) in figure.queries.iter().enumerate() {
        write(
            label(query),
            &mut figure.row(row).iter().map(|&cell| if cell == MASKED { "0".to_owned() } else { format!("{cell:?}") }),
        );
    }
    writer.into_inner().expect("it goes to memory")
}

impl Trace {
    /// Every map, as [layers, items, heads, queries, keys]. `bytes_each` is what one weight will take in all.
    fn all_maps(&self, bytes_each: usize) -> Result<([usize; 5], Vec<f32>)> {
        ensure!(self.has_one_shape(), Unsupported, "Layers of different shapes do not fit in one array.");
        let Shape { items, layers, heads, queries, keys } = self.shape;
        let shape = [layers, items, heads, queries, keys];
        limits::reserve(
            "This export",
            limits::product(&shape).saturating_mul(bytes_each as u64),
            limits::WORKING_BYTES,
        )?;
        let mut values = Vec::with_capacity(shape.iter().product());
        for index in 0..layers * items * heads {
            values.extend(self.attention(index / (items * heads), index % heads, index / heads % items)?);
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
        let of_items = |cell: &dyn Fn(&Token) -> serde_json::Value| -> serde_json::Value {
            (0..self.shape.items)
                .map(|item| self.site(0).keys_of(item).iter().map(cell).collect::<serde_json::Value>())
                .collect()
        };
        let mut json = format!(
            r#"{{"format":"attnscope-attention","version":1,"axes":"LBHQK","causal":{}"#,
            self.site(0).is_causal()
        );
        if self.site(0).is_square() && !self.tokens().is_empty() {
            let tokens = of_items(&|token| {
                format!("{}{}", if token.kind == Kind::Piece { "##" } else { "" }, token.text).into()
            });
            json += &format!(r#","tokens":{}"#, if self.shape.items == 1 { &tokens[0] } else { &tokens });
        }
        json += &format!(r#","attention_mask":{},"attention":"#, of_items(&|token| u8::from(token.is_real()).into()));
        nest(&mut json, &shape, &values);
        Ok(json + "}\n")
    }
}

fn nest(json: &mut String, shape: &[usize], values: &[f32]) {
    let Some((&count, inner)) = shape.split_first() else {
        return json.push_str(&format!("{:?}", values[0]).replace("inf", "Infinity"));
    };
    for (index, part) in values.chunks_exact(values.len() / count).enumerate() {
        json.push(if index == 0 { '[' } else { ',' });
        nest(json, inner, part);
    }
    json.push(']');
}
