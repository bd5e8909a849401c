//! One daemon to a data directory. The kernel lets go of the lock when its holder dies, so there
//! is never a stale one to remove.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{process, thread};

use crate::error::{Doing, Error};
use crate::files;

const FILE: &str = "lock";

/// A daemon that was just killed may still be exiting.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// Held until dropped.
pub(crate) struct Lock {
    _file: File,
}

/// Whether a daemon holds the directory. Creates nothing.
pub fn is_in_use(data_dir: &Path) -> bool {
    File::open(data_dir.join(FILE)).is_ok_and(|file| is_contended(&file.try_lock_shared()))
}

/// Takes the directory for this daemon.
pub(crate) fn acquire(data_dir: &Path) -> Result<Lock, Error> {
    let path = data_dir.join(FILE);
    let mut file = files::private().open(&path).doing("write", &path)?;
    granted(patiently(|| file.try_lock(), is_contended), data_dir)?;
    file.set_len(0).and_then(|()| writeln!(file, "{}", process::id())).doing("write", &path)?;
    Ok(Lock { _file: file })
}

/// Keeps daemons out while the directory is read. Writes nothing, so where no daemon has left a
/// lock file there is no lock.
pub(crate) fn share(data_dir: &Path) -> Result<Option<Lock>, Error> {
    let path = data_dir.join(FILE);
    let Some(file) = files::if_present(File::open(&path)).doing("read", &path)? else {
        return Ok(None);
    };
    granted(patiently(|| file.try_lock_shared(), is_contended), data_dir)?;
    Ok(Some(Lock { _file: file }))
}

/// Repeats an attempt for as long as a lock's last holder may take to let go.
pub(crate) fn patiently<T>(mut attempt: impl FnMut() -> T, is_busy: impl Fn(&T) -> bool) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let outcome = attempt();
        if !is_busy(&outcome) || Instant::now() >= deadline {
            return outcome;
        }
        thread::sleep(RETRY_PAUSE);
    }
}

fn is_contended(outcome: &Result<(), TryLockError>) -> bool {
    matches!(outcome, Err(TryLockError::WouldBlock))
}

/// Turns a refusal into an error that names the holder.
fn granted(outcome: Result<(), TryLockError>, data_dir: &Path) -> Result<(), Error> {
    let (directory, path) = (data_dir.to_owned(), data_dir.join(FILE));
    match outcome {
        Ok(()) => Ok(()),
        Err(TryLockError::Error(cause)) => Err(cause).doing("lock", &path),
        Err(TryLockError::WouldBlock) if is_in_use(data_dir) => {
            let pid = fs::read_to_string(path).ok().and_then(|text| text.trim().parse().ok());
            Err(Error::InUse { directory, pid })
        }
        Err(TryLockError::WouldBlock) => Err(Error::BeingCopied { directory }),
    }
}
