//! Which plugins an application involves, and on which deploy targets. What is ambiguous is an
//! error that lists the choices, never a guess.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use penstock_config::Application;

use crate::board::Waiting;
use crate::plugins::{Instance, Plugin, Plugins};

/// For this long after the daemon starts, planning waits to hear which stages each plugin has,
/// since one may stand in for a built-in. After that, a stuck plugin delays only its own users.
const ROLL_CALL: Duration = Duration::from_secs(2);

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
    waiting: &Waiting<'_>,
) -> Result<Vec<Role>, String> {
    let defined =
        |name: &&String| plugins.all().any(|plugin| plugin.targets().any(|own| own == *name));
    if let Some(unknown) = application.deploy_targets.iter().find(|name| !defined(name)) {
        let known = listed(plugins.all().flat_map(|plugin| plugin.targets()));
        return Err(format!("no plugin defines the deploy target {unknown}; there are: {known}"));
    }

    let mut parts: Vec<(&Arc<Plugin>, Vec<usize>)> = Vec::new();
    for (index, stage) in application.stages.iter().enumerate() {
        let owner = owner(plugins, application, &stage.name, waiting).await?;
        match parts.iter_mut().find(|(plugin, _)| Arc::ptr_eq(plugin, owner)) {
            Some((_, stages)) => stages.push(index),
            None => parts.push((owner, vec![index])),
        }
    }
    if parts.is_empty() {
        parts.extend(named(plugins, application)?.into_iter().map(|plugin| (plugin, Vec::new())));
    }

    let mut roles = Vec::new();
    for (plugin, stages) in parts {
        let targets = targets(plugin, application)?;
        let instance = plugin.ready(|cause| waiting.on(cause)).await?;
        roles.push(Role { plugin: plugin.clone(), instance, targets, stages });
    }
    Ok(roles)
}

fn named<'a>(
    plugins: &'a Plugins,
    application: &Application,
) -> Result<Vec<&'a Arc<Plugin>>, String> {
    if !application.plugins.is_empty() {
        return application.plugins.iter().map(|name| plugins.get(name)).collect();
    }
    let by_target: Vec<_> = plugins.all().filter(|plugin| serves(plugin, application)).collect();
    if !by_target.is_empty() {
        return Ok(by_target);
    }
    match plugins.all().filter(|plugin| plugin.is_default()).collect::<Vec<_>>() {
        default if default.len() == 1 => Ok(default),
        _ => Err("nothing says how to deploy it; give it spec.plugins or a pipeline".to_owned()),
    }
}

async fn owner<'a>(
    plugins: &'a Plugins,
    application: &Application,
    stage: &str,
    waiting: &Waiting<'_>,
) -> Result<&'a Arc<Plugin>, String> {
    let unheard = || plugins.all().filter(|plugin| plugin.offers(stage).is_none());
    let offering = |on_demand: bool| -> Vec<_> {
        let offers = |plugin: &&Arc<Plugin>| plugin.offers(stage) == Some(true);
        plugins.all().filter(|plugin| plugin.on_demand == on_demand).filter(offers).collect()
    };
    let is_named = |plugin: &Plugin| application.plugins.iter().any(|name| name == plugin.name());
    let hear = async |plugin: &Plugin| plugin.ready(|cause| waiting.on(cause)).await.map(drop);

    for plugin in unheard() {
        if is_named(plugin) {
            hear(plugin).await?;
        } else {
            let _ =
                tokio::time::timeout_at((plugins.started + ROLL_CALL).into(), hear(plugin)).await;
        }
    }
    let mut late: FuturesUnordered<_> = unheard().map(|plugin| hear(plugin)).collect();
    let mut absent = String::new();
    while offering(false).is_empty() && offering(true).is_empty() {
        match late.next().await {
            Some(heard) => absent.extend(heard.err().map(|cause| format!(" ({cause})"))),
            None => return Err(no_owner(plugins, stage) + &absent),
        }
    }

    let mut candidates =
        Some(offering(false)).filter(|found| !found.is_empty()).unwrap_or(offering(true));
    narrow(&mut candidates, is_named);
    narrow(&mut candidates, |plugin| serves(plugin, application));
    match candidates[..] {
        [owner] => Ok(owner),
        _ => Err(format!(
            "several plugins provide stage {stage}: {}; name one under spec.plugins",
            listed(candidates.iter().map(|plugin| plugin.name()))
        )),
    }
}

/// Keeps the preferred candidates, if there are any.
fn narrow(candidates: &mut Vec<&Arc<Plugin>>, preferred: impl Fn(&Plugin) -> bool) {
    if candidates.iter().any(|plugin| preferred(plugin)) {
        candidates.retain(|plugin| preferred(plugin));
    }
}

fn no_owner(plugins: &Plugins, stage: &str) -> String {
    let advice = match plugins.builtins.iter().find(|builtin| builtin.stages.contains(&stage)) {
        Some(builtin) => format!("add builtin://{} to the Piped file", builtin.name),
        None => "check its spelling, or add its plugin to the Piped file".to_owned(),
    };
    format!("no plugin provides stage {stage}; {advice}")
}

fn serves(plugin: &Plugin, application: &Application) -> bool {
    plugin.targets().any(|target| application.deploy_targets.contains(target))
}

fn targets(plugin: &Plugin, application: &Application) -> Result<Vec<String>, String> {
    let own: Vec<_> = plugin.targets().cloned().collect();
    let wanted = &application.deploy_targets;
    if own.is_empty() || (wanted.is_empty() && own.len() == 1) {
        return Ok(own);
    }
    let chosen: Vec<_> = wanted.iter().filter(|name| own.contains(name)).cloned().collect();
    if chosen.is_empty() {
        let (name, own) = (plugin.name(), own.join(", "));
        return Err(format!("spec.deployTargets must name a target of plugin {name}: {own}"));
    }
    Ok(chosen)
}

fn listed(names: impl Iterator<Item = impl AsRef<str>>) -> String {
    let names: Vec<_> = names.map(|name| name.as_ref().to_owned()).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}
