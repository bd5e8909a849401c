//! A log in memory that fails where it is told to.

use std::sync::Arc;

use parking_lot::Mutex;
use penstock_engine::Record;
use penstock_store::{Error, Log};

/// Where in an append the daemon dies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    Lost,
    /// The commit is on the disk, and nobody was told.
    Unacknowledged,
    Afterwards,
}

#[derive(Clone, Default)]
pub(super) struct Disk(Arc<Mutex<Platter>>);

#[derive(Default)]
struct Platter {
    records: Vec<Record>,
    /// How many of them were there before the latest append.
    before_last: usize,
    appends: usize,
    doom: Option<(usize, Failure)>,
    died: bool,
}

impl Disk {
    pub(super) fn appends(&self) -> usize {
        self.0.lock().appends
    }

    pub(super) fn fail_at(&self, append: usize, failure: Failure) {
        self.0.lock().doom = Some((append, failure));
    }

    pub(super) fn take_death(&self) -> bool {
        std::mem::take(&mut self.0.lock().died)
    }

    pub(super) fn read_from(&self, count: usize) -> Vec<Record> {
        self.0.lock().records.iter().skip(count).cloned().collect()
    }

    /// What a power cut does to a log that answers before it has synced.
    pub(super) fn lose_last_append(&self) {
        let platter = &mut *self.0.lock();
        platter.records.truncate(platter.before_last);
    }
}

impl Log for Disk {
    fn append(&mut self, records: &[Record]) -> Result<(), Error> {
        let platter = &mut *self.0.lock();
        platter.appends += 1;
        let failure = platter.doom.filter(|(at, _)| *at == platter.appends).map(|(_, how)| how);
        platter.died |= failure.is_some();
        if failure != Some(Failure::Lost) {
            platter.before_last = platter.records.len();
            platter.records.extend_from_slice(records);
        }
        match failure {
            Some(Failure::Lost | Failure::Unacknowledged) => {
                Err(std::io::Error::other("killed").into())
            }
            Some(Failure::Afterwards) | None => Ok(()),
        }
    }
}
