//! Drift is what a sync would put back: a field of a manifest that is otherwise in the cluster, or
//! an object that is missing.
//!
//! The watches' copies are compared first, which costs no call. They may lag, and the server may
//! have reworded what it was sent, so a suspect is read afresh and tried in a dry run.

mod allowances;
mod compare;
mod ignore;
mod path;
mod quantity;
mod reclaim;
mod show;
#[cfg(test)]
mod tests;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, bail};
use futures_util::future::join_all;
use penstock_sdk::{Application, Result, SyncState, Target};
use serde_json::Value;
use tokio::sync::Semaphore;

pub(crate) use self::allowances::{is_mark, keep_what_is_left_alone};
pub(crate) use self::compare::{Difference, differences};
use self::ignore::{IGNORE_OBJECT, Ignored};
pub(crate) use self::reclaim::reclaim;
pub(crate) use self::show::change;
use crate::cluster::{CALLS_MAX, Cluster, Kind, Mode, Refusal};
use crate::config::Configured;
use crate::live::{Expected, Look, Placed, Purpose, Watcher, targets};
use crate::object::Object;

const HEADLINES_MAX: usize = 3;
/// Of one object.
const FIELDS_MAX: usize = 100;
/// A value that is longer is left to the details.
const HEADLINE_VALUE_BYTES_MAX: usize = 80;

struct Finding {
    headline: String,
    details: String,
}

pub(crate) async fn detect<P: Configured>(
    watcher: &Watcher,
    application: &Application<P>,
) -> Result<SyncState> {
    let ignored = Ignored::parse(&application.source().ignored_fields()?)?;
    let targets = targets(application)?;
    let each = targets.iter().map(|target| findings(watcher, application, target, &ignored));
    let (mut headlines, mut details, mut unknown) = (Vec::new(), String::new(), Vec::new());
    for (target, found) in targets.iter().zip(join_all(each).await) {
        let name = target.name();
        let place = if targets.len() > 1 { format!("{name}: ") } else { String::new() };
        match found {
            Ok(found) if found.is_empty() => {}
            Ok(found) => {
                details += &format!("--- Git\n+++ {name}\n");
                details.extend(found.iter().map(|one| one.details.as_str()));
                headlines.extend(found.iter().map(|one| format!("{place}{}", one.headline)));
            }
            Err(error) => unknown.push(format!("{name}: {error:#}")),
        }
    }
    if let more @ 1.. = headlines.len().saturating_sub(HEADLINES_MAX) {
        headlines.splice(HEADLINES_MAX.., [format!("and {more} more")]);
    }
    match (unknown.is_empty(), headlines.is_empty()) {
        (true, true) => Ok(SyncState::synced()),
        (true, false) => Ok(SyncState::out_of_sync(headlines.join("; "), details)),
        // A repair would fail, so it is not called for. What is known is still said.
        (false, _) => bail!([unknown, headlines].concat().join("; ")),
    }
}

async fn findings<P: Configured>(
    watcher: &Watcher,
    application: &Application<P>,
    target: &Target<P>,
    ignored: &Ignored,
) -> Result<Vec<Finding>> {
    let look = watcher.look(application, target, Purpose::Drift);
    look.while_up(async {
        let cluster = look.cluster().await?;
        let expected = Expected::of(application, target, &cluster).await?;
        let calls = Semaphore::new(CALLS_MAX);
        let check = Check { look: &look, cluster: &cluster, expected: &expected, ignored, calls };
        let watched = expected.watched(&target.config().app_state_informer)?;
        // All run to their end, so that one failure does not take the others' watches with it.
        let found = join_all(watched.into_iter().map(|placed| check.object(placed))).await;
        found.into_iter().filter_map(Result::transpose).collect()
    })
    .await
}

struct Check<'a> {
    look: &'a Look,
    cluster: &'a Cluster,
    expected: &'a Expected,
    ignored: &'a Ignored,
    calls: Semaphore,
}

