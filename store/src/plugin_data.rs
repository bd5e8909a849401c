//! What plugins ask us to remember. It may hold secrets, and the log cannot be redacted, so it
//! lives in private files that can be deleted.
//!
//! A scope is a directory of versions, each named `NUMBER-SEQ` and complete in itself: what a
//! plugin saw at any event is one file, and any older one can go.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use penstock_engine::{ApplicationId, DeploymentId, Seq, StageId};

use crate::error::{Doing, Error};
use crate::{blobs, codec, files};

const KEY_BYTES_MAX: usize = 1 << 10;
/// What one gRPC message can carry.
const VALUE_BYTES_MAX: usize = 4 << 20;
/// Keys and values together. Every version is this large at worst.
const SCOPE_BYTES_MAX: usize = 16 << 20;

type Entries = BTreeMap<String, Vec<u8>>;

/// Whose data it is. The strings are plugins' names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Stage(DeploymentId, StageId),
    Plugin(DeploymentId, String),
    Application(ApplicationId, String),
}

/// A scope, with keys and values for it.
pub type ScopedEntries = (Scope, Vec<(String, Vec<u8>)>);

/// All that a scope held, from a put that came after event `seq`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PluginVersion {
    /// As [`Scope::path`] gives it.
    pub scope: String,
    /// From 1, with no gaps but where versions were deleted.
    pub number: u64,
    pub seq: Seq,
    pub entries: Entries,
}

#[derive(Clone, Debug)]
pub struct PluginData {
    root: PathBuf,
}

impl PluginData {
    /// For reading alone: it creates nothing.
    pub(crate) fn at(data_dir: &Path) -> Self {
        Self { root: data_dir.join("plugin-data") }
    }

    pub(crate) fn open(data_dir: &Path) -> Result<Self, Error> {
        let root = data_dir.join("plugin-data");
        files::create_directory(&root)?;
        Ok(Self { root })
    }

    /// Durably merges the entries into the scope, all or none. If that changes anything it makes a
    /// new version, stamped with `at`, the log's sequence number now.
    pub fn put(
        &self,
        scope: &Scope,
        entries: Vec<(String, Vec<u8>)>,
        at: Seq,
    ) -> Result<(), Error> {
        if entries.is_empty() {
            return Ok(());
        }
        entries.iter().try_for_each(|(key, value)| check_entry(key, value))?;
        let directory = self.directory(scope);
        files::create_unsynced_directory(&directory)?;
        // Each scope has its own lock, so a plugin waits for nobody else's sync.
        let turn = File::open(&directory).doing("open", &directory)?;
        turn.lock().doing("lock", &directory)?;

        let (number, before) = newest(&directory, Seq::MAX)?;
        let mut after = before.clone();
        after.extend(entries);
        if after == before {
            // A put that a crash cut short may have left this version unsynced.
            return files::sync(&directory);
        }
        let size = after.iter().map(|(key, value)| key.len() + value.len()).sum();
        Error::check_size(size, SCOPE_BYTES_MAX, || "a plugin's data in one scope".to_owned())?;
        if number == 0 {
            // It is new, and those above it may be too.
            let above = directory.ancestors().skip(1);
            above.take_while(|step| step.starts_with(&self.root)).try_for_each(files::sync)?;
        }
        files::replace(&directory.join(format!("{}-{at}", number + 1)), &codec::to_file(&after))
    }

