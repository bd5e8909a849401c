//! Writes an application in the one form that plugins are sent.
//!
//! PipeCD's Go SDK validates the whole document and coerces nothing, so it is built from checked
//! values and not copied from the file. Sections that have no effect are left out.

use penstock_yaml::{Written, pointer};
use serde_json::{Value as Json, json};

use super::{Application, Stage};
use crate::duration::format;
use crate::envelope::API_VERSION;

pub(super) fn render(
    app: &Application,
    description: Option<String>,
    plugins: Vec<(String, (Json, Written))>,
    notification: Option<Json>,
) -> Vec<u8> {
    let mut spec = json!({
        "name": app.name,
        "description": description.unwrap_or_default(),
        "labels": app.labels,
        "deployTargets": app.deploy_targets,
        "plugins": {},
        "timeout": format(app.timeout),
        "planner": {
            "alwaysUsePipeline": app.always_use_pipeline,
            "autoRollback": app.auto_rollback,
            "rollbackTimeout": format(app.rollback_timeout),
        },
        "commitMatcher": app.commit_matcher.to_json(),
        "trigger": {
            "onCommit": {
                "disabled": !app.on_commit.enabled,
                "paths": app.on_commit.paths.as_written(),
                "ignores": app.on_commit.ignores.as_written(),
            },
            "onCommand": { "disabled": !app.on_command },
            "onOutOfSync": match app.on_out_of_sync {
                Some(window) => json!({ "disabled": false, "minWindow": format(window) }),
                None => json!({ "disabled": true }),
            },
        },
    });
    for (name, (settings, written)) in plugins {
        written.attach(&mut spec, &pointer("/plugins", &name));
        spec["plugins"][name] = settings;
    }
    if !app.stages.is_empty() {
        spec["pipeline"] = json!({ "stages": app.stages.iter().map(stage).collect::<Json>() });
    }
    if !app.ignored_fields.is_empty() {
        spec["driftDetection"] = json!({ "ignoreFields": app.ignored_fields });
    }
    if let Some(notification) = notification {
        spec["notification"] = notification;
    }
    json!({ "apiVersion": API_VERSION, "kind": "Application", "spec": spec })
        .to_string()
        .into_bytes()
}

fn stage(stage: &Stage) -> Json {
    let mut json = json!({
        "name": stage.name,
        "desc": stage.desc,
        "timeout": format(stage.timeout),
        "with": stage.with,
        "skipOn": {
            "commitMessagePrefixes": stage.skip_on.commit_message_prefixes,
            "paths": stage.skip_on.paths.as_written(),
        },
        "onInterrupt": stage.on_interrupt.name(),
    });
    stage.written.attach(&mut json, "/with");
    json
}
