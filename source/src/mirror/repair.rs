//! Making a mirror usable, whatever moment the last process died at.

use super::packs;
use crate::error::{Cause, Outcome};
use std::{fs, path::Path};

/// With two directories, this is all that a bare repository needs. Writing it ourselves makes
/// creating one and completing a half-made one the same step.
const FILES: [(&str, &str); 2] = [
    ("HEAD", "ref: refs/heads/tracked\n"),
    ("config", "[core]\n\trepositoryformatversion = 0\n\tbare = true\n"),
];

/// Nobody else may be using the mirror: every lock in it is taken to be stale.
pub(super) fn create_or_repair(mirror: &Path) -> Outcome {
    let packs = mirror.join("objects/pack");
    let is_new = !packs.exists();
    for directory in [&packs, &mirror.join("refs/heads")] {
        fs::create_dir_all(directory).map_err(Cause::at(directory))?;
    }
    for (name, content) in FILES {
        let path = mirror.join(name);
        if !fs::read(&path).is_ok_and(|found| found == content.as_bytes()) {
            fs::write(&path, content).map_err(Cause::at(&path))?;
        }
    }
    if is_new {
        // libgit2 syncs each pack and its directory, but not the way there.
        for directory in packs.ancestors().skip(1).take(4) {
            let synced = fs::File::open(directory).and_then(|directory| directory.sync_all());
            if let Err(error) = synced {
                tracing::debug!(directory = %directory.display(), %error, "cannot sync");
            }
        }
    }
    for file in walkdir::WalkDir::new(mirror) {
        let file = file.map_err(Cause::new)?;
        let path = file.path();
        let is_lock = path.extension().is_some_and(|extension| extension == "lock");
        let is_partial = path.parent() == Some(&packs) && !packs::is_whole(path);
        if file.file_type().is_file() && (is_lock || is_partial) {
            fs::remove_file(path).map_err(Cause::at(path))?;
        }
    }
    Ok(())
}
