//! Amounts that may be written as `30`, `"30"` or `30%`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "String")]
pub(crate) enum Replicas {
    Count(u32),
    Percent(u32),
}

impl Replicas {
    /// How many pods a variant gets, beside a primary that has `primary`. Never none.
    pub(crate) fn beside(self, primary: u64) -> u64 {
        match self {
            Self::Count(count) => count.into(),
            Self::Percent(percent) => primary.saturating_mul(percent.into()).div_ceil(100),
        }
        .max(1)
    }
}

impl Default for Replicas {
    fn default() -> Self {
        Self::Count(1)
    }
}

impl TryFrom<Value> for Replicas {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        match text.strip_suffix('%') {
            Some(percent) => percent.trim().parse().map(Self::Percent),
            None => text.trim().parse().map(Self::Count),
        }
        .map_err(|_| "must be a whole number or a percentage, such as 2 or 30%")
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "String")]
pub(crate) struct Percent(pub(crate) u32);

impl TryFrom<Value> for Percent {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match Replicas::try_from(value) {
            Ok(Replicas::Count(share) | Replicas::Percent(share)) if share <= 100 => {
                Ok(Self(share))
            }
            _ => Err("must be a whole percentage from 0 to 100"),
        }
    }
}
