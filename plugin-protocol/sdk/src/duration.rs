//! Durations as PipeCD's files write them.

use std::time::Duration;

use serde::de::{Deserialize, Deserializer, Error, Unexpected, Visitor};

/// A duration in a setting: Go's notation (`90s`, `1h30m`, `1.5h`; no days), or a bare number of
/// nanoseconds. A negative one is refused.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GoDuration(Duration);

impl GoDuration {
    /// The same length of time in the standard type.
    pub const fn get(self) -> Duration {
        self.0
    }
}

impl From<Duration> for GoDuration {
    fn from(duration: Duration) -> Self {
        Self(duration)
    }
}

impl<'de> Deserialize<'de> for GoDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Notation).map(|nanos| Self(Duration::from_nanos(nanos)))
    }
}

impl schemars::JsonSchema for GoDuration {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let pattern = r"^\+?(0|([\d.]+(ns|us|µs|ms|s|m|h))+)$";
        schemars::json_schema!({"type": ["string", "integer"], "pattern": pattern})
    }
}

struct Notation;

impl Visitor<'_> for Notation {
    type Value = u64;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a duration such as 500ms, 90s or 1h30m")
    }

    fn visit_u64<E: Error>(self, nanos: u64) -> Result<u64, E> {
        Ok(nanos)
    }

    fn visit_i64<E: Error>(self, nanos: i64) -> Result<u64, E> {
        nanos.try_into().map_err(|_| E::invalid_value(Unexpected::Signed(nanos), &self))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<u64, E> {
        nanoseconds(text).ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
    }
}

fn nanoseconds(text: &str) -> Option<u64> {
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        let scale = match unit {
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return None,
        };
        total += (number.parse::<f64>().ok()? * scale).round();
        if tail.is_empty() {
            return (total <= i64::MAX as f64).then_some(total as u64);
        }
        rest = tail;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str) -> Option<Duration> {
        serde_json::from_str(json).ok().map(GoDuration::get)
    }

    #[test]
    fn units_add_up_and_a_bare_number_is_nanoseconds() {
        assert_eq!(read(r#""1h30m""#), Some(Duration::from_secs(5400)));
        assert_eq!(read(r#""1.5h""#), Some(Duration::from_secs(5400)));
        assert_eq!(read(r#""+.1s2µs""#), Some(Duration::from_micros(100_002)));
        assert_eq!(read(r#""0""#), Some(Duration::ZERO));
        assert_eq!(read("30"), Some(Duration::from_nanos(30)));
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "30", "1d", "s", "1m 2s", "1m2", "-1s", "1.2.3s", "9999999h"] {
            assert_eq!(read(&format!("{text:?}")), None, "{text}");
        }
        assert_eq!(read("-1"), None);
    }
}
