//! Commits on disk. Trees are lent and taken back, because moving one to another commit costs the
//! difference, while writing one anew costs the repository.

mod children;
mod pool;
mod rendered;
mod scrub;
mod worktree;

pub(crate) use pool::Pool;
pub(crate) use rendered::Rendered;
pub use rendered::{set_checkouts_aside, wipe, wipe_rendered};
use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};
use worktree::Gap;

/// What the holder of a checkout may do to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only read: everyone at that commit has the same tree.
    Shared,
    /// Write anything, anywhere. Nobody else sees it, and the next holder gets it pristine.
    Private,
}

/// A whole commit on disk, until this is dropped. Dropping does no I/O.
pub struct Checkout {
    root: PathBuf,
    lease: Arc<pool::Lease>,
}

impl Checkout {
    /// The absolute path of the repository's root.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// What the file system would not take.
    pub(crate) fn gaps(&self) -> &[Gap] {
        self.lease.gaps()
    }
}

impl fmt::Debug for Checkout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Checkout").field(&self.root).finish()
    }
}
