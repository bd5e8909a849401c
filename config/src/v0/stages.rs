//! The stages that v1 lacks, and the options that it keeps elsewhere.

use penstock_yaml::{Node, Value};

use super::{ensure, entries, entry, put, word};
use crate::problem::{Concern, Report};

/// The stages whose `with.timeout` is the stage's own.
const TIMED: [&str; 3] = ["WAIT_APPROVAL", "SCRIPT_RUN", "CUSTOM_SYNC"];

pub(super) fn include(spec: &Node, name: &str) -> bool {
    let stages = spec.get("pipeline").and_then(|pipeline| pipeline.get("stages"));
    stages.is_some_and(|stages| stages.items().iter().any(|stage| name_of(stage) == name))
}

fn name_of(stage: &Node) -> &str {
    stage.get("name").and_then(Node::text).unwrap_or_default()
}

/// Converts every stage of a v0 file, and in any other those that only v0 has. Gives whether there
/// were any.
pub(super) fn convert(report: &Report, spec: &mut Node, is_v0: bool) -> bool {
    let stages = spec.get_mut("pipeline").and_then(|pipeline| pipeline.get_mut("stages"));
    let Some(Value::List(stages)) = stages.map(|stages| &mut stages.value) else { return false };
    let mut converted = false;
    for stage in stages {
        let name = name_of(stage).to_owned();
        let successor = match &*name {
            "CUSTOM_SYNC" => Some("SCRIPT_RUN"),
            "TERRAFORM_SYNC" => Some("TERRAFORM_APPLY"),
            _ if is_v0 => None,
            _ => continue,
        };
        converted = true;
        if let (Some(successor), Some(name)) = (successor, stage.get_mut("name")) {
            *name = word(name.line, successor);
        }
        lift(report, stage, "skipOn");
        if TIMED.contains(&&*name) {
            lift(report, stage, "timeout");
        }
        match stage.get_mut("with") {
            Some(with) if name == "CUSTOM_SYNC" => custom_sync(report, with),
            Some(with) if name.starts_with("ECS_") => plain_percentages(with),
            _ => {}
        }
    }
    converted
}

/// Moves an option out of `with`, to stand before it.
fn lift(report: &Report, stage: &mut Node, key: &str) {
    let Some(option) = stage.get_mut("with").and_then(|with| with.remove(key)) else { return };
    let position = stage.position("with");
    if stage.get("with").is_some_and(|with| with.entries().is_empty()) {
        stage.remove("with");
    }
    let place = ensure(stage, &option.key, option.line, position);
    let Some(place) = place.filter(|_| !option.node.is_null()) else { return };
    if !place.is_null() && *place != option.node {
        let loss = format!("with.{key} overrules the stage's own {key}, as it does in v0");
        report.add(Concern::Doubtful, option.line, loss);
    }
    *place = option.node;
}

/// v0 rolls a CUSTOM_SYNC back by running the last successful commit's script.
fn custom_sync(report: &Report, with: &mut Node) {
    let line = with.line;
    match (with.position("envs"), with.entry("env")) {
        (Some(_), Some(env)) => {
            report.add(Concern::Invalid, env.line, "with.env repeats with.envs; keep one");
        }
        (None, Some(env)) => {
            let change = "with.env takes effect, though v0 reads only with.envs in a CUSTOM_SYNC";
            report.add(Concern::Doubtful, env.line, change);
        }
        (Some(position), None) => {
            if let Some(entries) = entries(with) {
                entries[position].key = "env".to_owned();
            }
        }
        (None, None) => {}
    }
    put(with, &[], entry("rerunOnRollback", word(line, "true")));
}

/// Upstream's ECS plugin takes `30`, and not `30%` or `"30"`.
fn plain_percentages(with: &mut Node) {
    for key in ["scale", "primary", "canary"] {
        let Some(share) = with.get_mut(key) else { continue };
        if let Some(Ok(number)) = share.text().map(|text| text.trim_end_matches('%').parse::<u32>())
        {
            *share = word(share.line, number.to_string());
        }
    }
}
