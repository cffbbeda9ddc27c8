//! What makes a config possible.

use super::{Attention, Config, Norm, ResidualScale};
use crate::error::{Error, Part};
use crate::language::{Message, msg, t};
use crate::limits;

/// Wider than any real layer, and small enough that three times it fits 32 bits.
const WIDTH: usize = 1 << 24;

/// Whose names for the fields a message uses.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Names {
    /// The options of the API, such as "attention.k".
    Api,
    /// The labels of the page's controls, such as "Slots".
    Page,
}

/// A field of a config: its name in the API, its label on the page, and where its control is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Field {
    option: &'static str,
    label: Message,
    pub part: Part,
}

const fn of_model(option: &'static str, label: Message) -> Field {
    Field { option, label, part: Part::Model }
}

const fn of_masks(option: &'static str, label: Message) -> Field {
    Field { option, label, part: Part::Masks }
}

/// One that only files set.
fn of_files(words: Message) -> Field {
    of_model(words.text(), words)
}

const D_MODEL: Field = of_model("dModel", msg("d_model"));
const HEADS: Field = of_model("heads", msg("Heads"));
const HEAD_WIDTH: Field = of_model("headWidth", msg("Head width"));
const ROTARY_BASE: Field = of_model("rotaryBase", msg("Rotary base"));
const POSITIONS: Field = of_model("positions", msg("Positions"));
const LAYERS: Field = of_model("layers", msg("Layers"));
const D_FF: Field = of_model("dFf", msg("d_ff"));
const VOCABULARY: Field = of_model("vocabSize", msg("The size of the vocabulary"));
const MAX_TOKENS: Field = of_model("maxTokens", msg("The longest input"));
const EPS: Field = of_model("eps", msg("eps"));
const DROPOUT: Field = of_model("dropout", msg("Training dropout"));
const NORM: Field = of_model("norm", msg("LayerNorm"));
const CAUSAL: Field = of_masks("causal", msg("Causal"));
const STRIDE: Field = of_masks("attention.stride", msg("Stride"));
const SLOTS: Field = of_masks("attention.k", msg("Slots"));
const PROJECTED_TOKENS: Field = of_masks("attention.maxTokens", msg("Linformer's longest input"));
const BUCKETS: Field = of_masks("attention.buckets", msg("Buckets"));
const CHUNK: Field = of_masks("attention.chunk", msg("Chunk"));
const ROUNDS: Field = of_masks("attention.rounds", msg("Rounds"));

/// An error, and the field that it is about.
#[derive(Debug, Clone, PartialEq)]
pub struct Invalid {
    pub field: Field,
    pub error: Error,
}

type Checked = Result<(), Invalid>;

impl Names {
    fn of(self, field: Field) -> &'static str {
        match self {
            Self::Api => field.option,
            Self::Page => field.label.text(),
        }
    }

    fn within(self, field: Field, value: usize, least: usize, most: usize) -> Checked {
        let name = self.of(field);
        if value < least {
            return refuse(field, t!("{name} must be at least {least}, not {value}.", name, least, value));
        }
        if value > most {
            return Err(Invalid {
                field,
                error: Error::TooLarge(t!("{name} is past the limit of {most}.", name, most)),
            });
        }
        Ok(())
    }
}

fn refuse(field: Field, message: String) -> Checked {
    Err(Invalid { field, error: Error::InvalidConfig(message) })
}

impl Config {
    /// Checks each field and how they combine. The total size is checked when weights are allocated.
    pub(crate) fn validate(&self) -> crate::error::Result<()> {
        self.check(Names::Api).map_err(|invalid| invalid.error)
    }

    /// The same, and says which field is at fault.
    pub(crate) fn check(&self, names: Names) -> Checked {
        self.check_sizes(names)?;
        self.check_numerics(names)?;
        self.check_attention(names)?;
        self.check_rotary(names)?;
        self.check_variants(names)?;
        self.check_stems_and_task(names)?;
        self.check_decoder(names)
    }

