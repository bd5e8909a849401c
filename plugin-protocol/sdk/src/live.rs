//! What a plugin reports about a deployed application.

use std::time::{SystemTime, UNIX_EPOCH};

use penstock_protocol::model::application_live_state::Status;
use penstock_protocol::model::resource_state::HealthStatus;
use penstock_protocol::model::{self, ApplicationSyncStatus};

/// What an application has running.
#[derive(Debug, Clone)]
#[must_use]
pub struct LiveReport {
    resources: Vec<Resource>,
    pub(crate) sync_state: Option<SyncState>,
}

impl LiveReport {
    /// A report of these resources. The application is healthy when all of them are.
    pub fn new(resources: impl IntoIterator<Item = Resource>) -> Self {
        Self { resources: resources.into_iter().collect(), sync_state: None }
    }

    /// Reports drift too, for a plugin that learns of it while listing and so has no
    /// [`Drift`](crate::Drift).
    pub fn sync_state(mut self, state: SyncState) -> Self {
        self.sync_state = Some(state);
        self
    }

    pub(crate) fn into_message(self, plugin_name: &str) -> model::ApplicationLiveState {
        let any = |health| self.resources.iter().any(|r| r.0.health_status() == health);
        let health = if any(HealthStatus::Unknown) {
            Status::Unknown
        } else if any(HealthStatus::Unhealthy) {
            Status::Other
        } else {
            Status::Healthy
        };
        let resources = self.resources.into_iter().map(|Resource(resource)| model::ResourceState {
            plugin_name: plugin_name.to_owned(),
            ..resource
        });
        model::ApplicationLiveState { resources: resources.collect(), health_status: health.into() }
    }
}

/// One thing that is running, such as a pod or a release.
#[derive(Debug, Clone)]
#[must_use]
pub struct Resource(model::ResourceState);

/// Whether a [`Resource`] works.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Health {
    /// There is no telling.
    Unknown,
    /// It does.
    Healthy,
    /// It does not.
    Unhealthy,
}

impl Resource {
    /// A resource of unknown health. `id` is unique across the application's targets.
    pub fn new(id: impl Into<String>, name: impl Into<String>) -> Self {
        let (id, name) = (id.into(), name.into());
        // Not the present time, which would make every report differ from the last.
        Self(model::ResourceState { id, name, ..Default::default() }).created_at(UNIX_EPOCH)
    }

    /// Says what sort of thing it is.
    pub fn kind(mut self, kind: impl Into<String>) -> Self {
        self.0.resource_type = kind.into();
        self
    }

    /// Names the deploy target that it is on.
    pub fn target(mut self, name: impl Into<String>) -> Self {
        self.0.deploy_target = name.into();
        self
    }

    /// Adds the id of a resource that owns it.
    pub fn parent(mut self, id: impl Into<String>) -> Self {
        self.0.parent_ids.push(id.into());
        self
    }

    /// Adds a detail to show.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.resource_metadata.insert(key.into(), value.into());
        self
    }

    /// Says whether it works, and how that is known.
    pub fn health(mut self, health: Health, description: impl Into<String>) -> Self {
        self.0.set_health_status(match health {
            Health::Unknown => HealthStatus::Unknown,
            Health::Healthy => HealthStatus::Healthy,
            Health::Unhealthy => HealthStatus::Unhealthy,
        });
        self.0.health_description = description.into();
        self
    }

    /// Says when it came to be.
    pub fn created_at(mut self, time: SystemTime) -> Self {
        self.0.created_at = crate::unix_seconds(time);
        self.0.updated_at = self.0.created_at;
        self
    }
}

/// Whether what is running matches a commit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SyncState {
    status: ApplicationSyncStatus,
    summary: String,
    details: String,
}

impl SyncState {
    /// It matches.
    pub fn synced() -> Self {
        Self { status: ApplicationSyncStatus::Synced, ..Self::unknown("") }
    }

    /// It has drifted. `summary` is one line, and `details` the difference in full.
    pub fn out_of_sync(summary: impl Into<String>, details: impl Into<String>) -> Self {
        let (summary, details) = (summary.into(), details.into());
        Self { status: ApplicationSyncStatus::OutOfSync, summary, details }
    }

    pub(crate) fn unknown(summary: impl Into<String>) -> Self {
        let summary = summary.into();
        Self { status: ApplicationSyncStatus::Unknown, summary, details: String::new() }
    }

    pub(crate) fn into_message(self) -> model::ApplicationSyncState {
        model::ApplicationSyncState {
            status: self.status.into(),
            short_reason: self.summary,
            reason: self.details,
            head_deployment_id: String::new(),
            timestamp: crate::unix_seconds(SystemTime::now()),
        }
    }
}
