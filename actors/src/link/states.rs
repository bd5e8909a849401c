//! Each application's sync state and live state, as the daemon's own API gives them. Only what has
//! changed is sent, and only as it is now.

use std::collections::{HashMap, HashSet};

use penstock_control_plane::api::{self, live_state_snapshot};
use penstock_control_plane::{Call, Failure};
use penstock_engine::{Application, ApplicationId, Assignment, Condition, State, Verdict};
use penstock_protocol::model::resource_state::HealthStatus;
use penstock_protocol::model::{self, ApplicationSyncStatus, application_live_state};

use super::calling::Caller;
use super::providers;
use crate::life::blocking;
use crate::planner::placement::Placement;
use crate::plugins::wire;
use crate::{Resource, Services, now, standing};

/// After this many applications' news, the log's turn comes again.
const BURST_MAX: usize = 8;

/// What tells one state from the next: a status, its reason or its form, and the digests of the
/// details by plugin.
type Gist<T> = (T, String, Vec<(String, String)>);

#[derive(Default)]
pub(super) struct States {
    /// By the control plane's id.
    sync: HashMap<String, Gist<Verdict>>,
    live: HashMap<String, Gist<Condition>>,
    /// There is more to send, after the application that `resume_after` names.
    pub(super) is_cut_short: bool,
    resume_after: Option<ApplicationId>,
    /// A report of this round through the applications is to be made again in the next.
    has_failed: bool,
}

impl States {
    pub(super) async fn update(&mut self, caller: &Caller, state: &State) -> Result<(), Failure> {
        let (done, mut sent) = (self.resume_after.take(), 0);
        // One that comes back may have had another piped's reports meanwhile.
        if done.is_none() {
            let ours: HashSet<_> = state.link.current().map(|(_, it)| &it.assignment.id).collect();
            self.sync.retain(|id, _| ours.contains(id));
            self.live.retain(|id, _| ours.contains(id));
            self.has_failed = false;
        }
        let rest: Vec<_> = state.link.current().filter(|(id, _)| Some(*id) > done).collect();
        for (id, assigned) in rest {
            // The board's checks are of the present, so they go with the present state.
            let application = caller.services.journal.application(id).filter(|it| !it.is_removed());
            let (assignment, application) = (&*assigned.assignment, application.as_deref());
            let sync = self.update_sync(caller, assignment, application).await?;
            let live = self.update_live(caller, assignment, application).await?;
            sent += usize::from(sync || live);
            if sent >= BURST_MAX {
                (self.is_cut_short, self.resume_after) = (true, Some(id));
                return Ok(());
            }
        }
        // What failed may have changed back, or be another piped's by now.
        if !self.has_failed {
            let mut ledger = caller.link.ledger.lock();
            ledger.forget(api::ReportApplicationSyncState::METHOD);
            ledger.forget(api::ReportApplicationLiveState::METHOD);
        }
        Ok(())
    }

    async fn update_sync(
        &mut self,
        caller: &Caller,
        assignment: &Assignment,
        application: Option<&Application>,
    ) -> Result<bool, Failure> {
        let services = &caller.services;
        let Some(gist) = sync_gist(services, assignment, application) else { return Ok(false) };
        // Why it is unknown may hold an age, which would be news every time.
        let is_same =
            |old: &Gist<_>| *old == gist || (old.0, gist.0) == (Verdict::Unknown, Verdict::Unknown);
        if self.sync.get(&assignment.id).is_some_and(is_same) {
            return Ok(false);
        }
        let status = match gist.0 {
            Verdict::Synced => ApplicationSyncStatus::Synced,
            Verdict::Unknown => ApplicationSyncStatus::Unknown,
            Verdict::OutOfSync => ApplicationSyncStatus::OutOfSync,
            Verdict::InvalidConfig => ApplicationSyncStatus::InvalidConfig,
            Verdict::Deploying => ApplicationSyncStatus::Deploying,
        };
        let diffs = details(services, &gist.2).await.into_iter().flat_map(|(_, bytes)| bytes);
        let diffs = services.diff(&String::from_utf8_lossy(&diffs.collect::<Vec<_>>()));
        let state = Some(model::ApplicationSyncState {
            status: status.into(),
            short_reason: gist.1.clone(),
            reason: if diffs.is_empty() { gist.1.clone() } else { diffs },
            head_deployment_id: application
                .and_then(|it| Some(it.active()?.id.to_string()))
                .unwrap_or_default(),
            timestamp: now().as_seconds(),
        });
        let report =
            api::ReportApplicationSyncState { application_id: assignment.id.clone(), state };
        if caller.offer(&assignment.name, report).await? {
            self.sync.insert(assignment.id.clone(), gist);
        } else {
            self.has_failed = true;
        }
        Ok(true)
    }

