//! Runs shell commands so that stopping one stops everything that it started.

mod group;
mod output;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use nix::sys::signal::Signal;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use self::group::Group;
use crate::{Cancellation, Plugin, Result, Stage};

/// A service manager signals all our processes at once, and the command may die before we hear of
/// it ourselves. Waiting this long keeps that from passing for a failure of the command.
const SHUTDOWN_NOTICE_MAX: Duration = Duration::from_millis(250);

/// A command for `/bin/sh -c`, run in a process group of its own with no standard input.
///
/// On cancellation or timeout the whole group gets SIGTERM, and SIGKILL two seconds later; the
/// call returns once the group is gone. A command that ends by itself may leave processes running
/// in the background. They are not waited for, and their further output is discarded.
///
/// ```
/// # use penstock_sdk::{Plugin, Result, Shell, Stage};
/// # async fn build<P: Plugin>(stage: &Stage<P>) -> Result<()> {
/// let source = stage.application().source();
/// Shell::new(r#"make VERSION="$COMMIT""#)
///     .directory(source.directory())
///     .env("COMMIT", source.commit())
///     .run(stage)
///     .await
/// # }
/// ```
#[derive(Debug, Clone)]
#[must_use = "a command does nothing until it is run"]
pub struct Shell {
    script: String,
    directory: Option<PathBuf>,
    env: Vec<(OsString, OsString)>,
    timeout: Option<Duration>,
}

impl Shell {
    /// A command that inherits the plugin's directory and environment.
    pub fn new(script: impl Into<String>) -> Self {
        Self { script: script.into(), directory: None, env: Vec::new(), timeout: None }
    }

    /// Sets its working directory.
    pub fn directory(mut self, directory: impl Into<PathBuf>) -> Self {
        self.directory = Some(directory.into());
        self
    }

    /// Sets a variable: the safe way to hand a value to a script. The last of a name wins.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Stops it, as a failure, after this long.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Runs it as part of a stage, with both its output streams going to the stage's log. Anything
    /// but exit status 0 is an error that says how it ended.
    pub async fn run<P: Plugin>(&self, stage: &Stage<P>) -> Result<()> {
        stage.cancellation().check()?;
        // One pipe for both streams keeps their lines in order.
        let (reader, writer) = output::pipe().context("cannot make a pipe for the command")?;
        let group = self.spawn(writer.try_clone()?.into(), writer.into())?;
        let ended = CancellationToken::new();
        let supervision = async {
            let _ended = ended.drop_guard_ref();
            self.supervise(group, stage.cancellation()).await
        };
        tokio::join!(supervision, output::forward(reader, stage.log(), &ended)).0
    }

    /// Runs it outside any stage, and discards its output. Dropping the future kills the group.
    pub async fn run_quietly(&self) -> Result<()> {
        let group = self.spawn(Stdio::null(), Stdio::null())?;
        self.supervise(group, &Cancellation(CancellationToken::new())).await
    }

    fn spawn(&self, stdout: Stdio, stderr: Stdio) -> Result<Group> {
        let mut command = Command::new("/bin/sh");
        command.arg("-c").arg(&self.script).envs(self.env.iter().cloned());
        command.stdin(Stdio::null()).stdout(stdout).stderr(stderr);
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        Group::spawn(command).with_context(|| match &self.directory {
            Some(directory) => format!("cannot start /bin/sh in {}", directory.display()),
            None => "cannot start /bin/sh".to_owned(),
        })
    }

    async fn supervise(&self, mut group: Group, cancellation: &Cancellation) -> Result<()> {
        let timeout = self.timeout.unwrap_or(Duration::MAX);
        let cut_short = match cancellation.guard(tokio::time::timeout(timeout, group.wait())).await
        {
            Ok(Ok(status)) => {
                let status = status.context("cannot wait for the command")?;
                let Some(cancelled) = cancelled_with(status, cancellation).await else {
                    group.release();
                    return judge(status);
                };
                cancelled
            }
            Ok(Err(_)) => anyhow!("the command did not end within {timeout:.1?}"),
            Err(cancelled) => cancelled,
        };
        group.terminate().await;
        Err(cut_short)
    }
}

/// The stage's cancellation, if that comes along with the signal that ended the command.
async fn cancelled_with(status: ExitStatus, cancellation: &Cancellation) -> Option<anyhow::Error> {
    // A shell reports a child's death by signal as 128 plus the signal's number.
    let signal = status.signal().or_else(|| Some(status.code()? - 128))?;
    if !matches!(Signal::try_from(signal), Ok(Signal::SIGTERM | Signal::SIGINT)) {
        return None;
    }
    cancellation.guard(tokio::time::sleep(SHUTDOWN_NOTICE_MAX)).await.err()
}

fn judge(status: ExitStatus) -> Result<()> {
    match (status.code(), status.signal().map(Signal::try_from)) {
        (Some(0), _) => Ok(()),
        (Some(code), _) => bail!("the command ended with exit status {code}"),
        (_, Some(Ok(signal))) => bail!("the command was killed by {signal}"),
        _ => bail!("the command ended with {status}"),
    }
}
