//! Reading the log, from any thread, while it is written.

use std::collections::BTreeMap;
use std::iter;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use penstock_engine::{ApplicationId, Deployment, DeploymentId, Record, Seq};

use super::database::Database;
use super::head::Head;
use super::reader::Reader;
use super::snapshot::Sealed;
use super::{index, recovery};
use crate::Error;

/// How far back the start of an id is looked for. People type those of deployments that they see.
const SEARCHED_MAX: usize = 10_000;

/// Enough to show that the start of an id is ambiguous.
const MATCHES_MAX: usize = 10;

/// The durable part of the log. sled shows a batch before it is synced, and even one that failed,
/// so each call fixes the last durable event first and looks no further.
#[derive(Clone)]
pub struct History {
    pub(super) database: Arc<Database>,
    pub(super) shared: Arc<Shared>,
}

#[derive(Default)]
pub(super) struct Shared {
    durable: AtomicU64,
    /// The state before the first event of the live log.
    pub base: Mutex<Arc<Sealed>>,
    pub passed_over: Mutex<BTreeMap<Seq, String>>,
    /// Held by whatever moves or deletes events, and by whatever needs them to stay put.
    pub retention: Mutex<super::cut::Measured>,
    /// The base that sled was last swept up to.
    pub swept: AtomicU64,
    /// Sealing has left nothing behind.
    pub tidy: AtomicBool,
    /// Only the daemon's own log has it.
    pub head: OnceLock<Mutex<Head>>,
}

impl History {
    /// A stopped daemon's log, through a private copy that is deleted with the last clone. Changes
    /// nothing in `data_dir`, which may be read-only.
    pub fn open_copy(data_dir: &Path) -> Result<Self, Error> {
        recovery::open_copy(data_dir)
    }

    /// The first event that retention has left in the log, or the next one if it has left none.
    pub fn first_seq(&self) -> Seq {
        self.base().link.seq + 1
    }

    /// The last durable event; 0 in an empty log.
    pub fn last_seq(&self) -> Seq {
        self.shared.durable.load(Ordering::Acquire)
    }

    /// The events from `from` to the last that is durable now; 0 means from the first that is left.
    /// An error is the final item.
    pub fn records(&self, from: Seq) -> impl Iterator<Item = Result<Record, Error>> + Send + use<> {
        self.read_each(from, |record, _| record)
    }

    /// `make` is given each event, and the reader that has just read it.
    pub(super) fn read_each<T>(
        &self,
        from: Seq,
        make: fn(Record, &Reader) -> T,
    ) -> impl Iterator<Item = Result<T, Error>> + Send + use<T> {
        let (history, base) = (self.clone(), self.base().link);
        let from = if from == 0 { base.seq + 1 } else { from };
        let mut wanted = from..=self.last_seq();
        let mut reader = Some(match from == base.seq + 1 {
            true => Reader::after(self.database.clone(), base),
            false => Reader::new(self.database.clone(), from),
        });
        iter::from_fn(move || {
            let (seq, reading) = (wanted.next()?, reader.as_mut()?);
            let record =
                if seq <= base.seq { Err(history.archived(seq)) } else { reading.require() };
            let record = record.map_err(|error| history.unless_archived(seq, error));
            Some(record.map(|record| make(record, reading)).inspect_err(|_| reader = None))
        })
    }

    /// Any deployment, finished or not, unless all of its events have been archived.
    pub fn deployment(&self, id: DeploymentId) -> Result<Option<Deployment>, Error> {
        self.rebuild(id, self.last_seq())
    }

    /// The newest deployments, of one application or of all, newest first.
    pub fn deployments(
        &self,
        application: Option<ApplicationId>,
        limit: usize,
    ) -> Result<Vec<Deployment>, Error> {
        self.deployments_through(application, Seq::MAX, limit, |_| true)
    }

    /// The same, of those `wanted` that were triggered no later than event `through`.
    pub fn deployments_through(
        &self,
        application: Option<ApplicationId>,
        through: Seq,
        limit: usize,
        wanted: impl Fn(&Deployment) -> bool,
    ) -> Result<Vec<Deployment>, Error> {
        let last = self.last_seq();
        (index::listed(&self.database, application, through.min(last)))
            .filter_map(|id| id.and_then(|id| self.rebuild(id, last)).transpose())
            .filter(|found| found.as_ref().map_or(true, &wanted))
            .take(limit)
            .collect()
    }

    /// The deployments whose ids begin so, among the newest few thousand.
    pub fn deployments_beginning(&self, prefix: &str) -> Result<Vec<Deployment>, Error> {
        let last = self.last_seq();
        (index::listed(&self.database, None, last).take(SEARCHED_MAX))
            .filter(|id| id.as_ref().map_or(true, |id| id.to_string().starts_with(prefix)))
            .filter_map(|id| id.and_then(|id| self.rebuild(id, last)).transpose())
            .take(MATCHES_MAX)
            .collect()
    }

    /// What sled and the segments take on disk. A file that goes meanwhile counts as empty.
    pub fn disk_bytes(&self) -> Result<u64, Error> {
        let mut bytes = 0;
        for directory in ["log", super::segment::DIRECTORY] {
            let files = crate::files::list(&self.data_dir().join(directory))?;
            bytes +=
                files.iter().filter_map(|it| it.metadata().ok()).map(|it| it.len()).sum::<u64>();
        }
        Ok(bytes)
    }

    fn rebuild(&self, id: DeploymentId, last: Seq) -> Result<Option<Deployment>, Error> {
        let records = self.events_up_to(id, last)?;
        if records.is_empty() {
            return Ok(None);
        }
        // A repair may have lost the beginning of one that spans the cut.
        if self.first_seq() > 1 && Deployment::from_history(&records[..1]).is_none() {
            return Ok(None);
        }
        Deployment::from_history(&records)
            .filter(|_| records.iter().all(|record| record.event.deployment() == Some(id)))
            .map(Some)
            .ok_or_else(|| self.database.damage(format!("its index is wrong for deployment {id}")))
    }

    pub(super) fn new(database: Arc<Database>, base: Sealed, durable: Seq) -> Self {
        let base = Mutex::new(Arc::new(base));
        let shared = Shared { durable: AtomicU64::new(durable), base, ..Shared::default() };
        Self { database, shared: Arc::new(shared) }
    }

    pub(crate) fn data_dir(&self) -> &Path {
        self.database.data_dir()
    }

    pub(super) fn base(&self) -> Arc<Sealed> {
        self.shared.base.lock().clone()
    }

    pub(super) fn archived(&self, seq: Seq) -> Error {
        let archives = self.data_dir().join(super::archives::DIRECTORY);
        Error::Archived { seq, first: self.first_seq(), archives }
    }

    /// An event that is cut while it is being read is not damage.
    pub(super) fn unless_archived(&self, seq: Seq, error: Error) -> Error {
        if seq < self.first_seq() { self.archived(seq) } else { error }
    }

    /// Lets readers see up to an event that has become durable.
    pub(super) fn publish(&self, durable: Seq) {
        self.shared.durable.store(durable, Ordering::Release);
    }
}
