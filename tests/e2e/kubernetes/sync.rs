//! Quick syncs: order, the dry run, waiting for health, and rollback.

use super::rig::*;
use crate::harness::*;

#[test]
fn a_quick_sync_succeeds_once_the_workload_is_healthy() {
    let Some(mut kube) = Kube::new() else { return };
    kube.start();
    kube.deploy(&kube.app("shop", [deployment("web", "web:1"), service("web")]));

    let commit = kube.commit(&kube.app("shop", [deployment("web", "held:2"), service("web")]));
    let running = kube.until_stage("shop", &commit, 0);
    wait_until("progress in the log", || {
        kube.stage_log(&running).contains("1 of 2 replicas updated")
    });
    kube.release_pods_until_ended("shop", &commit);

    let log = kube.stage_log(&kube.ends("shop", &commit, "SUCCESS"));
    assert_contains(&log, &format!("Deployment {}/web: healthy", kube.namespace));
    let web = kube.object("deployments", "web");
    assert_eq!(web["status"]["updatedReplicas"], 2);
    assert_eq!(web["status"]["availableReplicas"], 2);
    assert_eq!(web["metadata"]["labels"]["pipecd.dev/commit-hash"], commit);
}
