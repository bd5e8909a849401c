//! An application: what Git says of it, what is deployed, and what is on its way.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    ApplicationId, Condition, Deployment, DeploymentId, Drift, Ending, Event, Health, Observed,
    Pause, Plan, Record, Relations, Revision, Rollback, RolledBack, Span, Timestamp, Trigger,
    Verdict,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Application {
    pub id: ApplicationId,
    pub name: String,
    pub location: Location,
    pub declaration: Declaration,
    /// How many commits have touched it.
    pub changes: u64,
    /// Unfinished deployments, oldest first. Only the first makes progress.
    pub queue: VecDeque<Deployment>,
    /// The last deployment that had its turn and ended.
    pub last: Option<Arc<Deployment>>,
    /// Rises when a deployment ends. A check that began in an earlier epoch saw a different world.
    pub epoch: u64,
    pub deployed: Option<Deployed>,
    /// What would have been deployed last, while the daemon only observes.
    pub observed: Option<Deployed>,
    /// A deployment stopped halfway and was not rolled back, so no commit describes what is live.
    pub unsettled: bool,
    /// By plugin, since the last deployment. Boxed, since a map of one has room for eleven.
    pub health: BTreeMap<String, Box<Observed<Health>>>,
    pub drift: BTreeMap<String, Box<Observed<Drift>>>,
    pub repair_abandoned: bool,
    #[serde(default)]
    pub paused: Option<Pause>,
    #[serde(default)]
    pub rolled_back: Option<RolledBack>,
    /// As its file last had them when it was valid.
    #[serde(default)]
    pub relations: Relations,
    /// When it last ceased to be unhealthy or unknown, if it is part of a chain.
    #[serde(default)]
    pub recovered_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub repository: String,
    /// The application file's path from the repository's root.
    pub file: String,
}

impl Location {
    /// The application's directory; empty at the root.
    pub fn directory(&self) -> &str {
        self.file.rsplit_once('/').map_or("", |(directory, _)| directory)
    }

    pub fn file_name(&self) -> &str {
        self.file.rsplit_once('/').map_or(&self.file, |(_, name)| name)
    }
}

/// What the application's file says at the head.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Declaration {
    Valid(Policy),
    Invalid(String),
    /// It wants a name that another file has, or is on a dependency cycle. Either may come right
    /// without its file changing.
    Clashing(String),
    Removed,
}

/// The part of an application's file that decides when it deploys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    pub labels: BTreeMap<String, String>,
    pub on_commit: bool,
    pub on_command: bool,
    /// The quiet time after a deployment, if drift is to be repaired.
    pub on_out_of_sync: Option<Span>,
}

/// The last deployment that succeeded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deployed {
    pub deployment: DeploymentId,
    pub revision: Revision,
    pub plan: Arc<Plan>,
}

impl Application {
    pub(crate) fn new(id: ApplicationId, name: &str, location: &Location) -> Self {
        Self {
            id,
            name: name.to_owned(),
            location: location.clone(),
            declaration: Declaration::Removed,
            changes: 0,
            queue: VecDeque::new(),
            last: None,
            epoch: 0,
            deployed: None,
            observed: None,
            unsettled: false,
            health: BTreeMap::new(),
            drift: BTreeMap::new(),
            repair_abandoned: false,
            paused: None,
            rolled_back: None,
            relations: Relations::default(),
            recovered_at: None,
        }
    }

    pub fn policy(&self) -> Option<&Policy> {
        match &self.declaration {
            Declaration::Valid(policy) => Some(policy),
            _ => None,
        }
    }

    /// What is wrong with its file.
    pub fn problem(&self) -> Option<&str> {
        match &self.declaration {
            Declaration::Invalid(problem) | Declaration::Clashing(problem) => Some(problem),
            Declaration::Valid(_) | Declaration::Removed => None,
        }
    }

    pub fn is_removed(&self) -> bool {
        self.declaration == Declaration::Removed
    }

    /// The deployment whose turn it is.
    pub fn active(&self) -> Option<&Deployment> {
        self.queue.front()
    }

    /// The deployment whose turn it is, if something keeps it from beginning.
    pub fn held(&self) -> Option<&Deployment> {
        self.active().filter(|next| !next.gates.holds.is_empty())
    }

    /// The deployments that nothing is being done about yet.
    pub(crate) fn waiting(&self) -> impl DoubleEndedIterator<Item = &Deployment> {
        self.queue.iter().skip(usize::from(self.held().is_none()))
    }

    /// What will be deployed if everything in the queue succeeds.
    pub(crate) fn newest(&self) -> Option<&Revision> {
        let queued = self.queue.back().map(|last| &last.revision);
        queued.or(self.deployed.as_ref().map(|deployed| &deployed.revision))
    }

