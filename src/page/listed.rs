//! The short list of pretrained models.

pub struct ListedModel {
    pub repository: &'static str,
    pub name: &'static str,
    pub about: &'static str,
    pub megabytes: u32,
}

pub struct Group {
    pub kind: &'static str,
    pub models: &'static [ListedModel],
}

const fn listed(repository: &'static str, name: &'static str, about: &'static str, megabytes: u32) -> ListedModel {
    ListedModel { repository, name, about, megabytes }
}

pub const MINILM: &ListedModel = &LISTED[0].models[0];

pub const LISTED: &[Group] = &[
    Group {
        kind: "Sentence embeddings",
        models: &[
            listed("sentence-transformers/all-MiniLM-L6-v2", "MiniLM", "6 layers", 91),
            listed("sentence-transformers/all-mpnet-base-v2", "MPNet", "12 layers, with a relative bias", 438),
        ],
    },
    Group {
        kind: "Fill in a word",
        models: &[
            listed("google/bert_uncased_L-2_H-128_A-2", "BERT tiny", "2 layers, the quickest to fetch", 18),
            listed("distilbert/distilbert-base-uncased", "DistilBERT", "6 layers", 268),
            listed("google-bert/bert-base-uncased", "BERT base", "12 layers, as in the papers", 441),
            listed("google-bert/bert-base-chinese", "BERT Chinese", "12 layers, reads 中文", 412),
            listed("FacebookAI/roberta-base", "RoBERTa", "12 layers, byte-level tokens", 500),
            listed(
                "answerdotai/ModernBERT-base",
                "ModernBERT",
                "22 layers, local and global, with rotary positions",
                601,
            ),
        ],
    },
    Group {
        kind: "Classify text",
        models: &[
            listed(
                "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
                "Sentiment",
                "DistilBERT, 6 layers, calls a text positive or negative",
                268,
            ),
            listed("dslim/bert-base-NER", "Names", "BERT, 12 layers, tags people, places and organisations", 433),
        ],
    },
    Group {
        kind: "Predict the next token",
        models: &[
            listed("distilbert/distilgpt2", "DistilGPT-2", "6 layers, causal, with induction heads", 354),
            listed("HuggingFaceTB/SmolLM2-135M-Instruct", "SmolLM2", "30 layers, built like Llama", 271),
        ],
    },
    Group {
        kind: "Encoder and decoder",
        models: &[
            listed(
                "google-t5/t5-small",
                "T5 small",
                "6 + 6 layers, translates and sums up when a prefix asks it to",
                243,
            ),
            listed("google/flan-t5-small", "Flan-T5 small", "8 + 8 layers, follows instructions", 310),
            listed("openai/whisper-tiny", "Whisper tiny", "4 + 4 layers, writes down speech", 154),
        ],
    },
    Group {
        kind: "Pictures",
        models: &[
            listed("google/vit-base-patch16-224", "ViT", "12 layers, names what a picture shows", 346),
            listed("facebook/dinov2-small", "DINOv2 small", "12 layers, trained without labels", 88),
        ],
    },
];

impl ListedModel {
    pub fn find(repository: &str) -> Option<&'static Self> {
        LISTED.iter().flat_map(|group| group.models).find(|model| model.repository == repository)
    }
}
