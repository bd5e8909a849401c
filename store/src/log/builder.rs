//! Writing a new log from the events of another, for `restore`, `compact` and `repair`.
//!
//! Events keep their bytes and so their hashes. The index is made afresh.

use std::mem;
use std::path::{Path, PathBuf};

use penstock_engine::{Seq, State};

use super::chained::Chained;
use super::database::{Database, Entry, VALUE_BYTES_MAX};
use super::head::Head;
use super::snapshot::Sealed;
use super::{History, index, pack, recovery};
use crate::Error;
use crate::codec::HASH_BYTES;

/// Bounds memory, with few enough syncs.
const BATCH_ENTRIES: usize = 8192;

pub(crate) struct Builder {
    database: Database,
    directory: PathBuf,
    batch: Vec<Entry>,
    pack: Vec<u8>,
    last: Seq,
}

impl Builder {
    /// The log of a directory that has none. The caller holds its lock.
    pub(crate) fn new(data_dir: &Path) -> Result<Self, Error> {
        Self::at(Database::directory(data_dir), data_dir)
    }

    pub(super) fn at(directory: PathBuf, data_dir: &Path) -> Result<Self, Error> {
        let database = Database::open_at(&directory, data_dir)?;
        Ok(Self { database, directory, batch: Vec::new(), pack: Vec::new(), last: 0 })
    }

    /// Events come in order.
    pub(crate) fn push(&mut self, event: Chained) -> Result<(), Error> {
        let (previous, envelope) = event.bytes.split_at(HASH_BYTES);
        if !self.pack.ends_with(previous) || self.pack.len() + envelope.len() >= VALUE_BYTES_MAX {
            self.close_pack();
            self.pack.extend(previous);
        }
        self.pack.extend(envelope);
        self.last = event.link.seq;
        self.batch.extend(index::entries(&[event.record(self.database.data_dir())?]));
        if self.batch.len() >= BATCH_ENTRIES {
            self.database.commit(mem::take(&mut self.batch))?;
        }
        Ok(())
    }

    /// Closes the log, opens it again, and replays all of it: from the directory's base to its head.
    pub(crate) fn finish(mut self) -> Result<(History, State), Error> {
        self.close_pack();
        self.database.commit(self.batch)?;
        let data_dir = self.database.data_dir().to_owned();
        drop(self.database);

        let (head, base) = (Head::read(&data_dir)?, Sealed::read_base(&data_dir)?);
        let mut end = base.open()?;
        let history = recovery::check(Database::open_at(&self.directory, &data_dir)?, base, head)?;
        history.advance(&mut end, history.last_seq())?;
        Ok((history, end.state))
    }

    fn close_pack(&mut self) {
        if !self.pack.is_empty() {
            self.batch.extend(pack::split(&self.pack, self.last));
            self.pack.clear();
        }
    }
}
