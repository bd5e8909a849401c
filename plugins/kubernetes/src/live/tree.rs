//! An application's objects with what they own, down to Pods.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use penstock_sdk::{Resource, Result};

use super::cache::{Seen, Want};
use super::{Look, Placed};
use crate::cluster::{Cluster, Kind};
use crate::config::Informer;
use crate::health::Health::{self, Failed, Healthy, Progressing};
use crate::inventory::{Inventory, Role};
use crate::object::Key;

pub(super) struct Tree<'a> {
    pub(super) look: &'a Look,
    pub(super) cluster: &'a Cluster,
    pub(super) informer: &'a Informer,
    pub(super) target: &'a str,
}

struct Node {
    key: Key,
    api_version: String,
    seen: Option<Arc<Seen>>,
    /// An error says why there is no telling.
    health: Result<Health, String>,
    children: Vec<Node>,
}

impl Tree<'_> {
    /// The objects in Git, which must be there, and what else the inventory lists and is there:
    /// variants, generated Services, and whatever has not been pruned.
    pub(super) async fn resources(
        &self,
        in_git: &[&Placed],
        inventory: Option<&Inventory>,
    ) -> Result<Vec<Resource>> {
        let mut roots = Vec::new();
        for placed @ Placed { object, kind, .. } in in_git {
            roots.push((object.key(), object.api_version(), kind.clone(), !placed.may_be_gone()));
        }
        let keys: BTreeSet<_> = in_git.iter().map(|placed| placed.object.key()).collect();
        for (key, entry) in inventory.iter().flat_map(|inventory| &inventory.objects) {
            let is_watched = self.informer.watches(&entry.api_version, &key.kind, &key.namespace);
            if is_watched && entry.role != Role::Hook && !keys.contains(key) {
                let kind = self.cluster.kind(&entry.api_version, &key.kind).await?;
                roots.push((key.clone(), &entry.api_version, kind, false));
            }
        }
        let roots = roots.into_iter().map(|(key, api_version, kind, required)| {
            self.root(key, api_version.to_owned(), kind, required)
        });
        let mut resources = Vec::new();
        for root in join_all(roots).await.into_iter().flatten() {
            self.flatten(root, None, &mut resources);
        }
        Ok(resources)
    }

    async fn root(
        &self,
        key: Key,
        api_version: String,
        kind: Option<Kind>,
        required: bool,
    ) -> Option<Node> {
        let health = match &kind {
            None => Ok(Failed(format!(
                "missing: the cluster does not serve {api_version} {}",
                key.kind
            ))),
            Some(kind) => match self.look.get(kind, &key.namespace, &key.name).await {
                Ok(Some(seen)) => return Some(self.node(kind, &key.namespace, seen).await),
                Ok(None) => Ok(Failed("missing from the cluster".into())),
                Err(error) => Err(format!("{error:#}")),
            },
        };
        (required || health.is_err()).then(|| Node {
            key,
            api_version,
            seen: None,
            health,
            children: Vec::new(),
        })
    }

    fn node<'a>(
        &'a self,
        kind: &'a Kind,
        namespace: &'a str,
        seen: Arc<Seen>,
    ) -> BoxFuture<'a, Node> {
        async move {
            let resource = &kind.resource;
            let (health, children) = match self.children(kind, namespace, &seen).await {
                Ok(children) => (judge(&resource.kind, &seen.health, &children), children),
                Err(error) => (Err(format!("{error:#}")), Vec::new()),
            };
            let (group, kind) = (resource.group.clone(), resource.kind.clone());
            let key = Key { group, kind, namespace: namespace.to_owned(), name: seen.name.clone() };
            Node {
                key,
                api_version: resource.api_version.clone(),
                seen: Some(seen),
                health,
                children,
            }
        }
        .boxed()
    }

    async fn children(&self, kind: &Kind, namespace: &str, owner: &Seen) -> Result<Vec<Node>> {
        let (api_version, kind) = match (&kind.resource.group[..], &kind.resource.kind[..]) {
            ("apps", "Deployment") => ("apps/v1", "ReplicaSet"),
            ("batch", "CronJob") => ("batch/v1", "Job"),
            ("apps", "ReplicaSet" | "StatefulSet" | "DaemonSet")
            | ("batch", "Job")
            | ("", "ReplicationController") => ("v1", "Pod"),
            _ => return Ok(Vec::new()),
        };
        let labels = owner
            .offspring
            .as_ref()
            .filter(|_| self.informer.watches(api_version, kind, namespace));
        let Some(labels) = labels else { return Ok(Vec::new()) };
        let Some(kind) = self.cluster.kind(api_version, kind).await? else { return Ok(Vec::new()) };
        let found =
            self.look.find(&kind, namespace, Want::OwnedBy(owner.uid.clone()), labels).await?;
        Ok(join_all(found.into_iter().map(|seen| self.node(&kind, namespace, seen))).await)
    }

    /// `parent` is its id, and whether it is healthy.
    fn flatten(&self, node: Node, parent: Option<(&str, bool)>, resources: &mut Vec<Resource>) {
        use penstock_sdk::Health as Shown;
        // Two targets may be one cluster.
        let id = match &node.seen {
            Some(seen) => format!("{}/{}", self.target, seen.uid),
            None => format!("{}/{}/{}", self.target, node.key.group, node.key),
        };
        let is_excused = parent.is_some_and(|(_, is_healthy)| is_healthy);
        let (health, description) = match &node.health {
            Err(cause) => (Shown::Unknown, cause.clone()),
            Ok(Healthy) => (Shown::Healthy, String::new()),
            // The host takes the worst of all, and an evicted Pod or a retried Job is no trouble.
            Ok(Progressing(why) | Failed(why)) if is_excused => {
                (Shown::Healthy, format!("{why}; its owner is healthy all the same"))
            }
            Ok(Progressing(why)) => (Shown::Unhealthy, format!("progressing: {why}")),
            Ok(Failed(why)) => (Shown::Unhealthy, why.clone()),
        };
        let mut resource = Resource::new(&id, node.key.name)
            .kind(&node.key.kind)
            .health(health, description)
            .metadata("Namespace", node.key.namespace)
            .metadata("API Version", node.api_version)
            .metadata("Kind", node.key.kind);
        if let Some(created) = node.seen.and_then(|seen| seen.created) {
            resource = resource.created_at(created);
        }
        if let Some((parent, _)) = parent {
            resource = resource.parent(parent);
        }
        resources.push(resource);
        for child in node.children {
            self.flatten(child, Some((&id, health == Shown::Healthy)), resources);
        }
    }
}

