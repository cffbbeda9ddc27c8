//! The tokenizer classes of transformers: what each does where tokenizer_config.json is silent.

/// How a class turns its vocabulary into a tokenizer.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pipeline {
    /// WordPiece, as `[CLS] A [SEP] B [SEP]`.
    Bert,
    /// Byte-level BPE, as `<s> A </s> </s> B </s>`.
    Roberta,
    /// Byte-level BPE, as `A B`.
    Gpt2,
    /// SentencePiece's unigram model, as `<s> A </s> </s> B </s>`.
    Unigram,
    /// WordPiece, as `<s> A </s> </s> B </s>`.
    Mpnet,
    /// SentencePiece's unigram model, as `A </s> B </s>`.
    T5,
    /// SentencePiece's BPE, with bytes for what it lacks.
    Llama,
    /// Byte-level BPE on text that is split by a pattern of its own.
    Qwen2,
    /// Whatever tokenizer.json says.
    AsSaved,
}

#[derive(Debug)]
pub struct Class {
    /// Each without the "Tokenizer" or "TokenizerFast" at its end.
    names: &'static [&'static str],
    pub pipeline: Pipeline,
    /// Whether `model_input_names` has `token_type_ids`.
    pub gives_types: bool,
    /// The key and the text of each special token.
    pub special_tokens: &'static [(&'static str, &'static str)],
    /// Whether the mask token takes in the space before it.
    pub mask_strips_left: bool,
}

const AS_SAVED: Class = Class {
    names: &[
        "PreTrained",
        "TokenizersBackend",
        "Albert",
        "Barthez",
        "BigBird",
        "Bloom",
        "CodeGen",
        "Gemma",
        "GPTNeoX",
        "Herbert",
        "RemBert",
        "XLNet",
    ],
    pipeline: Pipeline::AsSaved,
    gives_types: false,
    special_tokens: &[],
    mask_strips_left: false,
};

const BERT: Class = Class {
    names: &["Bert", "ConvBert", "Electra", "LayoutLM", "Lxmert", "MobileBert", "SqueezeBert"],
    pipeline: Pipeline::Bert,
    gives_types: true,
    special_tokens: &[
        ("unk_token", "[UNK]"),
        ("sep_token", "[SEP]"),
        ("pad_token", "[PAD]"),
        ("cls_token", "[CLS]"),
        ("mask_token", "[MASK]"),
    ],
    ..AS_SAVED
};

const ROBERTA: Class = Class {
    names: &["Roberta", "Bart", "LED", "Longformer"],
    pipeline: Pipeline::Roberta,
    special_tokens: &[
        ("bos_token", "<s>"),
        ("eos_token", "</s>"),
        ("unk_token", "<unk>"),
        ("sep_token", "</s>"),
        ("pad_token", "<pad>"),
        ("cls_token", "<s>"),
        ("mask_token", "<mask>"),
    ],
    ..AS_SAVED
};

const GPT2: Class = Class {
    names: &["GPT2", "Whisper"],
    pipeline: Pipeline::Gpt2,
    special_tokens: &[("bos_token", "<|endoftext|>"), ("eos_token", "<|endoftext|>"), ("unk_token", "<|endoftext|>")],
    ..AS_SAVED
};

const MPNET: Class = Class {
    names: &["MPNet"],
    pipeline: Pipeline::Mpnet,
    special_tokens: &[
        ("bos_token", "<s>"),
        ("eos_token", "</s>"),
        ("unk_token", "[UNK]"),
        ("sep_token", "</s>"),
        ("pad_token", "<pad>"),
        ("cls_token", "<s>"),
        ("mask_token", "<mask>"),
    ],
    mask_strips_left: true,
    ..AS_SAVED
};

const T5: Class = Class {
    names: &["T5"],
    pipeline: Pipeline::T5,
    special_tokens: &[("eos_token", "</s>"), ("unk_token", "<unk>"), ("pad_token", "<pad>")],
    ..AS_SAVED
};

const LLAMA: Class = Class {
    names: &["Llama"],
    pipeline: Pipeline::Llama,
    special_tokens: &[("bos_token", "<s>"), ("eos_token", "</s>"), ("unk_token", "<unk>")],
    ..AS_SAVED
};

const QWEN2: Class = Class {
    names: &["Qwen2"],
    pipeline: Pipeline::Qwen2,
    special_tokens: &[("eos_token", "<|endoftext|>"), ("unk_token", "<|endoftext|>"), ("pad_token", "<|endoftext|>")],
    ..AS_SAVED
};

const CLASSES: &[Class] = &[
    BERT,
    Class { names: &["DistilBert"], gives_types: false, ..BERT },
    ROBERTA,
    Class { names: &["XLMRoberta"], pipeline: Pipeline::Unigram, ..ROBERTA },
    Class { names: &["Camembert"], pipeline: Pipeline::Unigram, mask_strips_left: true, ..ROBERTA },
    GPT2,
    MPNET,
    T5,
    LLAMA,
    QWEN2,
    AS_SAVED,
    Class { names: &["Deberta", "DebertaV2"], gives_types: true, ..AS_SAVED },
];

impl Class {
    /// The class with a name such as "BertTokenizerFast".
    pub fn named(name: &str) -> Option<&'static Self> {
        let name = name.strip_suffix("Fast").unwrap_or(name);
        let name = name.strip_suffix("Tokenizer").unwrap_or(name);
        CLASSES.iter().find(|class| class.names.contains(&name))
    }
}
