//! Finding and removing what a holder did to a private tree, without reading its files.
//!
//! No program can set a file's change time, so a file whose [`Stamp`] is the same is untouched.
//! The exception is a change within the clock tick in which we wrote it. That is possible only for
//! files written in the tick in which the tree was lent, and those few are compared by content.

use super::worktree::{Folder, Written};
use crate::{
    content::{Entry, Kind},
    error::{Cause, Outcome},
};
use git2::{ObjectType, Oid};
use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata, Permissions},
    io::{self, ErrorKind},
    mem,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
    time::SystemTime,
};

/// A change time, in seconds and nanoseconds.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Time(i64, i64);

/// What `lstat` says, less what ordinary use alters.
#[derive(PartialEq, Eq)]
pub(super) struct Stamp {
    device_and_inode: (u64, u64),
    mode: u32,
    owner: (u32, u32),
    /// `None` for a directory, which is listed instead.
    content: Option<Content>,
}

#[derive(PartialEq, Eq)]
struct Content {
    size: u64,
    hard_links: u64,
    changed: Time,
}

impl Stamp {
    pub(super) fn of(found: &Metadata) -> Self {
        let content =
            Content { size: found.len(), hard_links: found.nlink(), changed: changed(found) };
        Self {
            device_and_inode: (found.dev(), found.ino()),
            mode: found.mode(),
            owner: (found.uid(), found.gid()),
            content: (!found.is_dir()).then_some(content),
        }
    }
}

/// The time by the clock of the file system under `directory`, however coarse that is.
pub(super) fn now(directory: &Path) -> io::Result<Time> {
    let directory = File::open(directory)?;
    directory.set_modified(SystemTime::now())?;
    Ok(changed(&directory.metadata()?))
}

fn changed(found: &Metadata) -> Time {
    Time(found.ctime(), found.ctime_nsec())
}

/// Leaves, on disk and in `folder`, only what is still as we wrote it.
pub(super) fn scrub(folder: &mut Folder, path: &Path, lent_at: Time) -> Outcome {
    // Listed in full first, so that one directory is open at a time and none changes under us.
    let listing: io::Result<Vec<_>> = fs::read_dir(path).and_then(|entries| {
        entries.map(|entry| entry.and_then(|it| Ok((it.file_name(), it.metadata()?)))).collect()
    });
    let mut unseen = BTreeMap::from_iter(mem::take(&mut folder.children));
    let (mut kept, mut is_whole) = (Vec::new(), true);
    for (name, found) in listing.map_err(Cause::at(path))? {
        let mut written = unseen.remove(&name);
        let is_ours = match &mut written {
            Some(Written::Folder(child)) if child.stamp == Stamp::of(&found) => {
                scrub(child, &path.join(&name), lent_at)?;
                is_whole &= child.equals.is_some();
                true
            }
            Some(Written::Leaf { entry, stamp }) if *stamp == Stamp::of(&found) => {
                changed(&found) < lent_at || has_content(&path.join(&name), entry)
            }
            _ => false,
        };
        if is_ours {
            kept.extend(written.map(|written| (name, written)));
        } else {
            remove(&path.join(name))?;
            is_whole &= written.is_none();
        }
    }
    folder.children.add(kept);
    if !is_whole || !unseen.is_empty() {
        folder.equals = None;
    }
    Ok(())
}

fn has_content(path: &Path, entry: &Entry) -> bool {
    match &entry.kind {
        Kind::Link(target) => {
            fs::read_link(path).is_ok_and(|it| it.as_os_str() == target.as_os_str())
        }
        _ => Oid::hash_file(ObjectType::Blob, path).is_ok_and(|id| id == entry.id),
    }
}

/// Removes whatever is at `path`, and never follows a link.
pub(super) fn remove(path: &Path) -> Outcome {
    let removed = fs::symlink_metadata(path).and_then(|found| {
        if !found.is_dir() {
            return fs::remove_file(path);
        }
        // Tools leave read-only directories behind, as Go does with its modules.
        fs::remove_dir_all(path).or_else(|_| unlock(path).and_then(|()| fs::remove_dir_all(path)))
    });
    match removed {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(Cause::at(path)(error)),
        _ => Ok(()),
    }
}

fn unlock(root: &Path) -> io::Result<()> {
    let mut pending = vec![root.to_owned()];
    while let Some(directory) = pending.pop() {
        fs::set_permissions(&directory, Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                pending.push(entry.path());
            }
        }
    }
    Ok(())
}
