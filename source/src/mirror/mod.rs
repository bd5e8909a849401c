//! A bare repository of ours that only ever gains objects.
//!
//! Nothing is pruned, so whatever was fetched once can be deployed again. Refs tell a server what
//! we have, and keep a `git gc` run by hand from dropping replaced heads.

mod merge;
mod packs;
mod repair;
mod writing;

use crate::{
    Commit,
    content::TreeCache,
    error::{Cause, Outcome, fail},
    remote::Origin,
    sharing::{Owners, lock},
};
use git2::{ErrorCode, Oid, Repository};
use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

/// The last head fetched, whichever branch and remote it came from.
const TRACKED: &str = "refs/heads/tracked";

pub(crate) struct Mirror {
    path: PathBuf,
    /// Held for one object at a time, and never across the network.
    reader: Mutex<Repository>,
    /// Held for a whole fetch.
    writer: Mutex<()>,
    pub(crate) trees: TreeCache,
}

impl Mirror {
    pub(crate) fn open(path: &Path) -> Outcome<Arc<Self>> {
        static OPEN: Owners<Mirror> = Owners::new();
        OPEN.join_or(path, || {
            repair::create_or_repair(path)?;
            Ok(Self {
                path: path.to_owned(),
                reader: Mutex::new(Repository::open_bare(path)?),
                writer: Mutex::default(),
                trees: TreeCache::default(),
            })
        })
    }

    pub(crate) fn fetch_branch(&self, origin: &Origin, branch: &str) -> Outcome<Oid> {
        self.write(|git| {
            let head = origin.fetch_branch(git, branch)?;
            let previous = git.refname_to_id(TRACKED).ok();
            if previous != Some(head) {
                if let Some(previous) = previous
                    && !git.graph_descendant_of(head, previous).unwrap_or(false)
                {
                    keep(git, previous)?;
                }
                git.reference(TRACKED, head, true, "")?;
            }
            Ok(head)
        })
    }

    pub(crate) fn fetch_commit(&self, origin: &Origin, commit: Oid, heard: &dyn Fn()) -> Outcome {
        self.write(|git| {
            origin.fetch_commit(git, commit, heard)?;
            keep(git, commit)
        })
    }

    fn write<T>(&self, fetch: impl FnOnce(&Repository) -> Outcome<T>) -> Outcome<T> {
        let _alone = lock(&self.writer);
        let git = Repository::open_bare(&self.path).map_err(|error| self.damaged(&error))?;
        let fetched = fetch(&git)?;
        match packs::merge_if_many(&git) {
            Ok(false) => {}
            // The old handle would keep the deleted packs open.
            Ok(true) => *lock(&self.reader) = Repository::open_bare(&self.path)?,
            Err(cause) => {
                tracing::warn!(mirror = %self.path.display(), %cause, "cannot merge Git packs");
            }
        }
        Ok(fetched)
    }

    pub(crate) fn contains(&self, commit: Oid) -> bool {
        lock(&self.reader).find_commit(commit).is_ok()
    }

    pub(crate) fn ancestor(&self, head: Oid, prefix: &str) -> Outcome<Oid> {
        if !(4..=40).contains(&prefix.len()) || !prefix.bytes().all(|it| it.is_ascii_hexdigit()) {
            fail!("give its hash, or at least the first four digits of it")
        }
        // A handle of its own, since the walk may be long.
        let git = Repository::open_bare(&self.path).map_err(|error| self.damaged(&error))?;
        let commit = match git.find_commit_by_prefix(prefix).map(|commit| commit.id()) {
            Ok(commit) => commit,
            Err(error) if error.code() == ErrorCode::Ambiguous => fail!("give more of its hash"),
            Err(error) if error.code() == ErrorCode::NotFound => fail!("there is no such commit"),
            Err(error) => return Err(error.into()),
        };
        if commit != head && !git.graph_descendant_of(head, commit)? {
            fail!("it has not been merged")
        }
        Ok(commit)
    }

    pub(crate) fn describe(&self, commit: Oid) -> Outcome<Commit> {
        let git = lock(&self.reader);
        let commit = git.find_commit(commit)?;
        let author = commit.author();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ok(Commit {
            hash: commit.id().to_string(),
            subject: text(commit.summary_bytes().unwrap_or_default()),
            author: text(author.name_bytes()),
            time: author.when().seconds(),
        })
    }

    pub(crate) fn root_of(&self, commit: Oid) -> Outcome<Oid> {
        match lock(&self.reader).find_commit(commit) {
            Ok(commit) => Ok(commit.tree_id()),
            Err(error) if error.code() == ErrorCode::NotFound => {
                fail!("the mirror has no commit {commit}; it is not on any branch fetched here")
            }
            Err(error) => Err(self.damaged(&error)),
        }
    }

    pub(crate) fn message(&self, commit: Oid) -> Option<String> {
        let git = lock(&self.reader);
        Some(String::from_utf8_lossy(git.find_commit(commit).ok()?.message_bytes()).into_owned())
    }

    pub(crate) fn entries(&self, tree: Oid) -> Outcome<Vec<git2::TreeEntry<'static>>> {
        let git = lock(&self.reader);
        let tree = git.find_tree(tree).map_err(|error| self.damaged(&error))?;
        Ok(tree.iter().map(|entry| entry.to_owned()).collect())
    }

    pub(crate) fn blob(&self, id: Oid) -> Outcome<Vec<u8>> {
        let git = lock(&self.reader);
        let blob = git.find_blob(id).map_err(|error| self.damaged(&error))?;
        Ok(blob.content().to_vec())
    }

    pub(crate) fn blob_size(&self, id: Oid) -> Outcome<usize> {
        let header = lock(&self.reader).odb()?.read_header(id);
        header.map(|(size, _)| size).map_err(|error| self.damaged(&error))
    }

    pub(crate) fn small_blob(&self, id: Oid, bytes_max: usize) -> Outcome<Vec<u8>> {
        match self.blob_size(id)? {
            size if size > bytes_max => fail!("it has {size} bytes, and the limit is {bytes_max}"),
            _ => self.blob(id),
        }
    }

    fn damaged(&self, error: &git2::Error) -> Cause {
        let (message, path) = (error.message(), self.path.display());
        Cause::new(format_args!("{message}; if this lasts, stop Penstock and remove {path}"))
    }
}

fn keep(git: &Repository, commit: Oid) -> Outcome {
    git.reference(&format!("refs/kept/{commit}"), commit, true, "")?;
    Ok(())
}
