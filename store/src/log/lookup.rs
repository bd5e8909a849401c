//! What replay asks of the index, and the check that its answers can be trusted.

use std::ops::RangeInclusive;
use std::slice;

use penstock_engine::{DeploymentId, Record, Seq};

use super::database::{Entry, Space};
use super::pack::Reader;
use super::{History, index};
use crate::Error;

impl History {
    /// A deployment's events, in order: all of them, or none if all have been archived.
    pub fn events_of(&self, id: DeploymentId) -> Result<Vec<Record>, Error> {
        let events = index::events(&self.database, id, self.last_seq())?;
        if events.last().is_some_and(|newest| *newest < self.first_seq()) {
            return Ok(Vec::new());
        }
        events.into_iter().map(|seq| Reader::new(self.database.clone(), seq).require()).collect()
    }

    /// The daemon's starts among these events.
    pub fn starts(&self, among: RangeInclusive<Seq>) -> Result<Vec<Record>, Error> {
        let (last, mut starts) = (self.last_seq().min(*among.end()), Vec::new());
        for seq in self.indexed(Space::Starts, &among.start().to_be_bytes()) {
            match seq? {
                seq if seq > last => break,
                seq => starts.push(Reader::new(self.database.clone(), seq).require()?),
            }
        }
        Ok(starts)
    }

    /// Holds the index to these events: it has every entry that they call for, and leads to none
    /// of them by another. Gives how many entries that is.
    pub fn check_index(&self, events: RangeInclusive<Seq>) -> Result<u64, Error> {
        let (mut entries, mut pointers) = (0, 0);
        for (seq, record) in events.clone().zip(self.records(*events.start())) {
            for Entry { key, value } in index::entries(slice::from_ref(&record?)) {
                let found = self.database.scan(key, &[]).next().transpose()?;
                if found.as_deref() != Some(&value) {
                    return Err(self.database.damage(format!("its index lacks event {seq}")));
                }
                entries += 1;
                pointers += u64::from(value == seq.to_be_bytes());
            }
        }
        let mut found = 0;
        let starts = self.indexed(Space::Starts, &[]);
        for seq in self.indexed(Space::EventsByDeployment, &[]).chain(starts) {
            found += u64::from(events.contains(&seq?));
        }
        if found != pointers {
            return Err(self.database.damage("its index has entries that no event calls for"));
        }
        Ok(entries)
    }

    fn indexed(&self, space: Space, from: &[u8]) -> impl Iterator<Item = Result<Seq, Error>> {
        let malformed = |_| self.database.damage("an entry in its index is malformed");
        let scan = self.database.scan(space.key(&[]), from);
        scan.map(move |value| value?[..].try_into().map(Seq::from_be_bytes).map_err(malformed))
    }
}
