//! A real daemon on a site's files. Dropping it stops it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use penstock_engine::Timestamp;
use serde_json::Value;

use crate::bench::{Bench, until};
use crate::site::{REPOSITORY, WEBHOOK_SECRET};

pub(crate) struct Daemon {
    child: Child,
    data: PathBuf,
    log: PathBuf,
    http: reqwest::blocking::Client,
}

impl Daemon {
    /// Returns once it serves. Its log replaces that of the last daemon on this site.
    pub(crate) fn start(bench: &Bench, site: impl AsRef<Path>, log_level: &str) -> Result<Self> {
        let site = site.as_ref();
        #[allow(deprecated, reason = "ring is what the binary uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::blocking::Client::builder()
            .tls_certs_only([])
            .no_proxy()
            .timeout(None)
            .build()?;
        let (data, log) = (site.join("data"), site.join("daemon.log"));
        let _ = fs::remove_file(data.join("address"));
        let child = Command::new(&bench.binary)
            .args(["run", "--listen=127.0.0.1:0", "--log-format=json", "--log-level", log_level])
            .args(["--config-file".into(), site.join("piped.yaml")])
            .args(["--data-dir".as_ref(), data.as_os_str()])
            .env_remove("RUST_BACKTRACE")
            .stdin(Stdio::null())
            .stderr(File::create(&log)?)
            .spawn()?;
        let mut daemon = Self { child, data, log, http };
        until("the daemon to serve", || match daemon.child.try_wait()? {
            Some(status) => bail!("the daemon ended ({status}): {}", daemon.log()?),
            None => Ok(daemon.data.join("address").exists().then_some(())),
        })?;
        Ok(daemon)
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn kill(mut self) -> Result<()> {
        Ok(self.child.kill()?)
    }

    /// `path` follows `/api/v1/`.
    pub(crate) fn get(&self, path: &str) -> Result<Value> {
        let [address, token] =
            ["address", "admin-token"].map(|name| fs::read_to_string(self.data.join(name)));
        let request = self.http.get(format!("{}/api/v1/{path}", address?)).bearer_auth(token?);
        Ok(request.send()?.error_for_status()?.json()?)
    }

    /// Delivers a push webhook for [`REPOSITORY`].
    pub(crate) fn announce_push(&self) -> Result<()> {
        let address = fs::read_to_string(self.data.join("address"))?;
        let request = self.http.post(format!("{address}/webhooks/git/{REPOSITORY}"));
        request.header("x-gitlab-token", WEBHOOK_SECRET).send()?.error_for_status()?;
        Ok(())
    }

    /// The number of events in the log.
    pub(crate) fn seq(&self) -> Result<u64> {
        self.get("status")?["seq"].as_u64().context("the status has no seq")
    }

    /// Waits until `count` deployments of the newest commit have succeeded, and gives them.
    pub(crate) fn deployed(&self, commit: &str, count: usize) -> Result<Vec<Value>> {
        until("the deployments to end", || {
            let newest = self.get(&format!("deployments?limit={count}"))?;
            let mut ended: Vec<Value> = serde_json::from_value(newest)?;
            ended.retain(|it| it["commit"] == commit && !it["completedAt"].is_null());
            for deployment in &ended {
                ensure!(deployment["status"] == "SUCCESS", "{}", deployment["reason"]);
            }
            Ok((ended.len() == count).then_some(ended))
        })
    }

    /// Waits until this daemon has fetched, and has found every application in order.
    pub(crate) fn at_rest(&self) -> Result<()> {
        until("every application to be checked", || {
            let fetched = !self.get("status")?["repositories"][0]["fetchedAt"].is_null();
            let all: Vec<Value> = serde_json::from_value(self.get("applications")?)?;
            let fine = |it: &Value| it["syncStatus"] == "SYNCED" && it["health"] == "HEALTHY";
            Ok((fetched && all.iter().all(fine)).then_some(()))
        })
    }

    /// When the fetch that found this commit began. It takes the log level `debug`.
    pub(crate) fn fetched(&self, commit: &str) -> Result<SystemTime> {
        let log = self.log()?;
        let noticed = |line: &&str| line.contains("noticed a commit") && line.contains(commit);
        let line = (log.lines().rev().skip_while(|line| !noticed(line)))
            .find(|line| line.contains(r#""message":"fetching""#))
            .with_context(|| format!("the daemon's log has no fetch of {commit}"))?;
        time(&serde_json::from_str::<Value>(line)?["timestamp"])
    }

    fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.log)?)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = kill(Pid::from_raw(self.pid().cast_signed()), Signal::SIGTERM);
            let _ = self.child.wait();
        }
    }
}

/// A time as the API and the daemon's log write it.
pub(crate) fn time(value: &Value) -> Result<SystemTime> {
    let time: Timestamp = serde_json::from_value(value.clone())?;
    Ok(UNIX_EPOCH + Duration::from_millis(time.as_millis().try_into()?))
}
