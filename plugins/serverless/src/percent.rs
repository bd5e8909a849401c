//! A share of the traffic.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

/// Written as `30` or `30%`.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Percent(u32);

impl Percent {
    pub fn get(self) -> u32 {
        self.0
    }
}

impl TryFrom<String> for Percent {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let number = text.strip_suffix('%').unwrap_or(&text).parse().ok();
        number.filter(|it| *it <= 100).map(Self).ok_or("must be a whole number from 0 to 100")
    }
}

impl JsonSchema for Percent {
    fn schema_name() -> Cow<'static, str> {
        "Percent".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["integer", "string"], "minimum": 0, "maximum": 100, "pattern": "^[0-9]+%?$"
        })
    }
}
