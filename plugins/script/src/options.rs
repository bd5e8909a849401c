//! The `with` of SCRIPT_RUN. Decoding it checks it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Options {
    run: Script,
    #[serde(default)]
    on_rollback: String,
    #[serde(default)]
    env: BTreeMap<Name, Text>,
}

impl Options {
    pub(crate) fn run(&self) -> &str {
        &self.run.0
    }

    pub(crate) fn on_rollback(&self) -> Option<&str> {
        Some(self.on_rollback.as_str()).filter(|script| !script.trim().is_empty())
    }

    pub(crate) fn env(&self) -> impl Iterator<Item = (String, String)> {
        self.env.iter().map(|(name, value)| (name.0.clone(), value.0.clone()))
    }
}

#[derive(Deserialize)]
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

/// A variable's value. Nobody should have to quote `PORT: 8080`.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Text(String);

impl TryFrom<Value> for Text {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::Null => Ok(Self(String::new())),
            Value::String(text) => Ok(Self(text)),
            Value::Bool(_) | Value::Number(_) => Ok(Self(value.to_string())),
            Value::Array(_) | Value::Object(_) => Err("must be text, a number or a boolean"),
        }
    }
}
