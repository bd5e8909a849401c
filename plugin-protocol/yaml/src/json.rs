//! Trees to JSON and back. JSON has one spelling for `1.10` and `1.1`, and for `on` and `true`, so
//! the spelling in the file travels beside it, for a reader that wanted text.

use std::collections::BTreeMap;

use serde_json::{Number, Value as Json};

use crate::{Entry, Flaw, Meaning, Node, Scalar, Value};

/// The member of an object that holds the [`Written`] of what is below it.
const WRITTEN_KEY: &str = "x-written";

/// The numbers and booleans that JSON spells otherwise than the file did, by JSON pointer.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Written(BTreeMap<String, String>);

impl Written {
    /// Notes these spellings, if there are any, in an object that holds their values at `pointer`.
    pub fn attach(&self, object: &mut Json, pointer: &str) {
        for (inner, text) in &self.0 {
            object[WRITTEN_KEY][format!("{pointer}{inner}")] = text.as_str().into();
        }
    }
}

/// The values may be secrets.
impl std::fmt::Debug for Written {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// The JSON pointer to the member `step` of what `parent` points to.
pub fn pointer(parent: &str, step: &str) -> String {
    format!("{parent}/{}", step.replace('~', "~0").replace('/', "~1"))
}

/// The keys and indexes in a JSON pointer.
pub fn steps(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

impl Node {
    /// Typed as Kubernetes would type it.
    pub fn to_json(&self) -> Result<(Json, Written), Flaw> {
        let mut written = Written::default();
        Ok((self.json_at("", &mut written)?, written))
    }

    fn json_at(&self, at: &str, written: &mut Written) -> Result<Json, Flaw> {
        match &self.value {
            Value::List(items) => (items.iter().enumerate())
                .map(|(index, item)| item.json_at(&format!("{at}/{index}"), written))
                .collect(),
            Value::Map(entries) => (entries.iter())
                .map(|e| Ok((e.key.clone(), e.node.json_at(&pointer(at, &e.key), written)?)))
                .collect(),
            Value::Scalar(scalar) => {
                let json = scalar.to_json().ok_or_else(|| {
                    Flaw::new(self.line, "a number that JSON cannot hold; quote it if it is text")
                })?;
                let spelt = (json.is_number() || json.is_boolean()).then(|| json.to_string());
                if spelt.is_some_and(|spelt| spelt != scalar.text) {
                    written.0.insert(at.to_owned(), scalar.text.clone());
                }
                Ok(json)
            }
        }
    }

    /// The tree that JSON stands for, with the spellings that were attached to it.
    pub fn from_json(json: Json) -> Self {
        let scalar = |text, plain| Value::Scalar(Scalar { text, plain });
        let value = match json {
            Json::String(text) => scalar(text, false),
            Json::Array(items) => Value::List(items.into_iter().map(Self::from_json).collect()),
            Json::Object(mut members) => {
                let written = members.remove(WRITTEN_KEY).unwrap_or_default();
                let entry = |(key, json)| Entry { key, line: 1, node: Self::from_json(json) };
                let entries = members.into_iter().map(entry).collect();
                let mut node = Self { line: 1, value: Value::Map(entries) };
                for (pointer, text) in written.as_object().into_iter().flatten() {
                    let found = steps(pointer).iter().try_fold(&mut node, |at, s| at.get_mut(s));
                    if let (Some(found), Some(text)) = (found, text.as_str()) {
                        found.value = scalar(text.to_owned(), true);
                    }
                }
                return node;
            }
            other => scalar(other.to_string(), true),
        };
        Self { line: 1, value }
    }
}

impl Scalar {
    /// `None` for a number that JSON cannot hold.
    pub fn to_json(&self) -> Option<Json> {
        const EXACT_BELOW: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
        Some(match self.meaning() {
            Meaning::Null => Json::Null,
            Meaning::Bool(flag) => flag.into(),
            Meaning::Text => self.text.as_str().into(),
            Meaning::Integer(number) => Number::from_i128(number)?.into(),
            // `1.0` and `1e3` fit an integer field in PipeCD and in Kubernetes.
            Meaning::Float(number) if number.fract() == 0.0 && number.abs() < EXACT_BELOW => {
                (number as i64).into()
            }
            Meaning::Float(number) => Number::from_f64(number)?.into(),
        })
    }
}
