//! Decodes settings into an author's types by Go's JSON rules, for which PipeCD's files are written,
//! except that a string takes any scalar as it was written.

use std::cell::RefCell;
use std::fmt::{self, Display};

use anyhow::{Context, anyhow};
use penstock_yaml::{Node, Scalar, Value, closest, pointer};
use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{
    self, DeserializeOwned, Deserializer, Expected, IntoDeserializer, Unexpected, Visitor,
};

use crate::Result;

/// Decodes JSON text. An error starts with the path of the setting at fault.
pub(crate) fn json<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    node(Some(&tree(text)?))
}

/// Parses JSON text. No text at all, as in a quick sync, is the same as `null`.
pub(crate) fn tree(text: &[u8]) -> Result<Node> {
    let text = if text.is_empty() { b"null" } else { text };
    Ok(Node::from_json(serde_json::from_slice(text).context("not JSON")?))
}

/// Parses an application document: JSON from Penstock, YAML from PipeCD's piped.
pub(crate) fn document(text: &[u8]) -> Result<Node> {
    tree(text).or_else(|_| {
        let first = penstock_yaml::load(text).into_iter().next().context("it is empty")?;
        first.map_err(|flaw| anyhow!("line {}: {}", flaw.line, flaw.message))
    })
}

/// Decodes a value, or the lack of one.
pub(crate) fn node<T: DeserializeOwned>(node: Option<&Node>) -> Result<T> {
    let nothing = Node::from_json(serde_json::Value::Null);
    traced(node.unwrap_or(&nothing), &Ignored::default()).map_err(|error| {
        match error.path().iter().len() {
            0 => anyhow!("{}", error.inner()),
            _ => anyhow!("{error}"),
        }
    })
}

/// The keys that no field took: the pointer to each, and the field that it may have meant.
pub(crate) type Ignored = RefCell<Vec<(String, Option<&'static str>)>>;

pub(crate) fn traced<T: DeserializeOwned>(
    node: &Node,
    ignored: &Ignored,
) -> Result<T, serde_path_to_error::Error<Misfit>> {
    serde_path_to_error::deserialize(GoRules { node, at: String::new(), ignored })
}

/// Unlike serde's own errors it never quotes the value, which may be a secret.
#[derive(Debug)]
pub(crate) enum Misfit {
    Missing(&'static str),
    Other(String),
}

impl Display for Misfit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(field) => write!(formatter, "missing field `{field}`"),
            Self::Other(message) => formatter.write_str(message),
        }
    }
}

impl std::error::Error for Misfit {}

impl de::Error for Misfit {
    fn custom<T: Display>(message: T) -> Self {
        Self::Other(message.to_string())
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Missing(field)
    }

    fn invalid_type(found: Unexpected, wanted: &dyn Expected) -> Self {
        Self::invalid_value(found, wanted)
    }

    fn invalid_value(_: Unexpected, wanted: &dyn Expected) -> Self {
        let wanted = wanted.to_string();
        let plainly = match wanted.rsplit(' ').next().unwrap_or_default() {
            _ if wanted.starts_with("struct ") || wanted == "a map" => "a mapping",
            _ if wanted.starts_with("a nonzero u") => "a whole number above zero",
            "u32" | "u64" | "usize" => "a whole number, and not negative",
            "i32" | "i64" | "isize" => "a whole number",
            "f32" | "f64" => "a number",
            "boolean" => "true or false",
            "sequence" => "a list",
            "string" => "text",
            _ => &wanted,
        };
        Self::Other(format!("must be {plainly}"))
    }

    fn unknown_variant(found: &str, known: &'static [&'static str]) -> Self {
        let meant =
            closest(found, known.iter().copied()).map(|name| format!("; did you mean `{name}`?"));
        Self::Other(format!("must be one of {}{}", known.join(", "), meant.unwrap_or_default()))
    }
}

struct GoRules<'a> {
    node: &'a Node,
    at: String,
    ignored: &'a Ignored,
}

impl<'a> GoRules<'a> {
    fn child(&self, step: &str, node: &'a Node) -> Self {
        Self { node, at: pointer(&self.at, step), ignored: self.ignored }
    }

