//! A real process, killed. The test binary runs itself as the victim.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::{env, thread};

use penstock_store::{Store, is_in_use};
use tempfile::tempdir;

use crate::support::*;

const DATA_DIR: &str = "PENSTOCK_TEST_VICTIM_DIR";
const APPLICATIONS: usize = 40;

/// Commits and says so, until it is killed or nobody listens.
fn be_the_victim(data_dir: &str) -> ! {
    let mut journal = Journal::open(data_dir.as_ref());
    loop {
        journal.push(0..APPLICATIONS);
        println!("\nacknowledged {}", journal.store.state.seq);
    }
}

#[test]
fn kill_9_loses_no_acknowledged_event_and_tears_no_commit() {
    if let Ok(data_dir) = env::var(DATA_DIR) {
        be_the_victim(&data_dir);
    }
    let data = tempdir().unwrap();
    for commits in 0..6 {
        let mut victim = Command::new(env::current_exe().unwrap())
            .args([thread::current().name().unwrap(), "--exact", "--nocapture"])
            .env(DATA_DIR, data.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut acknowledged = (BufReader::new(victim.stdout.take().unwrap()).lines())
            .filter_map(|line| line.unwrap().strip_prefix("acknowledged ")?.parse::<u64>().ok());
        let seen = acknowledged.nth(commits).unwrap();
        assert!(is_in_use(data.path()));
        victim.kill().unwrap();
        victim.wait().unwrap();
        assert!(!is_in_use(data.path()));

        let Store { state, history, .. } = Store::open(data.path()).unwrap();
        assert!(state.seq >= acknowledged.last().unwrap_or(seen));
        // Every commit touches all of the applications, so a torn one would leave some behind.
        let pushes = state.named("0").unwrap().changes;
        assert!(state.applications.values().all(|application| application.changes == pushes));
        let indexed = history.deployments(None, usize::MAX).unwrap().len();
        assert_eq!(indexed, pushes as usize * APPLICATIONS);
    }
}
