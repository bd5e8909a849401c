//! One commit that touches every application, each a quick sync through the host plugin: from the
//! start of the fetch to the end of the last deployment.

use anyhow::{Result, ensure};

use crate::bench::Bench;
use crate::daemon::{Daemon, time};
use crate::report::Report;
use crate::site::Site;

pub(crate) fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let applications = bench.scaled(200, 5);
    let mut site = Site::new(bench, applications, "100ms")?;
    let daemon = Daemon::start(bench, &site, "debug")?;
    daemon.deployed(&site.head, applications)?;

    let (mut firsts, mut lasts) = (Vec::new(), Vec::new());
    for _ in 0..bench.size(10, 1) {
        daemon.at_rest()?;
        let commit = site.change(0..applications)?;
        let deployments = daemon.deployed(&commit, applications)?;
        let fetched = daemon.fetched(&commit)?;
        let mut ends = Vec::new();
        for deployment in deployments {
            let name = deployment["application"].as_str().unwrap_or_default();
            let live = site.path(&format!("www/{name}/current")).read_link()?;
            ensure!(live.ends_with(&commit), "{name} succeeded, but is at {}", live.display());
            ends.push(time(&deployment["completedAt"])?.duration_since(fetched)?);
        }
        firsts.extend(ends.iter().min());
        lasts.extend(ends.iter().max());
    }
    report.spread(format!("the first of {applications} deployed"), firsts);
    report.spread(format!("all {applications} deployed"), lasts);
    Ok(())
}
