//! Installing the programs that plugins ask for, once each.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use parking_lot::Mutex;
use penstock_protocol::service::InstallToolRequest;
use tokio::process::Command;

use super::keeper::MARK_VARIABLE;

/// Long enough for a large download on a slow line.
const INSTALL_TIMEOUT: Duration = Duration::from_secs(15 * 60);

type Error = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct Tools {
    directory: PathBuf,
    /// Requests for one tool take turns, so all but the first find it there.
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

impl Tools {
    pub(crate) fn new(directory: PathBuf) -> Self {
        Self { directory, turns: Mutex::default() }
    }

    /// The script bears `mark`, so that the plugin's keeper ends it if the daemon is killed.
    pub(super) async fn install(
        &self,
        tool: &InstallToolRequest,
        mark: &str,
    ) -> Result<PathBuf, Error> {
        let file = format!("{}-{}", tool.name, tool.version);
        if tool.name.is_empty() || tool.version.is_empty() || file.contains('/') {
            return Err("a tool needs a name and a version, and neither may hold a slash".into());
        }
        let path = self.directory.join(&file);
        let turn = self.turns.lock().entry(file).or_default().clone();
        let _turn = turn.lock().await;
        if tokio::fs::try_exists(&path).await? {
            return Ok(path);
        }

        // Beside its destination, so that it arrives whole by a rename.
        tokio::fs::create_dir_all(&self.directory).await?;
        let work = tempfile::Builder::new().prefix(".installing-").tempdir_in(&self.directory)?;
        let result = work.path().join("tool");
        tokio::fs::create_dir(work.path().join("tmp")).await?;
        let (shown, _link) = plain_path_to(work.path())?;
        let script = script(tool, &shown.join("tmp"), &shown.join("tool"))?;
        run(&script, &work.path().join("output"), mark).await?;
        let made = tokio::fs::File::open(&result).await;
        let made = made.map_err(|error| format!("its script did not write OutPath: {error}"))?;
        made.set_permissions(PermissionsExt::from_mode(0o755)).await?;
        made.sync_all().await?;
        tokio::fs::rename(&result, &path).await?;
        Ok(path)
    }
}

/// Scripts use their paths unquoted, so a directory that the shell would misread goes by a link.
fn plain_path_to(directory: &Path) -> std::io::Result<(PathBuf, Option<tempfile::TempDir>)> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
    if directory.to_str().is_some_and(|path| path.chars().all(plain)) {
        return Ok((directory.to_owned(), None));
    }
    let private = PermissionsExt::from_mode(0o700);
    let holder =
        tempfile::Builder::new().prefix("penstock-").permissions(private).tempdir_in("/tmp")?;
    let link = holder.path().join("work");
    std::os::unix::fs::symlink(directory, &link)?;
    Ok((link, Some(holder)))
}

fn script(tool: &InstallToolRequest, scratch: &Path, result: &Path) -> Result<String, Error> {
    let os = match std::env::consts::OS {
        "macos" => "darwin",
        other => other,
    };
    let arch = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let (result, scratch) = (result.to_string_lossy(), scratch.to_string_lossy());
    let values = [
        ("Name", tool.name.as_str()),
        ("Version", &tool.version),
        ("OutPath", &result),
        ("TmpDir", &scratch),
        ("Os", os),
        ("Arch", arch),
    ];
    penstock_config::render_template(&tool.install_script, &values)
        .map_err(|error| format!("its script is not a valid template: {error}").into())
}

async fn run(script: &str, output: &Path, mark: &str) -> Result<(), Error> {
    let sink = std::fs::File::create(output)?;
    let mut shell = Command::new("/bin/sh")
        .args(["-c", script])
        .env(MARK_VARIABLE, mark)
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(sink.try_clone()?)
        .stderr(sink)
        .spawn()?;
    let _group = shell.id().map(|leader| KillOnDrop(Pid::from_raw(leader.cast_signed())));
    let status = (tokio::time::timeout(INSTALL_TIMEOUT, shell.wait()).await)
        .map_err(|_| format!("its script did not end within {INSTALL_TIMEOUT:?}"))??;
    if status.success() {
        return Ok(());
    }
    let output = tokio::fs::read(output).await?;
    Err(format!("its script failed ({status}): {}", String::from_utf8_lossy(&output)).into())
}

/// Ends a script's process group when the caller gives up.
struct KillOnDrop(Pid);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = killpg(self.0, Signal::SIGKILL);
    }
}
