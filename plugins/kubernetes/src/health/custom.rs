//! Kinds that we know nothing of, by the conventions of `observedGeneration` and conditions.
//!
//! One with no status is healthy: many kinds never get any.

use serde_json::Value;

use super::Health::{self, Failed, Healthy, Progressing};
use super::{explain, items, text, unobserved};

const FAILED_WHEN_TRUE: [&str; 3] = ["Stalled", "Failed", "Degraded"];
const BUSY_WHEN_TRUE: [&str; 1] = ["Reconciling"];
const WELL_WHEN_TRUE: [&str; 7] =
    ["Ready", "Available", "Healthy", "Succeeded", "Accepted", "Programmed", "ResolvedRefs"];

pub(super) fn assess(object: &Value) -> Health {
    let (status, generation) = (&object["status"], object["metadata"]["generation"].as_i64());
    let is_old = |part: &Value| {
        let seen = &part["observedGeneration"];
        let seen = seen.as_i64().or_else(|| text(seen).parse().ok());
        seen.zip(generation).is_some_and(|(seen, generation)| seen < generation)
    };
    if is_old(status) {
        return unobserved();
    }
    // A Gateway API route has its conditions once for each parent.
    let holders = std::iter::once(status).chain(items(&status["parents"]));
    let (old, current): (Vec<_>, Vec<_>) =
        holders.flat_map(|holder| items(&holder["conditions"])).partition(|one| is_old(one));
    let is = |one: &Value, kinds: &[&str]| kinds.contains(&text(&one["type"]));

    let failed = current.iter().find(|one| {
        (is(one, &FAILED_WHEN_TRUE) && one["status"] == "True")
            || (one["type"] == "Succeeded" && one["status"] == "False")
    });
    if let Some(failed) = failed {
        return Failed(explain(failed));
    }
    if old.iter().any(|one| is(one, &WELL_WHEN_TRUE)) {
        return unobserved();
    }
    let pending = current.iter().find(|one| match one["status"] == "True" {
        true => is(one, &BUSY_WHEN_TRUE),
        false => is(one, &WELL_WHEN_TRUE),
    });
    pending.map_or(Healthy, |pending| Progressing(explain(pending)))
}
