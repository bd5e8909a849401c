//! A data directory as an export's items: the events, each with what lies beside the log for it.

use std::collections::BTreeSet;
use std::iter;

use penstock_engine::{ApplicationId, DeploymentId, Event, Record, Seq};

use super::{Header, Item};
use crate::{Blobs, Error, History, LogLine, PluginData, StageLogs};

type Items = Box<dyn Iterator<Item = Result<Item, Error>> + Send>;

/// Which items are wanted.
#[derive(Clone, Copy, Debug)]
pub struct Selection {
    pub first_seq: Seq,
    pub last_seq: Seq,
    /// Leaves out other applications' events.
    pub application: Option<ApplicationId>,
    /// Leaves out other deployments' output and plugin data.
    pub deployment: Option<DeploymentId>,
    pub plugin_data: bool,
}

impl From<&Header> for Selection {
    fn from(Header { first_seq, last_seq, only, plugin_data }: &Header) -> Self {
        Self {
            first_seq: *first_seq,
            last_seq: *last_seq,
            application: only.as_ref().map(|only| ApplicationId::from_name(&only.application)),
            deployment: only.as_ref().and_then(|only| only.deployment),
            plugin_data: *plugin_data,
        }
    }
}

impl Selection {
    /// Events of no application are everyone's: restarts, and commits.
    pub fn holds(&self, record: &Record) -> bool {
        (self.first_seq..=self.last_seq).contains(&record.seq)
            && self.application.zip(record.application).is_none_or(|(only, its)| only == its)
    }
}

impl History {
    /// The selected events and what belongs with them, in an export's order.
    pub fn items(&self, wanted: Selection) -> impl Iterator<Item = Result<Item, Error>> + use<> {
        let history = self.clone();
        let mut events = (wanted.first_seq..=wanted.last_seq).zip(self.stored(wanted.first_seq));
        let (mut unfinished, mut applications) = (BTreeSet::new(), BTreeSet::new());
        let groups = iter::from_fn(move || -> Option<Items> {
            let kept = |stored: &Result<crate::Stored, _>| {
                stored.as_ref().map_or(true, |stored| wanted.holds(&stored.record))
            };
            let stored = match events.by_ref().map(|(_, stored)| stored).find(kept) {
                Some(Ok(stored)) => stored,
                Some(Err(error)) => return Some(Box::new(iter::once(Err(error)))),
                None => {
                    return (unfinished.pop_first().map(|id| history.of_deployment(id, wanted)))
                        .or_else(|| {
                            Some(history.of_application(applications.pop_first()?, wanted))
                        });
                }
            };
            applications.extend(stored.record.application);
            let named: Items = match &stored.record.event {
                Event::DeploymentEnded { deployment, .. } => {
                    unfinished.remove(deployment);
                    history.of_deployment(*deployment, wanted)
                }
                Event::HealthChanged { health, .. } => history.blob(&health.resources),
                Event::DriftChanged { drift, .. } => history.blob(&drift.diff),
                other => {
                    unfinished.extend(other.deployment());
                    Box::new(iter::empty())
                }
            };
            Some(Box::new(iter::once(Ok(Item::Event(stored))).chain(named)))
        });
        groups.flatten()
    }

    /// All that a deployment's stages printed, read a page at a time.
    pub fn output(&self, id: DeploymentId) -> impl Iterator<Item = Result<LogLine, Error>> + use<> {
        let (logs, mut cursor) = (StageLogs::at(self.data_dir()), Some(0));
        let pages = iter::from_fn(move || match logs.read(id, cursor.take()?) {
            Ok((lines, _)) if lines.is_empty() => None,
            Ok((lines, next)) => {
                cursor = Some(next);
                Some(lines.into_iter().map(Ok).collect())
            }
            Err(error) => Some(vec![Err(error)]),
        });
        pages.flatten()
    }

    fn of_deployment(&self, id: DeploymentId, wanted: Selection) -> Items {
        if wanted.deployment.is_some_and(|only| only != id) {
            return Box::new(iter::empty());
        }
        let output = self.output(id).map(move |line| Ok(Item::Output(id, line?)));
        Box::new(output.chain(self.versions(format!("deployments/{id}"), 0, wanted)))
    }

    fn of_application(&self, id: ApplicationId, wanted: Selection) -> Items {
        // What was stored before the log's first event is in no archive, so it is wanted too.
        let from = if wanted.deployment.is_some() { wanted.first_seq } else { 0 };
        self.versions(format!("applications/{id}"), from, wanted)
    }

    fn versions(&self, owner: String, from: Seq, wanted: Selection) -> Items {
        if !wanted.plugin_data {
            return Box::new(iter::empty());
        }
        match PluginData::at(self.data_dir()).versions(&owner, from..=wanted.last_seq) {
            Ok(versions) => Box::new(versions.map(|version| version.map(Item::PluginData))),
            Err(error) => Box::new(iter::once(Err(error))),
        }
    }

    /// A lost blob is noted and is no error, or it would keep its events from ever being archived.
    fn blob(&self, digest: &Option<String>) -> Items {
        let item = digest.clone().map(|digest| {
            let content = match Blobs::at(self.data_dir()).get(&digest) {
                Ok(found) => found.ok_or_else(|| "it has been deleted".to_owned()),
                Err(error) => Err(error.to_string()),
            };
            Ok(Item::Blob(digest, content))
        });
        Box::new(item.into_iter())
    }
}
