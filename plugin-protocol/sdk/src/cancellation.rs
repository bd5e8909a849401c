//! How a stage learns that it should stop.

use anyhow::{Context, ensure};
use tokio_util::sync::CancellationToken;

use crate::Result;

const CANCELLED: &str = "the stage was told to stop";

/// Fires when a stage should stop: it was cancelled or timed out, its host is gone, or the plugin
/// is shutting down. Return any error then; the SDK tells the host which of these it was.
#[derive(Debug, Clone)]
pub struct Cancellation(pub(crate) CancellationToken);

impl Cancellation {
    /// Whether it has fired.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Waits until it fires.
    pub async fn cancelled(&self) {
        self.0.cancelled().await;
    }

    /// Fails if it has fired. For use between steps that must not be cut short.
    pub fn check(&self) -> Result<()> {
        ensure!(!self.is_cancelled(), CANCELLED);
        Ok(())
    }

    /// Awaits `work`, or drops it and fails when this fires. For work that is safe to abandon.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.0.run_until_cancelled(work).await.context(CANCELLED)
    }
}
