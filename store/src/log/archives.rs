//! Where events go when they leave the log.
//!
//! `FIRST-LAST.jsonl` is an export of those events. Beside it, `FIRST-LAST.deployments` lists their
//! deployments' ids, so that the daemon can say where one went even after the archive has been
//! moved elsewhere.

use std::fs;
use std::path::PathBuf;

use penstock_engine::{DeploymentId, Seq};

use super::History;
use crate::error::{Doing, Error};
use crate::files;

pub(crate) const DIRECTORY: &str = "archives";
pub(super) const EVENTS: &str = "jsonl";
pub(super) const DEPLOYMENTS: &str = "deployments";

impl History {
    /// The archives that are still in the data directory, oldest first.
    pub fn archives(&self) -> Result<Vec<PathBuf>, Error> {
        self.archive_files(EVENTS)
    }

    /// The archives that a deployment's events went to, oldest first.
    pub fn archives_of(&self, id: DeploymentId) -> Result<Vec<PathBuf>, Error> {
        let (id, mut found) = (id.to_string(), Vec::new());
        for list in self.archive_files(DEPLOYMENTS)? {
            if String::from_utf8_lossy(&fs::read(&list).doing("read", &list)?).contains(&id) {
                found.push(list.with_extension(EVENTS));
            }
        }
        Ok(found)
    }

    /// Leaves out what a cut wrote and did not get to commit.
    fn archive_files(&self, extension: &str) -> Result<Vec<PathBuf>, Error> {
        let mut found = files::list(&self.data_dir().join(DIRECTORY))?;
        found.retain(|file| {
            file.extension().is_some_and(|its| its == extension)
                && range_of(file).is_some_and(|(_, last)| last < self.first_seq())
        });
        found.sort_by_key(|file| range_of(file));
        Ok(found)
    }
}

pub(super) fn range_of(file: &std::path::Path) -> Option<(Seq, Seq)> {
    let (first, last) = file.file_stem()?.to_str()?.split_once('-')?;
    Some((first.parse().ok()?, last.parse().ok()?))
}
