//! The failing Pods beneath the workloads that a stage waits for. Only those of a workload's
//! current revision count against it: the others may be just what is being replaced.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use penstock_sdk::Result;
use serde_json::Value;

use crate::cluster::Refusal;
use crate::health::{Health, assess};
use crate::object::{Key, items, text};
use crate::site::Site;

const REVISION: &str = "deployment.kubernetes.io/revision";

#[derive(Default)]
pub(super) struct Pods {
    /// With the cause, by UID.
    failing: BTreeMap<String, (Value, String)>,
    /// The UID of its Deployment, and its revision, by the ReplicaSet's UID.
    replica_sets: HashMap<String, (String, String)>,
    /// The names of those that were deleted to let a StatefulSet go on.
    unblocked: BTreeSet<String>,
}

pub(super) fn kinds_beneath(workload: &Value) -> &'static [(&'static str, &'static str)] {
    match (text(&workload["apiVersion"]), text(&workload["kind"])) {
        ("apps/v1", "Deployment") => &[("v1", "Pod"), ("apps/v1", "ReplicaSet")],
        ("apps/v1", _) | ("batch/v1", "Job") | ("v1", "ReplicationController") => &[("v1", "Pod")],
        _ => &[],
    }
}

pub(super) fn runs_to_an_end(live: &Value) -> bool {
    live["kind"] == "Job" || matches!(text(&live["spec"]["restartPolicy"]), "Never" | "OnFailure")
}

impl Pods {
    pub(super) fn see(&mut self, live: &Value, deleted: bool) {
        let uid = text(&live["metadata"]["uid"]).to_owned();
        if live["kind"] == "ReplicaSet" {
            let revision = text(&live["metadata"]["annotations"][REVISION]);
            self.replica_sets.insert(uid, (owner(live).to_owned(), revision.to_owned()));
        } else if let (Health::Failed(why), false) = (assess(live), deleted) {
            self.failing.insert(uid, (live.clone(), why));
        } else {
            self.failing.remove(&uid);
        }
    }

    /// Why `workload` will not become healthy. A Pod that has ended is replaced, and a Job counts
    /// its own crashes, so neither is a reason.
    pub(super) fn blame(&self, workload: &Value) -> Option<String> {
        let is_final = |pod: &Value, why: &str| {
            pod["status"]["phase"] != "Failed"
                && !(workload["kind"] == "Job" && why.starts_with("CrashLoop"))
        };
        let mut failing = self.failing.values();
        let (pod, why) =
            failing.find(|(pod, why)| is_final(pod, why) && self.is_current(pod, workload))?;
        Some(format!("pod {}: {why}", text(&pod["metadata"]["name"])))
    }

    /// What a Pod can add to its workload's own account of its failure.
    pub(super) fn last_words(&self, workload: &Value) -> String {
        let found = self.failing.values().find(|(pod, _)| self.is_current(pod, workload));
        found
            .map(|(pod, why)| format!(" (pod {}: {why})", text(&pod["metadata"]["name"])))
            .unwrap_or_default()
    }

    /// A StatefulSet waits for ever on a failing Pod, even one whose revision has been withdrawn.
    /// Kubernetes leaves it to us to delete that Pod.
    pub(super) async fn unblock(&mut self, site: &Site<'_>, workload: &Value) -> Result<()> {
        let strategy = &workload["spec"]["updateStrategy"];
        let rolls_all = strategy["type"] == "RollingUpdate"
            && strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0) == 0;
        if workload["kind"] != "StatefulSet" || !rolls_all || !is_observed(workload) {
            return Ok(());
        }
        for (pod, _) in self.failing.values() {
            let key = Key::of(pod);
            if workload["metadata"]["uid"] == owner(pod)
                && !self.is_current(pod, workload)
                && !self.unblocked.contains(&key.name)
                && let Some(kind) = site.cluster.kind("v1", "Pod").await?
            {
                match site.cluster.delete(&kind, pod).await {
                    // It has changed, and the watch will bring it round again.
                    Err(error) if Refusal::code(&error) == Some(409) => continue,
                    deleted => deleted?,
                }
                site.say(format!("Deleted {key}, whose old revision held up the rollout")).await;
                self.unblocked.insert(key.name);
            }
        }
        Ok(())
    }

    fn is_current(&self, pod: &Value, workload: &Value) -> bool {
        let (metadata, labels) = (&workload["metadata"], &pod["metadata"]["labels"]);
        let (annotations, is_owner) = (&metadata["annotations"], metadata["uid"] == owner(pod));
        match text(&workload["kind"]) {
            "Job" => is_owner,
            _ if !is_observed(workload) => false,
            "Deployment" => self.replica_sets.get(owner(pod)).is_some_and(|(owner, revision)| {
                metadata["uid"] == **owner && annotations[REVISION] == **revision
            }),
            "StatefulSet" => {
                is_owner
                    && labels["controller-revision-hash"] == workload["status"]["updateRevision"]
            }
            "DaemonSet" => {
                is_owner
                    && labels["pod-template-generation"]
                        == annotations["deprecated.daemonset.template.generation"]
            }
            _ => is_owner,
        }
    }
}

fn is_observed(workload: &Value) -> bool {
    workload["status"]["observedGeneration"].as_i64() >= workload["metadata"]["generation"].as_i64()
}

fn owner(live: &Value) -> &str {
    let owners = items(&live["metadata"]["ownerReferences"]);
    owners.iter().find(|one| one["controller"] == true).map_or("", |one| text(&one["uid"]))
}
