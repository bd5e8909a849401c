//! From `kill -9` of the daemon, which is started again at once, to the first command of the
//! interrupted script's next attempt. It counts the old plugin's stop and the new one's start.

use std::time::SystemTime;

use anyhow::Result;
use serde_json::json;

use crate::bench::Bench;
use crate::daemon::Daemon;
use crate::report::Report;
use crate::site::Site;

pub(crate) fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    for applications in [1, bench.size(200, 3)] {
        let mut site = Site::new(bench, applications, "100ms")?;
        let mut daemon = Daemon::start(bench, &site, "info")?;
        daemon.deployed(&site.head, applications)?;
        let hangs_once = site.marking_stage("[ $SR_STAGE_ATTEMPT -gt 1 ] || exec sleep 600");
        site.declare(0, &[hangs_once, json!({"name": "HOST_SYNC"})])?;

        let mut samples = Vec::new();
        for _ in 0..bench.size(20, 1) {
            let commit = site.change([0])?;
            site.marked(&commit, 1)?;
            let killed = SystemTime::now();
            daemon.kill()?;
            daemon = Daemon::start(bench, &site, "info")?;
            samples.push(site.marked(&commit, 2)?.duration_since(killed)?);
            daemon.deployed(&commit, 1)?;
        }
        report.spread(format!("1 of {applications} deploying"), samples);
    }
    Ok(())
}
