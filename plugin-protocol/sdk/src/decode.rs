//! Decodes settings into an author's types by Go's JSON rules, for which PipeCD's files are written.

use anyhow::{Context, anyhow};
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde_json::{Map, Value};

use crate::Result;

/// Decodes JSON text. No text at all, as in a quick sync, is the same as `null`.
pub(crate) fn json<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    if text.is_empty() {
        return value(Value::Null);
    }
    value(serde_json::from_slice(text).context("not JSON")?)
}

/// Decodes a value. An error starts with the path of the setting at fault.
pub(crate) fn value<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_path_to_error::deserialize(GoRules(value)).map_err(|error| anyhow!("{error}"))
}

/// Parses an application document: JSON from Penstock, YAML from PipeCD's piped.
pub(crate) fn document(text: &[u8]) -> Result<Value> {
    if let Ok(document) = serde_json::from_slice(text) {
        return Ok(document);
    }
    let mut yaml: serde_yaml::Value = serde_yaml::from_slice(text)?;
    yaml.apply_merge()?;
    Ok(serde_json::to_value(yaml)?)
}

struct GoRules(Value);

impl<'de> Deserializer<'de> for GoRules {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        match self.0 {
            Value::Array(items) => {
                SeqDeserializer::new(items.into_iter().map(Self)).deserialize_any(visitor)
            }
            Value::Object(entries) => {
                let entries = entries.into_iter().map(|(key, value)| (key, Self(value)));
                MapDeserializer::new(entries).deserialize_any(visitor)
            }
            scalar => scalar.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        let as_declared = |key: String| {
            let exact = fields.iter().find(|field| **field == key);
            let field = exact.or_else(|| fields.iter().find(|f| f.eq_ignore_ascii_case(&key)));
            field.map_or(key, |field| (*field).to_owned())
        };
        match self.0 {
            Value::Object(entries) => {
                let set = entries.into_iter().filter(|(_, value)| !value.is_null());
                let entries = set.map(|(key, value)| (as_declared(key), value)).collect();
                Self(Value::Object(entries)).deserialize_any(visitor)
            }
            other => Self(other).deserialize_map(visitor),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        match self.0 {
            Value::Null => Map::new().deserialize_any(visitor),
            Value::Object(_) => self.deserialize_any(visitor),
            // Refuses a list, from which serde would fill a struct by position.
            other => other.deserialize_map(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.0.deserialize_enum(name, variants, visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit_struct seq tuple tuple_struct identifier ignored_any
    }
}

impl IntoDeserializer<'_, serde_json::Error> for GoRules {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[derive(Debug, Default, PartialEq, serde::Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Options {
        min_count: u32,
        env: BTreeMap<String, String>,
        nested: Vec<Option<Options>>,
    }

    #[test]
    fn field_names_match_in_any_case_but_map_keys_keep_theirs() {
        let text = br#"{"ENV": {"Path": "x"}, "nested": [{"mincount": 2}], "unknown": 1}"#;
        let options: Options = json(text).unwrap();
        assert_eq!(options.env["Path"], "x");
        assert_eq!(options.nested, [Some(Options { min_count: 2, ..Options::default() })]);
    }

    #[test]
    fn every_way_of_saying_nothing_gives_the_defaults() {
        for text in ["", "null", "{}", r#"{"minCount": null, "nested": null}"#] {
            assert_eq!(json::<Options>(text.as_bytes()).unwrap(), Options::default(), "{text}");
        }
    }

    #[test]
    fn an_error_names_the_setting() {
        let error = json::<Options>(br#"{"nested": [{"minCount": "2"}]}"#).unwrap_err();
        assert!(error.to_string().starts_with("nested[0].minCount: invalid type"), "{error}");
    }

    #[test]
    fn a_list_is_not_a_block_of_options() {
        assert!(json::<Options>(b"[1]").is_err());
    }

    #[test]
    fn yaml_and_json_documents_read_alike() {
        let yaml = document(b"base: &b {n: 1}\nspec: {<<: *b}").unwrap();
        assert_eq!(yaml, document(br#"{"base": {"n": 1}, "spec": {"n": 1}}"#).unwrap());
    }
}
