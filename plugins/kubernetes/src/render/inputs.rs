//! The files that a render reads, none of them outside the repository.
//!
//! A tool runs in a copy of these files and no others. So it may write there, and a file that was
//! overlooked fails the render instead of leaving a stale one in the cache.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest as _, Sha256};

use super::cache::Digest;

const FILES_MAX: usize = 100_000;
const BYTES_MAX: u64 = 512 << 20;
/// As many as Linux follows.
const LINKS_MAX: usize = 40;

/// All paths are relative to the root, and lead through no link.
pub(super) struct Inputs {
    root: PathBuf,
    entries: BTreeMap<PathBuf, Entry>,
    listed: BTreeSet<PathBuf>,
    bytes: u64,
    /// Whether the render also reads something that is fetched, which no file here vouches for.
    pub(super) fetches: bool,
}

enum Entry {
    Directory,
    File,
    Link(PathBuf),
}

impl Inputs {
    pub(super) fn new(root: &Path) -> Self {
        let (entries, listed) = Default::default();
        Self { root: root.to_owned(), entries, listed, bytes: 0, fetches: false }
    }

    pub(super) fn absolute(&self, path: &Path) -> PathBuf {
        self.root.join(path)
    }

    /// Where `path` leads from the directory `from`, whether or not anything is there.
    pub(super) fn resolve(&mut self, from: &Path, path: impl AsRef<Path>) -> Result<PathBuf> {
        let path = path.as_ref();
        self.follow(from, path, &mut 0).with_context(|| format!("cannot use {}", path.display()))
    }

    /// Takes in the file or the whole directory that `path` leads to, if there is one.
    pub(super) fn add(&mut self, from: &Path, path: impl AsRef<Path>) -> Result<PathBuf> {
        let found = self.resolve(from, path)?;
        let mut pending = vec![found.clone()];
        while let Some(path) = pending.pop() {
            let Ok(metadata) = self.absolute(&path).metadata() else { continue };
            if metadata.is_dir() && self.listed.insert(path.clone()) {
                for entry in fs::read_dir(self.absolute(&path))? {
                    let name = entry?.file_name();
                    if name != ".git" {
                        let bad = || format!("cannot use {}", path.join(&name).display());
                        pending
                            .push(self.follow(&path, Path::new(&name), &mut 0).with_context(bad)?);
                    }
                }
            } else if metadata.is_file() && self.entries.insert(path, Entry::File).is_none() {
                self.bytes += metadata.len();
            }
            ensure!(
                self.entries.len() <= FILES_MAX && self.bytes <= BYTES_MAX,
                "the render would read more than {FILES_MAX} files or {} MiB",
                BYTES_MAX >> 20
            );
        }
        Ok(found)
    }

    fn follow(&mut self, from: &Path, path: &Path, links: &mut usize) -> Result<PathBuf> {
        let mut at = from.to_owned();
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => ensure!(at.pop(), "it leads out of the repository"),
                Component::RootDir | Component::Prefix(_) => {
                    bail!("an absolute path leads out of the repository")
                }
                Component::Normal(name) => {
                    let next = at.join(name);
                    if let Ok(target) = fs::read_link(self.absolute(&next)) {
                        *links += 1;
                        ensure!(*links <= LINKS_MAX, "its links go round in a loop");
                        at = self.follow(&at, &target, links)?;
                        self.entries.insert(next, Entry::Link(target));
                        continue;
                    }
                    if self.absolute(&next).is_dir() {
                        self.entries.insert(next.clone(), Entry::Directory);
                    }
                    at = next;
                }
            }
        }
        Ok(at)
    }

    pub(super) fn digest(&self) -> Result<Digest> {
        let mut hash = Sha256::new();
        for (path, entry) in &self.entries {
            let (kind, content) = match entry {
                Entry::Directory => (b'd', Vec::new()),
                Entry::File => (b'f', fs::read(self.absolute(path))?),
                Entry::Link(target) => (b'l', target.as_os_str().as_encoded_bytes().to_vec()),
            };
            hash.update(path.as_os_str().as_encoded_bytes());
            hash.update([0, kind]);
            hash.update(Sha256::digest(content));
        }
        Ok(hash.finalize().into())
    }

    pub(super) fn copy_to(&self, copy: &Path) -> Result<()> {
        fs::create_dir_all(copy)?;
        for (path, entry) in &self.entries {
            let to = copy.join(path);
            match entry {
                Entry::Directory => fs::create_dir_all(to),
                Entry::File => fs::copy(self.absolute(path), to).map(drop),
                Entry::Link(target) => std::os::unix::fs::symlink(target, to),
            }
            .with_context(|| format!("cannot copy {} to render it", path.display()))?;
        }
        Ok(())
    }
}
