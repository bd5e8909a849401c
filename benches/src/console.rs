//! The requests behind the console's first page, each with its whole answer read.

use std::time::Instant;

use anyhow::Result;

use crate::bench::Bench;
use crate::daemon::Daemon;
use crate::report::Report;
use crate::site::Site;

pub(crate) fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let applications = bench.scaled(10_000, 3);
    let site = Site::new(bench, applications, "1h")?;
    let daemon = Daemon::start(bench, &site, "warn")?;
    daemon.deployed(&site.head, applications)?;
    daemon.at_rest()?;

    let last = daemon.seq()?;
    let queries: [(&str, &dyn Fn(u64) -> String); 4] = [
        ("A page", &|_| "applications".to_owned()),
        ("A search", &|turn| format!("applications?q=app-{turn}&status=SETTLED")),
        ("One event further back", &|turn| format!("applications?at={}", last - turn)),
        ("Delivery figures", &|_| "delivery".to_owned()),
    ];
    for (what, query) in queries {
        let samples = (0..bench.size(50, 1)).map(|turn| {
            let started = Instant::now();
            daemon.get(&format!("views/{}", query(turn))).map(|_| started.elapsed())
        });
        report.spread(format!("{what}, of {applications}"), samples.collect::<Result<_>>()?);
    }
    Ok(())
}
