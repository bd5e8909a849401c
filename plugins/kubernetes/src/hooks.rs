//! Hooks: objects that are created, and awaited, before or after the rest. Helm's annotations and
//! Argo CD's are understood, wherever the manifests came from.

use anyhow::{Context, bail};
use penstock_sdk::Result;

use crate::apply::{self, Item};
use crate::object::Object;
use crate::site::Site;
use crate::undo::Undo;
use crate::wait;

const PHASES: [&str; 2] = ["helm.sh/hook", "argocd.argoproj.io/hook"];
const WEIGHTS: [&str; 2] = ["helm.sh/hook-weight", "argocd.argoproj.io/sync-wave"];
const POLICIES: [&str; 2] = ["helm.sh/hook-delete-policy", "argocd.argoproj.io/hook-delete-policy"];

/// Phases in which the object is applied with the rest.
const ORDINARY: [&str; 2] = ["Sync", "crd-install"];
/// Phases that no deployment has.
const NEVER: [&str; 9] = [
    "test",
    "test-success",
    "test-failure",
    "pre-delete",
    "post-delete",
    "Skip",
    "SyncFail",
    "PreDelete",
    "PostDelete",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    Install,
    Upgrade,
    Rollback,
    /// Meeting for the first time what runs already, just as Git has it.
    Adoption,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Moment {
    Before(Occasion),
    After(Occasion),
}

pub(crate) struct Hook {
    moments: Vec<Moment>,
    weight: i64,
    delete_on_success: bool,
    delete_on_failure: bool,
}

impl Hook {
    pub(crate) fn of(object: &Object) -> Result<Option<Self>> {
        use Moment::{After, Before};
        use Occasion::{Install, Rollback, Upgrade};
        let mut moments = Vec::new();
        for phase in words(object, PHASES) {
            moments.extend_from_slice(match phase {
                "pre-install" => &[Before(Install)],
                "pre-upgrade" => &[Before(Upgrade)],
                "pre-rollback" => &[Before(Rollback)],
                "post-install" => &[After(Install)],
                "post-upgrade" => &[After(Upgrade)],
                "post-rollback" => &[After(Rollback)],
                "PreSync" => &[Before(Install), Before(Upgrade)],
                "PostSync" => &[After(Install), After(Upgrade)],
                _ if ORDINARY.contains(&phase) || NEVER.contains(&phase) => &[],
                _ => bail!("{object}: there is no hook {phase:?}; try pre-install or post-upgrade"),
            });
        }
        let policies = words(object, POLICIES);
        let has = |names: [&str; 2]| names.iter().any(|name| policies.contains(name));
        Ok((!moments.is_empty()).then(|| Self {
            moments,
            weight: words(object, WEIGHTS).first().and_then(|it| it.parse().ok()).unwrap_or(0),
            delete_on_success: has(["hook-succeeded", "HookSucceeded"]),
            delete_on_failure: has(["hook-failed", "HookFailed"]),
        }))
    }

    pub(crate) fn runs_on(&self, occasion: Occasion) -> bool {
        [Moment::Before(occasion), Moment::After(occasion)]
            .iter()
            .any(|it| self.moments.contains(it))
    }
}

pub(crate) fn never_runs(object: &Object) -> bool {
    let phases = words(object, PHASES);
    !phases.is_empty() && phases.iter().all(|phase| NEVER.contains(phase))
}

/// Whether it is applied with the rest, but anew in each deployment.
pub(crate) fn is_one_off(object: &Object) -> bool {
    object.name().is_empty() || words(object, PHASES).contains(&"Sync")
}

/// Whether it is applied with the rest and meant to stay.
pub(crate) fn is_lasting(object: &Object) -> bool {
    !is_one_off(object) && !never_runs(object) && matches!(Hook::of(object), Ok(None))
}

fn words<'a>(object: &'a Object, annotations: [&str; 2]) -> Vec<&'a str> {
    let list = annotations.iter().find_map(|key| object.annotation(key)).unwrap_or_default();
    list.split(',').map(str::trim).filter(|word| !word.is_empty()).collect()
}

/// Decided once for a deployment: a second attempt would take its own work for an earlier release.
pub(crate) async fn occasion(
    site: &Site<'_>,
    items: &[Item],
    changes_something: bool,
) -> Result<Occasion> {
    if items.iter().all(|item| item.hook.is_none()) {
        return Ok(Occasion::Upgrade);
    }
    // What an earlier stage of this deployment added is no sign of an earlier release.
    let undo = Undo::of_deployment(site.stage, site.target.name()).await?.unwrap_or_default();
    let is_added =
        |item: &Item| undo.before.get(&item.object.key()).is_some_and(|it| it.object.is_none());
    let existed = |item: &Item| {
        item.live.is_some() && item.hook.is_none() && !item.is_foundation() && !is_added(item)
    };
    let noted = site.recall("occasion").await?;
    let name = noted.as_deref().unwrap_or(match items.iter().any(existed) {
        false if site.stage.running_source().is_none() || site.inventory.objects.is_empty() => {
            "install"
        }
        true if site.stage.running_source().is_none() && !changes_something => "adoption",
        _ => "upgrade",
    });
    site.note("occasion", name).await?;
    Ok(match name {
        "install" => Occasion::Install,
        "adoption" => Occasion::Adoption,
        _ => Occasion::Upgrade,
    })
}

/// Runs those of `items` that belong to `moment`, one at a time, and each once however often the
/// stage is attempted.
pub(crate) async fn run(site: &mut Site<'_>, items: &[&Item], moment: Moment) -> Result<()> {
    let hooks = items.iter().filter_map(|&item| Some((item, item.hook.as_ref()?)));
    let mut due: Vec<_> = hooks.filter(|(_, hook)| hook.moments.contains(&moment)).collect();
    due.sort_by_key(|(item, hook)| {
        (hook.weight, apply::rank(&item.object.key()), item.object.key().name)
    });
    let when = if matches!(moment, Moment::Before(_)) { "before" } else { "after" };
    for (item, hook) in &due {
        let key = item.object.key();
        let run = format!("{}/{when}", site.stage.key());
        let record = format!("hook/{run}/{key}");
        if site.recall(&record).await?.is_some() {
            continue;
        }
        site.say(format!("Running the hook {key}")).await;
        let written = [apply::write(site, &item.for_run(site, &run).await?).await?];
        apply::record_uids(site, &written).await?;
        let outcome = wait::until_healthy(site, &written).await;
        if outcome.is_err() && hook.delete_on_failure {
            site.stage.cancellation().check()?;
            crate::removal::remove(site, vec![key]).await?;
        }
        outcome.context("a hook failed")?;
        site.note(&record, "done").await?;
    }
    // Only now, since a later hook may need an earlier one, as a Job does its ServiceAccount.
    let spent = due.iter().filter(|(item, hook)| hook.delete_on_success && !item.is_foundation());
    let spent = spent.map(|(item, _)| item.object.key()).collect();
    crate::removal::remove(site, spent).await
}
