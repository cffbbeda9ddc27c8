//! Refuses weights whose names show mathematics that the encoder does not have.

use super::stack::Stack;
use crate::checkpoint::copies::is_aside;
use crate::checkpoint::unsupported;
use crate::error::Result;
use crate::language::{Message, msg, t};

const CROSS_ATTENTION: Message = msg("cross-attention");

/// Parts of names, and what they belong to.
const FOREIGN: &[(Message, &[&str])] = &[
    (msg("a relative position bias"), &["relative", "rel_pos", "rel_bias", "alibi"]),
    (msg("LayerScale"), &["layer_scale", "layerscale", "ls1."]),
    (msg("a norm on each head's queries and keys"), &[".q_norm.", ".k_norm."]),
    (msg("a mixture of experts"), &[".experts."]),
    (msg("an added key and value"), &["attn.bias_k"]),
    (CROSS_ATTENTION, &["multihead_attn", "src_attn", "cross_attn", "crossattention"]),
    (msg("a LoRA adapter"), &["lora_"]),
];

pub fn refuse(names: &[&str], stack: &Stack) -> Result<()> {
    if let Some((name, _)) = stack.fullest().iter().find(|(name, _)| name.ends_with("running_mean")) {
        return Err(unsupported(t!("{name} belongs to BatchNorm", name)));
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
            return Err(unsupported(t!("{name} belongs to {addition}", name, addition)));
        }
    }
    Ok(())
}
