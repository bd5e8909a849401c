//! `spec.notification`: whom to mention on which event.

use serde_json::{Value as Json, json};

use crate::field::Field;
use crate::section::Section;

/// PipeCD's events. A Go plugin refuses an application that names any other.
const EVENTS: [&str; 21] = [
    "*",
    "DEPLOYMENT_TRIGGERED",
    "DEPLOYMENT_PLANNED",
    "DEPLOYMENT_APPROVED",
    "DEPLOYMENT_ROLLING_BACK",
    "DEPLOYMENT_SUCCEEDED",
    "DEPLOYMENT_FAILED",
    "DEPLOYMENT_CANCELLED",
    "DEPLOYMENT_WAIT_APPROVAL",
    "DEPLOYMENT_TRIGGER_FAILED",
    "DEPLOYMENT_STARTED",
    "APPLICATION_SYNCED",
    "APPLICATION_OUT_OF_SYNC",
    "APPLICATION_HEALTHY",
    "PIPED_STARTED",
    "PIPED_STOPPED",
    "STAGE_STARTED",
    "STAGE_SKIPPED",
    "STAGE_SUCCEEDED",
    "STAGE_FAILED",
    "STAGE_CANCELLED",
];

pub(super) fn read(field: &Field) -> Option<Json> {
    field.about("Whom to mention on which event. Passed to plugins, with no other effect");
    let mentions = field.section(|all| all.get("mentions").list(|item| item.section(mention)));
    if mentions.is_empty() {
        return None;
    }
    field.warn("is passed to plugins, and has no other effect in this version of Penstock");
    Some(json!({ "mentions": mentions }))
}

fn mention(section: &Section) -> Option<Json> {
    let event = section.require("event").one_of(&EVENTS.map(|event| (event, event)));
    let mut mention = json!({ "event": event });
    for key in ["slack", "slackusers", "slackgroups", "email"] {
        let names = section.get(key).texts();
        if !names.is_empty() {
            mention[key] = names.into();
        }
    }
    event.map(|_| mention)
}
