//! Rewrites a v0 file as the v1 file that it already loads as.
//!
//! The conversion is the loader's own. All that is decided here is how the result is spelt, and no
//! spelling is offered until it has been read back and found to load to the same thing.

mod layout;
mod spelling;
mod writer;

use std::path::Path;

use penstock_yaml::{Node, decode_lossy, encode_like};

use self::writer::Copying;
use crate::application::declare_the_same;
use crate::envelope::Kind;
use crate::problem::{Concern, Problem, Report};
use crate::{Piped, Variables, inspect_applications, v0};

pub struct Migration {
    /// In the old file's encoding and line endings.
    pub bytes: Vec<u8>,
    /// What could not be carried over as it was, by its line in the old file.
    pub losses: Vec<Problem>,
}

/// `None` if the file has nothing of v0 in it. A file with errors is refused, with all of them.
pub fn migrate_applications(path: &str, bytes: &[u8]) -> Result<Option<Migration>, Vec<Problem>> {
    let old = inspect_applications(path, bytes);
    refuse(old.iter().flat_map(|document| document.errors()))?;
    let migration = rewrite(path, bytes, Kind::Application, |new| applications_agree(bytes, new))?;
    // v0 refuses a key that it does not know, so here it is a slip that v1 would pass over.
    let of_v0 =
        old.iter().filter(|document| document.is_v0).flat_map(|document| &document.problems);
    let unknown = of_v0.filter(|problem| problem.concern == Concern::Unknown).cloned();
    Ok(migration.map(|mut migration| {
        migration.losses.extend(unknown);
        migration
    }))
}

/// The same for a Piped file. Its variables stay as they are, and no file that it names is opened.
pub fn migrate_piped(path: &Path, bytes: &[u8]) -> Result<Option<Migration>, Vec<Problem>> {
    refuse(Piped::inspect(path, bytes, Variables::Kept).errors())?;
    let file = path.display().to_string();
    rewrite(&file, bytes, Kind::Piped, |new| piped_files_agree(path, bytes, new))
}

/// Whether `new` is all v1, and loads to just what `old` does.
pub fn applications_agree(old: &[u8], new: &[u8]) -> bool {
    let [old, new] = [old, new].map(|bytes| inspect_applications("", bytes));
    declare_the_same(&old, &new) && new.iter().all(|document| !document.is_v0)
}

/// The same for two forms of the Piped file at `path`.
pub fn piped_files_agree(path: &Path, old: &[u8], new: &[u8]) -> bool {
    let [old, new] = [old, new].map(|bytes| Piped::inspect(path, bytes, Variables::Kept));
    old.valid().is_some() && old.valid() == new.valid() && !new.is_v0
}

fn refuse<'a>(problems: impl IntoIterator<Item = &'a Problem>) -> Result<(), Vec<Problem>> {
    let is_error = |problem: &&Problem| problem.concern == Concern::Invalid;
    let errors: Vec<_> = problems.into_iter().filter(is_error).cloned().collect();
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

fn rewrite(
    path: &str,
    bytes: &[u8],
    kind: Kind,
    loads_the_same: impl Fn(&[u8]) -> bool,
) -> Result<Option<Migration>, Vec<Problem>> {
    let report = Report::new(path);
    let convert = if kind == Kind::Piped { v0::piped } else { v0::application };
    let old: Vec<Node> = penstock_yaml::load(bytes).into_iter().flatten().collect();
    let mut new = old.clone();
    for tree in &mut new {
        if tree.get("kind").and_then(Node::text).and_then(Kind::named) == Some(kind) {
            convert(&report, tree);
        }
    }
    let mut losses = report.into_problems();
    refuse(&losses)?;
    if new == old {
        return Ok(None);
    }

    let source = decode_lossy(bytes);
    for copying in [Copying::Everything, Copying::ExceptAliases, Copying::Nothing] {
        let text = writer::rewrite(&source, &old, &new, copying);
        let bytes = encode_like(bytes, &text);
        let read_back: Result<Vec<_>, _> = penstock_yaml::load(&bytes).into_iter().collect();
        if read_back.is_ok_and(|trees| trees == new) && loads_the_same(&bytes) {
            if spelling::aliases(&text) < spelling::aliases(&source) {
                let loss = "some aliases or merges could not be kept, and are written out in full";
                losses.push(Problem { concern: Concern::Doubtful, ..Problem::at(path, 1, loss) });
            }
            return Ok(Some(Migration { bytes, losses }));
        }
    }
    let cause = "no rewriting of this file loads to the same thing; it runs as it is";
    Err(vec![Problem::at(path, 1, cause)])
}
