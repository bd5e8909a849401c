//! A child process together with its descendants.

use std::io;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::{Child, Command};

/// The time between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

/// Nothing announces that a group has emptied, so we have to look.
const LOOK_INTERVAL: Duration = Duration::from_millis(10);

/// A process group, which is killed if dropped before it is released or terminated.
pub(super) struct Group {
    leader: Child,
    id: Pid,
    kill_on_drop: bool,
}

impl Group {
    pub(super) fn spawn(mut command: Command) -> io::Result<Self> {
        let leader = command.process_group(0).spawn()?;
        let id = leader.id().ok_or_else(|| io::Error::other("the new process has no id"))?;
        Ok(Self { leader, id: Pid::from_raw(id.cast_signed()), kill_on_drop: true })
    }

    /// Waits for the leader alone.
    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.leader.wait().await
    }

    /// Lets whatever is left of the group live on.
    pub(super) fn release(mut self) {
        self.kill_on_drop = false;
    }

    /// Ends every process in the group, and returns when none is left.
    pub(super) async fn terminate(mut self) {
        let _ = killpg(self.id, Signal::SIGTERM);
        let patience_ends = Instant::now() + GRACE;
        let _ = tokio::time::timeout(GRACE, self.leader.wait()).await;
        while self.is_alive() {
            if Instant::now() >= patience_ends {
                let _ = killpg(self.id, Signal::SIGKILL);
            }
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
        self.release();
    }

    fn is_alive(&mut self) -> bool {
        if matches!(self.leader.try_wait(), Ok(None)) {
            return true;
        }
        killpg(self.id, None) != Err(Errno::ESRCH) && !only_zombies_in(self.id)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if self.kill_on_drop {
            let _ = killpg(self.id, Signal::SIGKILL);
        }
    }
}

/// Orphans stay in their group until they are reaped, and in a container nothing may ever reap
/// them. Without `/proc` there is no telling, but such systems have an init that does.
fn only_zombies_in(group: Pid) -> bool {
    let Ok(processes) = std::fs::read_dir("/proc") else { return false };
    let group = group.to_string();
    let mut stats =
        processes.filter_map(|process| std::fs::read(process.ok()?.path().join("stat")).ok());
    !stats.any(|stat| {
        // "PID (NAME) STATE PARENT GROUP ...", where NAME may hold anything.
        let stat = String::from_utf8_lossy(&stat);
        let mut fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        fields.next() != Some("Z") && fields.nth(1) == Some(&group)
    })
}