    fn check_sizes(&self, names: Names) -> Checked {
        let Self { d_model, heads, .. } = *self;
        names.within(D_MODEL, d_model, 1, WIDTH)?;
        names.within(HEADS, heads, 1, usize::MAX)?;
        if self.head_width == 0 && !d_model.is_multiple_of(heads) {
            let width = names.of(D_MODEL);
            let message = t!(
                "{heads} heads do not divide {width} {d_model}: each head takes an equal share of it.",
                heads,
                width,
                d_model
            );
            return refuse(HEADS, message);
        }
        names.within(HEADS, heads, 1, limits::HEADS)?;
        names.within(HEAD_WIDTH, self.head_width, 0, WIDTH / heads)?;
        names.within(LAYERS, self.layers, 1, limits::LAYERS)?;
        names.within(D_FF, self.d_ff, 1, 4 * WIDTH)?;
        names.within(VOCABULARY, self.vocab_size, 0, WIDTH)?;
        names.within(MAX_TOKENS, self.max_tokens, 1, limits::TOKENS)
    }

    fn check_numerics(&self, names: Names) -> Checked {
        let Self { eps, dropout, .. } = *self;
        if !(eps as f32 > 0.0 && (eps as f32).is_finite()) {
            return refuse(EPS, t!("{other_eps} must be above 0, not {eps}.", other_eps = names.of(EPS), eps));
        }
        if !(0.0..1.0).contains(&dropout) {
            return refuse(
                DROPOUT,
                t!(
                    "{other_dropout} must be from 0 to below 1, not {dropout}.",
                    other_dropout = names.of(DROPOUT),
                    dropout
                ),
            );
        }
        if self.residual_scale != ResidualScale::None && self.norm != Norm::Post {
            let norm = names.of(NORM);
            let message = t!("DeepNorm scales the residual inside a Post-LN block, so it needs {norm} \"post\".", norm);
            return refuse(NORM, message);
        }
        Ok(())
    }

    fn check_attention(&self, names: Names) -> Checked {
        match self.attention {
            Attention::Full {} | Attention::Local { .. } | Attention::GlobalLocal { .. } => Ok(()),
            Attention::Strided { stride } => names.within(STRIDE, stride, 1, usize::MAX),
            Attention::Linformer { k, max_tokens } => {
                if self.causal {
                    let message = t("Linformer cannot be causal: each slot mixes all tokens, later ones included.");
                    return refuse(CAUSAL, message.to_owned());
                }
                names.within(SLOTS, k, 1, limits::TOKENS)?;
                names.within(PROJECTED_TOKENS, max_tokens, 1, limits::TOKENS)
            }
            Attention::Lsh { buckets, chunk, rounds } => {
                names.within(BUCKETS, buckets, 2, 1024)?;
                if !buckets.is_multiple_of(2) {
                    return refuse(
                        BUCKETS,
                        t!(
                            "{buckets} must be even, since angular hashing pairs each direction with its opposite.",
                            buckets = names.of(BUCKETS)
                        ),
                    );
                }
                names.within(CHUNK, chunk, 1, limits::TOKENS)?;
                names.within(ROUNDS, rounds, 1, 16)
            }
        }
    }

    fn check_rotary(&self, names: Names) -> Checked {
        let window_base = self.architecture.window.as_ref().and_then(|window| window.rotary_base);
        for base in std::iter::once(self.rotary_base).chain(window_base) {
            if !(base >= 1.0 && (base as f32).is_finite()) {
                let message = t!(
                    "{rotary_base} must be a finite number, 1 or more, not {base}.",
                    rotary_base = names.of(ROTARY_BASE),
                    base
                );
                return refuse(ROTARY_BASE, message);
            }
        }
        let width = self.head_width();
        if self.positions.is_rotary() && !width.is_multiple_of(2) {
            let message = t!("Rotary positions turn pairs of dimensions, so a head cannot be {width} wide.", width);
            return refuse(POSITIONS, message);
        }
        if let Some(scaling) = self.architecture.rotary_scaling {
            let has_sound_ramp = scaling.ramp.is_none_or(|ramp| ramp.least_turns < ramp.most_turns);
            if !(scaling.factor >= 1.0 && has_sound_ramp) {
                return refuse(POSITIONS, t("The scaling of the rotary positions is out of range.").to_owned());
            }
        }
        Ok(())
    }

