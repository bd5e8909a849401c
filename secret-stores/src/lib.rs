//! Reads one secret from a cloud's store, with the credentials that the environment gives. It is
//! for a Piped file that is kept there.

mod aws;
mod google;

use std::time::Duration;

use anyhow::{Context, Result};

/// For finding credentials and making the call, retries included.
const READ_TIME_MAX: Duration = Duration::from_secs(60);

/// From AWS Secrets Manager, by its ARN or its name. It blocks.
pub fn from_aws(id: &str) -> Result<Vec<u8>> {
    wait_for(aws::read(id))
}

/// From Google Secret Manager, by the resource name of a version. It blocks.
pub fn from_google(name: &str) -> Result<Vec<u8>> {
    wait_for(google::read(name))
}

fn wait_for(reading: impl Future<Output = Result<Vec<u8>>>) -> Result<Vec<u8>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let read = runtime.block_on(async { tokio::time::timeout(READ_TIME_MAX, reading).await });
    runtime.shutdown_background();
    read.ok().with_context(|| format!("no answer came within {READ_TIME_MAX:?}"))?
}
