//! BERT, and the Post-LN encoders that differ from it in little.

use super::{Causal, Family, Keys, LayerNames, NONE, StemInput, TokenizerClass, heads};
use crate::checkpoint::settings::Settings;
use crate::config::{Config, Norm, RelativeBias};
use crate::error::{Result, ensure};

/// What other families start from. It has no task head and no tokenizer, so that none gets BERT's by an oversight.
pub const LIKE_BERT: Family = Family {
    name: "",
    model_type: "",
    takes: StemInput::Text,
    keys: Keys {
        d_model: ("hidden_size", 768),
        heads: ("num_attention_heads", 12),
        layers: ("num_hidden_layers", 12),
        d_ff: ("intermediate_size", 3072),
        vocab_size: ("vocab_size", 30_522),
        positions: ("max_position_embeddings", 512),
        token_types: ("type_vocab_size", 2),
        eps: ("layer_norm_eps", 1e-12),
        activation: ("hidden_act", "gelu"),
    },
    aliases: &[],
    fixed: &[("position_embedding_type", "\"absolute\""), ("add_cross_attention", "false"), ("pruned_heads", "{}")],
    norm: Norm::Post,
    causal: Causal::AsDecoder,
    positions_follow_padding: false,
    types_are_words: false,
    transposed: false,
    outer: &[
        ("embeddings.word_embeddings.weight", "tokens.embedding"),
        ("embeddings.position_embeddings.weight", "tokens.positions"),
        ("embeddings.token_type_embeddings.weight", "tokens.types"),
        ("embeddings.LayerNorm", "tokens.norm"),
    ],
    layer_names: &[LayerNames {
        path: "encoder.layer",
        modules: &[
            ("attention.self.query", "query"),
            ("attention.self.key", "key"),
            ("attention.self.value", "value"),
            ("attention.output.dense", "output"),
            ("attention.output.LayerNorm", "attention_norm"),
            ("intermediate.dense", "up"),
            ("output.dense", "down"),
            ("output.LayerNorm", "feed_forward_norm"),
        ],
        if_gated: &[],
    }],
    zero: &[],
    ignored: &["pooler.", "embeddings.position_ids", "embeddings.token_type_ids"],
    first_table_aliases: &[],
    unused_positions: 0,
    has_common_names: false,
    read_rest: |_, _| Ok(()),
    decoder: None,
    heads: &[],
    ties_by_default: true,
    tokenizer: TokenizerClass::AsNamed,
};

pub const BERT: Family = Family {
    name: "BERT",
    model_type: "bert",
    heads: heads::BERT,
    tokenizer: TokenizerClass::Usually("BertTokenizer"),
    ..LIKE_BERT
};

pub const ROBERTA: Family = Family {
    name: "RoBERTa",
    model_type: "roberta",
    heads: heads::ROBERTA,
    tokenizer: TokenizerClass::Usually("RobertaTokenizer"),
    keys: Keys { vocab_size: ("vocab_size", 50_265), ..LIKE_BERT.keys },
    positions_follow_padding: true,
    ..LIKE_BERT
};

pub const XLM_ROBERTA: Family = Family {
    name: "XLM-RoBERTa",
    model_type: "xlm-roberta",
    tokenizer: TokenizerClass::Usually("XLMRobertaTokenizer"),
    ..ROBERTA
};

pub const CAMEMBERT: Family = Family {
    name: "CamemBERT",
    model_type: "camembert",
    tokenizer: TokenizerClass::Usually("CamembertTokenizer"),
    ..ROBERTA
};

pub const DISTILBERT: Family = Family {
    name: "DistilBERT",
    model_type: "distilbert",
    heads: heads::DISTILBERT,
    tokenizer: TokenizerClass::Usually("BertTokenizer"),
    keys: Keys {
        d_model: ("dim", 768),
        heads: ("n_heads", 12),
        layers: ("n_layers", 6),
        d_ff: ("hidden_dim", 3072),
        token_types: NONE,
        eps: ("", 1e-12),
        activation: ("activation", "gelu"),
        ..LIKE_BERT.keys
    },
    aliases: &[("hidden_size", "dim"), ("num_attention_heads", "n_heads"), ("num_hidden_layers", "n_layers")],
    causal: Causal::Never,
    layer_names: &[LayerNames {
        path: "transformer.layer",
        modules: &[
            ("attention.q_lin", "query"),
            ("attention.k_lin", "key"),
            ("attention.v_lin", "value"),
            ("attention.out_lin", "output"),
            ("sa_layer_norm", "attention_norm"),
            ("ffn.lin1", "up"),
            ("ffn.lin2", "down"),
            ("output_layer_norm", "feed_forward_norm"),
        ],
        if_gated: &[],
    }],
    ..LIKE_BERT
};

pub const ELECTRA: Family = Family {
    name: "ELECTRA",
    model_type: "electra",
    heads: heads::ELECTRA,
    tokenizer: TokenizerClass::Usually("BertTokenizer"),
    keys: Keys {
        d_model: ("hidden_size", 256),
        heads: ("num_attention_heads", 4),
        d_ff: ("intermediate_size", 1024),
        ..LIKE_BERT.keys
    },
    outer: &[
        ("embeddings.word_embeddings.weight", "tokens.embedding"),
        ("embeddings.position_embeddings.weight", "tokens.positions"),
        ("embeddings.token_type_embeddings.weight", "tokens.types"),
        ("embeddings.LayerNorm", "tokens.norm"),
        ("embeddings_project", "tokens.projection"),
    ],
    read_rest: read_electra,
    ..LIKE_BERT
};

fn read_electra(settings: &Settings, config: &mut Config) -> Result<()> {
    let width = settings.get_or("embedding_size", 128)?;
    ensure!(width > 0, BadFile, "embedding_size is 0.");
    config.architecture.embedding_width = (width != config.d_model).then_some(width);
    Ok(())
}

pub const MPNET: Family = Family {
    name: "MPNet",
    model_type: "mpnet",
    heads: heads::ROBERTA,
    tokenizer: TokenizerClass::Usually("MPNetTokenizer"),
    keys: Keys { vocab_size: ("vocab_size", 30_527), token_types: NONE, ..LIKE_BERT.keys },
    // The code in transformers has these two numbers in it, whatever the config says.
    fixed: &[("relative_attention_num_buckets", "32"), ("pad_token_id", "1"), ("pruned_heads", "{}")],
    causal: Causal::Never,
    positions_follow_padding: true,
    outer: &[
        ("embeddings.word_embeddings.weight", "tokens.embedding"),
        ("embeddings.position_embeddings.weight", "tokens.positions"),
        ("embeddings.LayerNorm", "tokens.norm"),
        ("encoder.relative_attention_bias.weight", "relative_bias"),
    ],
    layer_names: &[LayerNames {
        path: "encoder.layer",
        modules: &[
            ("attention.attn.q", "query"),
            ("attention.attn.k", "key"),
            ("attention.attn.v", "value"),
            ("attention.attn.o", "output"),
            ("attention.LayerNorm", "attention_norm"),
            ("intermediate.dense", "up"),
            ("output.dense", "down"),
            ("output.LayerNorm", "feed_forward_norm"),
        ],
        if_gated: &[],
    }],
    read_rest: |_, config| {
        config.architecture.relative_bias = Some(RelativeBias { buckets: 32, max_distance: 128, two_sided: true });
        Ok(())
    },
    ..LIKE_BERT
};
