//! Finding and ending every process that a plugin started, however it has detached itself.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::time::{Duration, Instant};

use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind,
};

use super::MARK_VARIABLE;

/// Processes that are not one's children give no notice of their end, so they are polled.
const POLL: Duration = Duration::from_millis(10);

pub(super) struct Descendants {
    mark: OsString,
    /// The keeper, if that is who is asking.
    ancestor: Option<Pid>,
    /// Found before, with their start times, in case they lose the parent they were found by.
    known: HashSet<(Pid, u64)>,
}

impl Descendants {
    pub(super) fn of_keeper(mark: &str) -> Self {
        Self { ancestor: Some(Pid::from_u32(std::process::id())), ..Self::orphaned(mark) }
    }

    pub(super) fn orphaned(mark: &str) -> Self {
        let mark = format!("{MARK_VARIABLE}={mark}").into();
        Self { mark, ancestor: None, known: HashSet::new() }
    }

    /// Asks those running now to stop, and at the deadline kills whatever is running then.
    pub(super) fn end(mut self, deadline: Instant) -> std::io::Result<()> {
        let mut signal = Some(Signal::Term);
        loop {
            let mut system = System::new().map_err(std::io::Error::other)?;
            let wanted =
                ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
            system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
            let mut running = self.find(system.processes());
            if Instant::now() >= deadline {
                // One that became another user cannot be killed, and must not be awaited for ever.
                running.retain(|process| process.kill());
            } else if let Some(signal) = signal.take() {
                running.iter().for_each(|process| _ = process.kill_with(signal));
            }
            if running.is_empty() {
                return Ok(());
            }
            std::thread::sleep(POLL);
        }
    }

    /// Parents first: a shell whose child died first would go on to its next command.
    fn find<'a>(&mut self, all: &'a HashMap<Pid, Process>) -> Vec<&'a Process> {
        let own = Pid::from_u32(std::process::id());
        let lineage = |process: &'a Process| {
            std::iter::successors(Some(process), |child| all.get(&child.parent()?)).take(all.len())
        };
        let is_root = |process: &Process| {
            Some(process.pid()) == self.ancestor
                || process.environ().contains(&self.mark)
                || self.known.contains(&(process.pid(), process.start_time()))
        };
        let mut found: Vec<_> = (all.values())
            .filter(|process| process.status() != ProcessStatus::Zombie)
            .filter(|process| process.pid() != own && lineage(process).any(is_root))
            .collect();
        found.sort_by_cached_key(|process| lineage(process).count());
        self.known = found.iter().map(|process| (process.pid(), process.start_time())).collect();
        found
    }
}
