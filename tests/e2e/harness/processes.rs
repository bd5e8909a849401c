//! The processes of a world, found by the mark in their environment however they have detached.

use std::fs;

use nix::unistd::Pid;

use super::world::MARK;
use super::{Signal, World, list, wait_for};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Process {
    pub(crate) pid: u32,
    pub(crate) parent: u32,
    pub(crate) command: String,
}

/// A process that has already gone is no error.
pub(crate) fn signal(pid: u32, signal: Signal) {
    let _ = nix::sys::signal::kill(Pid::from_raw(pid.cast_signed()), signal);
}

impl World {
    /// Those alive now. A zombie has no environment, and so is not among them.
    pub(crate) fn processes(&self) -> Vec<Process> {
        let mark = format!("{MARK}={}", self.root().display());
        let inspect = |entry: std::io::Result<fs::DirEntry>| {
            let entry = entry.ok()?;
            let pid = entry.file_name().to_str()?.parse().ok()?;
            let read = |name| {
                let bytes = fs::read(entry.path().join(name)).ok()?;
                Some(String::from_utf8_lossy(&bytes).into_owned())
            };
            read("environ")?.split('\0').find(|variable| *variable == mark)?;
            let parent = read("stat")?.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?;
            Some(Process { pid, parent, command: read("cmdline")?.replace('\0', " ") })
        };
        fs::read_dir("/proc").unwrap().filter_map(inspect).collect()
    }

    #[track_caller]
    pub(crate) fn until_no_process_is_left(&self) {
        wait_for("every process to end", || {
            let left = self.processes();
            if left.is_empty() { Ok(()) } else { Err(left) }
        });
    }

    /// Waits until the plugin runs.
    #[track_caller]
    pub(crate) fn keeper_pid(&self, plugin: &str) -> u32 {
        wait_for(&format!("plugin {plugin} to run"), || {
            let status = self.get("status");
            let entry = list(&status["plugins"]).iter().find(|entry| entry["name"] == plugin);
            let pid = entry.and_then(|entry| entry["keeperPid"].as_u64());
            pid.map(|pid| pid as u32).ok_or(status)
        })
    }

    #[track_caller]
    pub(crate) fn plugin_pid(&self, plugin: &str) -> u32 {
        let keeper = self.keeper_pid(plugin);
        // The keeper also adopts the orphans of scripts.
        let is_plugin = |process: &Process| {
            process.parent == keeper && process.command.contains("--piped-plugin-service")
        };
        self.processes().into_iter().find(is_plugin).expect("the keeper has no plugin").pid
    }
}
