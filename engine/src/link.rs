//! What a control plane has told this engine: which applications are its own, and what to do.
//! It is all in the log, so the engine carries on, and restarts, while the control plane is down.

use std::sync::Arc;

use imbl::{OrdMap, Vector};
use serde::{Deserialize, Serialize};

use crate::{
    ApplicationId, Commit, Declaration, DeploymentId, Event, Location, Record, RegistrationId,
    Span, Targets, Timestamp,
};

/// An order that is older than this is refused, as PipeCD would by then have timed it out.
pub(crate) const ORDER_LIFE: Span = Span::from_secs(24 * 3600);

/// Why an approval that may be of an earlier question is refused.
pub const ASKED_AGAIN: &str =
    "the stage has asked again since; read its question, and approve that";

/// Far longer than an order's life, so that clocks may differ and no order outlives its receipt.
const RECEIPT_LIFE: Span = Span::from_secs(7 * 24 * 3600);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    /// `PROJECT/PIPED`, from the first list of applications until a start with no control plane.
    pub agent: Option<String>,
    /// Withdrawn ones too: what they deployed bears their ids, and a deployment may be under way.
    pub assigned: OrdMap<ApplicationId, Assigned>,
    /// Of the applications whose files have yet to be found valid.
    pub inheritances: OrdMap<ApplicationId, Arc<Inheritance>>,
    /// By the order's id.
    pub receipts: OrdMap<String, Receipt>,
    /// The same ids, oldest first.
    received: Vector<(Timestamp, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assigned {
    pub assignment: Arc<Assignment>,
    /// The control plane knows nothing of the deployments before this.
    pub since: Timestamp,
    pub withdrawn: bool,
}

/// An application as the control plane has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    /// The control plane's, which plugins are given.
    pub id: String,
    /// What plugins call it. It stays as it was at first, since they name things after it.
    pub name: String,
    pub location: Location,
    /// By plugin. A platform provider, which names no plugin, is under the empty name.
    pub targets: Targets,
}

/// What another agent did with an application before it came here.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inheritance {
    /// The last commit whose deployment ended, well or not. Only changes after it are new.
    pub tried: String,
    pub running: Option<Legacy>,
}

/// Another agent's last deployment that succeeded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Legacy {
    pub deployment: DeploymentId,
    pub commit: Commit,
    pub file: String,
    pub targets: Targets,
    pub at: Timestamp,
}

/// What came of a command or an event from the control plane.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Receipt {
    Done,
    Triggered(DeploymentId),
    Refused(String),
    /// An event, whose outcome comes later.
    Registered(RegistrationId),
    EventRefused(String),
}

impl Assignment {
    /// Its name here if another has its own, as names may repeat in a control plane.
    pub(crate) fn distinct_name(&self) -> String {
        format!("{}~{:.8}", self.name, self.id)
    }
}

impl Assigned {
    /// What the application with this id is called here.
    pub fn local_name(&self, id: ApplicationId) -> String {
        match ApplicationId::from_name(&self.assignment.name) == id {
            true => self.assignment.name.clone(),
            false => self.assignment.distinct_name(),
        }
    }
}

impl Link {
    /// The applications that the control plane last listed.
    pub fn current(&self) -> impl Iterator<Item = (ApplicationId, &Assigned)> {
        self.assigned.iter().filter(|(_, it)| !it.withdrawn).map(|(id, it)| (*id, it))
    }

    /// The id and the name by which plugins know an application.
    pub fn identity(&self, id: ApplicationId, name: &str) -> (String, String) {
        match self.assigned.get(&id).map(|it| &it.assignment) {
            Some(assignment) => (assignment.id.clone(), assignment.name.clone()),
            None => (id.to_string(), name.to_owned()),
        }
    }

    /// The deploy targets that the control plane has chosen for it, if there is one.
    pub fn targets(&self, id: ApplicationId) -> Targets {
        let assigned = self.assigned.get(&id).filter(|_| self.agent.is_some());
        assigned.map(|it| it.assignment.targets.clone()).unwrap_or_default()
    }

    pub(crate) fn only(&self, id: ApplicationId) -> Self {
        let assigned = self.assigned.get(&id).map(|it| (id, it.clone())).into_iter().collect();
        Self { agent: self.agent.clone(), assigned, ..Self::default() }
    }

    pub(crate) fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::ControlPlaneJoined { agent } => self.agent = Some(agent.clone()),
            Event::ControlPlaneLeft => (self.agent, self.inheritances) = (None, OrdMap::new()),
            Event::ApplicationAssigned { name, assignment, inheritance } => {
                let id = ApplicationId::from_name(name);
                let same = self.assigned.get(&id).filter(|it| it.assignment.id == assignment.id);
                let (assignment, since) =
                    (assignment.clone(), same.map_or(record.time, |it| it.since));
                self.assigned.insert(id, Assigned { assignment, since, withdrawn: false });
                self.inheritances.extend(inheritance.clone().map(|it| (id, it)));
            }
            Event::ApplicationUnassigned { name } => {
                let id = ApplicationId::from_name(name);
                self.assigned.get_mut(&id).into_iter().for_each(|it| it.withdrawn = true);
                self.inheritances.remove(&id);
            }
            Event::ApplicationDeclared { declaration: Declaration::Valid(_), .. } => {
                record.application.and_then(|id| self.inheritances.remove(&id));
            }
            Event::OrderReceived { id, receipt } => {
                while let Some((at, old)) = self.received.front().cloned()
                    && at + RECEIPT_LIFE < record.time
                {
                    self.receipts.remove(&old);
                    self.received.pop_front();
                }
                self.receipts.insert(id.clone(), receipt.clone());
                self.received.push_back((record.time, id.clone()));
            }
            _ => {}
        }
    }
}