    async fn update_live(
        &mut self,
        caller: &Caller,
        assignment: &Assignment,
        application: Option<&Application>,
    ) -> Result<bool, Failure> {
        use live_state_snapshot::{Health, Version};
        let (services, time) = (&caller.services, now());
        // Between a deployment's end and the next check, the last listing is better than none.
        let Some(application) = application.filter(|it| !it.health.is_empty()) else {
            return Ok(false);
        };
        let listings = (application.health.iter())
            .filter_map(|(plugin, it)| Some((plugin.clone(), it.finding.resources.clone()?)));
        let condition = standing::health(&services.board, application, time).status;
        let kind = caller.link.listed.lock().get(&assignment.id).and_then(providers::kind);
        let form = kind.map_or("", |kind| kind.as_str_name()).to_owned();
        let gist = (condition, form, listings.collect());
        if self.live.get(&assignment.id) == Some(&gist) {
            return Ok(false);
        }
        let (health, overall) = match condition {
            Condition::Healthy => (Health::Healthy, application_live_state::Status::Healthy),
            Condition::Unknown => (Health::Unknown, application_live_state::Status::Unknown),
            Condition::Unhealthy => (Health::Unhealthy, application_live_state::Status::Other),
        };
        let resources = details(services, &gist.2).await.into_iter().flat_map(|(plugin, bytes)| {
            let listed: Vec<Resource> = serde_json::from_slice(&bytes).unwrap_or_default();
            let since = application.health[&plugin].since.as_seconds();
            listed.into_iter().map(move |it| resource(it, plugin.clone(), since))
        });
        let live = model::ApplicationLiveState {
            resources: resources.collect(),
            health_status: overall.into(),
        };
        let mut snapshot = api::LiveStateSnapshot {
            application_id: assignment.id.clone(),
            piped_id: services.piped().piped_id.clone(),
            project_id: services.piped().project_id.clone(),
            health_status: health.into(),
            version: Some(Version { timestamp: time.as_seconds() }),
            application_live_state: Some(live),
            ..Default::default()
        };
        kind.inspect(|kind| providers::restate(&mut snapshot, *kind));
        let snapshot = Some(snapshot);
        if caller.offer(&assignment.name, api::ReportApplicationLiveState { snapshot }).await? {
            self.live.insert(assignment.id.clone(), gist);
        } else {
            self.has_failed = true;
        }
        Ok(true)
    }
}

/// `None` while its repository has yet to be read.
fn sync_gist(
    services: &Services,
    assignment: &Assignment,
    application: Option<&Application>,
) -> Option<Gist<Verdict>> {
    let Some(application) = application else {
        let repository = &assignment.location.repository;
        let problem = services.repositories.get(repository).err();
        let problem = problem.map(|_| format!("repository {repository} is not in the Piped file"));
        return Some((Verdict::InvalidConfig, problem?, Vec::new()));
    };
    let found = standing::sync(&services.board, application, now());
    // PipeCD has no word for being behind, and measures against the head.
    if found.status == Verdict::Synced && application.is_behind() {
        return Some((Verdict::OutOfSync, penstock_engine::why(application, now()), Vec::new()));
    }
    if found.status == Verdict::Synced
        && let Some(reason) = other_targets(services, assignment, application)
    {
        return Some((Verdict::OutOfSync, reason, Vec::new()));
    }
    let drifts = application.drift.iter().filter(|_| found.status == Verdict::OutOfSync);
    let diffs = drifts.filter_map(|(plugin, it)| Some((plugin.clone(), it.finding.diff.clone()?)));
    let reason = if found.status == Verdict::Deploying { String::new() } else { found.reason };
    Some((found.status, reason, diffs.collect()))
}

/// Drift is looked for where it was deployed, which says nothing of targets that it was given since.
fn other_targets(
    services: &Services,
    assignment: &Assignment,
    application: &Application,
) -> Option<String> {
    let (placement, plugins) =
        (Placement::new(assignment.targets.clone()), services.plugins.current());
    let mut deployed = application.deployed.iter().flat_map(|it| &it.plan.targets);
    deployed.find_map(|(plugin, was)| {
        let (now, was) =
            (placement.moved(plugins.get(plugin).ok()?, was)?.join(", "), was.join(", "));
        Some(format!("it was last deployed to {was}, and its targets are now {now}; sync it"))
    })
}

/// One that cannot be read is left out: the status still holds.
async fn details(services: &Services, digests: &[(String, String)]) -> Vec<(String, Vec<u8>)> {
    let (blobs, digests) = (services.blobs.clone(), digests.to_vec());
    let read = move |(plugin, digest): (String, String)| Some((plugin, blobs.get(&digest).ok()??));
    blocking(move || digests.into_iter().filter_map(read).collect()).await
}

/// A listing keeps no times, so both are when it was found to be as it is.
fn resource(found: Resource, plugin_name: String, since: i64) -> model::ResourceState {
    let health = match found.health {
        Condition::Healthy => HealthStatus::Healthy,
        Condition::Unknown => HealthStatus::Unknown,
        Condition::Unhealthy => HealthStatus::Unhealthy,
    };
    model::ResourceState {
        id: wire::filled(&found.id),
        parent_ids: found.parent_ids,
        name: wire::filled(&found.name),
        resource_type: found.resource_type,
        resource_metadata: found.metadata,
        health_status: health.into(),
        health_description: found.health_description,
        deploy_target: found.deploy_target,
        plugin_name,
        created_at: since,
        updated_at: since,
    }
}
