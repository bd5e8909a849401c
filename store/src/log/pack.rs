//! Envelopes, packed into sled's values and read out of them again.
//!
//! A pack is the hash before its first event, then whole envelopes. So it can be checked with
//! nothing else at hand: from the middle of the log, or when all before it has been cut off.
//!
//! Its key ends in its *last* sequence number, which makes the pack that holds any event the first
//! at or after that number. A pack with one large event takes several values; a full value says
//! that another follows.

use std::path::Path;
use std::sync::Arc;

use penstock_engine::{Record, Seq};

use super::database::{Database, Entry, Scan, Space, VALUE_BYTES_MAX};
use super::envelope::{self, Envelope, Link};
use crate::Error;
use crate::codec::{self, FORMAT, HASH_BYTES};

/// A last pack smaller than this is written again with the next commit's events added. Otherwise
/// a quiet daemon would store one value for each event, and sled's cost is mostly per value.
const OPEN_BYTES_MAX: usize = 1024;

/// The last pack, while later commits may still add to it.
#[derive(Default)]
pub(super) struct Tail(Vec<u8>);

/// One commit's changes to the packs.
pub(super) struct Growth {
    /// The key of the tail as it was. Its events are in `entries` too.
    pub replaced: Option<Vec<u8>>,
    pub entries: Vec<Entry>,
    pub tip: Link,
}

impl Tail {
    /// Continues a log from `tip`.
    pub(super) fn extend(&mut self, mut tip: Link, records: &[Record]) -> Result<Growth, Error> {
        let mut pack = std::mem::take(&mut self.0);
        let replaced = (!pack.is_empty()).then(|| key(tip.seq, 0));
        if pack.is_empty() {
            pack.extend(tip.hash);
        }
        let mut entries = Vec::new();
        for record in records {
            if record.seq != tip.seq + 1 {
                let problem = format!("it does not follow event {}", tip.seq);
                return Err(Error::Unstorable { seq: record.seq, problem });
            }
            let encoded = envelope::encode(record)?;
            if pack.len() > HASH_BYTES && pack.len() + envelope::size(&encoded) >= VALUE_BYTES_MAX {
                entries.extend(split(&pack, tip.seq));
                pack = tip.hash.to_vec();
            }
            tip = envelope::append(&mut pack, record.seq, &encoded);
        }
        entries.extend(split(&pack, tip.seq));
        if pack.len() < OPEN_BYTES_MAX {
            self.0 = pack;
        }
        Ok(Growth { replaced, entries, tip })
    }
}

fn key(last: Seq, part: u16) -> Vec<u8> {
    Space::Packs.key(&[&last.to_be_bytes(), &part.to_be_bytes()])
}

/// The last value is never full, even if that leaves it empty.
pub(super) fn split(pack: &[u8], last: Seq) -> impl Iterator<Item = Entry> {
    let closing = pack.len().is_multiple_of(VALUE_BYTES_MAX).then_some(&[][..]);
    pack.chunks(VALUE_BYTES_MAX)
        .chain(closing)
        .zip(0_u16..)
        .map(move |(value, part)| Entry { key: key(last, part), value: value.to_vec() })
}

/// The last event that any pack claims to hold.
pub(super) fn last_seq(database: &Database) -> Result<Seq, Error> {
    let key = database.last_key(Space::Packs)?.unwrap_or_default();
    Ok(key.get(1..).and_then(<[u8]>::first_chunk).map_or(0, |seq| Seq::from_be_bytes(*seq)))
}

/// Reads events in order, and checks that each is intact and follows from the one before.
pub(super) struct Reader {
    database: Arc<Database>,
    packs: Packs,
    pack: Vec<u8>,
    /// Where in the pack the hash before the next envelope is.
    offset: usize,
    /// The same, for the last envelope read.
    last_offset: usize,
    wanted: Seq,
    /// The last event given out.
    tip: Option<Link>,
    begun: bool,
}

impl Reader {
    pub(super) fn new(database: Arc<Database>, from: Seq) -> Self {
        let packs = Packs::new(&database, from);
        Self {
            database,
            packs,
            pack: Vec::new(),
            offset: 0,
            last_offset: 0,
            wanted: from,
            tip: None,
            begun: false,
        }
    }

