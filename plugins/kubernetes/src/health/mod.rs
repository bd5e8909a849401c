//! Judges one live object by what it says of itself.
//!
//! Causes hold no ages or restart counts, so that they read the same while nothing has changed.

mod custom;
mod pod;
#[cfg(test)]
mod tests;
mod workload;

use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Health {
    Healthy,
    /// Not there yet, and may get there unaided.
    Progressing(String),
    /// Waiting is unlikely to help.
    Failed(String),
}

use Health::{Failed, Healthy, Progressing};

/// `object` needs its `apiVersion` and `kind`, which the items of a list come without.
///
/// A workload is not failed by its Pods: assess those too, to learn of a crash early.
pub(crate) fn assess(object: &Value) -> Health {
    if !object["metadata"]["deletionTimestamp"].is_null() {
        return Progressing("being deleted".into());
    }
    let group = text(&object["apiVersion"]).rsplit_once('/').map_or("", |(group, _)| group);
    match (group, text(&object["kind"])) {
        ("apps", "Deployment") => workload::deployment(object),
        ("apps", "StatefulSet") => workload::stateful_set(object),
        ("apps", "DaemonSet") => workload::daemon_set(object),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => workload::replica_set(object),
        ("batch", "Job") => workload::job(object),
        ("", "Pod") => pod::assess(object),
        // A claim may stay Pending until something uses it, and then its Pod tells the story.
        ("", "PersistentVolumeClaim") if object["status"]["phase"] == "Lost" => {
            Failed("its volume is lost".into())
        }
        ("", "PersistentVolume") if object["status"]["phase"] == "Failed" => {
            Failed(cause("Failed", &object["status"]["message"]))
        }
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition(object),
        // Only built-in groups may lack a dot.
        _ if !group.contains('.') => Healthy,
        _ => custom::assess(object),
    }
}

fn definition(object: &Value) -> Health {
    if let Some(refused) = condition(object, "NamesAccepted", "False") {
        Failed(explain(refused))
    } else if condition(object, "Established", "True").is_some() {
        Healthy
    } else {
        Progressing("not established yet".into())
    }
}

fn unobserved() -> Health {
    Progressing("its controller has not seen the latest change".into())
}

fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    let conditions = items(&object["status"]["conditions"]);
    conditions.iter().find(|found| found["type"] == kind && found["status"] == status)
}

/// A condition's reason and message.
fn explain(condition: &Value) -> String {
    let plain = format!("{} is {}", text(&condition["type"]), text(&condition["status"]));
    let reason = Some(text(&condition["reason"])).filter(|reason| !reason.is_empty());
    cause(reason.unwrap_or(&plain), &condition["message"])
}

/// Controllers put whole logs in messages.
const MESSAGE_BYTES_MAX: usize = 400;

fn cause(reason: &str, message: &Value) -> String {
    match text(message).trim().lines().next() {
        Some(line) => format!("{reason}: {}", &line[..line.floor_char_boundary(MESSAGE_BYTES_MAX)]),
        None => reason.to_owned(),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
