//! A daemon whose applications are all deployed, left alone for two rounds of fetching and of
//! checking for drift, at the default interval of a minute.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::bench::Bench;
use crate::daemon::Daemon;
use crate::report::Report;
use crate::site::Site;
use crate::usage::Usage;

pub(crate) fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let applications = bench.scaled(10_000, 3);
    let site = Site::new(bench, applications, bench.size("1m", "200ms"))?;
    let daemon = Daemon::start(bench, &site, "info")?;
    daemon.deployed(&site.head, applications)?;
    daemon.at_rest()?;
    report.figure("applications", applications);
    measure(bench, &daemon, report)
}

pub(crate) fn measure(bench: &Bench, daemon: &Daemon, report: &mut Report) -> Result<()> {
    let period = Duration::from_secs(bench.size(120, 1));
    // The Housekeeper's snapshot of the last events comes up to a minute after them.
    std::thread::sleep(Duration::from_secs(bench.size(70, 1)));

    let (events, before, started) = (daemon.seq()?, usage(daemon)?, Instant::now());
    std::thread::sleep(period);
    let (after, elapsed) = (usage(daemon)?, started.elapsed());
    let events = daemon.seq()? - events;

    report.figure(format!("idle for {elapsed:.0?}"), format!("{events} events written"));
    let whose = ["  the daemon", "  with keepers and plugins"];
    for ((who, before), after) in whose.into_iter().zip(before).zip(after) {
        let cpu = after.cpu.saturating_sub(before.cpu).div_duration_f64(elapsed) * 100.0;
        let written = after.written.saturating_sub(before.written);
        let pss = after.pss;
        report
            .figure(who, format!("{written} bytes written\t{cpu:.2}% of a core\t{pss:.1} MiB PSS"));
    }
    Ok(())
}

/// The daemon's own, and that of the daemon with its descendants.
fn usage(daemon: &Daemon) -> Result<[Usage; 2]> {
    Ok([Usage::of_one(daemon.pid())?, Usage::of_families(&[daemon.pid()])?])
}
