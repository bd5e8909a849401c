//! AWS Secrets Manager.

use anyhow::{Context, Result, anyhow, ensure};
use aws_config::{BehaviorVersion, Region};
use aws_sdk_secretsmanager::Client;
use aws_sdk_secretsmanager::error::ProvideErrorMetadata;

pub(crate) async fn read(id: &str) -> Result<Vec<u8>> {
    let mut loader =
        aws_config::defaults(BehaviorVersion::latest()).http_client(penstock_aws::http_client());
    // A secret can be read only in its own region, which its ARN gives.
    if let Some(region) = id.strip_prefix("arn:").and_then(|rest| rest.split(':').nth(2)) {
        loader = loader.region(Region::new(region.to_owned()));
    }
    let config = loader.load().await;
    ensure!(config.region().is_some(), "give the secret's whole ARN, or set AWS_REGION");
    let reply = Client::new(&config).get_secret_value().secret_id(id).send().await;
    let reply = reply.map_err(|error| match (error.code(), error.message()) {
        (Some(code), message) => anyhow!("{code}: {}", message.unwrap_or("no reason given")),
        _ => anyhow!(error),
    })?;
    let text = reply.secret_string.map(String::into_bytes);
    text.or(reply.secret_binary.map(|binary| binary.into_inner())).context("it has no value")
}
