//! Reads one value as the type that its place in the file calls for.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::{Value as Json, json};

use crate::duration;
use crate::problem::{Problem, Report, Result};
use crate::yaml::{Entry, Meaning, Node, Scalar, Value, printable};

/// A place in a document. It may be unset, which a null is too, and still has a line to point at.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    report: &'a Report<'a>,
    /// Such as `spec.pipeline.stages[0].name`.
    path: String,
    line: usize,
    node: Option<&'a Node>,
}

impl<'a> Field<'a> {
    pub(crate) fn root(report: &'a Report<'a>, document: &'a Node) -> Self {
        Self { report, path: String::new(), line: document.line, node: Some(document) }
    }

    /// The field `key` of this mapping, which holds `entry` or nothing.
    pub(crate) fn child(&self, key: &str, entry: Option<&'a Entry>) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        let path = format!("{}{dot}{}", self.path, printable(key));
        self.at(path, entry.map_or(self.line, |entry| entry.line), entry.map(|entry| &entry.node))
    }

    fn at(&self, path: String, line: usize, node: Option<&'a Node>) -> Self {
        Self { report: self.report, path, line, node: node.filter(|node| !node.is_null()) }
    }

    /// `predicate` completes a sentence that starts with this field's path.
    pub(crate) fn problem(&self, predicate: impl Display) -> Problem {
        let subject = if self.path.is_empty() { "the document" } else { &self.path };
        Problem::at(self.report.file, self.line, format!("{subject} {predicate}"))
    }

    pub(crate) fn warn(&self, predicate: impl Display) {
        self.report.warn(self.problem(predicate));
    }

    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    /// Whether the field says anything: `""`, `[]` and `{}` don't.
    pub(crate) fn is_set(&self) -> bool {
        self.node.is_some_and(|node| match &node.value {
            Value::Scalar(scalar) => !scalar.text.is_empty(),
            Value::List(items) => !items.is_empty(),
            Value::Map(entries) => !entries.is_empty(),
        })
    }

    fn mismatch(&self, wanted: &str, found: &Value) -> Problem {
        let found = match found {
            Value::Scalar(_) => "a single value",
            Value::List(_) => "a list",
            Value::Map(_) => "a mapping",
        };
        self.problem(format_args!("must be {wanted}, not {found}"))
    }

