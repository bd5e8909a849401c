//! Durable appends, beside the least that durability can cost: the same bytes written to the end
//! of a plain file, and `fdatasync`. The two take turns, so they meet the same disk.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::Result;
use penstock_rigs::Workload;
use penstock_store::{Log, Store};

use crate::bench::Bench;
use crate::report::Report;

pub(crate) fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    // As in the daemon.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    for (batch, commits) in [(1, 3000), (16, 1500), (256, 300)] {
        let (scratch, commits) = (bench.scratch()?, bench.scaled(commits, 3));
        let mut store = Store::open(&scratch.path().join("data"))?;
        let mut file = File::create(scratch.path().join("plain"))?;
        let records: Vec<_> = Workload::new(200).flatten().take(batch * commits).collect();

        let (mut ours, mut floor) = (Vec::new(), Vec::new());
        for commit in records.chunks(batch) {
            let started = Instant::now();
            store.log.append(commit)?;
            ours.push(started.elapsed());

            let stored = store.history.stored(commit[0].seq).collect::<Result<Vec<_>, _>>()?;
            let bytes: Vec<_> = stored.iter().flat_map(|event| event.bytes()).copied().collect();
            let started = Instant::now();
            file.write_all(&bytes)?;
            file.sync_data()?;
            floor.push(started.elapsed());
        }
        let [our_time, floor_time] = [&ours, &floor].map(|all| all.iter().sum::<Duration>());
        for (what, samples) in [("the log", ours), ("a plain file", floor)] {
            let rate = records.len() as f64 / samples.iter().sum::<Duration>().as_secs_f64();
            report.spread(format!("{batch} to a commit, {what}\t{rate:.0} events/s"), samples);
        }
        report.ratio(format!("{batch} to a commit, the log's share"), floor_time, our_time);
    }
    Ok(())
}
