//! Reads and checks manifests. No message here quotes a value, which may be a Secret's.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use penstock_sdk::Manifest;
use serde_json::Value;

use crate::object::{Object, text};

const ORDER: &str = "pipecd.dev/order";

/// The documents of a YAML or JSON text, without the empty ones. `name` is for messages.
pub(crate) fn documents(name: &str, text: &str) -> Result<Vec<Value>> {
    Manifest::parse(name, text.as_bytes())?.iter().map(Manifest::decode).collect()
}

/// A tool's own file, such as `Chart.yaml`, which it is for the tool to find fault with.
pub(super) fn settings(file: &Path, name: &Path) -> Result<Vec<Value>> {
    let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", name.display()))?;
    Manifest::parse_leniently(name, &bytes)?.iter().map(Manifest::decode).collect()
}

/// The object in a document, or those in its `List`.
pub(super) fn objects(document: &Manifest) -> Result<Vec<Object>> {
    let (origin, mut objects) = (document.file().to_string_lossy(), Vec::new());
    collect(document.decode()?, &origin, &format!("line {}", document.line()), &mut objects)?;
    Ok(objects)
}

/// The objects that a tool printed. Each is from `origin`, unless Helm has noted its template.
pub(super) fn from_tool(output: &[u8], origin: &str) -> Result<Vec<Object>> {
    let output = str::from_utf8(output).with_context(|| format!("{origin} is not UTF-8 text"))?;
    let mut found = Vec::new();
    // One at a time, since the limit on a file's size is no limit for a whole chart.
    for part in output.split_inclusive("\n---\n") {
        let noted = part.lines().take(2).find_map(|line| line.strip_prefix("# Source: "));
        for document in Manifest::parse_leniently(noted.unwrap_or(origin), part.as_bytes())? {
            found.extend(objects(&document)?);
        }
    }
    Ok(found)
}

fn collect(mut json: Value, origin: &str, place: &str, objects: &mut Vec<Object>) -> Result<()> {
    let kind = text(&json["kind"]);
    let is_list = kind == "List" || (kind.ends_with("List") && json["metadata"]["name"].is_null());
    if is_list && (json["items"].is_array() || json["items"].is_null()) {
        let Value::Array(items) = json["items"].take() else { return Ok(()) };
        return items.into_iter().enumerate().try_for_each(|(index, item)| {
            collect(item, origin, &format!("{place}, item {}", index + 1), objects)
        });
    }
    let object = Object::new(json, origin);
    let key = object.key();
    check(&object).with_context(|| match (&key.kind[..], &key.name[..]) {
        ("", _) => format!("invalid manifest in {origin}, {place}"),
        (kind, "") => format!("invalid {kind} in {origin}, {place}"),
        _ => format!("invalid {key} in {origin}"),
    })?;
    objects.push(object);
    Ok(())
}

/// What the plugin itself relies on, and what the server would refuse by quoting a Secret.
fn check(object: &Object) -> Result<()> {
    let json = &object.json;
    ensure!(json.is_object(), "it is not a mapping");
    ensure!(!object.api_version().is_empty(), "it has no apiVersion");
    ensure!(!object.kind().is_empty(), "it has no kind");
    for field in ["name", "generateName", "namespace"] {
        let value = &json["metadata"][field];
        ensure!(value.is_null() || value.is_string(), "metadata.{field} must be text; quote it");
        // They become part of a URL.
        let is_safe =
            !text(value).contains(['/', '%', '?', '#']) && !matches!(text(value), "." | "..");
        ensure!(is_safe, "metadata.{field} is not a valid name");
    }
    ensure!(!object.key().name.is_empty(), "it has no metadata.name");
    texts(&json["metadata"]["labels"], "metadata.labels")?;
    texts(&json["metadata"]["annotations"], "metadata.annotations")?;
    if object.is("", "Secret") || object.is("", "ConfigMap") {
        for field in ["data", "stringData", "binaryData"] {
            texts(&json[field], field)?;
        }
    }
    if object.is("", "Secret") {
        for (key, value) in json["data"].as_object().into_iter().flatten() {
            let encoded = text(value).replace(['\r', '\n'], "");
            let digits =
                encoded.strip_suffix("==").or(encoded.strip_suffix('=')).unwrap_or(&encoded);
            ensure!(
                encoded.len().is_multiple_of(4)
                    && digits.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '+' | '/')),
                "data.{} is not base64; plain text goes under stringData",
                printable(key)
            );
        }
    }
    Ok(())
}

fn texts(mapping: &Value, path: &str) -> Result<()> {
    ensure!(mapping.is_null() || mapping.is_object(), "{path} must be a mapping");
    for (key, value) in mapping.as_object().into_iter().flatten() {
        // `{password:hunter2}` is one key, for want of a space.
        ensure!(
            printable(key) == key,
            "{path} has an invalid key that starts `{}`",
            printable(key)
        );
        ensure!(value.is_string() || value.is_null(), "{path}.{key} must be text; quote it");
    }
    Ok(())
}

fn printable(key: &str) -> &str {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.' | '/');
    key.split(|c| !is_allowed(c)).next().unwrap_or_default()
}

/// Puts the objects in their namespace and their order. None may be there twice.
pub(super) fn finish(mut objects: Vec<Object>, namespace: &str) -> Result<Vec<Object>> {
    if !namespace.is_empty() {
        objects.iter_mut().for_each(|object| object.set(&["metadata", "namespace"], namespace));
    }
    let (mut seen, all) = (HashMap::new(), std::mem::take(&mut objects));
    for object in all {
        // A chart may have one name for a hook of installs and another of upgrades.
        let identity = (object.key(), object.annotation("helm.sh/hook").map(str::to_owned));
        let first = *seen.entry(identity).or_insert(objects.len());
        match objects.get(first).filter(|_| !object.name().is_empty()) {
            None => objects.push(object),
            Some(first) if first.json == object.json => {}
            Some(first) => bail!(
                "{} is defined twice, in {} and in {}",
                object.key(),
                first.origin,
                object.origin
            ),
        }
    }
    objects.sort_by_cached_key(|object| {
        object.annotation(ORDER).and_then(|order| order.parse::<i64>().ok()).unwrap_or(0)
    });
    Ok(objects)
}
