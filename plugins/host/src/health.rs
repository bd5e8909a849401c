//! Runs an application's health check: until it passes in a deployment, and once for live state.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use penstock_sdk::{Result, Stage};
use reqwest::{Client, Url, redirect};

use crate::HostPlugin;
use crate::config::{HealthCheck, Probe};
use crate::site::Site;

/// One try that hangs must not use up the time for all, or hold up a live state report.
const TRY_TIME_MAX: Duration = Duration::from_secs(10);

/// The try at the deadline still gets this long, so that it fails for its own reason.
const TRY_TIME_MIN: Duration = Duration::from_secs(1);

/// Tries the check until it passes or its timeout is over.
pub(crate) async fn wait(
    stage: &Stage<HostPlugin>,
    check: &HealthCheck,
    site: &Site,
    commit: &str,
) -> Result<()> {
    let (started, timeout) = (Instant::now(), check.timeout);
    let left = || timeout.saturating_sub(started.elapsed());
    stage.log().info(format!("Waiting up to {timeout:?} for the health check")).await;
    let mut last_complaint = String::new();
    loop {
        let limit = left().clamp(TRY_TIME_MIN, TRY_TIME_MAX);
        let tried = match &check.probe {
            Probe::Command(script) => site.shell(script, commit).timeout(limit).run(stage).await,
            Probe::Http(url) => stage.cancellation().guard(get(url, limit)).await?,
        };
        let Err(error) = tried else { return Ok(()) };
        stage.cancellation().check()?;
        if left().is_zero() {
            return Err(error.context(format!("the health check did not pass within {timeout:?}")));
        }
        let complaint = format!("Not healthy yet: {error:#}");
        if complaint != last_complaint {
            stage.log().info(&complaint).await;
            last_complaint = complaint;
        }
        stage.cancellation().guard(tokio::time::sleep(check.interval.min(left()))).await?;
    }
}

/// Tries the check once. The error leaves out a command's output, which may differ every time.
pub(crate) async fn once(check: &HealthCheck, site: &Site, commit: &str) -> Result<()> {
    let limit = check.timeout.clamp(TRY_TIME_MIN, TRY_TIME_MAX);
    match &check.probe {
        Probe::Command(script) => site.shell(script, commit).timeout(limit).run_quietly().await,
        Probe::Http(url) => get(url, limit).await,
    }
}

async fn get(url: &Url, limit: Duration) -> Result<()> {
    // The rest of a URL may hold credentials.
    let shown = format!("{}{}", url.origin().ascii_serialization(), url.path());
    let response = client(url)?.get(url.clone()).timeout(limit).send().await.map_err(|error| {
        if error.is_timeout() {
            return anyhow!("{shown} did not answer within {limit:.1?}");
        }
        anyhow!("cannot reach {shown}: {}", anyhow!(error.without_url()).root_cause())
    })?;
    let status = response.status();
    ensure!(status.is_success() || status.is_redirection(), "{shown} answered {status}");
    Ok(())
}

/// A new one for each try: a connection kept open could still lead to the previous release.
fn client(url: &Url) -> Result<Client> {
    // An error here only means that it is installed already.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is quick to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = Client::builder().redirect(redirect::Policy::none());
    if url.scheme() == "http" {
        // Otherwise the system's certificates are loaded, and a machine may have none.
        builder = builder.tls_certs_only([]);
    }
    if is_this_machine(url) {
        builder = builder.no_proxy();
    }
    builder.build().context("cannot set up an HTTP client")
}

fn is_this_machine(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    match host.parse::<IpAddr>() {
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}
