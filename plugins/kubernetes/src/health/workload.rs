//! The built-in kinds that run Pods.

use serde_json::Value;

use super::Health::{self, Failed, Healthy, Progressing};
use super::{condition, explain, unobserved};

pub(super) fn deployment(object: &Value) -> Health {
    if is_unobserved(object) {
        return unobserved();
    }
    let stuck = condition(object, "Progressing", "False");
    if let Some(stuck) = stuck.filter(|stuck| stuck["reason"] == "ProgressDeadlineExceeded") {
        return Failed(explain(stuck));
    }
    let (wanted, updated) = (wanted(object), count(object, "updatedReplicas"));
    let available = short(count(object, "availableReplicas"), wanted, "available");
    // A paused rollout was stopped on purpose, and would be waited for in vain.
    let waiting = if object["spec"]["paused"] == true {
        available
    } else {
        let old = count(object, "replicas") - updated;
        let old = (old > 0).then(|| format!("{old} old replicas still running"));
        short(updated, wanted, "updated").or(old).or(available)
    };
    outcome(object, waiting)
}

pub(super) fn stateful_set(object: &Value) -> Health {
    if is_unobserved(object) {
        return unobserved();
    }
    let (wanted, strategy) = (wanted(object), &object["spec"]["updateStrategy"]);
    let to_update = match strategy["rollingUpdate"]["partition"].as_i64() {
        _ if strategy["type"] == "OnDelete" => 0,
        partition => wanted - partition.unwrap_or(0),
    };
    let surplus = count(object, "replicas") - wanted;
    let available = object["status"]["availableReplicas"].as_i64();
    let waiting = short(count(object, "updatedReplicas"), to_update, "updated")
        .or_else(|| short(count(object, "readyReplicas"), wanted, "ready"))
        .or_else(|| short(available?, wanted, "available"))
        .or_else(|| (surplus > 0).then(|| format!("{surplus} old replicas still running")));
    outcome(object, waiting)
}

pub(super) fn daemon_set(object: &Value) -> Health {
    if is_unobserved(object) {
        return unobserved();
    }
    let wanted = count(object, "desiredNumberScheduled");
    let to_update = if object["spec"]["updateStrategy"]["type"] == "OnDelete" { 0 } else { wanted };
    let waiting = short(count(object, "updatedNumberScheduled"), to_update, "updated")
        .or_else(|| short(count(object, "numberAvailable"), wanted, "available"));
    outcome(object, waiting)
}

pub(super) fn replica_set(object: &Value) -> Health {
    if is_unobserved(object) {
        return unobserved();
    }
    outcome(object, short(count(object, "availableReplicas"), wanted(object), "available"))
}

pub(super) fn job(object: &Value) -> Health {
    let holds = |kind| condition(object, kind, "True");
    if let Some(failed) = holds("Failed").or_else(|| holds("FailureTarget")) {
        Failed(explain(failed))
    } else if holds("Complete").is_some() || object["spec"]["suspend"] == true {
        Healthy
    } else {
        Progressing("not complete yet".into())
    }
}

fn outcome(object: &Value, waiting: Option<String>) -> Health {
    match (waiting, condition(object, "ReplicaFailure", "True")) {
        (None, _) => Healthy,
        (Some(waiting), None) => Progressing(waiting),
        // A quota may free up as old Pods go, so this is not yet a failure.
        (Some(waiting), Some(failure)) => Progressing(format!("{waiting}; {}", explain(failure))),
    }
}

fn short(have: i64, wanted: i64, state: &str) -> Option<String> {
    (have < wanted).then(|| format!("{have} of {wanted} replicas {state}"))
}

fn is_unobserved(object: &Value) -> bool {
    count(object, "observedGeneration") < object["metadata"]["generation"].as_i64().unwrap_or(1)
}

fn wanted(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}
