//! Builds trees with serde_yaml, which no other file knows.
//!
//! serde_yaml reports no positions, and has turned `1.10` into `1.1` before a visitor sees it. So
//! each document is read twice. The [`Survey`] notes only the shape of each node, which costs a
//! byte, and so refuses runaway aliases cheaply. Knowing where the scalars are, the [`Builder`]
//! asks for each as a string. It gets a slice of the source, whose place gives line and quoting.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::{self, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor};

use super::{Entry, Flaw, Node, Repeats, Scalar, Value, printable};

/// What one file may grow to once its aliases are expanded.
const MAX_EXPANDED_BYTES: usize = 32 << 20;
/// Roughly what a node occupies, apart from its text.
const NODE_BYTES: usize = 64;
/// The limit is serde_yaml's own.
pub(super) const TOO_DEEP: &str = "values are nested more than 128 levels deep";

/// serde_yaml hides every `!!` tag and reports the others. So this one is exchanged for a private
/// tag, and put back wherever it turns out to have been text.
const BINARY: &str = "!!binary";
const BINARY_STAND_IN: &str = "!bin~7Zq";

pub(super) fn documents(source: &str, repeats: Repeats) -> Vec<Result<Node, Flaw>> {
    let source = &source.replace(BINARY, BINARY_STAND_IN);
    let line_ends: Vec<usize> = source.match_indices('\n').map(|(at, _)| at).collect();
    let mut survey = Survey { shapes: VecDeque::new(), budget: Budget(MAX_EXPANDED_BYTES) };
    let mut builder = Builder {
        source,
        line_ends: &line_ends,
        shapes: VecDeque::new(),
        budget: Budget(MAX_EXPANDED_BYTES),
        line: 1,
        flaw: None,
        repeats,
    };
    let read = || serde_yaml::Deserializer::from_str(source);
    let mut documents = Vec::new();
    for (first, second) in read().zip(read()) {
        let built = survey.deserialize(first).and_then(|()| {
            builder.shapes = std::mem::take(&mut survey.shapes);
            builder.deserialize(second)
        });
        match built {
            Ok(node) => documents.push(Ok(node)),
            Err(error) => {
                documents.push(Err(builder.flaw.unwrap_or_else(|| explain(&error, source))));
                // Asked again, serde_yaml repeats a syntax error for ever.
                break;
            }
        }
    }
    documents
}

fn explain(error: &serde_yaml::Error, source: &str) -> Flaw {
    let line = error.location().map_or(1, |at| at.line().min(source.lines().count()).max(1));
    // A key without its space joins the next line, which is where the parser then stops.
    let mut nearby = source.lines().take(line).skip(line.saturating_sub(2));
    let said = error.to_string();
    let message = if said.contains("recursion limit") {
        TOO_DEEP.to_owned()
    } else if said.contains("repetition limit") || said.contains(Budget::SPENT) {
        let limit = MAX_EXPANDED_BYTES >> 20;
        format!("the file is too large once its aliases are expanded; the limit is {limit} MiB")
    } else if said.contains(Survey::TAGGED) {
        "YAML tags are not supported; quote a value that starts with `!`".to_owned()
    } else if said.contains("invalid value") || said.contains("invalid type") {
        // serde_yaml's own words would quote the value.
        "the value does not fit its `!!` tag".to_owned()
    } else if said.contains("unknown anchor") || said.contains("scanning an alias") {
        "this alias names no anchor; quote a value that starts with `*`".to_owned()
    } else if nearby.any(|text| text.contains('\u{A0}')) {
        format!("invalid YAML: {said}; replace the no-break space on this line or the one before")
    } else if said.contains("cannot start any token") {
        format!(
            "invalid YAML: {said}; indent with spaces, and quote a value that starts with @, ` or %"
        )
    } else {
        format!("invalid YAML: {said}")
    };
    Flaw::new(line, message)
}

struct Budget(usize);

impl Budget {
    const SPENT: &str = "the expansion budget is spent";

    fn spend<E: de::Error>(&mut self, text_bytes: usize) -> Result<(), E> {
        self.0 =
            self.0.checked_sub(NODE_BYTES + text_bytes).ok_or_else(|| E::custom(Self::SPENT))?;
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// A file with no document in it.
    Nothing,
    /// A scalar that serde_yaml itself takes for a null, a boolean or a number.
    Typed,
    Text,
    Binary,
    List,
    Map,
}

/// The first reading: the shape of every node, parents first.
struct Survey {
    shapes: VecDeque<Shape>,
    budget: Budget,
}

impl Survey {
    const TAGGED: &str = "a value has a tag";

    fn note<E: de::Error>(&mut self, shape: Shape, text_bytes: usize) -> Result<(), E> {
        self.shapes.push_back(shape);
        self.budget.spend(text_bytes)
    }
}

impl<'de> DeserializeSeed<'de> for &mut Survey {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, node: D) -> Result<(), D::Error> {
        node.deserialize_any(self)
    }
}

macro_rules! note_typed {
    ($($visit:ident($type:ty)),*) => {$(
        fn $visit<E: de::Error>(self, _: $type) -> Result<(), E> {
            self.note(Shape::Typed, 0)
        }
    )*};
}

