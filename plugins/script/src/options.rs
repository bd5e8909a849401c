//! The `with` of SCRIPT_RUN. Decoding it checks it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Options {
    /// The command. Any exit status but 0 fails the stage.
    run: Script,
    /// A command for when the deployment is rolled back, if `run` had started.
    #[serde(default)]
    on_rollback: String,
    /// Roll back by running this stage as the last successful commit has it, unless `onRollback` is
    /// given.
    #[serde(default)]
    rerun_on_rollback: bool,
    /// Variables for the commands, taken literally.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Option<String>>")]
    env: BTreeMap<Name, Option<String>>,
}

impl Options {
    pub(crate) fn run(&self) -> &str {
        &self.run.0
    }

    pub(crate) fn on_rollback(&self) -> Option<&str> {
        Some(self.on_rollback.as_str()).filter(|script| !script.trim().is_empty())
    }

    pub(crate) fn reruns(&self) -> bool {
        self.rerun_on_rollback && self.on_rollback().is_none()
    }

    pub(crate) fn env(&self) -> impl Iterator<Item = (String, String)> {
        self.env.iter().map(|(name, value)| (name.0.clone(), value.clone().unwrap_or_default()))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct Script(String);

impl TryFrom<String> for Script {
    type Error = &'static str;

    fn try_from(script: String) -> Result<Self, Self::Error> {
        if script.trim().is_empty() { Err("must not be empty") } else { Ok(Self(script)) }
    }
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
struct Name(String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(format!("{name:?} cannot be the name of a variable"));
        }
        Ok(Self(name))
    }
}
