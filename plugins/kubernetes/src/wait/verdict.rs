//! What to make of an object just after a write, when its status may not be about that write yet.

use std::time::Duration;

use serde_json::Value;

use super::{Written, pods};
use crate::health::{Health, assess};
use crate::object::{Key, items};

/// A new custom resource has this long to get a status. Many kinds never do.
const FIRST_STATUS_TIME: Duration = Duration::from_secs(2);

/// A Deployment goes on saying that an earlier rollout ran out of time until this one has got
/// somewhere, and some operators do likewise. After this long, they are believed.
const STALE_FAILURE_TIME: Duration = Duration::from_secs(60);

/// The times after a write at which a verdict can change although the object has not.
pub(super) const TURNS: [Duration; 2] = [FIRST_STATUS_TIME, STALE_FAILURE_TIME];

pub(super) fn verdict(written: &Written, live: &Value, waited: Duration) -> Health {
    let Key { group, kind, .. } = Key::of(live);
    let is_custom = group.contains('.') && live["metadata"]["generation"].is_number();
    let is_unheard = is_custom && written.is_new && live["status"].is_null();
    let is_old_news = match kind.as_str() {
        "Deployment" => progress(live) == progress(&written.live),
        _ => is_custom && !written.is_new && live["status"] == written.live["status"],
    };
    let is_running =
        kind == "Pod" && pods::runs_to_an_end(live) && live["status"]["phase"] != "Succeeded";
    match assess(live) {
        Health::Healthy if is_running => Health::Progressing("not complete yet".into()),
        Health::Healthy if is_unheard && waited < FIRST_STATUS_TIME => {
            Health::Progressing("no status yet".into())
        }
        Health::Failed(_) if is_old_news && waited < STALE_FAILURE_TIME => {
            Health::Progressing("recovering from an earlier failure".into())
        }
        health => health,
    }
}

fn progress(deployment: &Value) -> Option<&Value> {
    items(&deployment["status"]["conditions"]).iter().find(|one| one["type"] == "Progressing")
}

#[cfg(test)]
mod tests {
    use kube::api::{ApiResource, GroupVersionKind};
    use serde_json::json;

    use super::*;
    use crate::cluster::Kind;

    fn widget(status: Value) -> Value {
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"generation": 1}, "status": status})
    }

    fn written(live: &Value, is_new: bool) -> Written {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Widget"));
        Written { kind: Kind { resource, namespaced: true }, live: live.clone(), is_new }
    }

    #[test]
    fn only_a_new_custom_resource_is_given_time_to_get_a_status() {
        let live = widget(Value::Null);
        let judge = |is_new, waited| verdict(&written(&live, is_new), &live, waited);
        assert!(matches!(judge(true, Duration::ZERO), Health::Progressing(_)));
        assert_eq!(judge(true, FIRST_STATUS_TIME), Health::Healthy);
        assert_eq!(judge(false, Duration::ZERO), Health::Healthy);
    }

    #[test]
    fn a_failure_from_before_the_write_is_doubted_for_a_while() {
        let failed = |reason| {
            widget(json!({"conditions": [{"type": "Failed", "status": "True", "reason": reason}]}))
        };
        let judge =
            |reason, waited| verdict(&written(&failed("Old"), false), &failed(reason), waited);
        assert!(matches!(judge("Old", Duration::ZERO), Health::Progressing(_)));
        assert_eq!(judge("Old", STALE_FAILURE_TIME), Health::Failed("Old".into()));
        assert_eq!(judge("New", Duration::ZERO), Health::Failed("New".into()));
    }
}
