//! Tells the control plane what this agent is, and that it is still there.

use std::time::Duration;

use penstock_control_plane::api::report_piped_meta::{Plugin, SecretEncryption};
use penstock_control_plane::api::{ReportPipedMeta, ReportStat};
use penstock_protocol::model::ApplicationGitRepository;
use serde_json::{Value, json};

use super::calling::Caller;
use crate::{Services, public_key};

/// The control plane takes two minutes of silence for an agent that is offline.
const STAT_INTERVAL: Duration = Duration::from_secs(45);

/// At the start, and after each reload.
pub(super) async fn announce(caller: Caller) {
    let mut reloads = caller.services.piped_changes();
    loop {
        reloads.mark_unchanged();
        let mut failures = 0;
        let welcome = loop {
            match caller.ask(meta(&caller.services)).await {
                Ok(welcome) => break welcome,
                Err(_) => failures += 1,
            }
            tokio::time::sleep(caller.pause(failures)).await;
        };
        tracing::info!("announced to the control plane, as piped {}", welcome.name);
        *caller.link.welcome.lock() = welcome;
        if reloads.changed().await.is_err() {
            return;
        }
    }
}

pub(super) async fn keep_alive(caller: Caller) {
    let mut failures = 0;
    loop {
        let (state, piped) = (caller.services.journal.state(), caller.services.piped());
        let unreported = state.seq.saturating_sub(caller.link.ledger.lock().seq);
        let gauges = [
            ("penstock_assigned_applications", state.link.current().count() as u64),
            ("penstock_log_sequence", state.seq),
            ("penstock_unreported_events", unreported),
        ];
        // The control plane serves all agents' lines on one page, so each names its own.
        let lines = gauges.map(|(name, it)| format!("{name}{{piped={:?}}} {it}\n", piped.piped_id));
        let sent = caller.ask(ReportStat { piped_stats: lines.concat().into() }).await;
        failures = if sent.is_ok() { 0 } else { failures + 1 };
        let pause = if failures == 0 { STAT_INTERVAL } else { caller.pause(failures) };
        tokio::time::sleep(pause.min(STAT_INTERVAL)).await;
    }
}

pub(super) fn meta(services: &Services) -> ReportPipedMeta {
    let (piped, mask) = (services.piped(), |text: &String| services.masker.mask(text));
    let repositories = piped.repositories.iter().map(|it| ApplicationGitRepository {
        id: it.id.clone(),
        // The control plane makes links from it, and takes no bare path.
        remote: match it.remote.starts_with('/') {
            true => format!("file://{}", mask(&it.remote)),
            false => mask(&it.remote),
        },
        branch: it.branch.clone(),
    });
    let repositories: Vec<_> = repositories.collect();
    let targets = services.deploy_targets();
    let (platform_providers, plugins) = (super::providers::offered(&targets), targets.into_iter());
    let plugins: Vec<_> =
        plugins.map(|(name, deploy_targets)| Plugin { name, deploy_targets }).collect();
    let secret_encryption = Some(match public_key(&piped) {
        Ok(public_key) => SecretEncryption { r#type: "KEY_PAIR".to_owned(), public_key },
        Err(_) => SecretEncryption { r#type: "NONE".to_owned(), public_key: String::new() },
    });
    // Only what is named here is shown, since masking cannot know every secret in a plugin's
    // settings. JSON is YAML.
    let shown = json!({
        "projectID": piped.project_id,
        "pipedID": piped.piped_id,
        "syncInterval": penstock_engine::Span::from(piped.sync_interval).to_string(),
        "appSelector": services.labels(piped.app_selector.clone()),
        "repositories": Value::from_iter(repositories.iter().map(|it| {
            json!({"repoId": it.id, "remote": it.remote, "branch": it.branch})
        })),
        "plugins": Value::from_iter(plugins.iter().map(|it| {
            let targets = it.deploy_targets.iter().map(|name| json!({"name": name}));
            json!({"name": it.name, "deployTargets": Value::from_iter(targets)})
        })),
    });
    let version = format!("penstock-{}", env!("CARGO_PKG_VERSION"));
    ReportPipedMeta {
        version,
        repositories,
        secret_encryption,
        config: format!("{shown:#}"),
        platform_providers,
        plugins,
    }
}