impl<'de> Visitor<'de> for &mut Survey {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    note_typed!(visit_bool(bool), visit_f64(f64));
    note_typed!(visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128));

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.note(Shape::Typed, 0)
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        self.note(Shape::Nothing, 0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.note(Shape::Text, text.len())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        self.note(Shape::List, 0)?;
        while list.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        self.note(Shape::Map, 0)?;
        while map.next_key_seed(&mut *self)?.is_some() {
            map.next_value_seed(&mut *self)?;
        }
        Ok(())
    }

    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<(), A::Error> {
        let (tag, value) = tagged.variant::<String>()?;
        if tag != BINARY_STAND_IN[1..] {
            return Err(de::Error::custom(Survey::TAGGED));
        }
        self.note(Shape::Binary, value.newtype_variant::<String>()?.len())
    }
}

/// The second reading: the tree itself.
struct Builder<'a> {
    repeats: Repeats,
    source: &'a str,
    line_ends: &'a [usize],
    shapes: VecDeque<Shape>,
    budget: Budget,
    /// The line of the latest scalar that had a place. Block and escaped scalars have none, and
    /// take that of their key.
    line: usize,
    /// Our own reason for stopping, which serde's error type cannot carry.
    flaw: Option<Flaw>,
}

impl<'de> DeserializeSeed<'de> for &mut Builder<'_> {
    type Value = Node;

    fn deserialize<D: de::Deserializer<'de>>(self, node: D) -> Result<Node, D::Error> {
        match self.shapes.pop_front().unwrap_or(Shape::Nothing) {
            Shape::Nothing => self.scalar("", true),
            Shape::List | Shape::Map => node.deserialize_any(self),
            Shape::Text => node.deserialize_str(self),
            Shape::Binary => {
                let encoded = node.deserialize_str(&mut *self)?;
                let joined: String = encoded.text().unwrap_or("").split_whitespace().collect();
                let Some(Ok(text)) = STANDARD.decode(joined).ok().map(String::from_utf8) else {
                    let cause = "`!!binary` must be UTF-8 text in base64; for other bytes, leave \
                        the tag out and use a field that takes base64";
                    self.flaw = Some(Flaw::new(encoded.line, cause));
                    return Err(de::Error::custom("invalid binary"));
                };
                self.scalar(&text, false)
            }
            Shape::Typed => node.deserialize_str(self).map(|mut node| {
                if let Value::Scalar(scalar) = &mut node.value {
                    scalar.plain = true;
                }
                node
            }),
        }
    }
}

impl Builder<'_> {
    fn scalar<E: de::Error>(&mut self, text: &str, plain: bool) -> Result<Node, E> {
        self.budget.spend(text.len())?;
        let text = text.replace(BINARY_STAND_IN, BINARY);
        Ok(Node { line: self.line, value: Value::Scalar(Scalar { text, plain }) })
    }
}

impl<'de> Visitor<'de> for &mut Builder<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Node, E> {
        let start = text.as_ptr().addr().wrapping_sub(self.source.as_ptr().addr());
        let Some((before, rest)) = self.source.split_at_checked(start) else {
            return self.visit_str(text);
        };
        self.line = 1 + self.line_ends.partition_point(|&end| end < start);
        let is_quoted = matches!(rest.as_bytes().get(text.len()), Some(b'"' | b'\''));
        self.scalar(text, !is_quoted && !before.trim_end_matches(' ').ends_with("!!str"))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        self.scalar(text, false)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let mut items: Vec<Node> = Vec::new();
        while let Some(item) = list.next_element_seed(&mut *self)? {
            items.push(item);
        }
        let line = items.first().map_or(self.line, |item| item.line);
        Ok(Node { line, value: Value::List(items) })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let mut pairs: Vec<(Node, Node)> = Vec::new();
        while let Some(key) = map.next_key_seed(&mut *self)? {
            pairs.push((key, map.next_value_seed(&mut *self)?));
        }
        let line = pairs.first().map_or(self.line, |(key, _)| key.line);
        let entries = entries(pairs, self.repeats).map_err(|flaw| {
            self.flaw = Some(flaw);
            de::Error::custom("invalid mapping")
        })?;
        Ok(Node { line, value: Value::Map(entries) })
    }
}

/// Checks a mapping's keys and resolves its `<<`. Its own keys win, then the earlier merge.
/// Children are built first, so what is merged in has had its own merges resolved.
fn entries(pairs: Vec<(Node, Node)>, repeats: Repeats) -> Result<Vec<Entry>, Flaw> {
    let (mut entries, mut merged, mut places) =
        (Vec::new(), Vec::new(), HashMap::<_, usize>::new());
    for (Node { line, value: key }, node) in pairs {
        let Value::Scalar(Scalar { text: key, plain }) = key else {
            return Err(Flaw::new(line, "a key must be text; quote a value that starts with `{{`"));
        };
        if plain && key == "<<" {
            match node.value {
                Value::List(sources) => merged.extend(sources.into_iter().map(|s| (line, s.value))),
                source => merged.push((line, source)),
            }
        } else if let Some(&index) = places.get(&key) {
            let first: &mut Entry = &mut entries[index];
            if let Repeats::Refuse = repeats {
                let (key, first) = (printable(&key), first.line);
                return Err(Flaw::new(line, format!("`{key}` is already set on line {first}")));
            }
            *first = Entry { key, line, node };
        } else {
            places.insert(key.clone(), entries.len());
            entries.push(Entry { key, line, node });
        }
    }
    let mut taken: HashSet<String> = places.into_keys().collect();
    for (line, source) in merged {
        let Value::Map(inherited) = source else {
            return Err(Flaw::new(line, "`<<` takes a mapping or a list of mappings"));
        };
        entries.extend(inherited.into_iter().filter(|entry| taken.insert(entry.key.clone())));
    }
    Ok(entries)
}
