//! What a deployment found on a target, saved before its first write so that it can be restored.

use anyhow::Context;
use penstock_sdk::{Plugin, Result, Stage, Target};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// In the deployment's metadata. Until it is there, the stored record is an earlier deployment's.
const IS_SAVED: &str = "recorded";

/// `None` if this deployment has saved none.
pub async fn load<P: Plugin, R: DeserializeOwned>(
    stage: &Stage<P>,
    target: &Target<P>,
) -> Result<Option<R>> {
    if stage.plugin_metadata().for_target(target).get(IS_SAVED).await?.is_none() {
        return Ok(None);
    }
    let saved = stage.application().host().shared_object(&key(target)).await?;
    serde_json::from_slice(&saved.unwrap_or_default())
        .context("cannot read what this deployment found")
}

/// As a secret, since it holds the live variables.
pub async fn save<P: Plugin>(
    stage: &Stage<P>,
    target: &Target<P>,
    record: &impl Serialize,
) -> Result<()> {
    let bytes = serde_json::to_vec(record)?;
    stage.application().host().put_secret_object(&key(target), bytes).await?;
    stage.plugin_metadata().for_target(target).put(IS_SAVED, "true").await
}

fn key<P: Plugin>(target: &Target<P>) -> String {
    format!("record-{}", target.name())
}
