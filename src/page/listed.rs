//! The short list of pretrained models.

use crate::language::{Message, msg};

pub struct ListedModel {
    pub repository: &'static str,
    pub name: Message,
    pub about: Message,
    pub megabytes: u32,
}

pub struct Group {
    pub kind: Message,
    pub models: &'static [ListedModel],
}

const fn listed(repository: &'static str, name: Message, about: Message, megabytes: u32) -> ListedModel {
    ListedModel { repository, name, about, megabytes }
}

pub const MINILM: &ListedModel = &LISTED[0].models[0];

pub const LISTED: &[Group] = &[
    Group {
        kind: msg("Sentence embeddings"),
        models: &[
            listed("sentence-transformers/all-MiniLM-L6-v2", msg("MiniLM"), msg("6 layers"), 91),
            listed(
                "sentence-transformers/all-mpnet-base-v2",
                msg("MPNet"),
                msg("12 layers, with a relative bias"),
                438,
            ),
        ],
    },
    Group {
        kind: msg("Fill in a word"),
        models: &[
            listed("google/bert_uncased_L-2_H-128_A-2", msg("BERT tiny"), msg("2 layers, the quickest to fetch"), 18),
            listed("distilbert/distilbert-base-uncased", msg("DistilBERT"), msg("6 layers"), 268),
            listed("google-bert/bert-base-uncased", msg("BERT base"), msg("12 layers, as in the papers"), 441),
            listed("google-bert/bert-base-chinese", msg("BERT Chinese"), msg("12 layers, reads 中文"), 412),
            listed("FacebookAI/roberta-base", msg("RoBERTa"), msg("12 layers, byte-level tokens"), 500),
            listed(
                "answerdotai/ModernBERT-base",
                msg("ModernBERT"),
                msg("22 layers, local and global, with rotary positions"),
                601,
            ),
        ],
    },
    Group {
        kind: msg("Classify text"),
        models: &[
            listed(
                "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
                msg("Sentiment"),
                msg("DistilBERT, 6 layers, calls a text positive or negative"),
                268,
            ),
            listed(
                "dslim/bert-base-NER",
                msg("Names"),
                msg("BERT, 12 layers, tags people, places and organisations"),
                433,
            ),
        ],
    },
    Group {
        kind: msg("Predict the next token"),
        models: &[
            listed("distilbert/distilgpt2", msg("DistilGPT-2"), msg("6 layers, causal, with induction heads"), 354),
            listed("HuggingFaceTB/SmolLM2-135M-Instruct", msg("SmolLM2"), msg("30 layers, built like Llama"), 271),
        ],
    },
    Group {
        kind: msg("Encoder and decoder"),
        models: &[
            listed(
                "google-t5/t5-small",
                msg("T5 small"),
                msg("6 + 6 layers, translates and sums up when a prefix asks it to"),
                243,
            ),
            listed("google/flan-t5-small", msg("Flan-T5 small"), msg("8 + 8 layers, follows instructions"), 310),
            listed("openai/whisper-tiny", msg("Whisper tiny"), msg("4 + 4 layers, writes down speech"), 154),
        ],
    },
    Group {
        kind: msg("Pictures"),
        models: &[
            listed("google/vit-base-patch16-224", msg("ViT"), msg("12 layers, names what a picture shows"), 346),
            listed("facebook/dinov2-small", msg("DINOv2 small"), msg("12 layers, trained without labels"), 88),
        ],
    },
];

impl ListedModel {
    pub fn find(repository: &str) -> Option<&'static Self> {
        LISTED.iter().flat_map(|group| group.models).find(|model| model.repository == repository)
    }
}
