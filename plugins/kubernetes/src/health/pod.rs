//! Pods, whose containers know why a rollout is stuck long before its deadline does.

use serde_json::Value;

use super::Health::{self, Failed, Healthy, Progressing};
use super::{cause, condition, explain, items, text};

/// `CreateContainerConfigError` is not here: an operator may be about to make the missing Secret.
const HOPELESS: [&str; 7] = [
    "CrashLoopBackOff",
    "ImagePullBackOff",
    "ErrImagePull",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerError",
    "RunContainerError",
];

pub(super) fn assess(pod: &Value) -> Health {
    let status = &pod["status"];
    let containers = || {
        items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]))
    };
    match text(&status["phase"]) {
        "Succeeded" => return Healthy,
        "Failed" => {
            let exited = containers().find_map(|one| Some((one, exit(&one["state"])?)));
            return Failed(match (status["reason"].as_str(), exited) {
                (Some(reason), _) => cause(reason, &status["message"]),
                (None, Some((one, exit))) => format!("container {} {exit}", text(&one["name"])),
                (None, None) => cause("Failed", &status["message"]),
            });
        }
        _ => {}
    }
    if let Some(stuck) = containers().find(|one| HOPELESS.contains(&waiting_reason(one))) {
        return Failed(waiting(stuck));
    }
    if condition(pod, "Ready", "True").is_some() {
        return Healthy;
    }
    if let Some(unplaced) = condition(pod, "PodScheduled", "False") {
        return Progressing(explain(unplaced));
    }
    let starting = containers().find(|one| !waiting_reason(one).is_empty());
    Progressing(starting.map_or_else(|| "not ready yet".into(), waiting))
}

fn waiting_reason(container: &Value) -> &str {
    text(&container["state"]["waiting"]["reason"])
}

fn waiting(container: &Value) -> String {
    let (name, image) = (text(&container["name"]), text(&container["image"]));
    let headline = format!("{} in container {name} ({image})", waiting_reason(container));
    match (waiting_reason(container), exit(&container["lastState"])) {
        // The kubelet's message has the length of the back-off, which keeps changing.
        ("CrashLoopBackOff", Some(exit)) => format!("{headline}, which {exit}"),
        ("CrashLoopBackOff", None) => headline,
        _ => cause(&headline, &container["state"]["waiting"]["message"]),
    }
}

/// Without the termination message: it is the program's own output, and may hold its secrets.
fn exit(state: &Value) -> Option<String> {
    let code = state["terminated"]["exitCode"].as_i64().filter(|code| *code != 0)?;
    Some(match text(&state["terminated"]["reason"]) {
        "" | "Error" => format!("exited with {code}"),
        reason => format!("exited with {code} ({reason})"),
    })
}
