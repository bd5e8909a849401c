//! The size of a workload under an autoscaler is the autoscaler's business.

use std::collections::BTreeSet;

use anyhow::Context;
use penstock_sdk::Result;
use serde_json::Value;

use crate::cluster::{MANAGER, Refusal};
use crate::object::{Key, Object, items, text};
use crate::site::Site;

const KIND: &str = "HorizontalPodAutoscaler";

/// The namespace, kind and name of each workload that has one.
pub(crate) struct Autoscalers(BTreeSet<[String; 3]>);

impl Autoscalers {
    /// Those among `objects`, and those that are live beside their workloads.
    pub(crate) async fn of(site: &Site<'_>, objects: &[Object]) -> Result<Self> {
        let target = |namespace: &str, autoscaler: &Value| {
            let target = &autoscaler["spec"]["scaleTargetRef"];
            [namespace, text(&target["kind"]), text(&target["name"])].map(String::from)
        };
        let declared = objects.iter().filter(|object| object.is("autoscaling", KIND));
        let mut targets: BTreeSet<_> =
            declared.map(|one| target(site.namespace(one), &one.json)).collect();
        let scalable = |one: &&Object| {
            ["replicas", "template"].iter().any(|it| one.json["spec"].get(it).is_some())
        };
        let namespaces: BTreeSet<_> =
            objects.iter().filter(scalable).map(|one| site.namespace(one)).collect();
        for namespace in namespaces {
            let Some(kind) = site.cluster.kind("autoscaling/v1", KIND).await? else { break };
            match site.cluster.list(&kind, namespace, "").await {
                Err(error) if Refusal::code(&error) == Some(403) => {
                    site.say(format!("Only autoscalers in Git are heeded: {error}")).await;
                }
                live => {
                    let live = live.context("cannot list the autoscalers")?;
                    targets.extend(live.iter().map(|one| target(namespace, one)));
                }
            }
        }
        Ok(Self(targets))
    }

    pub(crate) fn scale(&self, workload: &Key) -> bool {
        self.0.contains(&[&workload.namespace, &workload.kind, &workload.name].map(String::clone))
    }
}

/// Makes `object` leave the size of `live` as it is. `whole` says that it replaces every field.
pub(super) fn leave_alone(object: &mut Object, live: &Value, whole: bool) {
    let is_anothers = items(&live["metadata"]["managedFields"]).iter().any(|entry| {
        entry["manager"] != MANAGER
            && entry["subresource"] == "scale"
            && entry["fieldsV1"]["f:spec"].get("f:replicas").is_some()
    });
    match live["spec"].get("replicas") {
        // To drop a field that only we own would reset it to 1.
        Some(size) if whole || !is_anothers => object.set(&["spec", "replicas"], size.clone()),
        _ => object.remove(&["spec", "replicas"]),
    }
}
