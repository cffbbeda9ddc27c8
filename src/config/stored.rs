//! A config as JSON, which saved models hold. Keys and their order never change, however [`Config`] is arranged.
//!
//! A model that was saved before a key existed opens with that key's default.

use super::*;

/// Declares `StoredConfig`: the fields that users set, and then all others under `extras`.
macro_rules! config {
    ($($field:ident: $type:ty,)+) => {
        #[derive(Serialize, Deserialize)]
        #[serde(rename = "Config", rename_all = "camelCase", default)]
        struct StoredConfig {
            $($field: $type,)+
            extras: stored::Extras,
        }

        impl Default for StoredConfig {
            fn default() -> Self {
                Config::default().into()
            }
        }

        impl From<Config> for StoredConfig {
            fn from(config: Config) -> Self {
                Self { extras: stored::Extras::of(&config), $($field: config.$field,)+ }
            }
        }

        impl From<StoredConfig> for Config {
            fn from(stored: StoredConfig) -> Self {
                stored.extras.over(Config { $($field: stored.$field,)+ ..Config::default() })
            }
        }
    };
}
pub(super) use config;

/// Declares [`Extras`] from a table of each key, its type, and its place in a [`Config`].
macro_rules! extras {
    ($($key:ident: $type:ty => $($place:ident).+,)+) => {
        #[derive(Default, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        pub(super) struct Extras {
            $($key: $type,)+
        }

        impl Extras {
            pub(super) fn of(config: &Config) -> Self {
                Self { $($key: config.$($place).+.clone(),)+ }
            }

            pub(super) fn over(self, mut config: Config) -> Config {
                $(config.$($place).+ = self.$key;)+
                config
            }
        }
    };
}

extras! {
    embedding_norm: bool => architecture.embedding_norm,
    token_types: usize => architecture.token_types,
    id_without_position: Option<u32> => architecture.id_without_position,
    text: TextConfig => inputs.text,
    image: Option<ImageConfig> => inputs.image,
    audio: Option<AudioConfig> => inputs.audio,
    fusion: bool => inputs.fusion,
    training: Option<TrainingRecord> => training,
    gated: bool => architecture.gated,
    key_heads: usize => architecture.key_heads,
    head_norms: bool => architecture.head_norms,
    layer_scale: bool => architecture.layer_scale,
    unscaled_scores: bool => architecture.unscaled_scores,
    first_norm_left_out: bool => architecture.first_norm_left_out,
    unbiased: Unbiased => architecture.unbiased,
    window: Option<Window> => architecture.window,
    relative_bias: Option<RelativeBias> => architecture.relative_bias,
    rotary_scaling: Option<RotaryScaling> => architecture.rotary_scaling,
    embedding_width: Option<usize> => architecture.embedding_width,
    decoder: Option<DecoderConfig> => architecture.decoder,
    why_no_decoder: Option<String> => left_out.decoder,
    task: Option<TaskConfig> => architecture.task,
    why_no_task: Option<String> => left_out.task_head,
}
