//! `penstock schema`: the loader's outline of a file, with each built-in plugin's own schemas in it.

use anyhow::{Result, anyhow};
use penstock_actors::Schemas;
use penstock_config::Outline;
use serde_json::{Value, json};

use super::validate::inspect;
use crate::builtins::BUILTINS;
use crate::output::line;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Kind {
    Application,
    Piped,
}

pub(crate) fn run(kind: Kind) -> Result<()> {
    let plugins = inspect(None, async |inspector| {
        let mut plugins = Vec::new();
        for builtin in BUILTINS.iter().filter(|builtin| builtin.main.is_some()) {
            let schemas = inspector.schemas(builtin.name).await.map_err(|cause| anyhow!(cause))?;
            plugins.push((builtin.name, schemas));
        }
        Ok(plugins)
    })?;
    let schema = match kind {
        Kind::Application => application(&plugins),
        Kind::Piped => piped(&plugins),
    };
    line(format_args!("{schema:#}"))
}

fn application(plugins: &[(&str, Schemas)]) -> Value {
    let mut schema = Outline::of_application().schema();
    let spec = &mut schema["properties"]["spec"]["properties"];
    let mut options = Vec::new();
    for (name, schemas) in plugins {
        spec["plugins"]["properties"][name] = parsed(&schemas.application_config);
        options.extend(schemas.stage_options.iter().map(|(stage, with)| {
            json!({
                "if": {"properties": {"name": {"const": stage}}, "required": ["name"]},
                "then": {"properties": {"with": parsed(with)}},
            })
        }));
    }
    options.sort_by_key(|rule| rule["if"].to_string());
    let stage = &mut spec["pipeline"]["properties"]["stages"]["items"];
    stage["allOf"] = options.into();
    stage["properties"]["name"]["examples"] =
        BUILTINS.iter().flat_map(|builtin| builtin.stages.iter().copied()).collect();
    schema
}

fn piped(plugins: &[(&str, Schemas)]) -> Value {
    let rule = |(name, schemas): &(&str, Schemas)| {
        let url = json!({"const": format!("builtin://{name}")});
        let target = json!({"properties": {"config": parsed(&schemas.target_config)}});
        json!({
            "if": {"properties": {"name": {"const": name}, "url": url, "sourceURL": url}, "required": ["name"]},
            "then": {"properties": {"config": parsed(&schemas.config), "deployTargets": {"items": target}}},
        })
    };
    let mut schema = Outline::of_piped().schema();
    for list in ["plugins", "plugin"] {
        schema["properties"]["spec"]["properties"][list]["items"]["allOf"] =
            plugins.iter().map(rule).collect();
    }
    schema
}

/// A plugin that gives no schema may be given anything.
fn parsed(schema: &str) -> Value {
    serde_json::from_str(schema).unwrap_or_else(|_| json!({}))
}