    fn members(&self) -> impl Iterator<Item = (&'a str, Self)> {
        self.node.entries().iter().map(|entry| (&*entry.key, self.child(&entry.key, &entry.node)))
    }

    /// The members that are set, under the names of their fields. The rest are noted as ignored.
    fn fields(&self, fields: &'static [&'static str]) -> Vec<(&'a str, Self)> {
        let set = self.members().filter(|(_, member)| !member.node.is_null());
        let named = set.map(|(key, member)| {
            let exact = fields.iter().find(|field| **field == key);
            let field = exact.or_else(|| fields.iter().find(|f| f.eq_ignore_ascii_case(key)));
            if field.is_none() && !key.starts_with("x-") {
                let meant = closest(key, fields.iter().copied());
                self.ignored.borrow_mut().push((member.at.clone(), meant));
            }
            (field.copied().unwrap_or(key), member)
        });
        named.collect()
    }

    /// Refuses a list too, from which serde would fill a struct by position.
    fn expect_mapping(&self) -> Result<(), Misfit> {
        let is_mapping = matches!(self.node.value, Value::Map(_)) || self.node.is_null();
        if is_mapping { Ok(()) } else { Err(Misfit::Other("must be a mapping".to_owned())) }
    }
}

fn visit_scalar<'de, V: Visitor<'de>>(scalar: &Scalar, visitor: V) -> Result<V::Value, Misfit> {
    use serde_json::Value as Json;
    match scalar.to_json() {
        Some(Json::Null) => visitor.visit_unit(),
        Some(Json::Bool(flag)) => visitor.visit_bool(flag),
        Some(Json::Number(number)) => match (number.as_u64(), number.as_i64()) {
            (Some(unsigned), _) => visitor.visit_u64(unsigned),
            (_, Some(signed)) => visitor.visit_i64(signed),
            _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
        },
        Some(_) => visitor.visit_str(&scalar.text),
        None => {
            Err(Misfit::Other("is a number that JSON cannot hold; quote it if it is text".into()))
        }
    }
}

impl<'de> Deserializer<'de> for GoRules<'_> {
    type Error = Misfit;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match &self.node.value {
            Value::List(items) => {
                let items =
                    items.iter().enumerate().map(|(at, item)| self.child(&at.to_string(), item));
                SeqDeserializer::new(items).deserialize_any(visitor)
            }
            Value::Map(_) => MapDeserializer::new(self.members()).deserialize_any(visitor),
            Value::Scalar(scalar) => visit_scalar(scalar, visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.node.text() {
            Some(text) => visitor.visit_str(text),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        self.deserialize_str(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        self.expect_mapping()?;
        MapDeserializer::new(self.fields(fields).into_iter()).deserialize_any(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        self.expect_mapping()?;
        MapDeserializer::new(self.members()).deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        self.fields(&[]);
        visitor.visit_unit()
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        match (self.node.text(), self.node.entries()) {
            (Some(name), _) => visitor.visit_enum(name.into_deserializer()),
            (_, [_]) => {
                visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(self.members())))
            }
            _ => Err(de::Error::unknown_variant("", variants)),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char bytes byte_buf
        unit_struct seq tuple tuple_struct identifier
    }
}

impl IntoDeserializer<'_, Misfit> for GoRules<'_> {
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
        assert!(error.to_string().starts_with("nested[0].minCount: must be a whole"), "{error}");
    }

    #[test]
    fn a_list_is_not_a_block_of_options() {
        assert!(json::<Options>(b"[1]").is_err());
    }

    #[test]
    fn yaml_and_json_documents_read_alike() {
        let yaml = document(b"b: &b {V: 1.10}\nenv: {<<: *b}\nminCount: 0x10").unwrap();
        let json = br#"{"env": {"V": 1.1}, "minCount": 16, "x-written": {"/env/V": "1.10", "/minCount": "0x10"}}"#;
        for tree in [yaml, document(json).unwrap()] {
            let options: Options = node(Some(&tree)).unwrap();
            assert_eq!((&*options.env["V"], options.min_count), ("1.10", 16));
        }
    }
}
