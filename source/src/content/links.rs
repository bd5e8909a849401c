//! Following a path through a tree as the kernel would follow it through a checkout.

use super::{Entry, Kind};
use std::path::{Component, Path, PathBuf};

/// Linux gives up after as many. A path that needs more counts as a loop.
const HOPS_MAX: usize = 40;

pub(super) struct Route<'t> {
    /// The links passed on the way, in order.
    pub(super) links: Vec<PathBuf>,
    /// Where it ended. No part of this path is a link.
    pub(super) path: PathBuf,
    pub(super) end: End<'t>,
}

#[derive(PartialEq)]
pub(super) enum End<'t> {
    /// What the path names, or else the refused or awaited entry that blocks the way to it.
    At(&'t Entry),
    Nothing,
    Outside,
    Loop,
}

pub(super) fn follow<'t>(root: &'t Entry, path: &Path) -> Route<'t> {
    let mut route = Route { links: Vec::new(), path: PathBuf::new(), end: End::Nothing };
    route.end = walk(root, path, &mut route);
    route
}

fn walk<'t>(root: &'t Entry, path: &Path, route: &mut Route<'t>) -> End<'t> {
    let mut ahead: Vec<Component<'_>> = path.components().rev().collect();
    // What each part of `route.path` names. The walk goes on past a name that is missing, since a
    // stage could create it, and `missing/../..` would then lead outside.
    let mut behind = vec![Some(root)];
    let mut is_broken = false;
    while let Some(step) = ahead.pop() {
        let here = behind.last().copied().flatten().and_then(Entry::tree);
        is_broken |= here.is_none();
        match step {
            Component::CurDir => {}
            Component::ParentDir if route.path.pop() => drop(behind.pop()),
            Component::ParentDir | Component::RootDir | Component::Prefix(_) => {
                return End::Outside;
            }
            Component::Normal(name) => {
                let entry = here.and_then(|tree| tree.entries.get(name));
                if let Some(Entry { kind: Kind::Link(target), .. }) = entry {
                    route.links.push(route.path.join(name));
                    if route.links.len() > HOPS_MAX {
                        return End::Loop;
                    }
                    ahead.extend(target.components().rev());
                    continue;
                }
                route.path.push(name);
                behind.push(entry);
                if let Some(block @ Entry { kind: Kind::Awaited(_) | Kind::Refused(_), .. }) = entry
                {
                    return End::At(block);
                }
            }
        }
    }
    behind.pop().flatten().filter(|_| !is_broken).map_or(End::Nothing, End::At)
}
