//! What an author's types say about settings before anything is deployed: every problem in some,
//! and a JSON Schema for all.

use penstock_protocol::extensions::Finding;
use penstock_yaml::{Node, Value, pointer, steps};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use serde_path_to_error::Segment;

use crate::decode::{self, Ignored, Misfit};

/// Each costs one more decoding. Nobody reads further than this.
const ERRORS_MAX: usize = 100;

pub(crate) type Check = fn(Node) -> Vec<Finding>;

/// serde stops at its first error. So each bad value is noted and taken out, and the rest is tried
/// again. What a removal then breaks around it is not the file's fault, and is passed over.
pub(crate) fn findings<T: DeserializeOwned>(mut settings: Node) -> Vec<Finding> {
    let (mut findings, mut removed) = (Vec::<Finding>::new(), Vec::<String>::new());
    let mut gaps = Vec::new();
    while removed.len() < ERRORS_MAX {
        let ignored = Ignored::default();
        let decoded = decode::traced::<T>(&settings, &ignored).map(drop);
        for (at, meant) in ignored.take() {
            let advice = meant.map(|key| format!("; did you mean `{key}`?")).unwrap_or_default();
            let (pointer, message) =
                (as_in_file(&at, &gaps), format!("unknown and ignored{advice}"));
            let finding = Finding { pointer, message, unknown_key: true };
            findings.extend((!findings.contains(&finding)).then_some(finding));
        }
        let Err(error) = decoded else { break };
        let at = error.path().iter().fold(String::new(), |at, segment| match segment {
            Segment::Seq { index } => pointer(&at, &index.to_string()),
            Segment::Map { key } | Segment::Enum { variant: key } => pointer(&at, key),
            Segment::Unknown => at,
        });
        let place = as_in_file(&at, &gaps);
        let is_consequence = match error.inner() {
            Misfit::Missing(field) => removed.contains(&pointer(&place, field)),
            Misfit::Other(_) => removed.iter().any(|gone| gone.starts_with(&format!("{place}/"))),
        };
        if !is_consequence {
            let message = error.inner().to_string();
            findings.push(Finding { pointer: place.clone(), message, unknown_key: false });
        }
        if remove(&mut settings, &at, &mut gaps).is_none() {
            break;
        }
        removed.push(place);
    }
    findings
}

/// `gaps` gains the pointer to an item that is taken out of a list.
fn remove(settings: &mut Node, at: &str, gaps: &mut Vec<String>) -> Option<()> {
    let mut steps = steps(at);
    let last = steps.pop()?;
    let parent = steps.iter().try_fold(settings, |node, step| node.get_mut(step))?;
    let Value::List(items) = &mut parent.value else { return parent.remove(&last).map(drop) };
    items.remove(last.parse().ok().filter(|index| *index < items.len())?);
    gaps.push(at.to_owned());
    Some(())
}

/// Undoes, latest first, the renumbering that each gap caused.
fn as_in_file(at: &str, gaps: &[String]) -> String {
    let mut at = steps(at);
    for mut list in gaps.iter().rev().map(|gap| steps(gap)) {
        let gap = list.pop().and_then(|index| index.parse::<usize>().ok());
        let is_inside = at.iter().zip(&list).all(|(a, b)| a.eq_ignore_ascii_case(b));
        if let Some(step) = at.get_mut(list.len()).filter(|_| is_inside)
            && let Some(index) = step.parse().ok().filter(|index| Some(*index) >= gap)
        {
            *step = usize::saturating_add(index, 1).to_string();
        }
    }
    at.iter().fold(String::new(), |parent, step| pointer(&parent, step))
}

/// Self-contained, so that it can be put inside the schema of a whole file.
pub(crate) fn schema<T: JsonSchema>() -> String {
    let settings = SchemaSettings::draft07().with(|settings| {
        (settings.inline_subschemas, settings.meta_schema) = (true, None);
    });
    let generator = settings.with_transform(RecursiveTransform(as_decoded)).into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    // These are the Rust type's name and comment, which are not written for users.
    schema.remove("title");
    schema.remove("description");
    if schema.get("type") == Some(&json!("null")) {
        return json!({"type": ["object", "null"], "additionalProperties": false}).to_string();
    }
    schema.as_value().to_string()
}

/// Fits a schema to how settings are decoded: text may be any scalar, null counts as left out, and
/// an unknown key is worth a warning.
fn as_decoded(schema: &mut Schema) {
    let mut types: Vec<Json> = match schema.get("type") {
        Some(Json::Array(types)) => types.clone(),
        Some(single) if single != "null" => vec![single.clone()],
        _ => return,
    };
    let is_free_text = types.contains(&json!("string")) && schema.get("pattern").is_none();
    let more = if is_free_text { &["number", "boolean", "null"][..] } else { &["null"] };
    types.retain(|own| !more.iter().any(|name| own == name));
    types.extend(more.iter().map(|name| json!(name)));
    schema.insert("type".to_owned(), types.into());
    if schema.get("properties").is_some() && schema.get("additionalProperties").is_none() {
        schema.insert("additionalProperties".to_owned(), false.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(serde::Deserialize)]
    #[allow(dead_code)]
    struct Options {
        count: u32,
        #[serde(default)]
        steps: Vec<Options>,
    }

    #[test]
    fn every_problem_is_found_at_its_own_place_and_no_value_is_quoted() {
        let text =
            br#"{"count": "hunter2", "steps": [{"count": -1}, {"count": 1}, {"cuont": 1}, 7]}"#;
        let found = findings::<Options>(decode::tree(text).unwrap());
        let found: Vec<_> = found.iter().map(|f| format!("{} {}", f.pointer, f.message)).collect();
        assert_eq!(
            found,
            [
                "/count must be a whole number, and not negative",
                "/steps/0/count must be a whole number, and not negative",
                "/steps/2/cuont unknown and ignored; did you mean `count`?",
                "/steps/2 missing field `count`",
                "/steps/3 must be a mapping",
            ]
        );
    }
}
