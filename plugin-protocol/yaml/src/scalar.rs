//! What an unquoted word means, by the YAML 1.1 rules that Kubernetes and PipeCD follow.

#[derive(Clone)]
pub struct Scalar {
    pub text: String,
    /// Written without quotes, so it may mean something other than text.
    pub plain: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text,
}

impl Scalar {
    pub fn meaning(&self) -> Meaning {
        if self.plain { Meaning::of(&self.text) } else { Meaning::Text }
    }
}

impl Meaning {
    pub fn of(word: &str) -> Self {
        match word {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Self::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Self::Bool(false),
            "true" | "True" | "TRUE" => Self::Bool(true),
            "false" | "False" | "FALSE" => Self::Bool(false),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            _ => number(word).unwrap_or(Self::Text),
        }
    }
}

fn number(word: &str) -> Option<Meaning> {
    let sign = if word.starts_with('-') { -1 } else { 1 };
    let unsigned = word.strip_prefix(['-', '+']).unwrap_or(word);
    if matches!(unsigned, ".inf" | ".Inf" | ".INF") {
        return Some(Meaning::Float(f64::from(sign) * f64::INFINITY));
    }
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let digits = unsigned.replace('_', "").to_ascii_lowercase();
    let (radix, body) = match digits.as_bytes() {
        [b'0', b'x', ..] => (16, &digits[2..]),
        [b'0', b'o', ..] => (8, &digits[2..]),
        [b'0', b'b', ..] => (2, &digits[2..]),
        [b'0', ..] => (8, &digits[..]),
        _ => (10, &digits[..]),
    };
    match u64::from_str_radix(body, radix) {
        Ok(size) if !body.starts_with('+') => {
            Some(Meaning::Integer(i128::from(sign) * i128::from(size)))
        }
        // Too large to be finite, `1234e567` is a short commit hash.
        _ => (digits.parse().ok().filter(|size: &f64| size.is_finite()))
            .map(|size| Meaning::Float(f64::from(sign) * size)),
    }
}

#[cfg(test)]
mod tests {
    use super::Meaning::{self, *};

    #[test]
    fn words_mean_what_they_mean_to_kubernetes() {
        for (word, meaning) in [
            ("~", Null),
            ("yes", Bool(true)),
            ("OFF", Bool(false)),
            ("0", Integer(0)),
            ("0644", Integer(420)),
            ("0o17", Integer(15)),
            ("-0x1F", Integer(-31)),
            ("0b11", Integer(3)),
            ("1_000", Integer(1000)),
            ("089", Float(89.0)),
            ("1e3", Float(1000.0)),
            ("-.5", Float(-0.5)),
        ] {
            assert_eq!(Meaning::of(word), meaning, "{word}");
        }
    }

    #[test]
    fn lookalikes_stay_text() {
        for word in ["yEs", "12:30", "2001-01-01", "1.2.3", "0x", "0x+1", "inf", ".", "_1", "1e999"]
        {
            assert_eq!(Meaning::of(word), Text, "{word}");
        }
    }
}
