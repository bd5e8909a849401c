//! A working data directory, made from what is left of a damaged one. The original is only read.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use penstock_engine::{DeploymentId, Event, Record, Seq, State};
use serde::Serialize;

use crate::error::{Doing, Error};
use crate::fresh::{self, BESIDE, Fresh};
use crate::log::{self, Salvaged};
use crate::{Cursors, blobs, files, lock, plugin_data};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Repaired {
    /// The events in the new log. It is empty if the first is after the last.
    pub first_seq: Seq,
    pub last_seq: Seq,
    /// The last event that the original acknowledged; unknown if its head file is lost.
    pub acknowledged_seq: Option<Seq>,
    /// Its base was lost, and with it the events before `first_seq` that no archive holds.
    pub base_lost: bool,
    /// How many of the events after `last_seq` could still be read.
    pub readable_lost_events: usize,
    /// The deployments that those events belong to.
    pub affected_deployments: Vec<Named>,
    /// Unfinished at `last_seq`, so a daemon carries on with them.
    pub unfinished_deployments: Vec<Named>,
    /// Files beside the log that were left out.
    pub damaged_files: Vec<PathBuf>,
}

#[derive(Debug, Serialize)]
pub struct Named {
    pub id: DeploymentId,
    pub application: String,
}

pub fn repair(data_dir: &Path, out: &Path) -> Result<Repaired, Error> {
    let _no_daemon = lock::share(data_dir)?;
    if !log::has_remains(data_dir) {
        return Err(Error::NoLog { directory: data_dir.to_owned() });
    }
    let original = data_dir.canonicalize().doing("read", data_dir)?;
    let absolute = std::path::absolute(out).doing("create", out)?;
    let existing = absolute.ancestors().find_map(|step| step.canonicalize().ok());
    if existing.is_some_and(|existing| existing.starts_with(&original)) {
        return Err(Error::Inside { out: out.to_owned(), directory: original });
    }
    Fresh::fill(out, |fresh| {
        let Salvaged { history, state, acknowledged, rebased, beyond } =
            log::salvage(data_dir, out)?;
        history.take_snapshots(&state)?;
        let mut damaged_files = copy_beside(data_dir, fresh)?;
        match Cursors::open(data_dir).all() {
            Err(Error::DamagedFile { path, .. }) => damaged_files.push(path),
            cursors => Cursors::open(out).adopt(cursors?, state.seq)?,
        }
        let queued = state.applications.values().flat_map(|application| &application.queue);
        Ok(Repaired {
            first_seq: history.first_seq(),
            last_seq: state.seq,
            acknowledged_seq: acknowledged,
            base_lost: rebased,
            readable_lost_events: beyond.len(),
            affected_deployments: deployments_in(&beyond, &state),
            unfinished_deployments: queued
                .map(|one| Named { id: one.id, application: one.name.clone() })
                .collect(),
            damaged_files,
        })
    })
}

/// Gives the files that it left out as damaged.
fn copy_beside(data_dir: &Path, fresh: &mut Fresh) -> Result<Vec<PathBuf>, Error> {
    let (mut paths, mut damaged) = (fresh::git_files(data_dir)?, Vec::new());
    for directory in BESIDE {
        paths.extend(files::walk(&data_dir.join(directory))?);
    }
    for path in paths {
        let name = path.strip_prefix(data_dir).unwrap_or(&path);
        let checked = match name {
            name if name.starts_with("blobs") => blobs::read(&path).map(drop),
            name if name.starts_with("plugin-data") => plugin_data::read(&path).map(drop),
            _ => Ok(()),
        };
        if let Err(Error::DamagedFile { path, .. }) = checked {
            damaged.push(path);
        } else {
            checked?;
            fresh.add(name, &mut File::open(&path).doing("read", &path)?)?;
        }
    }
    Ok(damaged)
}

fn deployments_in(records: &[Record], state: &State) -> Vec<Named> {
    let mut found = BTreeMap::new();
    for record in records {
        if let (Some(id), Some(application)) = (record.event.deployment(), record.application) {
            let name = match (&record.event, state.application(application)) {
                (Event::DeploymentTriggered { name, .. }, _) => name.clone(),
                (_, known) => known.map_or_else(|| application.to_string(), |it| it.name.clone()),
            };
            found.entry(id).or_insert((record.seq, name));
        }
    }
    let mut found: Vec<_> = found.into_iter().collect();
    found.sort_by_key(|(_, (seq, _))| *seq);
    found.into_iter().map(|(id, (_, application))| Named { id, application }).collect()
}
