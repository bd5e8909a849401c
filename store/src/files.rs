//! Private files that outlive a power cut. A new name is durable only once its directory is synced.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{Doing, Error};

/// A fixed name, so that what a crash leaves is overwritten and never piles up.
pub(crate) const INCOMING: &str = ".incoming";

/// Options for a file that is created if absent, for its owner alone.
pub(crate) fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o600);
    options
}

/// Durably creates a directory and its missing parents. One that exists keeps its mode.
pub(crate) fn create_directory(path: &Path) -> Result<(), Error> {
    let missing: Vec<_> =
        path.ancestors().take_while(|step| step.file_name().is_some() && !step.exists()).collect();
    create_unsynced_directory(path)?;
    missing.into_iter().try_for_each(|created| sync(parent(created)))
}

/// The same, for a caller that syncs the directories above it before anything depends on them.
pub(crate) fn create_unsynced_directory(path: &Path) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).doing("create", path)
}

/// Durably gives a file these contents, whole or not at all. The caller keeps other writers out
/// of its directory.
pub(crate) fn replace(path: &Path, contents: &[u8]) -> Result<(), Error> {
    let incoming = path.with_file_name(INCOMING);
    let mut file = private().truncate(true).open(&incoming).doing("create", path)?;
    file.write_all(contents).and_then(|()| file.sync_all()).doing("write", path)?;
    rename(&incoming, path)
}

/// Durably renames a file within its directory.
pub(crate) fn rename(from: &Path, to: &Path) -> Result<(), Error> {
    fs::rename(from, to).doing("create", to)?;
    sync(parent(to))
}

/// Removes a file, or a directory and all in it, if it is there.
pub(crate) fn remove(path: &Path) -> Result<(), Error> {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    if_present(removed).doing("remove", path).map(drop)
}

/// Syncs a file or a directory.
pub(crate) fn sync(path: &Path) -> Result<(), Error> {
    File::open(path).and_then(|file| file.sync_all()).doing("sync", path)
}

/// The files directly in a directory; none if it does not exist.
pub(crate) fn list(directory: &Path) -> Result<Vec<PathBuf>, Error> {
    entries(directory, false)
}

pub(crate) fn directories(directory: &Path) -> Result<Vec<PathBuf>, Error> {
    entries(directory, true)
}

/// The files at any depth, each directory's by name, but for those that are still being
/// written under a dotted name.
pub(crate) fn walk(directory: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut found = list(directory)?;
    found.retain(|file| !is_hidden(file));
    found.sort();
    for below in directories(directory)? {
        found.extend(walk(&below)?);
    }
    Ok(found)
}

pub(crate) fn is_hidden(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Of all the files below a directory.
pub(crate) fn size(directory: &Path) -> Result<u64, Error> {
    walk(directory)?.iter().map(|file| Ok(file.metadata().doing("read", file)?.len())).sum()
}

/// The time since it was written.
pub(crate) fn age(file: &Path) -> Result<Duration, Error> {
    let written = file.metadata().and_then(|about| about.modified()).doing("read", file)?;
    Ok(written.elapsed().unwrap_or_default())
}

fn entries(directory: &Path, directories: bool) -> Result<Vec<PathBuf>, Error> {
    let mut found = Vec::new();
    let entries = if_present(fs::read_dir(directory)).doing("list", directory)?;
    for entry in entries.into_iter().flatten() {
        let entry = entry.doing("list", directory)?;
        if entry.file_type().doing("list", directory)?.is_dir() == directories {
            found.push(entry.path());
        }
    }
    Ok(found)
}

/// Tells absence, which is often an answer, from failure, which never is.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
