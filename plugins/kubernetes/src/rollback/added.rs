//! Removes what a deployment added.

use penstock_sdk::Result;
use serde_json::Value;

use crate::apply::rank;
use crate::object::{Key, items, text};
use crate::removal::{self, Found};
use crate::site::{Site, concurrently};

/// If a Namespace holds one of these that nothing there owns, someone else is using it.
const TENANTS: [(&str, &str); 11] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "CronJob"),
    ("batch/v1", "Job"),
    ("networking.k8s.io/v1", "Ingress"),
    ("v1", "ConfigMap"),
    ("v1", "PersistentVolumeClaim"),
    ("v1", "Pod"),
    ("v1", "Secret"),
    ("v1", "Service"),
];

/// Namespaces and CRDs go last, and only if that takes nothing of anyone else's with them.
pub(super) async fn remove_added(site: &mut Site<'_>, added: Vec<Key>) -> Result<()> {
    let (foundations, rest): (Vec<_>, Vec<_>) = added.into_iter().partition(|key| rank(key) == 0);
    for keys in [rest, foundations] {
        let found = concurrently(keys.iter().map(|key| removal::find(site, key)).collect()).await?;
        let mut doomed = Vec::new();
        for (key, found) in keys.into_iter().zip(found) {
            match found {
                Found::Nothing => _ = site.inventory.objects.remove(&key),
                Found::Going => {}
                Found::Ours(_, live) if removal::release_if_opted_out(site, &live).await => {}
                Found::Ours(_, live) => match tenant(site, &key, &live).await? {
                    Some(tenant) => site.say(format!("Keeping {key}: {tenant} needs it")).await,
                    None => doomed.push(key),
                },
            }
        }
        site.save().await?;
        removal::remove(site, doomed).await?;
    }
    Ok(())
}

/// An object that would be deleted along with `live`.
async fn tenant(site: &Site<'_>, key: &Key, live: &Value) -> Result<Option<Key>> {
    let spec = &live["spec"];
    let defined = format!("{}/{}", text(&spec["group"]), text(&spec["versions"][0]["name"]));
    let (kinds, namespace) = match key.kind.as_str() {
        _ if rank(key) != 0 => return Ok(None),
        "Namespace" => (&TENANTS[..], key.name.as_str()),
        _ => (&[(defined.as_str(), text(&spec["names"]["kind"]))][..], ""),
    };
    for &(api_version, kind) in kinds {
        let Some(kind) = site.cluster.kind_at_any_version(api_version, kind).await? else {
            continue;
        };
        let stays = |one: &&Value| {
            let metadata = &one["metadata"];
            let is_furniture = text(&metadata["name"]).ends_with("-root-ca.crt")
                || metadata["name"] == "istio-ca-root-cert";
            let is_spent_hook = kind.resource.kind == "Job" && site.owns(one);
            // In a Namespace its owner speaks for it; a custom resource's may be anywhere.
            let is_dependent =
                !namespace.is_empty() && !items(&metadata["ownerReferences"]).is_empty();
            metadata["deletionTimestamp"].is_null()
                && !is_dependent
                && !is_furniture
                && !is_spent_hook
        };
        if let Some(tenant) = site.cluster.list(&kind, namespace, "").await?.iter().find(stays) {
            return Ok(Some(Key::of(tenant)));
        }
    }
    Ok(None)
}
