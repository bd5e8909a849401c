//! What the branch would be if a proposed commit were merged into it.

use super::Mirror;
use crate::error::{Outcome, fail};
use crate::remote::Origin;
use git2::{Index, Oid};

/// Conflicting paths named in the error.
const CONFLICTS_NAMED_MAX: usize = 10;

impl Mirror {
    /// Brings another branch's head here, and leaves the tracked one alone.
    pub(crate) fn fetch_other(&self, origin: &Origin, branch: &str) -> Outcome<Oid> {
        self.write(|git| origin.fetch_branch(git, branch))
    }

    /// The commits before and after the merge. For one that is merged already, those are its
    /// parent and itself.
    pub(crate) fn merge(&self, base: Oid, proposed: Oid) -> Outcome<(Option<Oid>, Oid)> {
        self.write(|git| {
            let (ours, theirs) = (git.find_commit(base)?, git.find_commit(proposed)?);
            if base == proposed || git.graph_descendant_of(base, proposed)? {
                return Ok((theirs.parent_id(0).ok(), proposed));
            }
            if git.graph_descendant_of(proposed, base)? {
                return Ok((Some(base), proposed));
            }
            let mut index = git.merge_commits(&ours, &theirs, None)?;
            if index.has_conflicts() {
                fail!(
                    "they conflict in {}; rebase or merge it first",
                    conflicts(&index)?.join(", ")
                )
            }
            let tree = git.find_tree(index.write_tree_to(git)?)?;
            // All of it comes from the two commits, so asking again makes no new object.
            let (author, message) =
                (theirs.author(), String::from_utf8_lossy(theirs.message_bytes()));
            Ok((
                Some(base),
                git.commit(None, &author, &author, &message, &tree, &[&ours, &theirs])?,
            ))
        })
    }
}

fn conflicts(index: &Index) -> Outcome<Vec<String>> {
    let sides = index.conflicts()?.flatten().filter_map(|sides| sides.our.or(sides.their));
    let paths = sides.map(|entry| String::from_utf8_lossy(&entry.path).into_owned());
    Ok(paths.take(CONFLICTS_NAMED_MAX).collect())
}
