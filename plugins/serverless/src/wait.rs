//! Polling a cloud until something is so, and saying in the stage's log why it is not yet.

use std::time::Duration;

use anyhow::ensure;
use penstock_sdk::{Plugin, Result, Stage, Target};
use tokio::time::Instant;

const PAUSE_FIRST: Duration = Duration::from_millis(100);
const PAUSE_MAX: Duration = Duration::from_secs(5);

pub struct Wait<'a, P: Plugin> {
    stage: &'a Stage<P>,
    target: &'a Target<P>,
    what: String,
    limit: Duration,
    began: Instant,
    pause: Duration,
    said: Option<String>,
}

impl<'a, P: Plugin> Wait<'a, P> {
    /// `what` follows "waiting for". `limit` is the application's `input.readyTimeout`.
    pub fn new(stage: &'a Stage<P>, target: &'a Target<P>, what: String, limit: Duration) -> Self {
        Self { stage, target, what, limit, began: Instant::now(), pause: PAUSE_FIRST, said: None }
    }

    /// Ever longer. Fails at the limit, or when the stage is cancelled. `why` may be empty.
    pub async fn pause(&mut self, why: &str) -> Result<()> {
        let cause =
            if why.is_empty() { self.what.clone() } else { format!("{}: {why}", self.what) };
        let left = self.limit.saturating_sub(self.elapsed());
        ensure!(!left.is_zero(), "waited {:?} (input.readyTimeout) for {cause}", self.limit);
        if self.said.as_ref() != Some(&cause) {
            self.stage.log().info(format!("{}: waiting for {cause}", self.target.name())).await;
            self.said = Some(cause);
        }
        self.stage.cancellation().guard(tokio::time::sleep(self.pause.min(left))).await?;
        self.pause = self.pause.mul_f64(1.5).min(PAUSE_MAX);
        Ok(())
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn limit(&self) -> Duration {
        self.limit
    }
}
