//! Reading the log, from any thread, while it is written.

use std::iter;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use penstock_engine::{ApplicationId, Deployment, DeploymentId, Record, Seq};

use super::database::Database;
use super::pack::Reader;
use super::{index, recovery};
use crate::Error;

/// The durable part of the log. sled shows a batch before it is synced, and even one that failed,
/// so each call fixes the last durable event first and looks no further.
#[derive(Clone)]
pub struct History {
    database: Arc<Database>,
    durable: Arc<AtomicU64>,
}

impl History {
    /// A stopped daemon's log, through a private copy that is deleted with the last clone. Changes
    /// nothing in `data_dir`, which may be read-only.
    pub fn open_copy(data_dir: &Path) -> Result<Self, Error> {
        let (database, last) = recovery::open_copy(data_dir)?;
        Ok(Self::new(database, last))
    }

    /// The last durable event; 0 in an empty log.
    pub fn last_seq(&self) -> Seq {
        self.durable.load(Ordering::Acquire)
    }

    /// The events from `from` to the last that is durable now. An error is the final item.
    pub fn records(&self, from: Seq) -> impl Iterator<Item = Result<Record, Error>> + Send + use<> {
        let from = from.max(1);
        let mut wanted = from..=self.last_seq();
        let mut reader = Some(Reader::new(self.database.clone(), from));
        iter::from_fn(move || {
            wanted.next()?;
            Some(reader.as_mut()?.require().inspect_err(|_| reader = None))
        })
    }

    /// Any deployment, finished or not.
    pub fn deployment(&self, id: DeploymentId) -> Result<Option<Deployment>, Error> {
        let events = index::events(&self.database, id, self.last_seq())?;
        if events.is_empty() { Ok(None) } else { self.rebuild(id, events).map(Some) }
    }

    /// The newest deployments, of one application or of all, newest first.
    pub fn deployments(
        &self,
        application: Option<ApplicationId>,
        limit: usize,
    ) -> Result<Vec<Deployment>, Error> {
        let last = self.last_seq();
        (index::deployments(&self.database, application, last, limit)?.into_iter())
            .map(|id| self.rebuild(id, index::events(&self.database, id, last)?))
            .collect()
    }

    fn rebuild(&self, id: DeploymentId, events: Vec<Seq>) -> Result<Deployment, Error> {
        let read = |seq| Reader::new(self.database.clone(), seq).require();
        let records = events.into_iter().map(read).collect::<Result<Vec<_>, _>>()?;
        Deployment::from_history(&records)
            .filter(|_| records.iter().all(|record| record.event.deployment() == Some(id)))
            .ok_or_else(|| self.database.damage(format!("its index is wrong for deployment {id}")))
    }

    pub(super) fn new(database: Arc<Database>, durable: Seq) -> Self {
        Self { database, durable: Arc::new(AtomicU64::new(durable)) }
    }

    /// Lets readers see up to an event that has become durable.
    pub(super) fn publish(&self, durable: Seq) {
        self.durable.store(durable, Ordering::Release);
    }
}
