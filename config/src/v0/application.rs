//! The five `…App` kinds, and `kind: Application` with `spec.kind` or `spec.platformProvider`.

use penstock_yaml::{Entry, Meaning, Node, Value};

use super::{PLATFORMS, Platform, ensure, entries, entry, mapping, put, stages, word};
use crate::problem::{Concern, Report};

/// A platform's settings, which v0 keeps directly under `spec`.
pub(crate) const PLATFORM_SETTINGS: [&str; 6] =
    ["input", "quickSync", "service", "workloads", "trafficRouting", "variantLabel"];

/// Gives whether there was anything to convert.
pub(crate) fn convert(report: &Report, root: &mut Node) -> bool {
    let named = root.get("kind").and_then(Node::text);
    let by_kind = PLATFORMS.iter().find(|platform| Some(platform.kind) == named);
    let mut line = root.entry("kind").map_or(root.line, |kind| kind.line);
    if let Some(kind) = root.get_mut("kind") {
        *kind = word(line, "Application");
    }
    let Some(spec) = root.get_mut("spec") else { return by_kind.is_some() };

    let (mut platform, mut position) = (by_kind, spec.position("kind"));
    let field = spec.remove("kind");
    if let Some(field) = field.as_ref().filter(|field| !field.node.is_null()) {
        line = field.line;
        match Platform::labelled(Some(&field.node)) {
            Ok(own) if by_kind.is_none_or(|other| other.kind == own.kind) => platform = Some(own),
            Ok(_) => report.add(Concern::Invalid, line, "spec.kind contradicts kind; remove it"),
            Err(cause) => report.add(Concern::Invalid, line, format!("spec.kind {cause}")),
        }
    }
    if let Some(provider) = spec.position("platformProvider") {
        position = Some(provider + 1);
    }
    let is_v0 = deploy_target(report, spec) || by_kind.is_some() || field.is_some();
    // Upstream's own migration leaves v0's stages in a v1 file.
    let had_v0_stages = stages::convert(report, spec, is_v0);
    if let Some(platform) = platform {
        settings(report, spec, platform, line, position);
        label(report, root, platform, line);
    }
    is_v0 || had_v0_stages
}

fn deploy_target(report: &Report, spec: &mut Node) -> bool {
    let position = spec.position("platformProvider");
    let Some(Entry { line, node, .. }) = spec.remove("platformProvider") else { return false };
    if node.is_null() || node.text() == Some("") {
        return true;
    }
    if node.text().is_none() {
        report.add(Concern::Invalid, line, "spec.platformProvider must be one name");
        return true;
    }
    ensure(spec, "deployTargets", line, position);
    if !put(spec, &[], entry("deployTargets", Node { line, value: Value::List(vec![node]) })) {
        let clash = "spec.platformProvider differs from spec.deployTargets; keep one";
        report.add(Concern::Invalid, line, clash);
    }
    true
}

/// Gathers the platform's settings under its plugin, where the first of them stood.
fn settings(
    report: &Report,
    spec: &mut Node,
    platform: &Platform,
    line: usize,
    after: Option<usize>,
) {
    let is_setting = |key: &str| PLATFORM_SETTINGS.iter().any(|own| own.eq_ignore_ascii_case(key));
    auto_rollback(report, spec, platform, line);
    // It stays where it is, so that the migrated file is refused just as this one is.
    if let Some(routes) = spec.entry("resourceRoutes").filter(|r| !r.node.items().is_empty()) {
        let loss = "spec.resourceRoutes has no counterpart in v1; give the resources of each \
            provider an application of their own, with its own deployTargets";
        report.add(Concern::Doubtful, routes.line, loss);
    }
    let first = spec.entries().iter().position(|entry| is_setting(&entry.key));
    let position = first.or(spec.position("pipeline")).or(after);
    let Some(members) = entries(spec) else { return };
    let moved: Vec<_> = members.extract_if(.., |entry| is_setting(&entry.key)).collect();
    let mut block = mapping(moved.first().map_or(line, |first| first.line), moved);
    let line = block.line;
    let namespace = block.get("input").and_then(|input| input.get("namespace")).cloned();
    adapt(&mut block, platform);

    let home = ensure(spec, "plugins", line, position)
        .and_then(|all| ensure(all, platform.plugin, line, None));
    let is_free = home.and_then(entries).is_some();
    for setting in entries(&mut block).map(std::mem::take).unwrap_or_default() {
        let (key, line) = (setting.key.clone(), setting.line);
        if is_free && !put(spec, &["plugins", platform.plugin], setting) {
            let clash =
                format!("{key} is also set under spec.plugins.{}; keep one", platform.plugin);
            report.add(Concern::Invalid, line, clash);
        }
    }
    // v0 gave its analysis queries the namespace unasked.
    if platform.plugin == "kubernetes" && stages::include(spec, "ANALYSIS") {
        let namespace = namespace.filter(|name| name.text().is_some_and(|name| !name.is_empty()));
        let namespace = Node { line, ..namespace.unwrap_or_else(|| word(line, "default")) };
        put(spec, &["plugins", "analysis", "appCustomArgs"], entry("k8sNamespace", namespace));
    }
}

