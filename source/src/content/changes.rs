//! Which paths a commit changed, as an application sees them.

use super::{Entry, Kind, Snapshot, links};
use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

/// Costs the directories that differ, plus one lookup for each link.
pub(crate) fn changed(old: &Snapshot, new: &Snapshot) -> Vec<String> {
    let mut paths = changed_links(old, new);
    let (old, new) = (old.committed.clone().into(), new.committed.clone().into());
    compare(Some(&old), Some(&new), Path::new(""), &mut paths);
    let sorted: BTreeSet<_> =
        paths.iter().map(|path| path.to_string_lossy().into_owned()).collect();
    sorted.into_iter().collect()
}

fn compare(old: Option<&Entry>, new: Option<&Entry>, path: &Path, changed: &mut Vec<PathBuf>) {
    if old == new {
        return;
    }
    if old.iter().chain(&new).any(|entry| entry.tree().is_none()) {
        changed.push(path.to_owned());
    }
    let [old, new] = [old, new].map(|side| side.and_then(Entry::tree).map(|tree| &tree.entries));
    for (name, entry) in old.into_iter().flatten() {
        let counterpart = new.and_then(|new| new.get(name));
        if counterpart != Some(entry) {
            compare(Some(entry), counterpart, &path.join(name), changed);
        }
    }
    for (name, entry) in new.into_iter().flatten() {
        if !old.is_some_and(|old| old.contains_key(name)) {
            compare(None, Some(entry), &path.join(name), changed);
        }
    }
}

/// A link into a submodule that could not be fetched changes whenever that submodule is bumped.
fn changed_links(old: &Snapshot, new: &Snapshot) -> Vec<PathBuf> {
    let (old_root, new_root) = (old.complete.clone().into(), new.complete.clone().into());
    let (mut changed, mut unchanged) = (Vec::new(), Vec::new());
    for (link, entry) in new.complete.specials(Path::new("")) {
        if let Kind::Link(_) = entry.kind {
            let (before, after) =
                (links::follow(&old_root, &link), links::follow(&new_root, &link));
            if before.end != after.end || before.path != after.path {
                changed.push(link);
            } else if matches!(after.end, links::End::At(_)) {
                unchanged.push((link, after.path));
            }
        }
    }
    // A directory keeps its id when only the target of a link in it changes, so links to that
    // directory have changed too, and so on outwards.
    let mut spread = 0;
    while spread < changed.len() {
        let holders: HashSet<_> = changed[spread..].iter().flat_map(|it| it.ancestors()).collect();
        let next: Vec<_> =
            unchanged.extract_if(.., |(_, target)| holders.contains(target.as_path())).collect();
        spread = changed.len();
        changed.extend(next.into_iter().map(|(link, _)| link));
    }
    changed
}
