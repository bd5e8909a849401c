//! A Piped file's providers become deploy targets, and the settings that v0 keeps under `spec` go to
//! the plugins that read them.

use penstock_yaml::{Entry, Node, Value};

use super::{Platform, ensure, entry, items, mapping, put, word};
use crate::problem::{Concern, Report};

const PROVIDERS: [&str; 2] = ["platformProviders", "cloudProviders"];

/// Each key, and the plugin whose `config` it belongs in.
const PLUGIN_SETTINGS: [(&str, &str); 3] = [
    ("chartRepositories", "kubernetes"),
    ("chartRegistries", "kubernetes"),
    ("analysisProviders", "analysis"),
];

/// Gives whether there was anything to convert.
pub(crate) fn convert(report: &Report, root: &mut Node) -> bool {
    let Some(spec) = root.get_mut("spec") else { return false };
    let keys = || PROVIDERS.into_iter().chain(PLUGIN_SETTINGS.map(|(key, _)| key));
    let Some(first) = keys().filter_map(|key| spec.position(key)).min() else { return false };
    let anchor = PROVIDERS.iter().find_map(|key| spec.position(key)).unwrap_or(first);
    let list = if spec.position("plugin").is_some() { "plugin" } else { "plugins" };
    let line = spec.entries()[anchor].line;
    if ensure(spec, list, line, Some(anchor)).and_then(items).is_none() {
        return true;
    }
    let providers = PROVIDERS.map(|key| spec.remove(key));
    let settings = PLUGIN_SETTINGS.map(|(key, plugin)| Some((spec.remove(key)?, plugin)));
    let Some(plugins) = spec.get_mut(list).and_then(items) else { return true };

    for Entry { key, line, node } in providers.into_iter().flatten() {
        if !node.is_null() && !matches!(node.value, Value::List(_)) {
            report.add(Concern::Invalid, line, format!("spec.{key} must be a list"));
        }
        for (index, provider) in node.items().iter().enumerate() {
            if let Err((line, cause)) = add_target(plugins, provider.clone()) {
                report.add(Concern::Invalid, line, format!("spec.{key}[{index}]{cause}"));
            }
        }
    }
    for (setting, name) in settings.into_iter().flatten() {
        let (key, line) = (setting.key.clone(), setting.line);
        let is_empty = setting.node.text().is_none() && setting.node.entries().is_empty();
        if is_empty && setting.node.items().is_empty() {
            continue;
        }
        let plugin = plugin_named(plugins, name, line);
        ensure(plugin, "config", line, plugin.position("deployTargets"));
        if !put(plugin, &["config"], setting) {
            let clash = format!("spec.{key} is also in the config of plugin {name}; keep one");
            report.add(Concern::Invalid, line, clash);
        }
    }
    true
}

/// The error is a line, and the rest of a sentence that starts with the provider's path.
fn add_target(plugins: &mut Vec<Node>, mut provider: Node) -> Result<(), (usize, String)> {
    let (line, kind) = (provider.line, provider.remove("type"));
    let platform = Platform::labelled(kind.as_ref().map(|kind| &kind.node)).map_err(|cause| {
        (kind.as_ref().map_or(line, |kind| kind.line), format!(".type {cause}"))
    })?;
    let plugin = plugin_named(plugins, platform.plugin, line);
    let targets = ensure(plugin, "deployTargets", line, None).and_then(items);
    let no_list = || (line, format!(" cannot join the targets of plugin {}", platform.plugin));
    let targets = targets.ok_or_else(no_list)?;
    // A file that serves both versions of PipeCD lists its targets twice.
    if !targets.contains(&provider) {
        targets.push(provider);
    }
    Ok(())
}

/// The entry of that name, which is the built-in plugin unless the file has its own.
fn plugin_named<'a>(plugins: &'a mut Vec<Node>, name: &str, line: usize) -> &'a mut Node {
    let is_named = |plugin: &Node| plugin.get("name").and_then(Node::text) == Some(name);
    let position = plugins.iter().position(is_named).unwrap_or_else(|| {
        let url = word(line, format!("builtin://{name}"));
        plugins.push(mapping(line, vec![entry("name", word(line, name)), entry("url", url)]));
        plugins.len() - 1
    });
    &mut plugins[position]
}
