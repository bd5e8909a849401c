//! Puts back each object that the deployment touched, as it was, and removes those that it added.
//!
//! It works from the [`Undo`] record rather than from Git, so it needs no running commit, no chart
//! repository, and no knowledge of the options that the last deployment had.

use anyhow::{Context, bail};
use penstock_sdk::Result;
use serde_json::Value;

use crate::apply::{self, CONFLICTS_MAX, Item, rank};
use crate::cluster::{Kind, MANAGER, Mode, Refusal};
use crate::config::Variant;
use crate::hooks::{self, Hook, Moment, Occasion};
use crate::inventory::{Entry, OWNER, Role};
use crate::object::{Key, Object, items, text};
use crate::removal::{self, Found};
use crate::site::{Site, concurrently, fail_on};
use crate::undo::{Before, Undo};
use crate::wait::{self, Written};

/// If a Namespace holds one of these that nothing there owns, someone else is using it.
const TENANTS: [(&str, &str); 9] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "CronJob"),
    ("v1", "ConfigMap"),
    ("v1", "PersistentVolumeClaim"),
    ("v1", "Pod"),
    ("v1", "Secret"),
    ("v1", "Service"),
];

/// Does all that it can, and only then reports what it could not.
pub(crate) async fn roll_back(
    site: &mut Site<'_>,
    undo: &Undo,
    wait_for_healthy: bool,
) -> Result<()> {
    let mut problems = Vec::new();
    let mut note =
        |outcome: Result<()>| problems.extend(outcome.err().map(|error| format!("{error:#}")));
    let hooks = match running_hooks(site).await {
        Ok(hooks) => hooks,
        Err(error) => {
            site.say(format!("No rollback hooks can run: {error:#}")).await;
            Vec::new()
        }
    };
    let hooks: Vec<_> = hooks.iter().collect();
    note(hooks::run(site, &hooks, Moment::Before(Occasion::Rollback)).await);

    let (mut changed, added): (Vec<_>, Vec<_>) =
        undo.before.iter().partition(|(_, it)| it.object.is_some());
    changed.sort_by_key(|(key, _)| rank(key));
    let mut restored = Vec::new();
    for wave in changed.chunk_by(|a, b| rank(a.0) == rank(b.0)).collect::<Vec<_>>() {
        let shared = &*site;
        let work =
            wave.iter().map(|&(key, before)| async move { Ok(restore(shared, key, before).await) });
        let outcomes = concurrently(work.collect()).await?;
        let from = restored.len();
        for (&(key, before), outcome) in wave.iter().zip(outcomes) {
            note(outcome.map(|written| {
                site.inventory.objects.remove(key);
                site.inventory
                    .objects
                    .extend(before.entry.clone().map(|entry| (key.clone(), entry)));
                restored.extend(written);
            }));
        }
        apply::record_uids(site, &restored[from..]).await?;
        if rank(wave[0].0) == 0 {
            note(wait::until_healthy(site, &std::mem::take(&mut restored)).await);
        }
    }
    if wait_for_healthy {
        note(wait::until_healthy(site, &restored).await.context("restored, but not healthy"));
    }
    note(remove_added(site, added.into_iter().map(|(key, _)| key.clone()).collect()).await);
    note(hooks::run(site, &hooks, Moment::After(Occasion::Rollback)).await);
    fail_on(&problems)?;
    Undo::default().save(site).await
}

async fn running_hooks(site: &mut Site<'_>) -> Result<Vec<Item>> {
    let Some(running) = site.stage.running_source() else { return Ok(Vec::new()) };
    let is_due =
        |one: &&Object| matches!(Hook::of(one), Ok(Some(it)) if it.runs_on(Occasion::Rollback));
    let mut objects: Vec<_> =
        site.manifests(running).await?.iter().filter(is_due).cloned().collect();
    site.stamp(&mut objects, running, &running.config()?, Variant::Primary);
    let hooks = apply::survey(site, objects, Role::Hook).await?;
    for Item { object, .. } in &hooks {
        let entry = Entry { api_version: object.api_version().into(), uid: None, role: Role::Hook };
        site.inventory.objects.insert(object.key(), entry);
    }
    site.save().await.map(|()| hooks)
}

/// `None` if it needed no restoring.
async fn restore(site: &Site<'_>, key: &Key, before: &Before) -> Result<Option<Written>> {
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
                return Ok(Some(Written { kind, live }));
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
                // It was created anew because it could not be changed, and cannot be changed back.
                Err(error) if Refusal::code(&error) == Some(422) && now["uid"] != then["uid"] => {}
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
            overlay(
                object.entry(name).or_insert_with(|| serde_json::json!({})),
                value,
                below,
                &ours,
            );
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
    site.cluster
        .merge(kind, live, &serde_json::json!({"metadata": {"managedFields": owners}}))
        .await
}

/// Namespaces and CRDs go last, and only if that takes nothing of anyone else's with them.
async fn remove_added(site: &mut Site<'_>, added: Vec<Key>) -> Result<()> {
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
            metadata["deletionTimestamp"].is_null()
                && items(&metadata["ownerReferences"]).is_empty()
                && !is_furniture
        };
        if let Some(tenant) = site.cluster.list(&kind, namespace, "").await?.iter().find(stays) {
            return Ok(Some(Key::of(tenant)));
        }
    }
    Ok(None)
}