/// An owner that is not healthy takes on the cause that its Pods know.
fn judge(kind: &str, own: &Health, children: &[Node]) -> Result<Health, String> {
    let failure = |child: &Node| match &child.health {
        Ok(Failed(why)) if child.key.kind == "ReplicaSet" => Some(why.clone()),
        Ok(Failed(why)) => Some(format!("{} {}: {why}", child.key.kind, child.key.name)),
        _ => None,
    };
    if let Some(cause) = children.iter().find_map(|child| child.health.as_ref().err()) {
        return Err(cause.clone());
    }
    if kind == "CronJob" && *own == Healthy {
        let ended = children.iter().filter_map(|job| Some((job.seen.as_ref()?, job)));
        let ended = ended.filter(|(seen, _)| !matches!(seen.health, Progressing(_)));
        let latest = ended.max_by_key(|(seen, _)| seen.created);
        return Ok(latest.and_then(|(_, job)| failure(job)).map_or(Healthy, Failed));
    }
    Ok(match (own, children.iter().find_map(failure)) {
        (Healthy, _) | (_, None) => own.clone(),
        // It will try again.
        (Progressing(why), Some(cause)) if kind == "Job" => Progressing(format!("{why}; {cause}")),
        (Progressing(_), Some(cause)) => Failed(cause),
        (Failed(why), Some(cause)) => Failed(format!("{why}; {cause}")),
    })
}
