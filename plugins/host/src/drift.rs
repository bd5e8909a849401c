//! Drift, file by file, worded for the person who has to judge it.

use anyhow::Context;
use penstock_sdk::{Application, Result, SyncState};

use crate::release::Release;
use crate::report::{Report, Side, diff, shown};
use crate::site::{Current, Site};
use crate::tree::{Difference, Node};
use crate::{HostPlugin, blocking};

pub(crate) async fn detect(application: &Application<HostPlugin>) -> Result<SyncState> {
    let releases = Release::on_each(&Site::all(application)?, application.source())?;
    blocking(move || {
        let mut report = Report::default();
        for release in &releases {
            let target = &release.site.target;
            let label = if releases.len() > 1 { format!("{target}: ") } else { String::new() };
            inspect(release, &label, &mut report).with_context(|| format!("target {target}"))?;
        }
        Ok(match report.finish() {
            Some((summary, details)) => SyncState::out_of_sync(summary, details),
            None => SyncState::synced(),
        })
    })
    .await
}

fn inspect(release: &Release, label: &str, report: &mut Report) -> Result<()> {
    let misdirected = match release.site.current()? {
        Current::Release(commit) if commit == release.commit => None,
        Current::Release(commit) => Some(format!("points at release {commit}")),
        Current::LinkTo(path) => Some(format!("points at {}", shown(&path))),
        Current::NotALink => Some("is not a link".to_owned()),
        Current::Missing => Some("is missing".to_owned()),
    };
    if let Some(how) = misdirected {
        report.add(format!("{label}current {how}"), String::new);
    }
    if !release.exists()? {
        report.add(format!("{label}release {} is missing", release.commit), String::new);
        return Ok(());
    }
    for difference in release.drift()? {
        let finding = format!("{label}{} {}", shown(&difference.path), verdict(&difference));
        report.add(finding, || explain(release, &difference));
    }
    Ok(())
}

fn verdict(difference: &Difference) -> String {
    match (&difference.wanted, &difference.found) {
        (None, _) => "is not in Git".to_owned(),
        (_, None) => "is missing".to_owned(),
        (Some(Node::File { mode: wanted, .. }), Some(Node::File { mode, .. }))
            if mode != wanted =>
        {
            format!("has mode {mode:o} instead of {wanted:o}")
        }
        (Some(Node::File { .. }), Some(Node::File { .. })) => "is modified".to_owned(),
        (_, Some(Node::File { .. })) => "has become a file".to_owned(),
        (_, Some(Node::Directory)) => "has become a directory".to_owned(),
        (_, Some(Node::Link(to))) => format!("has become a link to {}", shown(to)),
        (_, Some(Node::Special)) => "has become a special file".to_owned(),
    }
}

/// Shows how a file differs from Git. An extra file's contents stay out: they may be a secret that
/// Penstock does not know and so cannot mask.
fn explain(release: &Release, Difference { path, wanted, found }: &Difference) -> String {
    let (Some(wanted), Some(found)) = (wanted, found) else { return String::new() };
    let directory = release.directory();
    diff(path, Side::new("git", &release.source, wanted), Side::new("live", &directory, found))
}
