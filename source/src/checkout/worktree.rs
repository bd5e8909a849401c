//! A directory on disk, with a record of everything that we wrote in it.
//!
//! Nothing is ever overwritten or written through a link: an entry that differs is removed and
//! then created exclusively, inside a directory that is known to be the one we made.

use super::{
    Access,
    children::Children,
    scrub::{self, Stamp, Time},
};
use crate::{
    content::{Entry, Kind, Tree},
    error::{Cause, Outcome, fail},
};
use git2::Oid;
use std::{
    ffi::OsStr,
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink},
    path::{Path, PathBuf},
};

pub(super) struct Worktree {
    root: PathBuf,
    holds: Oid,
    written: Folder,
    gaps: Vec<Gap>,
    /// By the file system's clock. Only private trees note it.
    lent_at: Time,
}

/// An entry that this file system cannot hold. It fails only the applications that reach it.
pub(crate) struct Gap {
    pub(crate) path: PathBuf,
    pub(crate) cause: Cause,
    /// Its name was taken, as when two names differ only in case.
    is_clash: bool,
}

pub(super) struct Folder {
    pub(super) stamp: Stamp,
    /// The tree that it equals at every level, if there is one.
    pub(super) equals: Option<Oid>,
    pub(super) children: Children,
}

pub(super) enum Written {
    Folder(Folder),
    Leaf { entry: Entry, stamp: Stamp },
}

impl Worktree {
    pub(super) fn create(root: &Path, tree: &Tree, access: Access) -> Outcome<Self> {
        let mut worktree = Self {
            root: root.to_owned(),
            holds: tree.id,
            written: Folder::create(root).map_err(Cause::at(root))?,
            gaps: Vec::new(),
            lent_at: Time::default(),
        };
        worktree.move_to(tree, access)?;
        Ok(worktree)
    }

    /// Readies it for its next holder. After an error it is good only for deleting.
    pub(super) fn reuse(&mut self, tree: &Tree, access: Access) -> Outcome {
        match access {
            Access::Private => self.scrub()?,
            Access::Shared => self.written.verify(&self.root)?,
        }
        self.move_to(tree, access)?;
        match self.gaps.iter().find(|gap| gap.is_clash) {
            // Perhaps a holder put something there, and a new tree will have no such gap.
            Some(gap) => Err(gap.cause.clone()),
            None => Ok(()),
        }
    }

    /// Removes all that its holder wrote or changed.
    pub(super) fn scrub(&mut self) -> Outcome {
        self.written.verify(&self.root)?;
        scrub::scrub(&mut self.written, &self.root, self.lent_at)
    }

    fn move_to(&mut self, tree: &Tree, access: Access) -> Outcome {
        let mut writer = Writer { root: &self.root, gaps: Vec::new() };
        if self.written.equals != Some(tree.id) {
            writer.update(&mut self.written, &self.root, tree)?;
        }
        (self.holds, self.gaps) = (tree.id, writer.gaps);
        if access == Access::Private {
            self.lent_at = scrub::now(&self.root).map_err(Cause::at(&self.root))?;
        }
        Ok(())
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn holds(&self) -> Oid {
        self.holds
    }

    pub(super) fn gaps(&self) -> &[Gap] {
        &self.gaps
    }
}

impl Folder {
    fn create(path: &Path) -> io::Result<Self> {
        DirBuilder::new().mode(0o755).create(path)?;
        let stamp = Stamp::of(&fs::symlink_metadata(path)?);
        Ok(Self { stamp, equals: None, children: Children::default() })
    }

    fn verify(&self, path: &Path) -> Outcome {
        if Stamp::of(&fs::symlink_metadata(path).map_err(Cause::at(path))?) != self.stamp {
            fail!("{} is no longer the directory that was written", path.display())
        }
        Ok(())
    }
}

struct Writer<'a> {
    root: &'a Path,
    gaps: Vec<Gap>,
}

impl Writer<'_> {
    fn update(&mut self, folder: &mut Folder, path: &Path, tree: &Tree) -> Outcome {
        folder.verify(path)?;
        let is_stale = |name: &OsStr, written: &Written| match (written, tree.entries.get(name)) {
            (Written::Folder(_), Some(wanted)) => wanted.tree().is_none(),
            (Written::Leaf { entry, .. }, Some(wanted)) => entry != wanted,
            (_, None) => true,
        };
        for name in folder.children.extract_if(is_stale) {
            scrub::remove(&path.join(name))?;
        }
        let (gaps_before, mut new) = (self.gaps.len(), Vec::new());
        for (name, entry) in &tree.entries {
            let written = match folder.children.get_mut(name) {
                Some(known) => known,
                None => match self.create(&path.join(name), entry)? {
                    Some(created) => &mut new.push_mut((name.clone(), created)).1,
                    None => continue,
                },
            };
            if let (Written::Folder(child), Some(tree)) = (written, entry.tree())
                && child.equals != Some(tree.id)
            {
                self.update(child, &path.join(name), tree)?;
            }
        }
        folder.children.add(new);
        folder.equals = (self.gaps.len() == gaps_before).then_some(tree.id);
        Ok(())
    }

    fn create(&mut self, path: &Path, entry: &Entry) -> Outcome<Option<Written>> {
        let leaf =
            |made: fs::Metadata| Written::Leaf { entry: entry.clone(), stamp: Stamp::of(&made) };
        let created = match &entry.kind {
            Kind::Directory(_) => Folder::create(path).map(Written::Folder),
            Kind::File { executable, mirror } => {
                create_file(path, &mirror.blob(entry.id)?, *executable).map(leaf)
            }
            Kind::Link(target) => {
                symlink(target, path).and_then(|()| fs::symlink_metadata(path)).map(leaf)
            }
            // Not even an empty directory, which a stage could take for "nothing to deploy".
            Kind::Submodule | Kind::Awaited(_) | Kind::Refused(_) => return Ok(None),
        };
        match created {
            Ok(written) => Ok(Some(written)),
            Err(error) if is_about_the_name(&error) => {
                let path = path.strip_prefix(self.root).unwrap_or(path).to_owned();
                let cause = Cause::new(format_args!("cannot write {}: {error}", path.display()));
                self.gaps.push(Gap {
                    path,
                    cause,
                    is_clash: error.kind() == ErrorKind::AlreadyExists,
                });
                Ok(None)
            }
            Err(error) => Err(Cause::at(path)(error)),
        }
    }
}

fn create_file(path: &Path, content: &[u8], executable: bool) -> io::Result<fs::Metadata> {
    let mode = if executable { 0o755 } else { 0o644 };
    let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
    file.write_all(content)?;
    file.metadata()
}

/// As opposed to trouble with the disk, which fails the whole tree.
fn is_about_the_name(error: &io::Error) -> bool {
    use ErrorKind::{AlreadyExists, InvalidFilename, InvalidInput};
    matches!(error.kind(), AlreadyExists | InvalidFilename | InvalidInput)
}
