//! Why a question about a log has no answer.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] penstock_store::Error),
    /// What was asked about is not in the recording.
    #[error("{0}")]
    NotFound(String),
    /// The question is at fault.
    #[error("{0}")]
    Invalid(String),
}
