//! Snapshots along the log, so that reaching any state takes a short replay.
//!
//! Each is made by replaying from the one before, never from the writer's state. So making one
//! stalls nobody, it proves that those events read back, and the same code fills in for one that
//! was damaged or outdated.

use std::path::{Path, PathBuf};

use penstock_engine::{Seq, State};

use super::History;
use super::reader::Reader;
use super::snapshot::{LAYOUT, Sealed, Snapshot};
use crate::{Error, files};

const DIRECTORY: &str = "snapshots";

/// Some 20 ms of replay.
const EVENTS_APART_MIN: Seq = 20_000;

/// A snapshot grows with the applications, so their distance does too. That keeps snapshots to a
/// fixed share of the disk, and replaying between two about as quick as reading one.
const EVENTS_APART_PER_APPLICATION: Seq = 4;

impl History {
    /// The events that have a snapshot, oldest first. The base is one, once the log has been cut.
    pub fn snapshots(&self) -> Result<Vec<Seq>, Error> {
        let base = self.base().link.seq;
        let mut found = list(self.data_dir())?;
        found.retain(|seq| *seq > base);
        Ok((base > 0).then_some(base).into_iter().chain(found).collect())
    }

    /// The snapshot at exactly this event, if it is intact and belongs to this log's chain.
    pub fn snapshot(&self, seq: Seq) -> Result<Snapshot, Error> {
        let base = self.base();
        if seq == base.link.seq {
            return base.open();
        }
        let sealed = Sealed::read(&path(self.data_dir(), seq))?;
        if seq > self.last_seq() {
            return Err(sealed.damage("is of an event that the log does not reach"));
        }
        let mut reader = Reader::new(self.database.clone(), seq);
        reader.require().map_err(|error| self.unless_archived(seq, error))?;
        if reader.tip() != Some(sealed.link) {
            return Err(sealed.damage("is of another log"));
        }
        sealed.open()
    }

    /// The latest usable snapshot at or before an event. A damaged one is passed over, and noted
    /// for [`passed_over`](Self::passed_over).
    pub fn snapshot_before(&self, seq: Seq) -> Result<Option<Snapshot>, Error> {
        for at in self.snapshots()?.into_iter().rev().filter(|at| *at <= seq) {
            match self.snapshot(at) {
                Err(error @ Error::DamagedSnapshot { .. }) => {
                    self.shared.passed_over.lock().insert(at, error.to_string());
                }
                // Housekeeping has removed it since it was listed.
                Err(error) if error.is_not_found() => {}
                found => return found.map(Some),
            }
        }
        Ok(None)
    }

    /// What was wrong with each snapshot that has been passed over and not yet replaced.
    pub fn passed_over(&self) -> Vec<String> {
        self.shared.passed_over.lock().values().cloned().collect()
    }

    /// The state after an event, from the nearest snapshot.
    pub fn replay_to(&self, seq: Seq) -> Result<Snapshot, Error> {
        let (first, last) = (self.first_seq(), self.last_seq());
        if seq > last {
            return Err(Error::PastTheEnd { seq, last });
        } else if seq + 1 < first {
            return Err(self.archived(seq));
        }
        let mut snapshot = self.snapshot_before(seq)?.unwrap_or_default();
        self.advance(&mut snapshot, seq)?;
        Ok(snapshot)
    }

    /// Makes the snapshots that are missing, the newest stretch first, and removes the useless
    /// ones. `state` is a recent one, to judge their size by. Gives the events that got one.
    pub fn take_snapshots(&self, state: &State) -> Result<Vec<Seq>, Error> {
        let apart = Self::snapshot_distance(state);
        self.remove_useless_snapshots()?;
        let mut starts = self.snapshots()?;
        if self.first_seq() == 1 {
            starts.insert(0, 0);
        }
        let (mut taken, mut end) = (Vec::new(), self.last_seq() + 1);
        for start in starts.into_iter().rev() {
            // Between two snapshots, a few more applications are no reason for a third.
            let room = if end > self.last_seq() { end } else { end.saturating_sub(apart / 2) };
            let mut due = (start + apart..room).step_by(apart as usize).peekable();
            if due.peek().is_some() {
                let mut snapshot = self.replay_to(start)?;
                for seq in due {
                    self.advance(&mut snapshot, seq)?;
                    self.keep_snapshot(&snapshot)?;
                    taken.push(seq);
                }
            }
            end = start;
        }
        Ok(taken)
    }

    /// How many events lie between one snapshot and the next.
    fn snapshot_distance(state: &State) -> Seq {
        EVENTS_APART_MIN.max(state.applications.len() as Seq * EVENTS_APART_PER_APPLICATION)
    }

    /// Stores what [`replay_to`](Self::replay_to) gave.
    pub fn keep_snapshot(&self, snapshot: &Snapshot) -> Result<(), Error> {
        files::create_directory(&self.data_dir().join(DIRECTORY))?;
        snapshot.write(&path(self.data_dir(), snapshot.state.seq))
    }

    /// Those that are damaged, in another layout, or outside the log.
    fn remove_useless_snapshots(&self) -> Result<(), Error> {
        let damaged = std::mem::take(&mut *self.shared.passed_over.lock());
        let live = self.first_seq()..=self.last_seq();
        for file in files::list(&self.data_dir().join(DIRECTORY))? {
            if !seq_of(&file).is_some_and(|seq| live.contains(&seq) && !damaged.contains_key(&seq))
            {
                files::remove(&file)?;
            }
        }
        Ok(())
    }
}

/// The snapshots in this version's layout, oldest first.
pub(super) fn list(data_dir: &Path) -> Result<Vec<Seq>, Error> {
    let files = files::list(&data_dir.join(DIRECTORY))?;
    let mut found: Vec<_> = files.iter().filter_map(|file| seq_of(file)).collect();
    found.sort_unstable();
    Ok(found)
}

pub(super) fn path(data_dir: &Path, seq: Seq) -> PathBuf {
    data_dir.join(DIRECTORY).join(format!("{seq}.v{LAYOUT}"))
}

fn seq_of(file: &Path) -> Option<Seq> {
    let (seq, layout) = file.file_name()?.to_str()?.split_once(".v")?;
    seq.parse().ok().filter(|_| layout.parse() == Ok(LAYOUT))
}
