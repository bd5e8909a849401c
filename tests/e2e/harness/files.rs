//! Application files. They are written as JSON, which is YAML.

use penstock_rigs::Git;

use super::{Value, json};

#[derive(Clone)]
pub(crate) struct App {
    directory: String,
    spec: Value,
    files: Vec<(String, String)>,
}

impl App {
    /// In a directory of its name. With no more said, `host` deploys it by a quick sync.
    pub(crate) fn new(name: &str) -> Self {
        Self { directory: name.to_owned(), spec: json!({"name": name}), files: Vec::new() }
    }

    pub(crate) fn name(&self) -> &str {
        super::text(&self.spec["name"])
    }

    pub(crate) fn directory(self, directory: &str) -> Self {
        Self { directory: directory.to_owned(), ..self }
    }

    /// Merges `patch` into its `spec`.
    pub(crate) fn spec(mut self, patch: Value) -> Self {
        merge(&mut self.spec, patch);
        self
    }

    /// Names a plugin that deploys it, with that plugin's settings.
    pub(crate) fn plugin(self, name: &str, settings: Value) -> Self {
        self.spec(json!({"plugins": {name: settings}}))
    }

    /// A pipeline that is always used.
    pub(crate) fn stages(self, stages: impl IntoIterator<Item = Value>) -> Self {
        let stages = Value::from_iter(stages);
        self.spec(json!({"planner": {"alwaysUsePipeline": true}, "pipeline": {"stages": stages}}))
    }

    /// A file in its directory.
    pub(crate) fn file(mut self, name: &str, content: &str) -> Self {
        self.files.push((name.to_owned(), content.to_owned()));
        self
    }

    /// Writes it into the work tree, without committing.
    pub(crate) fn write<'a>(&self, git: &'a Git) -> &'a Git {
        for (name, content) in &self.files {
            git.write(format!("{}/{name}", self.directory), content);
        }
        let file =
            json!({"apiVersion": "pipecd.dev/v1beta1", "kind": "Application", "spec": self.spec});
        git.write(format!("{}/app.pipecd.yaml", self.directory), format!("{file:#}\n"))
    }
}

pub(crate) fn stage(name: &str) -> Value {
    json!({"name": name})
}

pub(crate) fn script(run: &str) -> Value {
    json!({"name": "SCRIPT_RUN", "with": {"run": run}})
}

pub(crate) fn wait(duration: &str) -> Value {
    json!({"name": "WAIT", "with": {"duration": duration}})
}

/// A script that runs the step `name`, and on a rollback the step `undo-NAME`. See the ledger.
pub(crate) fn step(name: &str) -> Value {
    let undo = format!("$E2E_WORLD/step undo-{name}");
    with(script(&format!("$E2E_WORLD/step {name}")), json!({"with": {"onRollback": undo}}))
}

/// `value`, with `patch` merged into it.
pub(crate) fn with(mut value: Value, patch: Value) -> Value {
    merge(&mut value, patch);
    value
}

/// Objects merge key by key, and anything else is replaced.
pub(crate) fn merge(value: &mut Value, patch: Value) {
    match (value, patch) {
        (Value::Object(value), Value::Object(patch)) => {
            for (key, patch) in patch {
                merge(value.entry(key).or_insert(Value::Null), patch);
            }
        }
        (value, patch) => *value = patch,
    }
}
