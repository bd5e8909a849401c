//! Makes one object what it was, the ownership of its fields included.

use anyhow::{Context, bail};
use penstock_sdk::Result;
use serde_json::{Value, json};

use crate::apply::{self, CONFLICTS_MAX, RUN};
use crate::cluster::{Kind, MANAGER, Mode, Refusal};
use crate::inventory::OWNER;
use crate::object::{Key, Object, items, text};
use crate::site::Site;
use crate::undo::Before;
use crate::wait::Written;

/// `None` if it needed no restoring.
pub(super) async fn restore(
    site: &Site<'_>,
    key: &Key,
    before: &Before,
) -> Result<Option<Written>> {
    let Some(old) = &before.object else { return Ok(None) };
    let kind = site.cluster.kind(&before.api_version, &key.kind).await?;
    let kind =
        kind.with_context(|| format!("cannot restore {key}: {} is gone", before.api_version))?;
    for _ in 0..CONFLICTS_MAX {
        site.stage.cancellation().check()?;
        match put_back(site, &kind, key, old).await {
            Err(error) if Refusal::code(&error) == Some(409) => {}
            Err(error) => return Err(error.context(format!("cannot restore {key}"))),
            Ok(None) => return Ok(None),
            Ok(Some(live)) => {
                site.say(format!("Restored {key}")).await;
                return Ok(Some(Written { kind, live, is_new: false }));
            }
        }
    }
    bail!("cannot restore {key}: something else keeps changing it")
}

async fn put_back(site: &Site<'_>, kind: &Kind, key: &Key, old: &Value) -> Result<Option<Value>> {
    let cluster = &site.cluster;
    if let Some(live) = cluster.get(kind, &key.namespace, &key.name).await? {
        let (then, now) = (&old["metadata"], &live["metadata"]);
        let owner = &now["annotations"][OWNER];
        let has_moved_on =
            owner != &then["annotations"][OWNER] && owner.is_string() && !site.owns(&live);
        if now["resourceVersion"] == then["resourceVersion"] || has_moved_on {
            return Ok(None);
        }
        if now["deletionTimestamp"].is_null() {
            match cluster.replace(kind, &reverted(old, &live), Mode::Real).await {
                Err(error) if Refusal::code(&error) == Some(422) && now["uid"] != then["uid"] => {
                    let run = &now["annotations"][RUN];
                    if now["annotations"] == then["annotations"] && site.owns(&live) {
                        // An earlier attempt at this rollback has created it again already.
                        return Ok(None);
                    }
                    // Only what a stage created anew may be deleted to be put back.
                    if !run.is_string() || *run == then["annotations"][RUN] {
                        return Err(error.context("someone else has created it anew"));
                    }
                }
                replaced => return give_back_fields(site, kind, old, &replaced?).await.map(Some),
            }
        }
        apply::remove_and_wait(site, kind, &live).await?;
    }
    let created = cluster.create(kind, &reborn(old), Mode::Real).await?;
    give_back_fields(site, kind, old, &created).await.map(Some)
}

/// `old`, with what others have written since: an autoscaler's replicas, a claim's volume.
fn reverted(old: &Value, live: &Value) -> Value {
    let owners = items(&live["metadata"]["managedFields"]).iter();
    let (ours, theirs): (Vec<_>, Vec<_>) = owners.partition(|entry| entry["manager"] == MANAGER);
    let ours: Vec<_> = ours.iter().map(|entry| &entry["fieldsV1"]).collect();
    let mut object = old.clone();
    for entry in theirs {
        overlay(&mut object, live, &entry["fieldsV1"], &ours);
    }
    for field in ["uid", "resourceVersion", "creationTimestamp", "generation", "managedFields"] {
        object["metadata"][field] = live["metadata"][field].clone();
    }
    object
}

/// Copies from `live` each field that is `theirs` and that we have no part in. A list is one field.
fn overlay(object: &mut Value, live: &Value, theirs: &Value, ours: &[&Value]) {
    let (Value::Object(object), Value::Object(theirs)) = (object, theirs) else { return };
    for (step, below) in theirs {
        let Some((name, value)) = step.strip_prefix("f:").and_then(|it| Some((it, live.get(it)?)))
        else {
            continue;
        };
        let ours: Vec<_> = ours.iter().filter_map(|fields| fields.get(step)).collect();
        let is_whole = below.as_object().is_none_or(serde_json::Map::is_empty);
        if value.is_object() && !is_whole {
            overlay(object.entry(name).or_insert_with(|| json!({})), value, below, &ours);
        } else if ours.is_empty() {
            object.insert(name.to_owned(), value.clone());
        }
    }
}

/// `old`, less what the server gave it and will give its successor.
fn reborn(old: &Value) -> Value {
    let mut object = Object::new(old.clone(), "");
    for field in ["uid", "resourceVersion", "creationTimestamp", "generation", "managedFields"] {
        object.remove(&["metadata", field]);
    }
    if object.is("batch", "Job") && old["spec"]["manualSelector"] != true {
        object.remove(&["spec", "selector"]);
        for label in ["controller-uid", "batch.kubernetes.io/controller-uid"] {
            object.remove(&["spec", "template", "metadata", "labels", label]);
        }
    }
    if object.is("", "PersistentVolumeClaim") {
        // Still bound to a volume that went with the old claim, it would be Lost.
        if object.annotation("pv.kubernetes.io/bound-by-controller").is_some() {
            object.remove(&["spec", "volumeName"]);
        }
        for binding in ["pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller"] {
            object.remove(&["metadata", "annotations", binding]);
        }
    }
    object.json
}

/// Makes the fields their old owners' again, or the next apply would remove too much or too little.
async fn give_back_fields(
    site: &Site<'_>,
    kind: &Kind,
    old: &Value,
    live: &Value,
) -> Result<Value> {
    let id = |entry: &Value| {
        ["manager", "operation", "subresource"].map(|key| text(&entry[key]).to_owned())
    };
    let is_main = |entry: &&Value| text(&entry["subresource"]).is_empty();
    let then: Vec<_> = items(&old["metadata"]["managedFields"]).iter().filter(is_main).collect();
    let since = items(&live["metadata"]["managedFields"]).iter();
    let since =
        since.filter(|now| now["manager"] != MANAGER && then.iter().all(|it| id(it) != id(now)));
    let owners: Vec<_> = then.iter().copied().chain(since).collect();
    site.cluster.merge(kind, live, &json!({"metadata": {"managedFields": owners}})).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_reborn_without_the_volume_that_it_was_given_but_with_one_that_it_named() {
        let claim = |annotations: Value| {
            let metadata = json!({"name": "data", "annotations": annotations});
            let spec = json!({"volumeName": "pv-1"});
            reborn(
                &json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}),
            )
        };
        let given = claim(json!({"pv.kubernetes.io/bound-by-controller": "yes"}));
        assert!(given["spec"]["volumeName"].is_null());
        let named = claim(json!({"pv.kubernetes.io/bind-completed": "yes"}));
        assert_eq!(named["spec"]["volumeName"], "pv-1");
        assert!(!named.to_string().contains("bind-completed"));
    }
}
