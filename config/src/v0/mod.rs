//! PipeCD v0, which nothing else knows: a v0 tree becomes the v1 tree that means the same.
//!
//! Loading reads the result, and migration writes it. What is moved keeps its line, so a problem
//! points into the file as it is, and a comment can follow its subject.

mod application;
mod piped;
mod stages;

pub(crate) use application::{PLATFORM_SETTINGS, convert as application};
use penstock_yaml::{Entry, Node, Scalar, Value};
pub(crate) use piped::convert as piped;

/// One of v0's five platforms, by its three names.
struct Platform {
    kind: &'static str,
    label: &'static str,
    plugin: &'static str,
}

static PLATFORMS: [Platform; 5] = [
    Platform { kind: "KubernetesApp", label: "KUBERNETES", plugin: "kubernetes" },
    Platform { kind: "TerraformApp", label: "TERRAFORM", plugin: "terraform" },
    Platform { kind: "CloudRunApp", label: "CLOUDRUN", plugin: "cloudrun" },
    Platform { kind: "LambdaApp", label: "LAMBDA", plugin: "lambda" },
    Platform { kind: "ECSApp", label: "ECS", plugin: "ecs" },
];

/// The kinds that stand in place of `Application`.
pub(crate) fn kinds() -> impl Iterator<Item = &'static str> {
    PLATFORMS.iter().map(|platform| platform.kind)
}

impl Platform {
    /// The error completes a sentence that starts with the field.
    fn labelled(field: Option<&Node>) -> Result<&'static Self, String> {
        let label = field.and_then(Node::text).unwrap_or_default();
        PLATFORMS.iter().find(|platform| platform.label.eq_ignore_ascii_case(label)).ok_or_else(
            || {
                let labels: Vec<_> = PLATFORMS.iter().map(|platform| platform.label).collect();
                let meant = penstock_yaml::closest(label, labels.clone());
                let advice =
                    meant.map(|label| format!("; did you mean `{label}`?")).unwrap_or_default();
                format!("must be one of {}{advice}", labels.join(", "))
            },
        )
    }
}

/// As if it were written without quotes.
fn word(line: usize, text: impl Into<String>) -> Node {
    Node { line, value: Value::Scalar(Scalar { text: text.into(), plain: true }) }
}

fn mapping(line: usize, entries: Vec<Entry>) -> Node {
    Node { line, value: Value::Map(entries) }
}

fn entry(key: &str, node: Node) -> Entry {
    Entry { key: key.to_owned(), line: node.line, node }
}

/// The entries of a mapping, which a null becomes. Anything else is left for the loader to refuse.
fn entries(node: &mut Node) -> Option<&mut Vec<Entry>> {
    if node.is_null() {
        node.value = Value::Map(Vec::new());
    }
    if let Value::Map(entries) = &mut node.value { Some(entries) } else { None }
}

/// The same for the items of a list.
fn items(node: &mut Node) -> Option<&mut Vec<Node>> {
    if node.is_null() {
        node.value = Value::List(Vec::new());
    }
    if let Value::List(items) = &mut node.value { Some(items) } else { None }
}

/// The member under `key`. If there is none, a null on `line` is put at `position`, or else last.
fn ensure<'a>(
    node: &'a mut Node,
    key: &str,
    line: usize,
    position: Option<usize>,
) -> Option<&'a mut Node> {
    if node.position(key).is_none() {
        let entries = entries(node)?;
        entries
            .insert(position.unwrap_or(usize::MAX).min(entries.len()), entry(key, word(line, "")));
    }
    node.get_mut(key)
}

/// Adds `new` to the mapping at `path` below `node`. Gives false if that already says otherwise.
fn put(node: &mut Node, path: &[&str], new: Entry) -> bool {
    let home = path.iter().try_fold(node, |node, key| ensure(node, key, new.line, None));
    let Some(home) = home else { return false };
    match ensure(home, &new.key, new.line, None) {
        Some(place) if place.is_null() => {
            *place = new.node;
            true
        }
        place => place.is_some_and(|place| *place == new.node),
    }
}
