//! Drift, file by file, worded for the person who has to judge it.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use penstock_sdk::{Application, Result, SyncState};
use similar::TextDiff;

use crate::release::Release;
use crate::site::{Current, Site};
use crate::tree::{Difference, Node};
use crate::{HostPlugin, blocking};

/// The summary is one line, so it names this many findings and counts the rest.
const SUMMARY_FINDINGS_MAX: usize = 3;
/// Beyond this, findings are counted but not described.
const DETAILS_BYTES_MAX: usize = 64 * 1024;
/// One file's diff is cut here, so that others get their turn.
const DIFF_BYTES_MAX: usize = 16 * 1024;
/// A larger file is said to differ, but not how.
const DIFFED_FILE_BYTES_MAX: u64 = 1024 * 1024;
/// After this long a diff settles for being right but not minimal.
const DIFF_TIME_MAX: Duration = Duration::from_secs(1);

pub(crate) async fn detect(application: &Application<HostPlugin>) -> Result<SyncState> {
    let sites = Site::all(application)?;
    let releases = sites.iter().map(|site| Release::new(site, application.source()));
    let releases = releases.collect::<Result<Vec<_>>>()?;
    blocking(move || {
        let mut report = Report::default();
        for release in &releases {
            let target = &release.site.target;
            let label = if releases.len() > 1 { format!("{target}: ") } else { String::new() };
            inspect(release, &label, &mut report).with_context(|| format!("target {target}"))?;
        }
        Ok(report.into_sync_state())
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
        report.add(finding, || diff(release, &difference));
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
fn diff(release: &Release, difference: &Difference) -> String {
    let (Some(Node::File { bytes: wanted, .. }), Some(Node::File { bytes: found, .. })) =
        (&difference.wanted, &difference.found)
    else {
        return String::new();
    };
    if *wanted.max(found) > DIFFED_FILE_BYTES_MAX {
        return "(too large to show)\n".to_owned();
    }
    let read = |directory: &Path| fs::read(directory.join(&difference.path));
    let (old, new) = match (read(&release.source), read(&release.directory())) {
        (Ok(old), Ok(new)) if old == new => return String::new(),
        (Ok(old), Ok(new)) => (old, new),
        (Err(error), _) | (_, Err(error)) => return format!("(cannot be read: {error})\n"),
    };
    let (Some(old), Some(new)) = (text(&old), text(&new)) else {
        return "(binary files differ)\n".to_owned();
    };
    let path = shown(&difference.path);
    let lines = TextDiff::configure().timeout(DIFF_TIME_MAX).diff_lines(old, new);
    let mut diff =
        lines.unified_diff().header(&format!("git/{path}"), &format!("live/{path}")).to_string();
    if diff.len() > DIFF_BYTES_MAX {
        // Whole lines only: half of a secret would not be recognised, and so not masked.
        let line_end = diff[..diff.floor_char_boundary(DIFF_BYTES_MAX)].rfind('\n');
        diff.truncate(line_end.map_or(0, |at| at + 1));
        diff.push_str("(the rest of this diff is left out)\n");
    }
    diff
}

fn text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

/// A file's name may hold line ends and terminal escapes.
fn shown(path: &Path) -> String {
    path.to_string_lossy().replace(char::is_control, "?")
}

#[derive(Default)]
struct Report {
    headlines: Vec<String>,
    details: String,
    findings: usize,
    undescribed: usize,
}

impl Report {
    fn add(&mut self, finding: String, explanation: impl FnOnce() -> String) {
        self.findings += 1;
        if self.details.len() < DETAILS_BYTES_MAX {
            self.details.extend([&finding, "\n", &explanation()]);
        } else {
            self.undescribed += 1;
        }
        if self.headlines.len() < SUMMARY_FINDINGS_MAX {
            self.headlines.push(finding);
        }
    }

    fn into_sync_state(mut self) -> SyncState {
        if self.findings == 0 {
            return SyncState::synced();
        }
        if let more @ 1.. = self.findings - self.headlines.len() {
            self.headlines.push(format!("and {more} more"));
        }
        if self.undescribed > 0 {
            self.details.push_str(&format!("and {} more\n", self.undescribed));
        }
        SyncState::out_of_sync(self.headlines.join(", "), self.details)
    }
}
