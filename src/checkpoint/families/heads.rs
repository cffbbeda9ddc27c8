//! The task heads that transformers puts on each family: their classes and tensor names.

use crate::config::Pooling::{First, FirstAndMean, Last};
use crate::config::TaskKind::{MaskedWord, NextToken, SequenceClass, TokenClass};
use crate::config::{Activation, TaskKind};

/// Where a hidden layer's activation comes from.
#[derive(Debug, Clone, Copy)]
pub enum ActivationFrom {
    Tanh,
    Always(Activation),
    /// It is that of the layers' feed-forward networks.
    Layers,
    /// This key of config.json, which is GELU if it is left out.
    Key(&'static str),
}

#[derive(Debug, Clone, Copy)]
pub struct HiddenNames {
    /// A name that starts with `*` lies under the body's prefix.
    pub dense: &'static str,
    pub activation: ActivationFrom,
    pub norm: Option<&'static str>,
}

#[derive(Debug, Clone, Copy)]
pub struct Form {
    /// How the names of its classes end, as `architectures` in config.json gives them.
    pub classes: &'static [&'static str],
    pub kind: TaskKind,
    pub hidden: Option<HiddenNames>,
    /// The module that gives the logits.
    pub output: &'static str,
    /// A second name for that module's bias.
    pub output_bias: Option<&'static str>,
    /// Whether it has no biases, or has them only if config.json says so.
    pub may_lack_biases: bool,
    /// The name of its one logit, where config.json names no classes.
    pub label: Option<&'static str>,
    /// A key of config.json that may ask for the "mean" of all tokens.
    pub pooling_key: Option<&'static str>,
}

const GELU: ActivationFrom = ActivationFrom::Always(Activation::Gelu);

const TAGGER: Form = Form {
    classes: &["ForTokenClassification"],
    kind: TokenClass,
    hidden: None,
    output: "classifier",
    output_bias: None,
    may_lack_biases: false,
    label: None,
    pooling_key: None,
};
const CLASSIFIER: Form = Form { classes: &["ForSequenceClassification"], kind: SequenceClass(First), ..TAGGER };
const IMAGE_CLASSIFIER: Form = Form { classes: &["ForImageClassification"], ..CLASSIFIER };
const MASKED: Form = Form { classes: &["ForMaskedLM"], kind: MaskedWord, ..TAGGER };
const LANGUAGE_MODEL: Form = Form {
    classes: &["ForCausalLM", "LMHeadModel", "DoubleHeadsModel"],
    kind: NextToken,
    output: "lm_head",
    may_lack_biases: true,
    ..TAGGER
};

const fn hidden(dense: &'static str, activation: ActivationFrom, norm: Option<&'static str>) -> Option<HiddenNames> {
    Some(HiddenNames { dense, activation, norm })
}

/// A masked-word head, put on an encoder that runs causally.
const fn causal(masked: Form) -> Form {
    Form { classes: LANGUAGE_MODEL.classes, kind: NextToken, ..masked }
}

const BERT_MASKED: Form = Form {
    classes: &["ForMaskedLM", "ForPreTraining"],
    hidden: hidden(
        "cls.predictions.transform.dense",
        ActivationFrom::Layers,
        Some("cls.predictions.transform.LayerNorm"),
    ),
    output: "cls.predictions.decoder",
    output_bias: Some("cls.predictions.bias"),
    ..MASKED
};
pub const BERT: &[Form] = &[
    BERT_MASKED,
    causal(BERT_MASKED),
    Form { hidden: hidden("*pooler.dense", ActivationFrom::Tanh, None), ..CLASSIFIER },
    TAGGER,
];

const ROBERTA_MASKED: Form = Form {
    hidden: hidden("lm_head.dense", GELU, Some("lm_head.layer_norm")),
    output: "lm_head.decoder",
    output_bias: Some("lm_head.bias"),
    ..MASKED
};
pub const ROBERTA: &[Form] = &[
    ROBERTA_MASKED,
    causal(ROBERTA_MASKED),
    Form {
        hidden: hidden("classifier.dense", ActivationFrom::Tanh, None),
        output: "classifier.out_proj",
        ..CLASSIFIER
    },
    TAGGER,
];

pub const DISTILBERT: &[Form] = &[
    Form {
        hidden: hidden("vocab_transform", ActivationFrom::Layers, Some("vocab_layer_norm")),
        output: "vocab_projector",
        ..MASKED
    },
    Form { hidden: hidden("pre_classifier", ActivationFrom::Always(Activation::Relu), None), ..CLASSIFIER },
    TAGGER,
];

const ELECTRA_MASKED: Form = Form {
    hidden: hidden("generator_predictions.dense", GELU, Some("generator_predictions.LayerNorm")),
    output: "generator_lm_head",
    ..MASKED
};
pub const ELECTRA: &[Form] = &[
    ELECTRA_MASKED,
    causal(ELECTRA_MASKED),
    Form { hidden: hidden("classifier.dense", GELU, None), output: "classifier.out_proj", ..CLASSIFIER },
    TAGGER,
    // The discriminator says of each token whether it was replaced.
    Form {
        classes: &["ForPreTraining"],
        hidden: hidden("discriminator_predictions.dense", ActivationFrom::Layers, None),
        output: "discriminator_predictions.dense_prediction",
        label: Some("replaced"),
        ..TAGGER
    },
];

const MODERNBERT_HIDDEN: Option<HiddenNames> =
    hidden("head.dense", ActivationFrom::Key("classifier_activation"), Some("head.norm"));
pub const MODERNBERT: &[Form] = &[
    Form { hidden: MODERNBERT_HIDDEN, output: "decoder", may_lack_biases: true, ..MASKED },
    Form { hidden: MODERNBERT_HIDDEN, may_lack_biases: true, pooling_key: Some("classifier_pooling"), ..CLASSIFIER },
    Form { hidden: MODERNBERT_HIDDEN, may_lack_biases: true, ..TAGGER },
];

const LAST_TOKEN_CLASSIFIER: Form =
    Form { kind: SequenceClass(Last), output: "score", may_lack_biases: true, ..CLASSIFIER };
pub const GPT2: &[Form] = &[LANGUAGE_MODEL, LAST_TOKEN_CLASSIFIER, TAGGER];
pub const LLAMA: &[Form] =
    &[LANGUAGE_MODEL, LAST_TOKEN_CLASSIFIER, Form { output: "score", may_lack_biases: true, ..TAGGER }];

pub const VIT: &[Form] = &[IMAGE_CLASSIFIER];
pub const DINOV2: &[Form] = &[Form { kind: SequenceClass(FirstAndMean), ..IMAGE_CLASSIFIER }];
