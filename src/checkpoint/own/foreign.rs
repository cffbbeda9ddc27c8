//! Refuses weights whose names show mathematics that the encoder does not have.

use super::stack::Stack;
use crate::checkpoint::copies::is_aside;
use crate::checkpoint::unsupported;
use crate::error::Result;

const CROSS_ATTENTION: &str = "cross-attention";

/// Parts of names, and what they belong to.
const FOREIGN: &[(&str, &[&str])] = &[
    ("a relative position bias", &["relative", "rel_pos", "rel_bias", "alibi"]),
    ("LayerScale", &["layer_scale", "layerscale", "ls1."]),
    ("a norm on each head's queries and keys", &[".q_norm.", ".k_norm."]),
    ("a mixture of experts", &[".experts."]),
    ("an added key and value", &["attn.bias_k"]),
    (CROSS_ATTENTION, &["multihead_attn", "src_attn", "cross_attn", "crossattention"]),
    ("a LoRA adapter", &["lora_"]),
];

pub fn refuse(names: &[&str], stack: &Stack) -> Result<()> {
    if let Some((name, _)) = stack.fullest().iter().find(|(name, _)| name.ends_with("running_mean")) {
        return Err(unsupported(format!("{name} belongs to BatchNorm")));
    }
    // Some encoders call their only attention module by the name that PyTorch's decoder gives its second.
    let has_self_attention = stack.fullest().iter().any(|(name, _)| name.starts_with("self_attn"));
    for name in names {
        let Some(&(addition, _)) = FOREIGN.iter().find(|(_, parts)| parts.iter().any(|part| name.contains(part)))
        else {
            continue;
        };
        let is_in_encoder = name.starts_with(&stack.prefix) || !is_aside(name);
        if is_in_encoder && (addition != CROSS_ATTENTION || has_self_attention) {
            return Err(unsupported(format!("{name} belongs to {addition}")));
        }
    }
    Ok(())
}