    /// Whether a commit that touched it is not deployed. That is not drift.
    pub fn is_behind(&self) -> bool {
        // The commit that broke its file is one, though nothing can be counted while it is broken.
        let broken = self.problem().is_some();
        self.deployed
            .as_ref()
            .map_or(self.changes > 0, |it| broken || it.revision.change < self.changes)
    }

    /// What live state and drift are measured against.
    pub fn reference(&self) -> Option<&Deployed> {
        self.observed.as_ref().or(self.deployed.as_ref())
    }

    /// Whether what is live should equal the reference, so that a difference is drift.
    pub fn is_at_rest(&self) -> bool {
        let idle = self.queue.is_empty() || self.held().is_some();
        self.reference().is_some() && idle && !self.unsettled
    }

    pub(crate) fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::ApplicationDeclared { location, declaration, .. } => {
                self.location = location.clone();
                self.declaration = declaration.clone();
            }
            Event::ApplicationRemoved { .. } => self.declaration = Declaration::Removed,
            Event::ApplicationTouched { .. } => {
                self.changes += 1;
                self.rolled_back = None;
            }
            Event::DeploymentTriggered { .. } => {
                Deployment::begin(record).into_iter().for_each(|new| self.enqueue(new));
            }
            Event::ApplicationPaused { by, reason } => {
                self.paused =
                    Some(Pause { by: by.clone(), reason: reason.clone(), at: record.time });
            }
            Event::ApplicationResumed { .. } => (self.paused, self.rolled_back) = (None, None),
            Event::RelationsDeclared { relations } => self.relations = relations.clone(),
            Event::HealthChanged { plugin, health } => {
                let before =
                    self.health.insert(plugin.clone(), Observed::new(health, record).into());
                let is_chained = self.relations.on_chain || !self.relations.chain.is_empty();
                if is_chained && before.is_some_and(|it| it.finding.condition != Condition::Healthy)
                {
                    self.recovered_at = Some(record.time);
                }
            }
            Event::DriftChanged { plugin, drift } => {
                self.repair_abandoned &= drift.verdict != Verdict::Synced;
                self.drift.insert(plugin.clone(), Observed::new(drift, record).into());
            }
            Event::RepairAbandoned { .. } => self.repair_abandoned = true,
            Event::DeploymentInherited { deployed } => {
                (self.deployed, self.last) = (Some(deployed.clone()), None);
                (self.unsettled, self.rolled_back) = (false, None);
                self.begin_epoch();
            }
            Event::ObservationEnded => {
                self.observed = None;
                self.begin_epoch();
            }
            _ => self.apply_to_deployment(record),
        }
    }

    fn enqueue(&mut self, new: Deployment) {
        match &new.trigger {
            // It is for what is deployed now, so it goes ahead of a deployment that is held.
            Trigger::Repair { .. } => return self.queue.push_front(new),
            Trigger::Rollback { by, .. } => {
                self.rolled_back = Some(RolledBack {
                    by: by.clone(),
                    at: new.created_at,
                    deployment: new.id,
                    from: self.deployed.as_ref().map(|at| at.revision.commit.clone()),
                    to: new.revision.commit.clone(),
                });
            }
            Trigger::Command { .. } | Trigger::Pinned { .. } => self.rolled_back = None,
            Trigger::Commit
            | Trigger::Retry { .. }
            | Trigger::Chain { .. }
            | Trigger::Member { .. } => {}
        }
        self.queue.push_back(new);
    }

    fn apply_to_deployment(&mut self, record: &Record) {
        let id = record.event.deployment();
        let Some(position) = self.queue.iter().position(|queued| Some(queued.id) == id) else {
            return;
        };
        self.queue[position].apply(record);
        if let Event::DeploymentEnded { ending, rollback, .. } = &record.event
            && let Some(ended) = self.queue.remove(position)
            && position == 0
            && ended.gates.holds.is_empty()
            && !matches!(ending, Ending::Abandoned(_))
        {
            self.conclude(ended, ending, rollback);
        }
        if self.queue.is_empty() {
            self.queue.shrink_to_fit();
        }
    }

    fn conclude(&mut self, ended: Deployment, ending: &Ending, rollback: &Rollback) {
        let result = (ended.plan.clone()).map(|plan| Deployed {
            deployment: ended.id,
            revision: ended.revision.clone(),
            plan,
        });
        match ending {
            Ending::Succeeded => (self.deployed, self.unsettled) = (result, false),
            Ending::Observed => self.observed = result,
            _ => {}
        }
        // A rollback undoes its own deployment only, so it cannot settle what an earlier one left.
        self.unsettled |= matches!(rollback, Rollback::NotRun | Rollback::Failed(_));
        self.last = Some(Arc::new(ended));
        self.begin_epoch();
    }

    fn begin_epoch(&mut self) {
        self.epoch += 1;
        self.health.clear();
        self.drift.clear();
        self.repair_abandoned = false;
    }
}
