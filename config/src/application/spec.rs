//! Reads one `kind: Application` document.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use serde_json::{Map, Value as Json};

use super::trigger::Triggers;
use super::{Application, CommitMatcher, Stage, json, name, notification};
use crate::envelope;
use crate::field::Field;
use crate::problem::Result;
use crate::section::Section;

const DEFAULT_TIMEOUT: Duration = Duration::from_hours(6);
const DEFAULT_ROLLBACK_TIMEOUT: Duration = Duration::from_hours(1);

pub(super) const V0_FORM: &str = "marks a PipeCD v0 application, which this version of Penstock \
    cannot deploy; write `kind: Application`, with the platform's settings under `spec.plugins`";

/// Settings of a platform, which v0 keeps directly under `spec`.
const V0_SETTINGS: [&str; 7] = [
    "input",
    "quickSync",
    "service",
    "workloads",
    "trafficRouting",
    "variantLabel",
    "resourceRoutes",
];

pub(super) fn read(document: &Section) -> Result<Application> {
    let spec = envelope::spec(document)?;
    document.get("metadata").section(|metadata| spec.section(|spec| application(metadata, spec)))
}

fn application(metadata: &Section, spec: &Section) -> Result<Application> {
    check_unsupported(spec)?;
    let (always_use_pipeline, auto_rollback, rollback_timeout) =
        spec.get("planner").section(|planner| {
            Ok((
                planner.get("alwaysUsePipeline").flag()?.unwrap_or(false),
                planner.get("autoRollback").flag()?.unwrap_or(true),
                planner.get("rollbackTimeout").nonzero_duration()?,
            ))
        })?;
    let triggers = spec.get("trigger").section(Triggers::read)?;
    let plugins = plugin_settings(&spec.get("plugins"))?;
    let notification = notification::read(&spec.get("notification"))?;
    let mut application = Application {
        name: name::read(metadata, spec)?,
        labels: labels(metadata, spec)?,
        deploy_targets: deploy_targets(&spec.get("deployTargets"))?,
        plugins: plugins.iter().map(|(name, _)| name.clone()).collect(),
        always_use_pipeline,
        auto_rollback,
        timeout: spec.get("timeout").nonzero_duration()?.unwrap_or(DEFAULT_TIMEOUT),
        rollback_timeout: rollback_timeout.unwrap_or(DEFAULT_ROLLBACK_TIMEOUT),
        commit_matcher: spec.get("commitMatcher").section(CommitMatcher::read)?,
        stages: spec
            .get("pipeline")
            .section(|p| p.get("stages").list(|s| s.section(Stage::read)))?,
        on_commit: triggers.on_commit,
        on_command: triggers.on_command,
        on_out_of_sync: triggers.on_out_of_sync,
        notification: notification.as_ref().map(Json::to_string),
        ignored_fields: spec
            .get("driftDetection")
            .section(|drift| drift.get("ignoreFields").list(ignored_field))?,
        json: Vec::new(),
        warnings: Vec::new(),
    };
    let description = spec.get("description").text()?;
    application.json =
        json::render(&application, description, Map::from_iter(plugins), notification);
    Ok(application)
}

fn check_unsupported(spec: &Section) -> Result<()> {
    if let Some(field) =
        ["kind", "platformProvider"].map(|k| spec.get(k)).iter().find(|f| f.is_set())
    {
        return Err(field.problem(V0_FORM));
    }
    spec.unsupported("encryption", "deploy files without their secrets")?;
    spec.unsupported("attachment", "deploy files without their attachments")?;
    spec.unsupported("dependsOn", "deploy applications in the wrong order")?;
    spec.without_effect(&["postSync", "eventWatcher"]);
    for field in V0_SETTINGS.map(|key| spec.get(key)).iter().filter(|field| field.is_set()) {
        field.warn("has no effect here; move it under its plugin in `spec.plugins`");
    }
    Ok(())
}

fn labels(metadata: &Section, spec: &Section) -> Result<BTreeMap<String, String>> {
    let mut labels = metadata.get("labels").labels()?;
    for (key, field) in spec.get("labels").members()? {
        let value = field.text()?.unwrap_or_default();
        if labels.insert(key.to_owned(), value.clone()).is_some_and(|other| other != value) {
            return Err(field.problem("differs from the same label in metadata.labels; keep one"));
        }
    }
    Ok(labels)
}

fn deploy_targets(field: &Field) -> Result<Vec<String>> {
    let (mut names, mut seen) = (field.texts()?, HashSet::new());
    names.retain(|name| seen.insert(name.clone()));
    Ok(names)
}

/// A Go plugin refuses the whole file unless each entry has exactly one `#`.
fn ignored_field(field: Field) -> Result<String> {
    let text = field.required_text()?;
    if text.matches('#').count() != 1 {
        return Err(
            field.problem("must have one `#`, as in apps/v1:Deployment:shop:web#spec.replicas")
        );
    }
    Ok(text)
}

fn plugin_settings(field: &Field) -> Result<Vec<(String, Json)>> {
    let block = |(name, block): (&str, Field)| {
        // A Go plugin refuses the whole file if any plugin's block is not a mapping.
        block.members()?;
        Ok((name.to_owned(), block.settings()?))
    };
    field.members()?.into_iter().map(block).collect()
}
