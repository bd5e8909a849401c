//! Durations as Go writes them: `90s`, `1h30m`, `1.5h`.

use std::time::Duration;

const SECOND: u128 = 1_000_000_000;
/// Anything longer is a slip, and could overflow the deadline that it is added to.
const MAX_NANOS: u128 = 10 * 366 * 24 * 3600 * SECOND;
/// Later digits of a fraction are below a nanosecond in any unit.
const MAX_FRACTION_DIGITS: usize = 15;

const MALFORMED: &str = "is not a duration; write it like 30s, 5m or 1h30m (there are no days)";
const NO_UNIT: &str = "has no unit; write it like 30s, 5m or 1h30m";
const TOO_LONG: &str = "is longer than the limit of 10 years";

/// The error completes a sentence that starts with the value.
pub fn parse(text: &str) -> Result<Duration, &'static str> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let nanos = match unsigned.parse::<u128>() {
        // PipeCD counts a bare number in nanoseconds, which nobody means by `timeout: 30`.
        Ok(1..SECOND) => return Err(NO_UNIT),
        Ok(nanos) => nanos,
        Err(_) => sum_of_terms(unsigned).ok_or(MALFORMED)?,
    };
    match nanos {
        1.. if text.starts_with('-') => Err("is negative"),
        ..=MAX_NANOS => Ok(Duration::from_nanos_u128(nanos)),
        _ => Err(TOO_LONG),
    }
}

pub(crate) fn format(duration: Duration) -> String {
    match (duration.as_secs(), duration.subsec_nanos()) {
        (_, 1..) => format!("{}ns", duration.as_nanos()),
        (seconds @ 1.., _) if seconds % 3600 == 0 => format!("{}h", seconds / 3600),
        (seconds @ 1.., _) if seconds % 60 == 0 => format!("{}m", seconds / 60),
        (seconds, _) => format!("{seconds}s"),
    }
}

fn sum_of_terms(mut rest: &str) -> Option<u128> {
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_u128;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !in_number(c))?);
        let (unit, after) = after.split_at(after.find(in_number).unwrap_or(after.len()));
        total = total.saturating_add(term(number, unit)?);
        if after.is_empty() {
            return Some(total);
        }
        rest = after;
    }
}

fn term(number: &str, unit: &str) -> Option<u128> {
    let unit = match unit {
        "ns" => 1,
        "us" | "µs" | "μs" => 1_000,
        "ms" => 1_000_000,
        "s" => SECOND,
        "m" => 60 * SECOND,
        "h" => 3600 * SECOND,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if number.is_empty() || number == "." || fraction.contains('.') {
        return None;
    }
    let fraction = &fraction[..fraction.len().min(MAX_FRACTION_DIGITS)];
    let value = |digits: &str| {
        let append = |sum: u128, digit| sum.saturating_mul(10).saturating_add(u128::from(digit));
        digits.bytes().map(|digit| digit - b'0').fold(0, append)
    };
    let part = value(fraction) * unit / 10_u128.pow(fraction.len() as u32);
    Some(value(whole).saturating_mul(unit).saturating_add(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_durations_are_read() {
        for (text, millis) in [
            ("0", 0),
            ("-0s", 0),
            ("+90s", 90_000),
            ("1h30m", 5_400_000),
            ("1.5h", 5_400_000),
            (".5s2000µs", 502),
            ("2000000000", 2_000),
        ] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn each_refusal_has_its_own_reason() {
        for text in ["", "s", "1d", "1h 30m", "1h30", "1..2s", ".s", "5M", "--1s"] {
            assert_eq!(parse(text), Err(MALFORMED), "{text}");
        }
        assert_eq!(parse("30"), Err(NO_UNIT));
        assert_eq!(parse("-5m"), Err("is negative"));
        assert_eq!(parse("90000h"), Err(TOO_LONG));
        assert_eq!(parse(&format!("{0}h{0}h", "9".repeat(60))), Err(TOO_LONG));
    }

    #[test]
    fn what_is_formatted_reads_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let duration = Duration::new(rng.u64(..1_000_000), rng.u32(..3) * rng.u32(..1 << 28));
            assert_eq!(parse(&format(duration)), Ok(duration));
        }
    }
}
