//! Puts back each object that the deployment touched, as it was, and removes those that it added.
//!
//! It works from the [`Undo`] record rather than from Git, so it needs no running commit, no chart
//! repository, and no knowledge of the options that the last deployment had.

mod added;
mod restore;

use anyhow::Context;
use penstock_sdk::Result;

use crate::apply::{self, Item, rank};
use crate::config::Variant;
use crate::hooks::{self, Hook, Moment, Occasion};
use crate::inventory::{Entry, Role};
use crate::object::Object;
use crate::site::{Site, concurrently, fail_on};
use crate::undo::Undo;
use crate::wait;
use added::remove_added;
use restore::restore;

/// Does all that it can, and only then reports what it could not.
pub(crate) async fn roll_back(
    site: &mut Site<'_>,
    undo: &Undo,
    wait_for_healthy: bool,
) -> Result<()> {
    let mut problems = Vec::new();
    let mut note = |outcome: Result<()>| {
        outcome.inspect_err(|error| problems.push(format!("{error:#}"))).is_ok()
    };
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
    let (mut restored, mut is_back) = (Vec::new(), true);
    for wave in changed.chunk_by(|a, b| rank(a.0) == rank(b.0)).collect::<Vec<_>>() {
        let shared = &*site;
        let work =
            wave.iter().map(|&(key, before)| async move { Ok(restore(shared, key, before).await) });
        let outcomes = concurrently(work.collect()).await?;
        let from = restored.len();
        for (&(key, before), outcome) in wave.iter().zip(outcomes) {
            is_back &= note(outcome.map(|written| {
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
        is_back &=
            note(wait::until_healthy(site, &restored).await.context("restored, but not healthy"));
    }
    if is_back {
        note(remove_added(site, added.into_iter().map(|(key, _)| key.clone()).collect()).await);
    } else if !added.is_empty() {
        site.say("Keeping what the deployment added, since it may be all that is serving").await;
    }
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
