use serde_json::{Value, json};

use super::Health::{self, Failed, Healthy, Progressing};
use super::{assess, unobserved};

/// At generation 2.
fn judge(api_version: &str, kind: &str, spec: Value, status: Value) -> Health {
    let metadata = json!({"generation": 2});
    assess(&json!({
        "apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status
    }))
}

fn waits(why: &str) -> Health {
    Progressing(why.into())
}

#[test]
fn a_deployment_is_healthy_once_only_new_replicas_run_and_all_are_available() {
    let at = |seen: i64, all: i64, updated: i64, available: i64| {
        let status = json!({"observedGeneration": seen, "replicas": all,
            "updatedReplicas": updated, "availableReplicas": available});
        judge("apps/v1", "Deployment", json!({"replicas": 2}), status)
    };
    assert_eq!(at(1, 2, 2, 2), unobserved());
    assert_eq!(at(2, 3, 1, 2), waits("1 of 2 replicas updated"));
    assert_eq!(at(2, 3, 2, 2), waits("1 old replicas still running"));
    assert_eq!(at(2, 2, 2, 1), waits("1 of 2 replicas available"));
    assert_eq!(at(2, 2, 2, 2), Healthy);
}

#[test]
fn a_missed_deadline_fails_only_the_generation_that_missed_it() {
    let at = |seen: i64| {
        let late = json!({"type": "Progressing", "status": "False",
            "reason": "ProgressDeadlineExceeded", "message": "timed out"});
        let status = json!({"observedGeneration": seen, "conditions": [late]});
        judge("apps/v1", "Deployment", json!({}), status)
    };
    assert_eq!(at(2), Failed("ProgressDeadlineExceeded: timed out".into()));
    assert_eq!(at(1), unobserved());
}

#[test]
fn replicas_that_are_held_back_on_purpose_are_not_waited_for() {
    let status = json!({"observedGeneration": 2, "replicas": 3, "updatedReplicas": 1,
        "readyReplicas": 3, "availableReplicas": 3});
    let set = |strategy: Value| {
        let spec = json!({"replicas": 3, "updateStrategy": strategy});
        judge("apps/v1", "StatefulSet", spec, status.clone())
    };
    assert_eq!(set(json!({})), waits("1 of 3 replicas updated"));
    assert_eq!(set(json!({"rollingUpdate": {"partition": 2}})), Healthy);
    assert_eq!(set(json!({"type": "OnDelete"})), Healthy);
    let paused = json!({"replicas": 3, "paused": true});
    assert_eq!(judge("apps/v1", "Deployment", paused, status), Healthy);
}

#[test]
fn a_daemon_set_wants_every_node() {
    let at = |available: i64| {
        let status = json!({"observedGeneration": 2, "desiredNumberScheduled": 2,
            "updatedNumberScheduled": 2, "numberAvailable": available});
        judge("apps/v1", "DaemonSet", json!({}), status)
    };
    assert_eq!((at(1), at(2)), (waits("1 of 2 replicas available"), Healthy));
}

#[test]
fn a_pod_names_its_container_and_the_cause() {
    let pod = |reason: &str| {
        let container = json!({"name": "web", "image": "web:2",
            "state": {"waiting": {"reason": reason, "message": "details"}},
            "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "log"}}});
        judge("v1", "Pod", json!({}), json!({"initContainerStatuses": [container]}))
    };
    let crash = "CrashLoopBackOff in container web (web:2), which exited with 137 (OOMKilled)";
    assert_eq!(pod("CrashLoopBackOff"), Failed(crash.into()));
    let pull = "ImagePullBackOff in container web (web:2): details";
    assert_eq!(pod("ImagePullBackOff"), Failed(pull.into()));
    let starting = "ContainerCreating in container web (web:2): details";
    assert_eq!(pod("ContainerCreating"), waits(starting));
}

#[test]
fn a_job_is_judged_by_how_it_ended() {
    let job = |conditions| judge("batch/v1", "Job", json!({}), json!({"conditions": conditions}));
    assert_eq!(job(json!([])), waits("not complete yet"));
    assert_eq!(job(json!([{"type": "Complete", "status": "True"}])), Healthy);
    let failed = json!([{"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded"}]);
    assert_eq!(job(failed), Failed("BackoffLimitExceeded".into()));
}

#[test]
fn a_custom_resource_is_judged_by_its_generation_and_conditions() {
    let of = |status| judge("example.test/v1", "Deployment", json!({}), status);
    let with = |kind: &str, status: &str, seen: i64| {
        of(json!({"conditions": [{"type": kind, "status": status, "observedGeneration": seen}]}))
    };
    assert_eq!(of(Value::Null), Healthy);
    assert_eq!(of(json!({"observedGeneration": 1})), unobserved());
    assert_eq!(with("Ready", "True", 2), Healthy);
    assert_eq!(with("Ready", "True", 1), unobserved());
    assert_eq!(with("Ready", "False", 2), waits("Ready is False"));
    assert_eq!(with("Reconciling", "True", 2), waits("Reconciling is True"));
    assert_eq!(with("Stalled", "True", 2), Failed("Stalled is True".into()));
    assert_eq!(with("Degraded", "False", 2), Healthy);
}

#[test]
fn kinds_with_no_health_are_healthy() {
    for kind in ["Service", "ConfigMap", "PersistentVolumeClaim"] {
        assert_eq!(judge("v1", kind, json!({}), json!({"phase": "Pending"})), Healthy);
    }
}
