//! What threads and handles have in common.

use crate::error::Outcome;
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

/// Locks, even after a holder panicked: our locks guard caches and lists that are valid at every
/// step, and one failed deployment must not disable its repository.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The one live owner of each directory.
///
/// A new owner clears away what a crash left behind. A repository can be opened again while its
/// old handle is still at work, and then it must join the owner instead.
pub(crate) struct Owners<T>(Mutex<BTreeMap<PathBuf, Weak<T>>>);

impl<T> Owners<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub(crate) fn join_or(&self, path: &Path, own: impl FnOnce() -> Outcome<T>) -> Outcome<Arc<T>> {
        let mut owners = lock(&self.0);
        if let Some(owner) = owners.get(path).and_then(Weak::upgrade) {
            return Ok(owner);
        }
        owners.retain(|_, owner| owner.strong_count() > 0);
        let owner = Arc::new(own()?);
        owners.insert(path.to_owned(), Arc::downgrade(&owner));
        Ok(owner)
    }
}