impl Check<'_> {
    async fn object(&self, placed: &Placed) -> Result<Option<Finding>> {
        let object = &placed.object;
        if object.annotation(IGNORE_OBJECT) == Some("true") {
            return Ok(None);
        }
        let Some(kind) = &placed.kind else { return Ok(Some(missing(object))) };
        let seen = self.look.get(kind, object.namespace(), object.name()).await?;
        match &seen {
            None if placed.may_be_gone() => return Ok(None),
            None => {}
            Some(seen) => {
                let suspects = self.suspects(placed, object, &seen.body());
                if suspects.is_empty() || seen.cleared.load(Relaxed) == fingerprint(&suspects) {
                    return Ok(None);
                }
            }
        }

        let _turn = self.calls.acquire().await?;
        let live = self.cluster.get(kind, object.namespace(), object.name()).await?;
        let Some(live) = live else { return Ok((!placed.may_be_gone()).then(|| missing(object))) };
        let mut wanted = object.clone();
        keep_what_is_left_alone(&mut wanted, &live, self.expected, self.cluster).await?;
        let suspects = self.suspects(placed, &wanted, &live);
        if suspects.is_empty() {
            return Ok(None);
        }
        let suspicion = fingerprint(&suspects);
        let (drift, refusal) = self.confirm(kind, &wanted, &live, suspects).await?;
        if let Some(seen) = seen.filter(|_| drift.is_empty()) {
            seen.cleared.store(suspicion, Relaxed);
        }
        Ok(changed(object, &live, &drift, refusal))
    }

    fn suspects(&self, placed: &Placed, wanted: &Object, live: &Value) -> Vec<Difference> {
        if live["metadata"]["annotations"][IGNORE_OBJECT] == "true" {
            return Vec::new();
        }
        let mut found = differences(&wanted.json, live, live);
        found.retain(|one| {
            !self.ignored.hides(wanted, &one.path)
                && !allowances::allow(one, placed, live, self.expected)
        });
        found
    }

    /// Keeps what an apply would change. With no dry run to go by, keeps what is beyond doubt, and
    /// gives the server's objection if it had one.
    async fn confirm(
        &self,
        kind: &Kind,
        wanted: &Object,
        live: &Value,
        mut suspects: Vec<Difference>,
    ) -> Result<(Vec<Difference>, Option<String>)> {
        let error = match self.cluster.apply(kind, &wanted.json, Mode::DryRun).await {
            Ok(applied) => {
                suspects.retain(|one| one.path.find(&applied) != one.path.find(live));
                return Ok((suspects, None));
            }
            Err(error) => error,
        };
        suspects.retain(|one| !one.doubtful);
        match Refusal::code(&error) {
            // Credentials that only read are enough to observe with.
            Some(403) => Ok((suspects, None)),
            Some(_) if reclaim(wanted, live, &error).is_some() => Ok((suspects, None)),
            Some(_) => Ok((suspects, Some(format!("{error:#}")))),
            None => Err(error).with_context(|| format!("cannot check {}", wanted.key())),
        }
    }
}

fn fingerprint(suspects: &[Difference]) -> u64 {
    let mut hasher = DefaultHasher::new();
    suspects.hash(&mut hasher);
    hasher.finish()
}

fn missing(object: &Object) -> Finding {
    let headline = format!("{} is missing", object.key());
    Finding { details: format!("@@ {object} @@\n- the whole object: it is missing\n"), headline }
}

fn changed(
    object: &Object,
    live: &Value,
    drift: &[Difference],
    refusal: Option<String>,
) -> Option<Finding> {
    let (key, first) = (object.key(), drift.first()?);
    let by = |one: &Difference| match (one.path.managers(live).join(", "), &one.found) {
        // Whoever removes a field leaves no record, unless it was part of one that they now own.
        (managers, None) if managers.is_empty() => {
            "removed, the cluster does not say by whom".into()
        }
        (managers, Some(_)) if managers.is_empty() => "the cluster does not say who set it".into(),
        (managers, _) => format!("changed by {}", managers.replace(char::is_control, "?")),
    };
    let [wanted, found] =
        [&first.wanted, &first.found].map(|value| show::value(&key, &first.path, value.as_ref()));
    let values = match wanted.len().max(found.len()) > HEADLINE_VALUE_BYTES_MAX || wanted == found {
        true => "differs".to_owned(),
        false => format!("is {found} instead of {wanted}"),
    };
    let mut headline = format!("{key}: {} {values} ({})", first.path, by(first));
    if let more @ 1.. = drift.len() - 1 {
        headline += &format!(" and {more} more");
    }
    let mut details = format!("@@ {object} @@\n");
    for one in drift.iter().take(FIELDS_MAX) {
        let note = format!("  # {}", by(one));
        details += &change(&key, &one.path, [one.wanted.as_ref(), one.found.as_ref()], ["", &note]);
    }
    if let more @ 1.. = drift.len().saturating_sub(FIELDS_MAX) {
        details += &format!("  and {more} more fields\n");
    }
    details.extend(refusal.map(|why| format!("  a dry run of the repair was refused: {why}\n")));
    Some(Finding { headline, details })
}
