//! Reading a commit's trees from a mirror, each of them once.

use super::{Entry, Kind, Tree};
use crate::{
    error::{Cause, Outcome, fail},
    mirror::Mirror,
    sharing::lock,
};
use git2::{Oid, TreeEntry};
use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    sync::{Arc, Mutex, Weak},
};

/// Our walks recurse, so depth must not be the committer's choice. Deeper directories are refused.
const DEPTH_MAX: usize = 128;

/// A few trees that repeat each other can describe billions of files. Such a commit is an error.
const ENTRIES_MAX: usize = 2_000_000;

/// What Linux allows in a name, and in a link. Longer ones are refused.
const NAME_BYTES_MAX: usize = 255;
const LINK_BYTES_MAX: usize = 4095;

/// The trees of one mirror that some snapshot still holds.
#[derive(Default)]
pub(crate) struct TreeCache(Mutex<HashMap<Oid, Weak<Tree>>>);

impl TreeCache {
    fn get(&self, id: Oid) -> Option<Arc<Tree>> {
        lock(&self.0).get(&id)?.upgrade()
    }

    fn insert(&self, tree: &Arc<Tree>) {
        let mut trees = lock(&self.0);
        if trees.len() == trees.capacity() {
            trees.retain(|_, tree| tree.strong_count() > 0);
            // Room for as many again keeps sweeps rare.
            let live = trees.len();
            trees.reserve(live);
        }
        trees.insert(tree.id, Arc::downgrade(tree));
    }
}

/// The root directory of `commit`, as committed.
pub(super) fn root(mirror: &Arc<Mirror>, commit: Oid) -> Outcome<Arc<Tree>> {
    within_limit(tree(mirror, mirror.root_of(commit)?, DEPTH_MAX)?)
}

pub(super) fn within_limit(root: Arc<Tree>) -> Outcome<Arc<Tree>> {
    if root.size > ENTRIES_MAX {
        fail!("it has more than {ENTRIES_MAX} files and directories")
    }
    Ok(root)
}

fn tree(mirror: &Arc<Mirror>, id: Oid, levels_left: usize) -> Outcome<Arc<Tree>> {
    if let Some(known) = mirror.trees.get(id).filter(|known| known.height <= levels_left + 1) {
        return Ok(known);
    }
    let mut entries = BTreeMap::new();
    for entry in mirror.entries(id)? {
        let kind = kind(mirror, &entry, levels_left)?;
        let name = OsStr::from_bytes(entry.name_bytes()).to_owned();
        entries.insert(name, Entry { id: entry.id(), kind });
    }
    let tree = Arc::new(Tree::new(id, entries));
    mirror.trees.insert(&tree);
    Ok(tree)
}

fn kind(mirror: &Arc<Mirror>, entry: &TreeEntry<'_>, levels_left: usize) -> Outcome<Kind> {
    let refused = |why: &str| Ok(Kind::Refused(Cause::new(why)));
    if entry.name_bytes().len() > NAME_BYTES_MAX {
        return refused("its name is too long for a file system; shorten it");
    }
    if is_reserved(entry.name_bytes()) {
        return refused("its name is not allowed in a checkout; remove it");
    }
    Ok(match entry.filemode() {
        0o040_000 if levels_left == 0 => return refused("it is nested too deeply"),
        0o040_000 => Kind::Directory(tree(mirror, entry.id(), levels_left - 1)?),
        0o160_000 => Kind::Submodule,
        0o120_000 => {
            if !(1..=LINK_BYTES_MAX).contains(&mirror.blob_size(entry.id())?) {
                return refused("it is a link whose target is empty or too long");
            }
            Kind::Link(OsStr::from_bytes(&mirror.blob(entry.id())?).into())
        }
        mode => Kind::File { executable: mode & 0o100 != 0, mirror: mirror.clone() },
    })
}

/// Names that lead out of their directory, or that some file system takes for `.git`, whose
/// configuration would run commands in any stage that calls `git`.
fn is_reserved(name: &[u8]) -> bool {
    let is_invisible = |c: &char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let visible: String =
        String::from_utf8_lossy(name).chars().filter(|c| !is_invisible(c)).collect();
    let stem = visible.trim_end_matches(['.', ' ']);
    matches!(name, b"" | b"." | b"..")
        || name.contains(&b'/')
        || stem.eq_ignore_ascii_case(".git")
        || stem.eq_ignore_ascii_case("git~1")
}
