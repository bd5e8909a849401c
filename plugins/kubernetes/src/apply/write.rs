//! Writes one object.

use std::time::Duration;

use anyhow::Context;
use penstock_sdk::Result;
use serde_json::{Value, json};

use super::item::{Item, Verb};
use super::replicas;
use crate::adoption;
use crate::cluster::{Kind, Mode, Refusal};
use crate::drift;
use crate::object::Key;
use crate::site::Site;
use crate::wait::Written;

/// How often a write starts over because someone changed the object since it was read.
pub(crate) const CONFLICTS_MAX: usize = 20;

const GONE_PAUSE_MAX: Duration = Duration::from_secs(2);

pub(crate) async fn write(site: &Site<'_>, item: &Item) -> Result<Written> {
    let mut conflicts = 0;
    let live = loop {
        site.stage.cancellation().check()?;
        match attempt(site, item, conflicts > 0 || item.autoscaled).await {
            Err(error) if Refusal::code(&error) == Some(409) && conflicts < CONFLICTS_MAX => {
                conflicts += 1
            }
            result => break result.with_context(|| format!("cannot apply {}", item.object))?,
        }
    };
    let is_new = item.lasting().is_none();
    let done = if is_new { "Created" } else { "Applied" };
    site.say(format!("{done} {}", item.object.key())).await;
    Ok(Written { kind: item.kind.clone(), live, is_new })
}

async fn attempt(site: &Site<'_>, item: &Item, reread: bool) -> Result<Value> {
    let (cluster, kind, object) = (&site.cluster, &item.kind, &item.object);
    let mut live = match reread {
        true => cluster.get(kind, object.namespace(), object.name()).await?,
        false => item.live.clone(),
    };
    if let Some(old) = live.take_if(|live| item.supersedes(live)) {
        remove_and_wait(site, kind, &old).await?;
    }
    if let Some(live) = live.as_mut().filter(|_| item.verb == Verb::Apply)
        && let Some(owners) = adoption::take_over(live)
    {
        *live = reassign(site, kind, live, owners).await?;
    }
    let result = send(site, item, item.verb, live.as_ref(), Mode::Real).await;
    if let (Err(refusal), Some(live), Verb::Apply) = (&result, &live, item.verb)
        && let Some(owners) = drift::reclaim(object, live, refusal)
    {
        let live = reassign(site, kind, live, owners).await?;
        return send(site, item, item.verb, Some(&live), Mode::Real).await;
    }
    result
}

async fn reassign(site: &Site<'_>, kind: &Kind, live: &Value, owners: Value) -> Result<Value> {
    let version = &live["metadata"]["resourceVersion"];
    let patch = json!({"metadata": {"managedFields": owners, "resourceVersion": version}});
    site.cluster.merge(kind, live, &patch).await
}

pub(super) async fn send(
    site: &Site<'_>,
    item: &Item,
    verb: Verb,
    live: Option<&Value>,
    mode: Mode,
) -> Result<Value> {
    let mut object = item.object.clone();
    if let Some(live) = live.filter(|_| item.autoscaled) {
        replicas::leave_alone(&mut object, live, verb == Verb::Replace);
        // The size that was read may be stale by the time that it is written.
        if mode == Mode::Real && object.json["spec"].get("replicas").is_some() {
            object
                .set(&["metadata", "resourceVersion"], live["metadata"]["resourceVersion"].clone());
        }
    }
    match (verb, live) {
        (Verb::Replace, Some(live)) => {
            object
                .set(&["metadata", "resourceVersion"], live["metadata"]["resourceVersion"].clone());
            site.cluster.replace(&item.kind, &object.json, mode).await
        }
        (Verb::Replace, None) => site.cluster.create(&item.kind, &object.json, mode).await,
        (Verb::Apply | Verb::Recreate, _) => {
            site.cluster.apply(&item.kind, &object.json, mode).await
        }
    }
}

/// Frees the name of `old`. A write to an object that is being deleted would go with it.
pub(crate) async fn remove_and_wait(site: &Site<'_>, kind: &Kind, old: &Value) -> Result<()> {
    let key = Key::of(old);
    if old["metadata"]["deletionTimestamp"].is_null() {
        site.cluster.delete(kind, old).await?;
    }
    site.say(format!("Waiting for the old {key} to go")).await;
    let mut pause = Duration::from_millis(50);
    site.unless_cancelled(async {
        while let Some(live) = site.cluster.get(kind, &key.namespace, &key.name).await?
            && live["metadata"]["uid"] == old["metadata"]["uid"]
        {
            tokio::time::sleep(pause).await;
            pause = GONE_PAUSE_MAX.min(pause * 2);
        }
        Ok(())
    })
    .await
}
