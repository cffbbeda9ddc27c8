//! The model families that the encoder computes exactly: their config keys and tensor names.

use crate::config::Norm;

/// What a family's stem takes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Takes {
    Text,
    Images,
    Sound,
}

/// When a family hides later tokens from each query.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Causal {
    Never,
    /// If config.json has `is_decoder`.
    AsDecoder,
    Always,
}

/// The keys of config.json, each with the value that transformers takes when it is left out.
#[derive(Debug)]
pub struct Keys {
    pub d_model: (&'static str, usize),
    pub heads: (&'static str, usize),
    pub layers: (&'static str, usize),
    /// A default of 0 means 4 · dModel.
    pub d_ff: (&'static str, usize),
    pub vocab_size: (&'static str, usize),
    pub positions: (&'static str, usize),
    pub token_types: (&'static str, usize),
    pub eps: (&'static str, f64),
    pub activation: (&'static str, &'static str),
}

/// For what a family does not have.
const NONE: (&str, usize) = ("", 0);

/// How the tensors of a family's layers are named.
#[derive(Debug)]
pub struct LayerNames {
    /// What comes before a layer's number.
    pub path: &'static str,
    /// Their module and our role, within a layer. The query's is first.
    pub modules: &'static [(&'static str, &'static str)],
}

#[derive(Debug)]
pub struct Family {
    pub name: &'static str,
    pub model_types: &'static [&'static str],
    pub takes: Takes,
    pub keys: Keys,
    /// A second name that transformers takes for a key, and that key. If both are there, the second name wins.
    pub aliases: &'static [(&'static str, &'static str)],
    /// Keys that must hold this JSON if they are there, since any other value changes the mathematics.
    pub fixed: &'static [(&'static str, &'static str)],
    /// Pre-LN families end with a norm; Post-LN families have one on their embeddings.
    pub norm: Norm,
    pub causal: Causal,
    /// Whether positions count on from the padding token's id, and pass over every token with that id.
    pub positions_follow_padding: bool,
    /// Whether token types, if the tokenizer gives any, are looked up in the table of words.
    pub types_are_words: bool,
    /// Whether the layers' weights are inputs × outputs.
    pub transposed: bool,
    /// Their name and ours, for a table or for a module with a weight and a bias.
    pub outer: &'static [(&'static str, &'static str)],
    /// Each naming that a release of transformers has used.
    pub layer_names: &'static [LayerNames],
    /// Roles that the family does not have, and that are rightly zero.
    pub zero: &'static [&'static str],
    /// Parts of the names of buffers and modules that do not affect the encoder's output.
    pub ignored: &'static [&'static str],
}

const BERT: Family = Family {
    name: "BERT",
    model_types: &["bert"],
    takes: Takes::Text,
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
    }],
    zero: &[],
    ignored: &["pooler.", "embeddings.position_ids", "embeddings.token_type_ids"],
};

const ROBERTA: Family = Family {
    name: "RoBERTa",
    model_types: &["roberta", "xlm-roberta", "camembert"],
    keys: Keys { vocab_size: ("vocab_size", 50_265), ..BERT.keys },
    positions_follow_padding: true,
    ..BERT
};

const DISTILBERT: Family = Family {
    name: "DistilBERT",
    model_types: &["distilbert"],
    keys: Keys {
        d_model: ("dim", 768),
        heads: ("n_heads", 12),
        layers: ("n_layers", 6),
        d_ff: ("hidden_dim", 3072),
        token_types: NONE,
        eps: ("", 1e-12),
        activation: ("activation", "gelu"),
        ..BERT.keys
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
    }],
    ..BERT
};

const GPT2: Family = Family {
    name: "GPT-2",
    model_types: &["gpt2"],
    keys: Keys {
        d_model: ("n_embd", 768),
        heads: ("n_head", 12),
        layers: ("n_layer", 12),
        d_ff: ("n_inner", 0),
        vocab_size: ("vocab_size", 50_257),
        positions: ("n_positions", 1024),
        token_types: NONE,
        eps: ("layer_norm_epsilon", 1e-5),
        activation: ("activation_function", "gelu_new"),
    },
    aliases: &[
        ("hidden_size", "n_embd"),
        ("max_position_embeddings", "n_positions"),
        ("num_attention_heads", "n_head"),
        ("num_hidden_layers", "n_layer"),
    ],
    fixed: &[
        ("scale_attn_weights", "true"),
        ("scale_attn_by_inverse_layer_idx", "false"),
        ("add_cross_attention", "false"),
        ("pruned_heads", "{}"),
    ],
    norm: Norm::Pre,
    causal: Causal::Always,
    types_are_words: true,
    transposed: true,
    outer: &[("wte.weight", "tokens.embedding"), ("wpe.weight", "tokens.positions"), ("ln_f", "final_norm")],
    layer_names: &[LayerNames {
        path: "h",
        modules: &[
            ("attn.c_attn", "qkv"),
            ("attn.c_proj", "output"),
            ("ln_1", "attention_norm"),
            ("mlp.c_fc", "up"),
            ("mlp.c_proj", "down"),
            ("ln_2", "feed_forward_norm"),
        ],
    }],
    // These hold the causal mask.
    ignored: &[".attn.bias", ".attn.masked_bias"],
    ..BERT
};

const VIT: Family = Family {
    name: "ViT",
    model_types: &["vit"],
    takes: Takes::Images,
    keys: Keys { vocab_size: NONE, positions: NONE, token_types: NONE, ..BERT.keys },
    fixed: &[("num_channels", "3"), ("pruned_heads", "{}")],
    norm: Norm::Pre,
    causal: Causal::Never,
    outer: &[
        ("embeddings.cls_token", "image.class"),
        ("embeddings.position_embeddings", "image.positions"),
        ("embeddings.patch_embeddings.projection", "image.projection"),
        ("layernorm", "final_norm"),
    ],
    layer_names: &[
        LayerNames {
            path: "encoder.layer",
            modules: &[
                ("attention.attention.query", "query"),
                ("attention.attention.key", "key"),
                ("attention.attention.value", "value"),
                ("attention.output.dense", "output"),
                ("layernorm_before", "attention_norm"),
                ("intermediate.dense", "up"),
                ("output.dense", "down"),
                ("layernorm_after", "feed_forward_norm"),
            ],
        },
        // The state_dict of transformers 5.
        LayerNames {
            path: "layers",
            modules: &[
                ("attention.q_proj", "query"),
                ("attention.k_proj", "key"),
                ("attention.v_proj", "value"),
                ("attention.o_proj", "output"),
                ("layernorm_before", "attention_norm"),
                ("mlp.fc1", "up"),
                ("mlp.fc2", "down"),
                ("layernorm_after", "feed_forward_norm"),
            ],
        },
    ],
    ignored: &["pooler.", "embeddings.mask_token"],
    ..BERT
};

const WHISPER: Family = Family {
    name: "Whisper",
    model_types: &["whisper"],
    takes: Takes::Sound,
    keys: Keys {
        d_model: ("d_model", 384),
        heads: ("encoder_attention_heads", 6),
        layers: ("encoder_layers", 4),
        d_ff: ("encoder_ffn_dim", 1536),
        vocab_size: NONE,
        positions: NONE,
        token_types: NONE,
        eps: ("", 1e-5),
        activation: ("activation_function", "gelu"),
    },
    aliases: &[
        ("hidden_size", "d_model"),
        ("num_key_value_heads", "encoder_attention_heads"),
        ("num_attention_heads", "encoder_attention_heads"),
        ("num_hidden_layers", "encoder_layers"),
    ],
    fixed: &[("max_source_positions", "1500")],
    norm: Norm::Pre,
    causal: Causal::Never,
    outer: &[
        ("encoder.embed_positions.weight", "audio.positions"),
        ("encoder.conv1", "audio.first"),
        ("encoder.conv2", "audio.second"),
        ("encoder.layer_norm", "final_norm"),
    ],
    layer_names: &[LayerNames {
        path: "encoder.layers",
        modules: &[
            ("self_attn.q_proj", "query"),
            ("self_attn.k_proj", "key"),
            ("self_attn.v_proj", "value"),
            ("self_attn.out_proj", "output"),
            ("self_attn_layer_norm", "attention_norm"),
            ("fc1", "up"),
            ("fc2", "down"),
            ("final_layer_norm", "feed_forward_norm"),
        ],
    }],
    zero: &["key.bias"],
    ignored: &["decoder."],
    ..BERT
};

pub const FAMILIES: &[Family] = &[BERT, DISTILBERT, ROBERTA, GPT2, VIT, WHISPER];

/// Families that look like ours and are not, by what they add.
pub const LOOKALIKES: &[(&str, &[&str])] = &[
    ("a relative position bias", &["mpnet", "t5", "mt5", "deberta", "deberta-v2", "swin", "beit"]),
    ("rotary positions", &["modernbert", "llama", "mistral", "qwen2", "qwen3", "gemma", "roformer", "nomic_bert"]),
    ("LayerScale", &["dinov2"]),
];
