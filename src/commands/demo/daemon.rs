//! The demo's daemon: `penstock run` as a child, which ends with the demo however that ends.

use std::fs::File;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::Signal;

use super::sandbox::{DATA, LOG, PIPED, Sandbox};
use super::{PATIENCE, POLL};
use crate::client::Client;
use crate::data_dir::DataDir;

pub(super) struct Daemon {
    pub(super) api: Client,
    process: Process,
}

impl Daemon {
    /// Returns once it serves.
    pub(super) fn start(sandbox: &Sandbox) -> Result<Self> {
        let data_dir = DataDir::new(Some(&sandbox.path(DATA)))?;
        // A killed daemon leaves its address behind.
        data_dir.withdraw();
        let child = penstock(sandbox)?
            .args(["run", "--config-file", PIPED, "--listen", "127.0.0.1:0", "--lifeline"])
            .env("DEMO_DIR", sandbox.root())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(File::options().append(true).create(true).open(sandbox.path(LOG))?)
            .spawn()
            .context("cannot start the daemon")?;
        let mut process = Process { child, data_dir: sandbox.path(DATA) };
        let started = Instant::now();
        while data_dir.address().is_err() {
            process.ensure_running()?;
            ensure!(started.elapsed() < PATIENCE, "the daemon did not serve within {PATIENCE:?}");
            std::thread::sleep(POLL);
        }
        Ok(Self { api: Client::local(data_dir, None)?, process })
    }

    pub(super) fn pid(&self) -> u32 {
        self.process.child.id()
    }

    pub(super) fn ensure_running(&mut self) -> Result<()> {
        self.process.ensure_running()
    }

    pub(super) fn kill(&mut self) -> Result<()> {
        self.process.child.kill()?;
        let status = self.process.child.wait()?;
        ensure!(status.signal() == Some(Signal::SIGKILL as i32), "the daemon ended with {status}");
        Ok(())
    }
}

/// This binary, deaf to any daemon but the demo's, and out of reach of the terminal's Ctrl-C.
pub(super) fn penstock(sandbox: &Sandbox) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe().context("cannot find this binary")?);
    command.current_dir(sandbox.root()).process_group(0);
    command.env("PENSTOCK_DATA_DIR", sandbox.path(DATA));
    command.env_remove("PENSTOCK_ADDRESS").env_remove("PENSTOCK_TOKEN");
    Ok(command)
}

struct Process {
    child: Child,
    data_dir: PathBuf,
}

impl Process {
    fn ensure_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("the daemon ended with {status}"),
            None => Ok(()),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // `wait` first closes the lifeline, which tells the daemon to stop.
        let _ = self.child.wait();
        // A killed daemon's plugins take a moment more. Once another runs, they are its to see to.
        if !penstock_store::is_in_use(&self.data_dir) {
            penstock_actors::keeper::wait_for_all(&self.data_dir);
        }
    }
}