    pub fn get(&self, scope: &Scope, key: &str) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.all(scope)?.remove(key))
    }

    pub fn all(&self, scope: &Scope) -> Result<BTreeMap<String, Vec<u8>>, Error> {
        self.all_before(scope, Seq::MAX)
    }

    /// What the scope held when this event happened.
    pub fn all_before(&self, scope: &Scope, seq: Seq) -> Result<BTreeMap<String, Vec<u8>>, Error> {
        Ok(newest(&self.directory(scope), seq)?.1)
    }

    /// The versions of all scopes below `owner` that were in force at some time during these
    /// events, with one on either side, which shows that none between them was deleted.
    pub(crate) fn versions(
        &self,
        owner: &str,
        during: RangeInclusive<Seq>,
    ) -> Result<impl Iterator<Item = Result<PluginVersion, Error>> + use<>, Error> {
        let (directory, mut found) = (self.root.join(owner), Vec::new());
        let scopes = files::if_present(fs::read_dir(&directory)).doing("list", &directory)?;
        for entry in scopes.into_iter().flatten() {
            let entry = entry.doing("list", &directory)?;
            let scope = format!("{owner}/{}", entry.file_name().display());
            let mut all: Vec<_> = (files::list(&entry.path())?.into_iter())
                .filter_map(|path| {
                    let (number, seq) = path.file_name()?.to_str()?.split_once('-')?;
                    Some((scope.clone(), number.parse().ok()?, seq.parse().ok()?, path))
                })
                .collect();
            all.sort();
            all.truncate(all.partition_point(|(_, _, seq, _)| seq <= during.end()) + 1);
            let before = all.partition_point(|(_, _, seq, _)| seq < during.start());
            found.extend(all.drain(before.saturating_sub(1)..));
        }
        found.sort();
        Ok(found.into_iter().map(|(scope, number, seq, path)| {
            Ok(PluginVersion { scope, number, seq, entries: read(&path)? })
        }))
    }

    /// Deletes the replaced versions in which this key had a value, for one that held secrets.
    pub fn forget_values(&self, scope: &Scope, key: &str) -> Result<(), Error> {
        let directory = self.directory(scope);
        let turn = File::open(&directory).doing("open", &directory)?;
        turn.lock().doing("lock", &directory)?;
        let mut all: Vec<_> = (files::list(&directory)?.into_iter())
            .filter_map(|path| {
                let (number, at) = path.file_name()?.to_str()?.split_once('-')?;
                Some((number.parse::<u64>().ok()?, at.parse::<Seq>().ok()?, path))
            })
            .collect();
        all.sort();
        for (_, _, path) in all.iter().rev().skip(1) {
            // One that cannot be read is of no use, and may hold the value.
            if !read(path).is_ok_and(|entries| entries.get(key).is_none_or(Vec::is_empty)) {
                files::remove(path)?;
            }
        }
        files::sync(&directory)
    }

    /// Replaces this key's value in every version for which `new` gives one. It is for changing
    /// how a value is kept, and not what it means.
    pub fn rewrite_values(
        &self,
        scope: &Scope,
        key: &str,
        new: impl Fn(&[u8]) -> Option<Vec<u8>>,
    ) -> Result<(), Error> {
        let directory = self.directory(scope);
        let turn = File::open(&directory).doing("open", &directory)?;
        turn.lock().doing("lock", &directory)?;
        // The newest goes last, so that a crash leaves the reason to come back.
        let mut paths = files::walk(&directory)?;
        paths
            .sort_by_key(|path| path.file_name()?.to_str()?.split_once('-')?.0.parse::<u64>().ok());
        for path in paths {
            let Ok(mut entries) = read(&path) else { continue };
            if let Some(value) = entries.get(key).and_then(|old| new(old)) {
                entries.insert(key.to_owned(), value);
                files::replace(&path, &codec::to_file(&entries))?;
            }
        }
        Ok(())
    }

    pub(crate) fn forget(&self, deployment: DeploymentId) -> Result<(), Error> {
        files::remove(&self.root.join(format!("deployments/{deployment}")))
    }

    /// Deletes the versions of applications' data that had been replaced before this event.
    pub(crate) fn forget_versions_before(&self, seq: Seq) -> Result<(), Error> {
        for application in files::directories(&self.root.join("applications"))? {
            for scope in files::directories(&application)? {
                let mut old: Vec<_> = (files::list(&scope)?.into_iter())
                    .filter_map(|path| {
                        let (number, at) = path.file_name()?.to_str()?.split_once('-')?;
                        (at.parse::<Seq>().ok()? < seq)
                            .then_some((number.parse::<u64>().ok()?, path))
                    })
                    .collect();
                old.sort();
                old.iter().rev().skip(1).try_for_each(|(_, path)| files::remove(path))?;
            }
        }
        Ok(())
    }

    fn directory(&self, scope: &Scope) -> PathBuf {
        self.root.join(scope.path())
    }
}

impl Scope {
    /// All of a deployment's data is under one directory. A plugin's name is hashed, since it may
    /// be any text.
    pub fn path(&self) -> String {
        let plugin = |name: &str| format!("plugin-{:.32}", blobs::digest(name.as_bytes()));
        match self {
            Self::Stage(id, stage) => format!("deployments/{id}/{stage}"),
            Self::Plugin(id, name) => format!("deployments/{id}/{}", plugin(name)),
            Self::Application(id, name) => format!("applications/{id}/{}", plugin(name)),
        }
    }
}

fn check_entry(key: &str, value: &[u8]) -> Result<(), Error> {
    Error::check_size(key.len(), KEY_BYTES_MAX, || "the key of a plugin's data".to_owned())?;
    Error::check_size(value.len(), VALUE_BYTES_MAX, || "a value of a plugin's data".to_owned())
}

/// The last version before an event, and its number. Version 0 is empty and has no file.
fn newest(directory: &Path, before: Seq) -> Result<(u64, Entries), Error> {
    let numbered = files::list(directory)?.into_iter().filter_map(|path| {
        let (number, at) = path.file_name()?.to_str()?.split_once('-')?;
        (at.parse::<Seq>().ok()? < before).then_some((number.parse::<u64>().ok()?, path))
    });
    match numbered.max() {
        Some((number, path)) => Ok((number, read(&path)?)),
        None => Ok((0, Entries::new())),
    }
}

pub(crate) fn read(path: &Path) -> Result<Entries, Error> {
    codec::from_file(path, &fs::read(path).doing("read", path)?)
}
