//! The `SR_*` variables, which tell a script about its deployment. The names are PipeCD's.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use penstock_sdk::{Result, Stage};
use serde::Serialize;

use crate::{ROLLBACK, Script};

/// `SR_CONTEXT_RAW`. Scripts written for PipeCD expect this order, and nothing that is empty.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Context<'a> {
    #[serde(rename = "deploymentID", skip_serializing_if = "str::is_empty")]
    deployment_id: &'a str,
    #[serde(rename = "applicationID", skip_serializing_if = "str::is_empty")]
    application_id: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    application_name: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    triggered_at: u64,
    #[serde(skip_serializing_if = "str::is_empty")]
    triggered_commit_hash: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    triggered_commander: &'a str,
    #[serde(rename = "repositoryURL", skip_serializing_if = "str::is_empty")]
    repository_url: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    summary: &'a str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: &'a BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_zero")]
    is_rollback: bool,
}

fn is_zero<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(crate) fn describing(stage: &Stage<Script>) -> Result<Vec<(String, String)>> {
    let (application, deployment) = (stage.application(), stage.deployment());
    let context = Context {
        deployment_id: &deployment.id,
        application_id: application.id(),
        application_name: application.name(),
        triggered_at: deployment.created_at.duration_since(UNIX_EPOCH)?.as_secs(),
        triggered_commit_hash: application.source().commit(),
        triggered_commander: &deployment.triggered_by,
        repository_url: &deployment.repository_url,
        summary: &deployment.summary,
        labels: &deployment.labels,
        is_rollback: stage.name() == ROLLBACK,
    };
    let fixed = [
        ("SR_DEPLOYMENT_ID", context.deployment_id.to_owned()),
        ("SR_APPLICATION_ID", context.application_id.to_owned()),
        ("SR_APPLICATION_NAME", context.application_name.to_owned()),
        ("SR_TRIGGERED_AT", context.triggered_at.to_string()),
        ("SR_TRIGGERED_COMMIT_HASH", context.triggered_commit_hash.to_owned()),
        ("SR_TRIGGERED_COMMANDER", context.triggered_commander.to_owned()),
        ("SR_REPOSITORY_URL", context.repository_url.to_owned()),
        ("SR_SUMMARY", context.summary.to_owned()),
        ("SR_IS_ROLLBACK", context.is_rollback.to_string()),
        ("SR_CONTEXT_RAW", serde_json::to_string(&context)?),
        ("SR_STAGE_ATTEMPT", stage.attempt().to_string()),
        ("SR_STAGE_KEY", stage.key()),
    ];
    let labels = (context.labels.iter())
        .map(|(key, value)| (format!("SR_LABELS_{}", key.to_uppercase()), value.clone()));
    Ok(fixed.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(labels).collect())
}
