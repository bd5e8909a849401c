//! Deletes objects of the inventory, and only while they are still the application's own.

use std::cmp::Reverse;

use anyhow::Context;
use penstock_sdk::Result;
use serde_json::Value;

use crate::apply::{CONFLICTS_MAX, rank};
use crate::cluster::{Kind, Refusal};
use crate::inventory::Role;
use crate::object::Key;
use crate::site::{Site, concurrently};

/// Any of these annotations keeps an object from being deleted.
const OPT_OUTS: [(&str, &str); 2] =
    [("pipecd.dev/prune", "disabled"), ("helm.sh/resource-policy", "keep")];

pub(crate) enum Found {
    /// It is gone, or no longer this application's to delete.
    Nothing,
    /// It is being deleted already.
    Going,
    Ours(Kind, Value),
}

pub(crate) async fn find(site: &Site<'_>, key: &Key) -> Result<Found> {
    let Some(entry) = site.inventory.objects.get(key) else { return Ok(Found::Nothing) };
    let kind = site.cluster.kind_at_any_version(&entry.api_version, &key.kind).await?;
    let Some(kind) = kind else { return Ok(Found::Nothing) };
    let live = site.cluster.get(&kind, &key.namespace, &key.name).await;
    let Some(live) = live.with_context(|| format!("cannot read {key}"))? else {
        return Ok(Found::Nothing);
    };
    let metadata = &live["metadata"];
    let spared = if entry.uid.as_ref().is_some_and(|uid| metadata["uid"] != **uid) {
        "someone else has created it anew"
    } else if !site.owns(&live) {
        "it is not this application's any more"
    } else if !metadata["deletionTimestamp"].is_null() {
        return Ok(Found::Going);
    } else {
        return Ok(Found::Ours(kind, live));
    };
    site.say(format!("Keeping {key}: {spared}")).await;
    Ok(Found::Nothing)
}

/// Says so, and lets go of the object, if it has opted out of deletion. A variant's copy cannot:
/// it only inherits the annotation.
pub(crate) async fn release_if_opted_out(site: &mut Site<'_>, live: &Value) -> bool {
    let (key, annotations) = (Key::of(live), &live["metadata"]["annotations"]);
    let role = site.inventory.objects.get(&key).map(|entry| entry.role);
    let opted = OPT_OUTS.iter().find(|(name, value)| annotations[name] == *value);
    let opted = opted.filter(|_| !matches!(role, Some(Role::Canary | Role::Baseline)));
    if let Some((name, value)) = opted {
        site.say(format!("Keeping {key}: it has `{name}: {value}`")).await;
        site.inventory.objects.remove(&key);
    }
    opted.is_some()
}

/// Deletes in the reverse of the order of applying. What finalizers hold stays in the inventory.
pub(crate) async fn remove(site: &mut Site<'_>, mut keys: Vec<Key>) -> Result<()> {
    keys.sort_by_key(|key| Reverse(rank(key)));
    for wave in keys.chunk_by(|a, b| rank(a) == rank(b)).collect::<Vec<_>>() {
        let gone = concurrently(wave.iter().map(|key| remove_one(site, key)).collect()).await?;
        for (key, gone) in wave.iter().zip(gone) {
            if gone {
                site.inventory.objects.remove(key);
            }
        }
        site.save().await?;
    }
    Ok(())
}

/// Whether it can be forgotten.
async fn remove_one(site: &Site<'_>, key: &Key) -> Result<bool> {
    let mut conflicts = 0;
    loop {
        site.stage.cancellation().check()?;
        let (kind, live) = match find(site, key).await? {
            Found::Nothing => return Ok(true),
            Found::Going => return Ok(false),
            Found::Ours(kind, live) => (kind, live),
        };
        match site.cluster.delete(&kind, &live).await {
            Err(error) if Refusal::code(&error) == Some(409) && conflicts < CONFLICTS_MAX => {
                conflicts += 1
            }
            deleted => {
                deleted.with_context(|| format!("cannot delete {key}"))?;
                let gone = site.cluster.get(&kind, &key.namespace, &key.name).await?.is_none();
                site.say(format!(
                    "Deleted {key}{}",
                    if gone { "" } else { ", which has yet to go" }
                ))
                .await;
                return Ok(gone);
            }
        }
    }
}
