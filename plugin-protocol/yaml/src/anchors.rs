//! Guards against a fault in serde_yaml 0.9: once an anchor's name has been used again, the next
//! new anchor takes over its aliases. After `&a 1`, `&a 2` and `&b 3`, `*a` silently gives 3.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::Flaw;

/// The parser does not report anchors, so they are found by their place: first in a value.
static ANCHOR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:^\s*|[:\-]\s+|[\[{,]\s*)&([\w-]+)(?:\s|$)").expect("the expression is valid")
});

/// Refuses the arrangement that would be misread, and no other reuse of a name.
pub(super) fn check(source: &str) -> Result<(), Flaw> {
    let (mut defined, mut reused) = (HashSet::new(), None);
    for (line, text) in (1..).zip(source.lines()) {
        if text.starts_with("---") {
            (defined, reused) = (HashSet::new(), None);
        }
        if !text.contains('&') || text.trim_start().starts_with('#') {
            continue;
        }
        for (_, [name]) in ANCHOR.captures_iter(text).map(|anchor| anchor.extract()) {
            match reused {
                Some((line, earlier))
                    if earlier != name && source.contains(&format!("*{earlier}")) =>
                {
                    return Err(Flaw::new(
                        line,
                        "this anchor's name is already in use; give it another",
                    ));
                }
                _ if !defined.insert(name) => reused = Some((line, name)),
                _ => reused = None,
            }
        }
    }
    Ok(())
}