    /// Reads on from a known place, to which the first event must be chained.
    pub(super) fn after(database: Arc<Database>, tip: Link) -> Self {
        Self { tip: Some(tip), ..Self::new(database, tip.seq + 1) }
    }

    pub(super) fn tip(&self) -> Option<Link> {
        self.tip
    }

    /// The last event given out, as stored: the hash before it, then its envelope.
    pub(super) fn bytes(&self) -> &[u8] {
        &self.pack[self.last_offset..self.offset + HASH_BYTES]
    }

    /// The next event, where there has to be one.
    pub(super) fn require(&mut self) -> Result<Record, Error> {
        self.next()?.ok_or_else(|| self.damage("is missing"))
    }

    /// The next event, unless the log ends here.
    pub(super) fn next(&mut self) -> Result<Option<Record>, Error> {
        loop {
            if self.offset + HASH_BYTES >= self.pack.len() && !self.load()? {
                return Ok(None);
            }
            let bytes = &self.pack[self.offset..];
            let envelope = Envelope::open(bytes).ok_or_else(|| self.damage("fails its hash"))?;
            self.last_offset = self.offset;
            self.offset += envelope.size();
            match self.tip {
                _ if envelope.link.seq < self.wanted && !self.begun => continue,
                _ if envelope.link.seq != self.wanted => return Err(self.damage("is missing")),
                Some(tip) if !bytes.starts_with(&tip.hash) => {
                    return Err(self.damage("is not chained to the one before"));
                }
                _ => {}
            }
            let record = decode(&envelope, self.database.data_dir())?;
            self.tip = Some(envelope.link);
            self.wanted += 1;
            self.begun = true;
            return Ok(Some(record));
        }
    }

    fn load(&mut self) -> Result<bool, Error> {
        self.offset = 0;
        self.packs.load(&mut self.pack)
    }

    fn damage(&self, what: &str) -> Error {
        self.database.damage(format!("event {} {what}", self.wanted))
    }
}

/// The one place that an older format would be upgraded in.
pub(super) fn decode(envelope: &Envelope, data_dir: &Path) -> Result<Record, Error> {
    match envelope.format {
        FORMAT => codec::decode(envelope.record).map_err(|cause| {
            let seq = envelope.link.seq;
            Error::damaged_log(data_dir, format!("event {seq} cannot be decoded ({cause})"))
        }),
        found => Err(Error::NewerFormat { path: data_dir.to_owned(), found }),
    }
}

/// The packs from the one that holds an event, unchecked.
pub(super) struct Packs(Scan);

impl Packs {
    pub(super) fn new(database: &Database, from: Seq) -> Self {
        Self(database.scan(Space::Packs.key(&[]), &from.to_be_bytes()))
    }

    /// Puts the next in `pack`, if there is one.
    pub(super) fn load(&mut self, pack: &mut Vec<u8>) -> Result<bool, Error> {
        pack.clear();
        for value in &mut self.0 {
            let value = value?;
            pack.extend_from_slice(&value);
            if value.len() < VALUE_BYTES_MAX {
                return Ok(true);
            }
        }
        Ok(!pack.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use penstock_rigs::Workload;

    use super::*;
    use crate::{Log, Store};

    #[test]
    fn small_commits_share_packs_and_readers_never_notice() {
        let data_dir = tempfile::tempdir().unwrap();
        let Store { mut log, history, .. } = Store::open(data_dir.path()).unwrap();
        std::thread::scope(|scope| {
            let writer =
                scope.spawn(|| Workload::new(3).take(300).for_each(|it| log.append(&it).unwrap()));
            while !writer.is_finished() {
                let last = history.last_seq();
                let read =
                    history.records(last.saturating_sub(20)).map(|record| record.unwrap().seq);
                assert!(read.last().unwrap_or(0) >= last);
            }
        });
        let (mut packs, mut pack) = (Packs::new(&history.database, 0), Vec::new());
        let count = std::iter::from_fn(|| packs.load(&mut pack).unwrap().then_some(())).count();
        assert!(count < 100, "300 commits took {count} packs");
        assert_eq!(history.records(1).map(Result::unwrap).count() as Seq, history.last_seq());
    }
}
