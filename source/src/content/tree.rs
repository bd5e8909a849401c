//! Directories as immutable values. Commits share the ones that they have in common, and equal ids
//! mean equal content, so every walk can skip what it has no business in.

use super::submodules::Pin;
use crate::{
    error::{Cause, Outcome},
    mirror::Mirror,
};
use git2::{ObjectType, Oid};
use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) struct Tree {
    pub(crate) id: Oid,
    pub(crate) entries: BTreeMap<OsString, Entry>,
    /// Entries at every level, for the limits.
    pub(super) size: usize,
    pub(super) height: usize,
    /// There are only files and directories at every level.
    is_plain: bool,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) id: Oid,
    pub(crate) kind: Kind,
}

#[derive(Clone)]
pub(crate) enum Kind {
    File {
        executable: bool,
        mirror: Arc<Mirror>,
    },
    Directory(Arc<Tree>),
    Link(PathBuf),
    /// As committed. A snapshot turns it into a directory, or one of the two below.
    Submodule,
    /// A submodule that is not in its mirror yet.
    Awaited(Pin),
    /// Never written, and an error for any application that reaches it.
    Refused(Cause),
}

impl Tree {
    pub(super) fn new(id: Oid, entries: BTreeMap<OsString, Entry>) -> Self {
        let below = || entries.values().filter_map(Entry::tree);
        Self {
            id,
            size: below().fold(entries.len(), |size, tree| size.saturating_add(tree.size)),
            height: 1 + below().map(|tree| tree.height).max().unwrap_or(0),
            is_plain: entries.values().all(Entry::is_plain),
            entries,
        }
    }

    /// Everything at any level that is neither a file nor a directory, if `self` is at `path`.
    pub(super) fn specials(&self, path: &Path) -> Vec<(PathBuf, &Entry)> {
        let mut found = Vec::new();
        for (name, entry) in self.special_children() {
            match entry.tree() {
                Some(tree) => found.extend(tree.specials(&path.join(name))),
                None => found.push((path.join(name), entry)),
            }
        }
        found
    }

    /// A tree in which `replace` has had its say on each of the [`specials`](Self::specials).
    /// Only the directories above a replacement are new, with ids derived from what changed.
    pub(super) fn rewrite(
        self: &Arc<Self>,
        path: &Path,
        replace: &mut dyn FnMut(&Path, &Entry) -> Outcome<Option<Entry>>,
    ) -> Outcome<Arc<Self>> {
        let mut replaced = Vec::new();
        let mut recipe = self.id.as_bytes().to_vec();
        for (name, entry) in self.special_children() {
            let new = match entry.tree() {
                Some(tree) => Some(tree.rewrite(&path.join(name), replace)?.into()),
                None => replace(&path.join(name), entry)?,
            };
            if let Some(new) = new.filter(|new| new != entry) {
                recipe.extend([name.as_bytes(), &[0, new.kind.tag()], new.id.as_bytes()].concat());
                replaced.push((name.to_owned(), new));
            }
        }
        if replaced.is_empty() {
            return Ok(self.clone());
        }
        let mut entries = self.entries.clone();
        entries.extend(replaced);
        Ok(Arc::new(Self::new(Oid::hash_object(ObjectType::Blob, &recipe)?, entries)))
    }

    fn special_children(&self) -> impl Iterator<Item = (&OsStr, &Entry)> {
        let special = self.entries.iter().filter(|(_, entry)| !entry.is_plain());
        special.map(|(name, entry)| (name.as_os_str(), entry))
    }
}

impl Entry {
    pub(crate) fn tree(&self) -> Option<&Arc<Tree>> {
        match &self.kind {
            Kind::Directory(tree) => Some(tree),
            _ => None,
        }
    }

    fn is_plain(&self) -> bool {
        matches!(self.kind, Kind::File { .. }) || self.tree().is_some_and(|tree| tree.is_plain)
    }
}

impl From<Arc<Tree>> for Entry {
    fn from(tree: Arc<Tree>) -> Self {
        Self { id: tree.id, kind: Kind::Directory(tree) }
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id && self.kind.tag() == other.kind.tag()
    }
}

impl Kind {
    fn tag(&self) -> u8 {
        match self {
            Self::File { executable: false, .. } => b'f',
            Self::File { executable: true, .. } => b'x',
            Self::Directory(_) => b'd',
            Self::Link(_) => b'l',
            Self::Submodule => b's',
            Self::Awaited(_) => b'a',
            Self::Refused(_) => b'r',
        }
    }
}
