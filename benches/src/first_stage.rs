//! From the start of the fetch that finds a commit to the first command of its first stage, a
//! script. So it counts the fetch, the plan, every sync, the checkout and the shell's start.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use crate::bench::Bench;
use crate::daemon::Daemon;
use crate::report::Report;
use crate::site::Site;

pub(crate) fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    for applications in [1, bench.scaled(200, 3)] {
        let mut site = Site::new(bench, applications, "100ms")?;
        let mut daemon = Daemon::start(bench, &site, "debug")?;
        daemon.deployed(&site.head, applications)?;
        site.declare(0, &[site.marking_stage("true"), json!({"name": "HOST_SYNC"})])?;

        // The script plugin starts on demand, so each new daemon has one first use of it.
        let mut cold = Vec::new();
        for _ in 0..bench.size(20, 1) {
            drop(daemon);
            daemon = Daemon::start(bench, &site, "debug")?;
            daemon.at_rest()?;
            cold.push(sample(&mut site, &daemon)?);
        }
        let warm = (0..bench.size(200, 2)).map(|_| sample(&mut site, &daemon));
        let warm = warm.collect::<Result<_>>()?;
        report.spread(format!("1 of {applications} changed, plugin running"), warm);
        report.spread(format!("1 of {applications} changed, plugin's first use"), cold);
    }
    Ok(())
}

fn sample(site: &mut Site, daemon: &Daemon) -> Result<Duration> {
    let commit = site.change([0])?;
    let running = site.marked(&commit, 1)?;
    daemon.deployed(&commit, 1)?;
    Ok(running.duration_since(daemon.fetched(&commit)?)?)
}
