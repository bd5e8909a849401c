//! The dry run. It reports only what the real write would be refused for too.

use std::collections::BTreeSet;

use penstock_sdk::Result;
use serde_json::Value;

use super::item::{Item, Verb, defines};
use super::write::send;
use crate::adoption;
use crate::cluster::{Mode, Refusal};
use crate::drift;
use crate::inventory::Role;
use crate::object::Key;
use crate::site::{Site, concurrently, fail_on};

pub(super) struct Trial {
    /// Those of which the server cannot tell until their Namespace or CRD is in place.
    pub(super) untried: BTreeSet<Key>,
    /// Whether anything but metadata and hooks would change.
    pub(super) changes_something: bool,
}

enum Verdict {
    Unchanged,
    Changed,
    Unknown,
    Refused(String),
}

/// `namespaces` are about to be created, beside those among `items`.
pub(super) async fn before_any_change(
    site: &Site<'_>,
    items: &[Item],
    namespaces: &[String],
) -> Result<Trial> {
    let new = items.iter().filter(|item| item.live.is_none());
    let coming: Vec<_> =
        new.map(|item| item.object.name()).chain(namespaces.iter().map(String::as_str)).collect();
    let verdicts =
        concurrently(items.iter().map(|item| judge(site, item, &coming)).collect()).await?;
    let judged = items.iter().zip(&verdicts);
    let new_definitions: Vec<_> = (judged.clone())
        .filter(|(item, verdict)| item.is_definition() && !matches!(verdict, Verdict::Unchanged))
        .collect();
    let mut trial = Trial { untried: BTreeSet::new(), changes_something: false };
    let mut refusals = Vec::new();
    for (item, verdict) in judged {
        trial.changes_something |= item.role != Role::Hook
            && item.hook.is_none()
            && !matches!(verdict, Verdict::Unchanged);
        let is_redefined =
            new_definitions.iter().any(|(new, _)| defines(&new.object, &item.object));
        match verdict {
            _ if is_redefined => _ = trial.untried.insert(item.object.key()),
            Verdict::Unknown => _ = trial.untried.insert(item.object.key()),
            Verdict::Refused(why) => refusals.push(why.clone()),
            Verdict::Unchanged | Verdict::Changed => {}
        }
    }
    fail_on(&refusals).map(|()| trial)
}

/// Tries `untried` again, now that Namespaces and CRDs are in place and `rest` is still to come.
pub(super) async fn on_foundations(
    site: &Site<'_>,
    untried: &[&Item],
    rest: &[&Item],
) -> Result<()> {
    let new = rest.iter().chain(untried).filter(|item| item.live.is_none());
    let coming: Vec<_> = new.map(|item| item.object.name()).collect();
    let verdicts =
        concurrently(untried.iter().map(|item| judge(site, item, &coming)).collect()).await?;
    let refusal = |verdict| if let Verdict::Refused(why) = verdict { Some(why) } else { None };
    fail_on(&verdicts.into_iter().filter_map(refusal).collect::<Vec<_>>())
}

/// `coming` names what does not exist yet, but will by the time that `item` is written.
async fn judge(site: &Site<'_>, item: &Item, coming: &[&str]) -> Result<Verdict> {
    let error = match attempt(site, item).await {
        Ok(result) if item.live.as_ref().is_some_and(|live| is_same(live, &result)) => {
            return Ok(Verdict::Unchanged);
        }
        Ok(_) => return Ok(Verdict::Changed),
        Err(error) => error,
    };
    let Some(code) = Refusal::code(&error) else { return Err(error) };
    let (message, object) = (error.to_string(), &item.object);
    let is_missing = |name: &str| message.contains(&format!("\"{name}\" not found"));
    if code == 404 && is_missing(object.namespace()) && coming.contains(&object.namespace()) {
        return elsewhere(site, item).await;
    }
    // The old object is in the way, or its name, address or quota, and will have gone by then.
    let is_in_the_way = item.live.is_some()
        && item.lasting().is_none()
        && ["already", "exceeded quota"].iter().any(|words| message.contains(words));
    // The controller that gives a new Namespace its ServiceAccount takes a moment.
    let is_early = is_missing("default") || coming.iter().any(|name| is_missing(name));
    let is_early = is_early && !message.starts_with("namespaces ") && matches!(code, 403 | 404);
    Ok(match code {
        409 => Verdict::Changed,
        _ if is_in_the_way => Verdict::Changed,
        _ if is_early => Verdict::Unknown,
        422 if message.contains("immutable") => Verdict::Refused(format!(
            "{object}: {message}; to have it deleted and created anew, annotate it with \
             `pipecd.dev/force-sync-by-replace: enabled`"
        )),
        _ => Verdict::Refused(format!("{object}: {message}")),
    })
}

async fn attempt(site: &Site<'_>, item: &Item) -> Result<Value> {
    let Some(live) = item.lasting() else {
        return match item.live {
            Some(_) => site.cluster.create(&item.kind, &item.object.json, Mode::DryRun).await,
            None => send(site, item, item.verb, None, Mode::DryRun).await,
        };
    };
    let result = send(site, item, item.verb, Some(live), Mode::DryRun).await;
    // Until kubectl's fields are ours, the dry run keeps those that the real apply will remove.
    let is_invalid = result.as_ref().is_err_and(|error| Refusal::code(error) == Some(422));
    // Likewise with what a hand edit has put in the place of ours.
    let is_displaced =
        result.as_ref().is_err_and(|error| drift::reclaim(&item.object, live, error).is_some());
    if is_displaced || (is_invalid && adoption::take_over(live).is_some()) {
        return match send(site, item, Verb::Replace, Some(live), Mode::DryRun).await {
            // Its status has moved on since it was read, which says nothing against the manifest.
            Err(error) if Refusal::code(&error) == Some(409) => Err(error),
            replaced => replaced.or(result),
        };
    }
    result
}

/// Whether a manifest is well formed does not depend on its namespace, so any other will do.
async fn elsewhere(site: &Site<'_>, item: &Item) -> Result<Verdict> {
    let mut stand_in = item.object.clone();
    stand_in.set(&["metadata", "namespace"], site.cluster.default_namespace());
    if site.live(&stand_in).await.is_ok_and(|live| live.is_none())
        && let Err(error) = site.cluster.apply(&item.kind, &stand_in.json, Mode::DryRun).await
        && matches!(Refusal::code(&error), Some(422 | 500))
        && !["webhook", "Policy"].iter().any(|local| error.to_string().contains(local))
    {
        return Ok(Verdict::Refused(format!("{}: {error}", item.object)));
    }
    Ok(Verdict::Unknown)
}

fn is_same(live: &Value, result: &Value) -> bool {
    let fields = [live, result].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
    fields
        .filter(|field| !matches!(field.as_str(), "metadata" | "status"))
        .all(|field| live[field] == result[field])
}
