//! Which plugins an application involves, and on which deploy targets, going by what is known of
//! them so far. What is ambiguous is an error that lists the choices, never a guess.
//!
//! The planner and `validate` both decide here, so they agree.

use std::sync::Arc;

use penstock_config::{Application, closest};

use crate::plugins::{Plugin, Plugins};

pub(crate) fn check_target(plugins: &Plugins, name: &str) -> Result<(), String> {
    let known = || plugins.all().flat_map(|plugin| plugin.targets()).map(String::as_str);
    if known().any(|own| own == name) {
        return Ok(());
    }
    let meant = closest(name, known()).map(|meant| format!(" (did you mean `{meant}`?)"));
    let (meant, known) = (meant.unwrap_or_default(), listed(known()));
    Err(format!("no plugin defines the deploy target {name}{meant}; there are: {known}"))
}

/// The plugins of an application that has no pipeline.
pub(crate) fn named<'a>(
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
    // What is labelled KUBERNETES must not be copied to this host for want of its plugin.
    let kind = application.labels.get("kind").map(|kind| kind.to_lowercase()).unwrap_or_default();
    if plugins.get(&kind).is_ok() || plugins.builtins.iter().any(|builtin| builtin.name == kind) {
        return Ok(vec![plugins.get(&kind)?]);
    }
    match plugins.all().filter(|plugin| plugin.is_default()).collect::<Vec<_>>() {
        default if default.len() == 1 => Ok(default),
        _ => Err("nothing says how to deploy it; give it spec.plugins or a pipeline".to_owned()),
    }
}

/// Whether a plugin that can be launched is known to have the stage.
pub(crate) fn is_offered(plugins: &Plugins, stage: &str) -> bool {
    plugins.all().any(|plugin| plugin.offers(stage) == Some(true) && plugin.obstacle().is_none())
}

pub(crate) fn owner<'a>(
    plugins: &'a Plugins,
    application: &Application,
    stage: &str,
) -> Result<&'a Arc<Plugin>, String> {
    let offering = plugins.all().filter(|plugin| plugin.offers(stage) == Some(true));
    match preferred(offering.collect(), application)[..] {
        [] => Err(no_owner(plugins, stage)),
        [owner] => Ok(owner),
        ref several => Err(format!(
            "several plugins provide stage {stage}: {}; name one under spec.plugins",
            listed(several.iter().map(|plugin| plugin.name()))
        )),
    }
}

/// Each preference narrows the candidates, if any of them meets it.
pub(crate) fn preferred<'a>(
    mut candidates: Vec<&'a Arc<Plugin>>,
    application: &Application,
) -> Vec<&'a Arc<Plugin>> {
    let preferences: [&dyn Fn(&Plugin) -> bool; 4] = [
        &|plugin| !plugin.on_demand,
        &|plugin| is_named(plugin, application),
        &|plugin| serves(plugin, application),
        &|plugin| plugin.obstacle().is_none(),
    ];
    for is_met in preferences {
        if candidates.iter().any(|plugin| is_met(plugin)) {
            candidates.retain(|plugin| is_met(plugin));
        }
    }
    candidates
}

fn no_owner(plugins: &Plugins, stage: &str) -> String {
    let builtin = plugins.builtins.iter().find(|builtin| builtin.stages.contains(&stage));
    let advice = match (builtin, meant_stage(plugins, stage)) {
        (Some(builtin), _) if builtin.main.is_none() => format!(
            "add a plugin {} to the Piped file, with the path of its binary as its url",
            builtin.name
        ),
        (Some(builtin), _) => format!("add builtin://{} to the Piped file", builtin.name),
        (None, Some(meant)) => format!("check its spelling: did you mean `{meant}`?"),
        (None, None) => "check its spelling, or add its plugin to the Piped file".to_owned(),
    };
    format!("no plugin provides stage {stage}; {advice}")
}

/// The known stage that this one is probably a misspelling of.
pub(crate) fn meant_stage(plugins: &Plugins, stage: &str) -> Option<String> {
    let heard: Vec<_> = plugins.all().flat_map(|plugin| plugin.stages()).collect();
    let builtin = plugins.builtins.iter().flat_map(|builtin| builtin.stages.iter().copied());
    let meant = closest(stage, builtin.chain(heard.iter().map(String::as_str)));
    meant.filter(|meant| *meant != stage).map(str::to_owned)
}

pub(crate) fn is_named(plugin: &Plugin, application: &Application) -> bool {
    application.plugins.iter().any(|name| name == plugin.name())
}

fn serves(plugin: &Plugin, application: &Application) -> bool {
    plugin.targets().any(|target| application.deploy_targets.contains(target))
}

pub(crate) fn targets(plugin: &Plugin, application: &Application) -> Result<Vec<String>, String> {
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

fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}
