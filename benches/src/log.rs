//! A long log: replaying it, starting on it, and asking about its past.
//!
//! Its events come from the engine's own rules, and are sealed and given snapshots as they come, as
//! the daemon does. It ends just short of the next segment and snapshot, where sled is at its
//! fullest and replay at its longest. The page cache is warm throughout.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Instant, SystemTime};

use anyhow::{Result, ensure};
use penstock_engine::{DeploymentId, Event, State};
use penstock_rigs::Workload;
use penstock_store::{History, Log, SEGMENT_EVENTS, Store};

use crate::bench::Bench;
use crate::daemon::Daemon;
use crate::report::Report;
use crate::site::Site;

/// How many moments, spread over the log, are asked about.
const PROBES: u64 = 11;

/// The last events are written one command to a commit, as by a daemon that is seldom busy, which
/// makes sled largest. That is enough to fill it twice over. A segment is the same however its
/// events were committed, so the earlier ones go in large commits, which is several times quicker.
const WRITTEN_SINGLY: u64 = 3 * SEGMENT_EVENTS;
const COMMANDS_IN_BULK: usize = 200;

/// The daemon's housekeeping comes round about once a second.
const EVENTS_BETWEEN_ROUNDS: u64 = 500;

pub(crate) fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let full = [(100_000, 200), (1_000_000, 200), (1_000_000, 10_000)];
    for &(events, applications) in bench.size(&full[..], &[(500, 5)]) {
        let events = bench.scaled(events, events) as u64;
        report.figure(format!("{events} events, {applications} applications"), "");
        let site = Site::new(bench, 0, "1h")?;
        let data = site.path("data");
        let (state, deployments) = write(&data, events, applications)?;
        // With no repository to follow, the daemon is idle once it has forgotten this one.
        let piped = r#"{"apiVersion": "pipecd.dev/v1beta1", "kind": "Piped", "spec": {"pipedID": "bench"}}"#;
        fs::write(site.path("piped.yaml"), piped)?;
        for directory in ["log", "segments", "snapshots"] {
            report.figure(format!("  {directory}/"), megabytes(&data.join(directory))?);
        }
        // Before any start, whose own events would bring on the next segment and snapshot.
        ask(bench, &data, (&state, &deployments), "stopped", report)?;
        report.figure("  full replay", replay(&data, &state)?);

        let (daemon, first) = start(bench, &site)?;
        report.figure("  first start since it was written", first);
        ask(bench, &data, (&state, &deployments), "running", report)?;
        report.figure("  memory after those questions", memory(&daemon));
        drop(daemon);
        report.figure("  next start", start(bench, &site)?.1);
    }
    Ok(())
}

/// Gives the state at the end, and some deployments from all over the log.
pub(crate) fn write(
    data: &Path,
    events: u64,
    applications: usize,
) -> Result<(State, Vec<DeploymentId>)> {
    // Writing is not what is measured here, and in memory its syncs are free.
    let draft = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir())?;
    let mut store = Store::open(draft.path())?;
    let (mut workload, mut deployments) = (Workload::new(applications), Vec::new());
    let mut next_round = 0;
    while workload.state.seq + 10 < events {
        let in_bulk = workload.state.seq + WRITTEN_SINGLY < events;
        let commands = workload.by_ref().take(if in_bulk { COMMANDS_IN_BULK } else { 1 });
        let records: Vec<_> = commands.flatten().collect();
        store.log.append(&records)?;
        if workload.state.seq * PROBES / events >= deployments.len() as u64 {
            deployments.extend(records.iter().find_map(|record| match record.event {
                Event::DeploymentEnded { deployment, .. } => Some(deployment),
                _ => None,
            }));
        }
        if workload.state.seq >= next_round {
            store.history.take_snapshots(&workload.state)?;
            store.history.seal(SEGMENT_EVENTS)?;
            next_round += EVENTS_BETWEEN_ROUNDS;
        }
    }
    drop(store);
    ensure!(Command::new("cp").arg("-R").arg(draft.path()).arg(data).status()?.success());
    ensure!(Command::new("sync").status()?.success());
    Ok((workload.state, deployments))
}

/// From launching the process to its announcing its address, and the most memory it took till then.
fn start(bench: &Bench, site: &Site) -> Result<(Daemon, String)> {
    let launched = SystemTime::now();
    let daemon = Daemon::start(bench, site, "warn")?;
    let elapsed = site.path("data/address").metadata()?.modified()?.duration_since(launched);
    let figures = format!("{:.0?}\t{}", elapsed.unwrap_or_default(), memory(&daemon));
    Ok((daemon, figures))
}

fn memory(daemon: &Daemon) -> String {
    let status = fs::read_to_string(format!("/proc/{}/status", daemon.pid())).unwrap_or_default();
    let kilobytes = |field| {
        let line = status.lines().find_map(|line| line.strip_prefix(field))?;
        line.trim().strip_suffix(" kB")?.parse::<u64>().ok()
    };
    let memory = kilobytes("VmRSS:").zip(kilobytes("VmHWM:"));
    memory
        .map(|(now, peak)| format!("{} MiB resident\t{} at most", now >> 10, peak >> 10))
        .unwrap_or_default()
}

/// Through the binary, from its launch to its exit.
fn ask(
    bench: &Bench,
    data: &Path,
    (state, deployments): (&State, &[DeploymentId]),
    daemon: &str,
    report: &mut Report,
) -> Result<()> {
    let timed = |arguments: &[&str]| {
        let (mut command, started) = (Command::new(&bench.binary), Instant::now());
        command.arg("--data-dir").arg(data).arg("replay").args(arguments).stdout(Stdio::null());
        ensure!(command.status()?.success(), "replay {arguments:?} failed");
        Ok(started.elapsed())
    };
    let moments = (1..=PROBES).map(|probe| (state.seq * probe / PROBES).to_string());
    let states = moments.map(|seq| timed(&["state", "--at", &seq])).collect::<Result<_>>()?;
    report.spread(format!("  state --at, daemon {daemon}"), states);
    let stories = deployments.iter().map(|id| timed(&["explain", &id.to_string()]));
    report.spread(format!("  explain, daemon {daemon}"), stories.collect::<Result<_>>()?);
    Ok(())
}

/// Read, check, decode and apply, from the first event, as a start with no snapshot does. The median
/// of five.
fn replay(data: &Path, expected: &State) -> Result<String> {
    let (snapshots, aside) = (data.join("snapshots"), data.join("snapshots.aside"));
    fs::create_dir_all(&snapshots)?;
    fs::rename(&snapshots, &aside)?;
    let mut times = Vec::new();
    for _ in 0..5 {
        let (history, started) = (History::open_copy(data)?, Instant::now());
        let state = history.replay_to(expected.seq)?.state;
        times.push(started.elapsed());
        ensure!(state == *expected, "replay gave another state");
    }
    fs::rename(&aside, &snapshots)?;
    times.sort();
    Ok(format!("{:.0} events/s", expected.seq as f64 / times[2].as_secs_f64()))
}

fn megabytes(directory: &Path) -> Result<String> {
    let mut bytes = 0;
    for entry in fs::read_dir(directory).into_iter().flatten() {
        bytes += entry?.metadata()?.len();
    }
    Ok(format!("{:.1} MB", bytes as f64 / 1e6))
}
