//! The one error type.

use crate::language::t;

/// Why a call failed. The message is written for the user; [`Error::code`] is for programs.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An unknown field, or a value that makes no sense.
    #[error("{0}")]
    InvalidConfig(String),
    /// Input that the model cannot take, or an index out of range.
    #[error("{0}")]
    InvalidInput(String),
    /// Something past a size limit.
    #[error("{0}")]
    TooLarge(String),
    /// A file that is empty, cut off, mislabelled or incomplete.
    #[error("{0}")]
    BadFile(String),
    /// A valid model that this encoder cannot compute exactly.
    #[error("{0}")]
    Unsupported(String),
    /// Something that the file cannot say, such as the number of heads.
    #[error("{0}")]
    MissingOption(String),
    /// A failed download.
    #[error("{0}")]
    Network(String),
    /// The caller stopped the work.
    #[error("Cancelled.")]
    Cancelled,
}

/// The result of every call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// The kind of failure, spelled as in the JavaScript API.
    pub fn code(&self) -> &'static str {
        match self {
            Self::InvalidConfig(_) => "invalid-config",
            Self::InvalidInput(_) => "invalid-input",
            Self::TooLarge(_) => "too-large",
            Self::BadFile(_) => "bad-file",
            Self::Unsupported(_) => "unsupported",
            Self::MissingOption(_) => "missing-option",
            Self::Network(_) => "network",
            Self::Cancelled => "cancelled",
        }
    }

    /// Puts the name of the file at fault in front of the message.
    pub(crate) fn in_file(mut self, name: &str) -> Self {
        if let Self::BadFile(message) | Self::TooLarge(message) | Self::Unsupported(message) = &mut self {
            *message = t!("{name}: {message}", name, message);
        }
        self
    }
}

/// The part of a run that an error is about. The page shows the error beside that part's controls.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Part {
    Model,
    Masks,
    Bug,
    Input,
}

/// Returns early with an [`Error`] of the given kind and a message, written as for `t!`.
macro_rules! fail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::error::Error::$kind($crate::language::t!($($message)+)))
    };
}

/// Fails unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::error::fail!($kind, $($message)+);
        }
    }};
}

pub(crate) use {ensure, fail};