    fn word(&self, wanted: &str) -> Result<Option<&'a str>> {
        match self.node.map(|node| &node.value) {
            None => Ok(None),
            Some(Value::Scalar(scalar)) => Ok(Some(&*scalar.text).filter(|text| !text.is_empty())),
            Some(other) => Err(self.mismatch(wanted, other)),
        }
    }

    /// The text as written, even if it looks like a number. Never empty.
    pub(crate) fn text(&self) -> Result<Option<String>> {
        Ok(self.word("text")?.map(str::to_owned))
    }

    pub(crate) fn required_text(&self) -> Result<String> {
        let text = self.text()?.filter(|text| !text.trim().is_empty());
        text.ok_or_else(|| self.problem("must not be empty"))
    }

    /// Quotes make no difference here or to an integer, so either can come from a variable.
    pub(crate) fn flag(&self) -> Result<Option<bool>> {
        match self.word("true or false")?.map(Meaning::of) {
            None => Ok(None),
            Some(Meaning::Bool(flag)) => Ok(Some(flag)),
            Some(_) => Err(self.problem("must be true or false")),
        }
    }

    pub(crate) fn integer<T>(&self, range: RangeInclusive<T>) -> Result<Option<T>>
    where
        T: TryFrom<i128> + PartialOrd + Display,
    {
        let wanted = format!("a whole number from {} to {}", range.start(), range.end());
        let number = match self.word(&wanted)?.map(Meaning::of) {
            None => return Ok(None),
            Some(Meaning::Integer(number)) => T::try_from(number).ok(),
            Some(Meaning::Float(number)) => whole(number).and_then(|n| T::try_from(n.into()).ok()),
            Some(_) => None,
        };
        let number = number.filter(|number| range.contains(number));
        number.map(Some).ok_or_else(|| self.problem(format_args!("must be {wanted}")))
    }

    pub(crate) fn duration(&self) -> Result<Option<Duration>> {
        let Some(text) = self.word("a duration")? else { return Ok(None) };
        let refuse = |reason| self.problem(format_args!("{text:?} {reason}"));
        duration::parse(text).map(Some).map_err(refuse)
    }

    /// Zero counts as unset, as it does in PipeCD.
    pub(crate) fn nonzero_duration(&self) -> Result<Option<Duration>> {
        Ok(self.duration()?.filter(|duration| !duration.is_zero()))
    }

    /// The choice whose name the field holds, in any case.
    pub(crate) fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(word) = self.word("text")? else { return Ok(None) };
        let choice = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
        choice.map(|(_, value)| Some(*value)).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            self.problem(format_args!("must be one of {}", names.join(", ")))
        })
    }

    /// Reads every item of a list.
    pub(crate) fn list<T>(&self, mut read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        let items = match self.node.map(|node| &node.value) {
            None => return Ok(Vec::new()),
            Some(Value::List(items)) => items,
            Some(other) => return Err(self.mismatch("a list", other)),
        };
        let item = |(index, node): (usize, &'a Node)| {
            read(self.at(format!("{}[{index}]", self.path), node.line, Some(node)))
        };
        items.iter().enumerate().map(item).collect()
    }

    pub(crate) fn texts(&self) -> Result<Vec<String>> {
        self.list(|item| item.required_text())
    }

    /// The members of a mapping, with their keys as written.
    pub(crate) fn members(&self) -> Result<Vec<(&'a str, Self)>> {
        match self.node.map(|node| &node.value) {
            None => Ok(Vec::new()),
            Some(Value::Map(entries)) => {
                Ok(entries.iter().map(|e| (e.key.as_str(), self.child(&e.key, Some(e)))).collect())
            }
            Some(other) => Err(self.mismatch("a mapping", other)),
        }
    }

    pub(crate) fn labels(&self) -> Result<BTreeMap<String, String>> {
        let label =
            |(key, value): (&str, Self)| Ok((key.into(), value.text()?.unwrap_or_default()));
        self.members()?.into_iter().map(label).collect()
    }

    /// Settings that are a plugin's to interpret; `{}` when there are none.
    pub(crate) fn settings(&self) -> Result<Json> {
        if self.node.is_some() { self.json() } else { Ok(json!({})) }
    }

    fn json(&self) -> Result<Json> {
        match self.node.map(|node| &node.value) {
            None => Ok(Json::Null),
            Some(Value::Scalar(scalar)) => self.scalar_json(scalar),
            Some(Value::List(_)) => self.list(|item| item.json()).map(Json::Array),
            Some(Value::Map(_)) => {
                self.members()?.into_iter().map(|(key, value)| Ok((key, value.json()?))).collect()
            }
        }
    }

    fn scalar_json(&self, scalar: &Scalar) -> Result<Json> {
        let number = match scalar.meaning() {
            Meaning::Null => return Ok(Json::Null),
            Meaning::Bool(flag) => return Ok(flag.into()),
            Meaning::Text => return Ok(scalar.text.as_str().into()),
            Meaning::Integer(number) => serde_json::Number::from_i128(number),
            Meaning::Float(number) => {
                whole(number).map(Into::into).or_else(|| serde_json::Number::from_f64(number))
            }
        };
        let number = number.ok_or_else(|| self.problem("is not a number that JSON can hold"))?;
        // Only the plugin knows whether `1.10` or `007` was meant as a number.
        if number.to_string() != scalar.text {
            self.warn(
                "reaches the plugin as a number, not as it is written; quote it if it is text",
            );
        }
        Ok(number.into())
    }
}

/// `1.0` and `1e3` fit an integer field in PipeCD.
fn whole(number: f64) -> Option<i64> {
    const EXACT_BELOW: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    (number.fract() == 0.0 && number.abs() < EXACT_BELOW).then_some(number as i64)
}
