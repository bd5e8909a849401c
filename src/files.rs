//! Finding application files in a work tree.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use penstock_config::{Problem, is_application_file};
use walkdir::WalkDir;

/// The files among `paths`, whatever their names, and the application files below the directories,
/// each once. Finding none in a directory is a problem, so that a wrong path never passes.
pub(crate) fn applications(paths: &[PathBuf]) -> Vec<Result<PathBuf, Problem>> {
    let mut found = Vec::new();
    for path in paths {
        if path.is_dir() { found.extend(below(path)) } else { found.push(Ok(path.clone())) }
    }
    let mut seen = HashSet::new();
    // Two links to one file are two applications to the daemon, so only directories are resolved.
    let identity = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    found.retain(|path| path.as_deref().ok().and_then(identity).is_none_or(|own| seen.insert(own)));
    found
}

fn below(directory: &Path) -> Vec<Result<PathBuf, Problem>> {
    let walk = WalkDir::new(directory).sort_by_file_name().into_iter();
    let found =
        walk.filter_entry(|entry| entry.file_name() != ".git").filter_map(|entry| match entry {
            Ok(entry) => {
                let path = entry.path().strip_prefix(".").unwrap_or(entry.path());
                (is_application_file(&path.to_string_lossy()) && !path.is_dir())
                    .then(|| Ok(path.to_owned()))
            }
            Err(error) => Some(Err(Problem::unreadable(error.path().unwrap_or(directory), &error))),
        });
    let mut found: Vec<_> = found.collect();
    if found.is_empty() {
        let message = "it holds no application file; name one like app.pipecd.yaml".to_owned();
        found.push(Err(Problem { message, ..Problem::unreadable(directory, &"") }));
    }
    found
}
