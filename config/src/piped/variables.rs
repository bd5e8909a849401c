//! `${VAR}` in the values of a Piped file.
//!
//! Variables are expanded after parsing, so whatever one holds stays a single piece of text: it
//! cannot change the file's structure, and a token of digits does not become a number.

use std::env::VarError;

use penstock_yaml::{Node, Scalar, Value};

use crate::problem::Problem;

pub(super) type Environment<'a> = dyn Fn(&str) -> Result<String, VarError> + 'a;

/// A value with a variable that cannot be read stays as it is, and is noted in `unset`.
pub(super) fn expand(file: &str, node: &mut Node, lookup: &Environment, unset: &mut Vec<Problem>) {
    match &mut node.value {
        Value::Scalar(scalar) if scalar.text.contains("${") => {
            match substitute(&scalar.text, lookup) {
                Ok(text) => *scalar = Scalar { text, plain: false },
                Err(messages) => {
                    unset.extend(messages.into_iter().map(|why| Problem::at(file, node.line, why)))
                }
            }
        }
        Value::Scalar(_) => {}
        Value::List(items) => items.iter_mut().for_each(|item| expand(file, item, lookup, unset)),
        Value::Map(entries) => {
            entries.iter_mut().for_each(|entry| expand(file, &mut entry.node, lookup, unset));
        }
    }
}

/// Other shell forms, such as `$X` and `${X:-default}`, are left for a shell.
fn substitute(mut rest: &str, environment: &Environment) -> Result<String, Vec<String>> {
    let (mut expanded, mut refusals) = (String::new(), Vec::new());
    while let Some((before, after)) = rest.split_once("${") {
        let reference = reference(after);
        match (before.strip_suffix('$'), reference) {
            (None, Some((name, after))) => {
                let value = environment(name).map_err(|error| refusals.push(refusal(name, &error)));
                expanded.extend([before, &value.unwrap_or_default()]);
                rest = after;
            }
            (unescaped, _) => {
                expanded.extend([unescaped.unwrap_or(before), "${"]);
                rest = after;
            }
        }
    }
    if refusals.is_empty() { Ok(expanded + rest) } else { Err(refusals) }
}

/// The name that `text` starts with, and what follows its `}`.
fn reference(text: &str) -> Option<(&str, &str)> {
    let (name, after) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
    name.starts_with(|c: char| !c.is_ascii_digit()).then_some((name, after.strip_prefix('}')?))
}

fn refusal(name: &str, error: &VarError) -> String {
    match error {
        VarError::NotPresent => format!(
            "the environment variable {name} is not set; set it, or write $${{{name}}} to keep the text"
        ),
        VarError::NotUnicode(_) => format!("the environment variable {name} is not UTF-8 text"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> Result<String, Vec<String>> {
        substitute(text, &|name| match name {
            "A" => Ok("${B}: #1".into()),
            _ => Err(VarError::NotPresent),
        })
    }

    #[test]
    fn a_value_is_inserted_once_and_as_it_is() {
        assert_eq!(expanded("<${A}${A}>").unwrap(), "<${B}: #1${B}: #1>");
    }

    #[test]
    fn escapes_and_other_shell_forms_are_kept() {
        assert_eq!(
            expanded("$${B} $B ${B:-x} ${1} ${} ${").unwrap(),
            "${B} $B ${B:-x} ${1} ${} ${"
        );
    }

    #[test]
    fn an_unset_variable_is_named() {
        let refusals = expanded("${A}${TOKEN}${USER}").unwrap_err();
        assert!(
            refusals[0].contains("TOKEN is not set") && refusals[1].contains("USER is not set")
        );
    }
}