/// Where a v1 plugin reads its settings otherwise than v0 did.
fn adapt(block: &mut Node, platform: &Platform) {
    let is_unset =
        |key| block.get("input").and_then(|input| input.get(key)).is_none_or(Node::is_null);
    match platform.plugin {
        // Upstream's plugin has no `input` level, and would ignore the workspace.
        "terraform"
            if block.get("input").is_some_and(|input| matches!(input.value, Value::Map(_))) =>
        {
            let input = block.remove("input").map(|input| input.node.entries().to_vec());
            if let Some(entries) = entries(block) {
                entries.splice(..0, input.unwrap_or_default());
            }
        }
        // Its default is true in v0, and false in v1.
        "ecs" if is_unset("serviceDefinitionFile") && is_unset("runStandaloneTask") => {
            put(block, &["input"], entry("runStandaloneTask", word(block.line, "true")));
        }
        _ => {}
    }
}

/// v0 obeys `input.autoRollback`, and v1 only `planner.autoRollback`.
fn auto_rollback(report: &Report, spec: &mut Node, platform: &Platform, line: usize) {
    let own = spec.get_mut("input").and_then(|input| input.remove("autoRollback"));
    let planned = spec.get("planner").and_then(|planner| planner.get("autoRollback"));
    let planned = planned.and_then(Node::text).map(Meaning::of);
    let setting = match own.filter(|own| !own.node.is_null()) {
        Some(own) => own,
        None if platform.plugin == "terraform" && planned.is_none() => {
            entry("autoRollback", word(line, "false"))
        }
        None => return,
    };
    if planned.is_some() && planned != setting.node.text().map(Meaning::of) {
        let loss = "spec.input.autoRollback overrules spec.planner.autoRollback, as it does in v0";
        report.add(Concern::Doubtful, setting.line, loss);
    }
    let position = spec.position("input").or(spec.position("pipeline"));
    let planner = ensure(spec, "planner", setting.line, position);
    if let Some(place) = planner.and_then(|all| ensure(all, "autoRollback", setting.line, None)) {
        *place = setting.node;
    }
}

fn label(report: &Report, root: &mut Node, platform: &Platform, line: usize) {
    let homes = ["metadata", "spec"].map(|home| root.get(home)?.get("labels")?.entry("kind"));
    let own = homes.into_iter().flatten().next();
    match own {
        Some(own) if own.node.text() == Some(platform.label) => {}
        Some(own) => {
            let loss = format!("the label `kind` is taken, so it does not say {}", platform.label);
            report.add(Concern::Doubtful, own.line, loss);
        }
        None => {
            let (kind, position) =
                (root.entry("kind").map_or(line, |k| k.line), root.position("spec"));
            if let Some(metadata) = ensure(root, "metadata", kind, position) {
                ensure(metadata, "labels", kind, None);
                put(metadata, &["labels"], entry("kind", word(line, platform.label)));
            }
        }
    }
}
