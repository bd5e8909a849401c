//! `patches`: changes that a variant gets and the primary does not.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::config::{Patch, PatchKind, PatchOperation};
use crate::object::Object;
use crate::render::documents;

pub(super) fn apply(objects: &[Object], patches: &[Patch]) -> Result<Vec<Object>> {
    let mut objects = objects.to_vec();
    for (index, patch) in patches.iter().enumerate() {
        let (kind, name) = (&patch.target.kind, &patch.target.name);
        let object = (objects.iter_mut().find(|one| one.kind() == kind && one.name() == name))
            .with_context(|| format!("patches[{index}]: the manifests have no {kind} {name}"))?;
        change(&mut object.json, patch)
            .with_context(|| format!("cannot apply patches[{index}] to {object}"))?;
    }
    Ok(objects)
}

/// Finds the mistakes that show without the manifests.
pub(crate) fn check_patches(patches: &[Patch]) -> Result<()> {
    for (index, patch) in patches.iter().enumerate() {
        let root = Some(&patch.target.document_root).filter(|root| !root.is_empty());
        for path in root.into_iter().chain(patch.ops.iter().map(|operation| &operation.path)) {
            pointer(path).with_context(|| format!("bad patches[{index}]"))?;
        }
    }
    Ok(())
}

fn change(json: &mut Value, patch: &Patch) -> Result<()> {
    let root = &patch.target.document_root;
    if root.is_empty() {
        return patch.ops.iter().try_for_each(|operation| replace(json, operation));
    }
    let Value::String(text) = find(json, root)? else { bail!("{root} is not text") };
    let mut found = documents(root, text).with_context(|| format!("{root} is not YAML"))?;
    let [document] = &mut found[..] else { bail!("{root} must hold exactly one document") };
    patch.ops.iter().try_for_each(|operation| replace(document, operation))?;
    // JSON suits a reader of JSON and a reader of either version of YAML.
    *text = serde_json::to_string_pretty(document)? + "\n";
    Ok(())
}

fn replace(json: &mut Value, operation: &PatchOperation) -> Result<()> {
    let PatchOperation { op: PatchKind::YamlReplace, path, value } = operation;
    let field = find(json, path)?;
    let parsed = documents(path, value).ok().and_then(|mut all| all.pop());
    *field = match parsed {
        Some(Value::String(unquoted)) if value.starts_with(['"', '\'']) => unquoted.into(),
        // Text stays text: the server refuses a number in `env` or in a ConfigMap.
        Some(typed) if !field.is_string() => typed,
        _ => value.as_str().into(),
    };
    Ok(())
}

fn find<'a>(json: &'a mut Value, path: &str) -> Result<&'a mut Value> {
    json.pointer_mut(&pointer(path)?).with_context(|| format!("there is nothing at {path}"))
}

/// Turns `$.data.'a.yaml'[0]` into a JSON pointer.
fn pointer(path: &str) -> Result<String> {
    let bad = || format!("{path} is not a path such as $.spec.ports[0].name or $.data.'a.yaml'");
    let (mut rest, mut pointer) = (path.strip_prefix('$').with_context(bad)?, String::new());
    while !rest.is_empty() {
        let step;
        (step, rest) = if let Some(quoted) = rest.strip_prefix(".'") {
            quoted.split_once('\'').with_context(bad)?
        } else if let Some(index) = rest.strip_prefix('[') {
            index.split_once(']').filter(|(n, _)| n.parse::<usize>().is_ok()).with_context(bad)?
        } else {
            let key = rest.strip_prefix('.').with_context(bad)?;
            key.split_at(key.find(['.', '[']).unwrap_or(key.len()))
        };
        ensure!(!step.is_empty(), bad());
        pointer = format!("{pointer}/{}", step.replace('~', "~0").replace('/', "~1"));
    }
    Ok(pointer)
}
