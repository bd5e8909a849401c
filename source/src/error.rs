//! Errors: a [`Cause`] travels up inside the crate, and becomes an [`Error`] at its edge.

use std::{fmt::Display, io, path::Path};

/// A failed Git operation. Its message names the operation, the object and the cause, and never
/// holds a credential.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {operation}: {cause}")]
pub struct Error {
    operation: String,
    cause: Cause,
}

/// Why something failed and, where we know, what to do about it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Cause(String);

pub(crate) type Outcome<T = ()> = Result<T, Cause>;

impl Cause {
    pub(crate) fn new(text: impl Display) -> Self {
        Self(text.to_string())
    }

    /// For `map_err`: the system's errors do not say which file they are about.
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self(format!("{}: {error}", path.display()))
    }

    /// `operation` completes the words "cannot ...".
    pub(crate) fn during(self, operation: impl Display) -> Error {
        Error { operation: operation.to_string(), cause: self }
    }
}

impl From<git2::Error> for Cause {
    fn from(error: git2::Error) -> Self {
        Self::new(error.message().trim_end())
    }
}

/// Returns early with a formatted [`Cause`].
macro_rules! fail {
    ($($message:tt)+) => {
        return Err($crate::error::Cause::new(format_args!($($message)+)))
    };
}
pub(crate) use fail;
