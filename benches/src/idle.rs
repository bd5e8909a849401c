//! A daemon whose applications are all deployed, left alone for two rounds of fetching and of
//! checking for drift, at the default interval of a minute.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::bench::Bench;
use crate::daemon::Daemon;
use crate::report::Report;
use crate::site::Site;

pub(crate) fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let (applications, period) = (bench.size(200, 3), Duration::from_secs(bench.size(120, 1)));
    let site = Site::new(bench, applications, bench.size("1m", "200ms"))?;
    let daemon = Daemon::start(bench, &site, "info")?;
    daemon.deployed(&site.head, applications)?;
    daemon.at_rest()?;
    // sled goes on tidying its file for a moment after the last write.
    std::thread::sleep(Duration::from_secs(bench.size(3, 1)));

    let (events, before, started) = (daemon.seq()?, usage(&daemon)?, Instant::now());
    std::thread::sleep(period);
    let (after, elapsed) = (usage(&daemon)?, started.elapsed());
    let events = daemon.seq()? - events;

    report.figure("applications", applications);
    report.figure("time", format!("{elapsed:.0?}"));
    report.figure("events written", events);
    let whose = ["the daemon", "with keepers and plugins"];
    for ((who, before), after) in whose.into_iter().zip(before).zip(after) {
        let cpu = after.cpu.saturating_sub(before.cpu).div_duration_f64(elapsed) * 100.0;
        let written = after.written.saturating_sub(before.written);
        let resident = after.resident as f64 / f64::from(1 << 20);
        report.figure(
            who,
            format!("{written} bytes written\t{cpu:.2}% of a core\t{resident:.1} MiB resident"),
        );
    }
    Ok(())
}

struct Usage {
    cpu: Duration,
    /// To any file on a disk, as the kernel counts it.
    written: u64,
    /// A sum counts the pages that processes share once for each.
    resident: u64,
}

/// The daemon's own, and that of the daemon with its descendants.
fn usage(daemon: &Daemon) -> Result<[Usage; 2]> {
    let mut system = System::new()?;
    let wanted = ProcessRefreshKind::nothing().without_tasks();
    let wanted = wanted.with_cpu().with_memory().with_disk_usage();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    let root = Pid::from_u32(daemon.pid());
    let mut family = Vec::from_iter(system.process(root));
    ensure!(!family.is_empty(), "the daemon is gone");
    family.extend(system.processes().values().filter(|process| {
        std::iter::successors(process.parent(), |pid| system.process(*pid)?.parent())
            .any(|ancestor| ancestor == root)
    }));
    let sum = |processes: &[&Process]| Usage {
        cpu: Duration::from_millis(processes.iter().map(|it| it.accumulated_cpu_time()).sum()),
        written: processes.iter().map(|it| it.disk_usage().total_written_bytes).sum(),
        resident: processes.iter().map(|it| it.memory()).sum(),
    };
    Ok([sum(&family[..1]), sum(&family)])
}
