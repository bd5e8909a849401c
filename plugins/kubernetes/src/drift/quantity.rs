//! Quantities, which the server rewrites: `1000m` is `1`, and `1024Mi` is `1Gi`.

use serde_json::Value;

/// Whether the built-in kinds have a quantity there. In a variable, `1000m` and `1` do differ.
pub(super) fn belongs_at(names: &[&str]) -> bool {
    matches!(
        names,
        [.., "limits" | "requests" | "hard" | "capacity" | "overhead" | "podFixed", _]
            | [
                ..,
                "limits",
                "max" | "min" | "default" | "defaultRequest" | "maxLimitRequestRatio",
                _
            ]
            | [.., "sizeLimit" | "divisor" | "averageValue"]
            | [.., "target", "value"]
    )
}

pub(super) fn equal(one: &Value, other: &Value) -> bool {
    amount(one).zip(amount(other)).is_some_and(|(a, b)| (a - b).abs() <= a.abs() * 1e-15)
}

fn amount(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else { return value.as_f64() };
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let power = |units: &[&str]| units.iter().position(|unit| *unit == &text[number.len()..]);
    let scale = match power(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        Some(power) => 1000_f64.powi(power as i32 - 3),
        None => 1024_f64.powi(power(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"])? as i32 + 1),
    };
    Some(number.parse::<f64>().ok()? * scale)
}
