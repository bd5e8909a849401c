//! What was written in one directory, by name.
//!
//! Each tree of the pool has one for every directory of the repository. A sorted list is a third of
//! the size of a `BTreeMap` with a few entries, which is what most would be.

use super::worktree::Written;
use std::ffi::{OsStr, OsString};

#[derive(Default)]
pub(super) struct Children(Vec<(OsString, Written)>);

impl Children {
    pub(super) fn get_mut(&mut self, name: &OsStr) -> Option<&mut Written> {
        let at = self.0.binary_search_by(|(known, _)| known.as_os_str().cmp(name)).ok()?;
        Some(&mut self.0[at].1)
    }

    pub(super) fn extract_if(
        &mut self,
        is_taken: impl Fn(&OsStr, &Written) -> bool,
    ) -> impl Iterator<Item = OsString> {
        self.0.extract_if(.., move |(name, written)| is_taken(name, written)).map(|(name, _)| name)
    }

    /// None of the names may be there already.
    pub(super) fn add(&mut self, new: Vec<(OsString, Written)>) {
        if !new.is_empty() {
            self.0.reserve_exact(new.len());
            self.0.extend(new);
            self.0.sort_by(|(one, _), (other, _)| one.cmp(other));
        }
    }
}

impl IntoIterator for Children {
    type Item = (OsString, Written);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
