//! What every benchmark is given: the binary, its sizes, and a disk to work on.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

/// Far beyond any figure: a wait that reaches it is a failure, not a measurement.
pub(crate) const PATIENCE: Duration = Duration::from_secs(900);

pub(crate) struct Bench {
    pub(crate) binary: PathBuf,
    /// The folder with Flux's controllers and CRDs.
    pub(crate) flux: Option<PathBuf>,
    quick: bool,
    scale: f64,
    /// Among the build's files, since /tmp may be memory, where a sync is free.
    disk: TempDir,
}

impl Bench {
    pub(crate) fn new(
        binary: Option<PathBuf>,
        flux: Option<PathBuf>,
        quick: bool,
        scale: f64,
    ) -> Result<Self> {
        let binary = binary.map_or_else(build, Ok)?;
        let binary =
            binary.canonicalize().with_context(|| format!("cannot find {}", binary.display()))?;
        let flux = flux.map(std::path::absolute).transpose()?;
        let own = std::env::current_exe()?;
        let beside = own.parent().context("this program is in no directory")?;
        let disk = tempfile::Builder::new().prefix("bench-").tempdir_in(beside)?;
        Ok(Self { binary, flux, quick, scale, disk })
    }

    /// `quick` under `--quick`, and otherwise `full`.
    pub(crate) fn size<T>(&self, full: T, quick: T) -> T {
        if self.quick { quick } else { full }
    }

    /// The same for a size that `--scale` multiplies.
    pub(crate) fn scaled(&self, full: usize, quick: usize) -> usize {
        self.size(((full as f64 * self.scale) as usize).max(1), quick)
    }

    /// A new directory. It stays until the end, since ext4 can be slow to make files for minutes
    /// after many were deleted.
    pub(crate) fn scratch(&self) -> Result<TempDir> {
        // So that writing out the last benchmark's files is not on this one's clock.
        if !self.quick {
            nix::unistd::sync();
        }
        Ok(tempfile::Builder::new().prefix("").disable_cleanup(true).tempdir_in(&self.disk)?)
    }
}

/// Polls, so take a figure from times that the work itself records, not from when this returns.
pub(crate) fn until<T>(what: &str, mut look: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let started = Instant::now();
    loop {
        if let Some(found) = look()? {
            return Ok(found);
        }
        ensure!(started.elapsed() < PATIENCE, "waited {PATIENCE:?} for {what}");
        // Ever more rarely, to stay out of the way of what is being measured.
        std::thread::sleep((started.elapsed() / 10).max(Duration::from_millis(5)));
    }
}

fn build() -> Result<PathBuf> {
    let output = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["build", "--release", "--locked", "--package", "penstock"])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo to build penstock; give --binary")?;
    ensure!(output.status.success(), "cannot build penstock");
    (String::from_utf8_lossy(&output.stdout).lines())
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|message| message["target"]["name"] == "penstock")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo built no penstock binary")
}
