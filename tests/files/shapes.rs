//! Saved attention of random shapes, names and options gives a trace that works, or an error.

use attnscope::{File, import_attention};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Map, Value, json};

use crate::support::parse;

const MAP_NAMES: [&str; 5] =
    ["attentions", "encoder_attentions", "decoder_attentions", "cross_attentions", "layer.attn"];
const MASK_NAMES: [&str; 6] = ["attention_mask", "mask", "attn_mask", "key_padding_mask", "tgt_mask", "beam_indices"];

struct Dice(ChaCha8Rng);

impl Dice {
    /// Few and small, so that sizes often fit each other.
    fn size(&mut self) -> usize {
        self.0.random_range(1..=3)
    }

    fn shape(&mut self, axes: std::ops::RangeInclusive<usize>) -> Vec<usize> {
        (0..self.0.random_range(axes)).map(|_| self.size()).collect()
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.0).unwrap().clone()
    }

    fn array(&mut self, shape: &[usize], cells: &[Value]) -> Value {
        match shape.split_first() {
            Some((&size, inner)) => (0..size).map(|_| self.array(inner, cells)).collect(),
            None => self.pick(cells),
        }
    }

    /// One array, layers that differ, or steps whose queries and keys may grow.
    fn maps(&mut self) -> Value {
        let cells = [json!(0), json!(0.5), json!(1)];
        let [items, heads, queries, keys, layers] = [(); 5].map(|()| self.size());
        let mut list = Vec::new();
        match self.size() {
            1 => {
                let shape = self.shape(2..=6);
                return self.array(&shape, &cells);
            }
            2 => {
                for _ in 0..layers {
                    let shape = self.shape(4..=4);
                    list.push(self.array(&shape, &cells));
                }
            }
            _ => {
                let is_cached = self.pick(&[false, true]);
                let new_keys = self.pick(&[0, 1]);
                for step in 0..self.size() {
                    let queries = if is_cached && step > 0 { 1 } else { queries + step };
                    list.push(self.array(&[layers, items, heads, queries, keys + step * new_keys], &cells));
                }
            }
        }
        Value::Array(list)
    }

    fn file(&mut self) -> Value {
        let mut saved = Map::new();
        for _ in 0..self.pick(&[1, 1, 2, 3]) {
            saved.insert(self.pick(&MAP_NAMES).into(), self.maps());
        }
        for _ in 1..self.size() {
            let shape = self.shape(1..=4);
            let cells = [json!(0), json!(self.pick(&[1, -1, -10_000]))];
            saved.insert(self.pick(&MASK_NAMES).into(), self.array(&shape, &cells));
        }
        if self.size() == 1 {
            let shape = self.shape(1..=2);
            let labels = self.array(&shape, &[json!("a"), json!("[PAD]")]);
            saved.insert(self.pick(&["tokens", "target_tokens"]).into(), labels);
        }
        Value::Object(saved)
    }

    fn options(&mut self) -> Value {
        let labels = vec!["a"; self.size()];
        let shape = self.shape(2..=2);
        match self.0.random_range(0..10) {
            0 => json!({ "tokens": labels }),
            1 => json!({ "targetTokens": labels }),
            2 => json!({ "attentionMask": self.array(&shape, &[json!(0), json!(1)]) }),
            3 => json!({ "causal": self.pick(&[false, true]) }),
            4 => json!({ "axes": self.pick(&["LBHQK", "LHBKQ", "QKLBH", "BHQK", "KQ"]) }),
            _ => json!({}),
        }
    }
}

#[test]
fn any_shapes_give_a_report_or_an_error() {
    const CASES: usize = 3_000;
    let mut dice = Dice(ChaCha8Rng::seed_from_u64(1));
    let mut accepted = 0;
    for _ in 0..CASES {
        let saved = dice.file();
        let options = dice.options();
        let files = [File::new("a.json", saved.to_string())];
        let outcome = std::panic::catch_unwind(|| {
            let trace = import_attention(&files, &parse(&options)).ok()?;
            for part in [Some(&trace), trace.decoder(), trace.cross()].into_iter().flatten() {
                part.svg(part.layers() - 1, 0).unwrap();
            }
            Some(trace.report())
        });
        let report = outcome.unwrap_or_else(|_| panic!("{saved} with {options}"));
        accepted += usize::from(report.is_some());
    }
    assert!(accepted > CASES / 4, "only {accepted} were accepted");
}
