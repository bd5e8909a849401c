//! Gathers the plugins that an application involves, waiting to hear from those that may matter.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use penstock_config::Application;

use super::placement::Placement;
use super::rules;
use crate::board::Waiting;
use crate::plugins::{Instance, Plugin, Plugins};

/// For this long after the daemon starts, planning waits to hear which stages each plugin has,
/// since one may stand in for a built-in. After that, a stuck plugin delays only the applications
/// that name it or use a stage that it is known to have had.
const ROLL_CALL: Duration = Duration::from_secs(5);

/// One plugin's part in a deployment.
pub(super) struct Role {
    pub(super) plugin: Arc<Plugin>,
    pub(super) instance: Arc<Instance>,
    pub(super) targets: Vec<String>,
    /// The positions of its stages in the pipeline.
    pub(super) stages: Vec<usize>,
}

/// The owners of the pipeline's stages in order of first use, or with no pipeline, the plugins
/// that the application names.
pub(super) async fn cast(
    plugins: &Plugins,
    application: &Application,
    placement: &Placement,
    waiting: &Waiting<'_>,
) -> Result<Vec<Role>, String> {
    let application = &*placement.complete(plugins, application);
    application.deploy_targets.iter().try_for_each(|name| rules::check_target(plugins, name))?;

    let mut parts: Vec<(&Arc<Plugin>, Vec<usize>)> = Vec::new();
    for (index, stage) in application.stages.iter().enumerate() {
        let owner = owner(plugins, application, &stage.name, waiting).await?;
        match parts.iter_mut().find(|(plugin, _)| Arc::ptr_eq(plugin, owner)) {
            Some((_, stages)) => stages.push(index),
            None => parts.push((owner, vec![index])),
        }
    }
    if parts.is_empty() {
        parts.extend(
            rules::named(plugins, application)?.into_iter().map(|plugin| (plugin, Vec::new())),
        );
    }

    let mut roles = Vec::new();
    for (plugin, stages) in parts {
        let targets = placement.targets(plugin, application)?;
        let instance = plugin.ready(|cause| waiting.on(cause)).await?;
        roles.push(Role { plugin: plugin.clone(), instance, targets, stages });
    }
    Ok(roles)
}

async fn owner<'a>(
    plugins: &'a Plugins,
    application: &Application,
    stage: &str,
    waiting: &Waiting<'_>,
) -> Result<&'a Arc<Plugin>, String> {
    let unheard = || plugins.all().filter(|plugin| plugin.offers(stage).is_none());
    let hear = async |plugin: &Plugin| plugin.ready(|cause| waiting.on(cause)).await.map(drop);

    for plugin in unheard() {
        if rules::is_named(plugin, application) || plugin.used_to_offer(stage) {
            hear(plugin).await?;
        } else {
            let _ =
                tokio::time::timeout_at((plugins.started + ROLL_CALL).into(), hear(plugin)).await;
        }
    }
    let mut late: FuturesUnordered<_> = unheard().map(|plugin| hear(plugin)).collect();
    let mut absent = String::new();
    while !rules::is_offered(plugins, stage)
        && let Some(heard) = late.next().await
    {
        absent.extend(heard.err().map(|cause| format!(" ({cause})")));
    }
    rules::owner(plugins, application, stage).map_err(|cause| cause + &absent)
}
