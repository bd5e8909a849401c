//! What a commit would change in the live release. It runs none of that commit's commands.

use anyhow::Context;
use penstock_sdk::{Application, Result, TargetPreview};

use crate::release::Release;
use crate::report::{Report, Side, diff, shown};
use crate::site::{Current, Site};
use crate::tree::Node;
use crate::{HostPlugin, blocking};

pub(crate) async fn preview(application: &Application<HostPlugin>) -> Result<Vec<TargetPreview>> {
    let releases = Release::on_each(&Site::all(application)?, application.source())?;
    let on_target = |release: &Release| {
        compare(release).with_context(|| format!("target {}", release.site.target))
    };
    blocking(move || releases.iter().map(on_target).collect()).await
}

fn compare(proposed: &Release) -> Result<TargetPreview> {
    // The proposed files, held against the release that is live.
    let mut live = proposed.clone();
    let differences = match proposed.site.current()? {
        Current::Release(commit) => {
            live.commit = commit;
            if live.exists()? { live.drift()? } else { live.everything()? }
        }
        _ => live.everything()?,
    };
    let (directory, mut report) = (live.directory(), Report::default());
    for difference in differences.iter().filter(|found| found.wanted != Some(Node::Directory)) {
        let path = &difference.path;
        let (verb, old) = match (&difference.found, &difference.wanted) {
            (None, _) => ("add", Side::Nothing),
            (_, None) => ("remove", Side::Nothing),
            (Some(found), Some(_)) => ("change", Side::new("live", &directory, found)),
        };
        let new = difference.wanted.as_ref().map(|wanted| Side::new("git", &live.source, wanted));
        let explain = || new.map(|new| diff(path, old, new)).unwrap_or_default();
        report.add(format!("{verb} {}", shown(path)), explain);
    }
    let target = &proposed.site.target;
    Ok(match report.finish() {
        Some((summary, details)) => TargetPreview::changed(target, summary, details),
        None => TargetPreview::unchanged(target),
    })
}