    fn check_variants(&self, names: Names) -> Checked {
        let heads = self.heads;
        let key_heads = self.key_heads();
        if !heads.is_multiple_of(key_heads) {
            return refuse(HEADS, t!("{heads} heads cannot share {key_heads} key heads equally.", heads, key_heads));
        }
        if let Some(bias) = self.architecture.relative_bias {
            names.within(of_files(msg("the number of relative buckets")), bias.buckets, 4, 4096)?;
            let least = bias.exact_distances() + 1;
            names.within(of_files(msg("the largest relative distance")), bias.max_distance, least, WIDTH)?;
        }
        let has_variant = key_heads != heads
            || self.architecture.head_norms
            || self.architecture.window.is_some()
            || self.architecture.relative_bias.is_some();
        if has_variant && self.attention.has_own_weights() {
            let message = t("Linformer and LSH go with no shared key heads, head norms, window or relative bias.");
            return refuse(of_masks("attention", msg("Pattern")), message.to_owned());
        }
        Ok(())
    }

    fn check_decoder(&self, names: Names) -> Checked {
        let (Some(decoder), Some(config)) = (&self.architecture.decoder, self.decoder_config()) else { return Ok(()) };
        let vocabulary = of_files(msg("the decoder's vocabulary"));
        names.within(vocabulary, decoder.vocab_size, 1, WIDTH)?;
        let is_shared = self.vocab_size == decoder.vocab_size && self.architecture.embedding_width.is_none();
        let mut known = decoder.writing.clone();
        known.keep_within(decoder.vocab_size);
        if !(is_shared || self.vocab_size == 0) || known != decoder.writing {
            return refuse(vocabulary, t("The decoder's vocabulary does not fit the rest of the model.").to_owned());
        }
        config.check(names)
    }

    fn check_stems_and_task(&self, names: Names) -> Checked {
        names.within(of_files(msg("the number of token types")), self.architecture.token_types, 0, 1024)?;
        names.within(
            of_files(msg("the width of the embeddings")),
            self.architecture.embedding_width.unwrap_or(1),
            1,
            WIDTH,
        )?;
        if let Some(image) = &self.inputs.image {
            names.within(
                of_files(msg("the side of the table of positions")),
                image.position_side.unwrap_or(1),
                1,
                2048,
            )?;
            names.within(of_files(msg("the image size")), image.size, 1, 2048)?;
            names.within(of_files(msg("the patch size")), image.patch, 1, image.size)?;
            names.within(of_files(msg("the number of patches")), image.side().pow(2), 1, limits::TOKENS / 2)?;
            if image.processor.is_some_and(|processor| !processor.resize.is_possible()) {
                let field = of_files(msg("the size that pictures are resized to"));
                return refuse(field, t!("{field} is out of range.", field = names.of(field)));
            }
        }
        if let Some(task) = &self.architecture.task {
            let answers = if task.kind.answers_with_tokens() { self.vocab_size } else { task.labels.len() };
            names.within(of_files(msg("the number of the task head's answers")), answers, 1, usize::MAX)?;
        }
        if let Some(audio) = &self.inputs.audio {
            names.within(of_files(msg("the number of mel bands")), audio.bands, 1, 256)?;
        }
        if let Some(training) = &self.training
            && (self.vocab_size == 0 || training.vocabulary.len() != self.vocab_size)
        {
            let name = names.of(VOCABULARY);
            return refuse(VOCABULARY, t!("{name} must be the size of the trained vocabulary.", name));
        }
        Ok(())
    }
}
