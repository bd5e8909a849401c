//! `${VAR}` in the values of a Piped file.
//!
//! Variables are expanded after parsing, so whatever one holds stays a single piece of text: it
//! cannot change the file's structure, and a token of digits does not become a number.

use std::env::VarError;

use crate::problem::{Problem, Result};
use crate::yaml::{Node, Scalar, Value};

type Environment = dyn Fn(&str) -> Result<String, VarError>;

pub(super) fn expand(file: &str, node: &mut Node, environment: &Environment) -> Result<()> {
    match &mut node.value {
        Value::Scalar(scalar) if scalar.text.contains("${") => {
            let text = substitute(&scalar.text, environment);
            let text = text.map_err(|message| Problem::at(file, node.line, message))?;
            *scalar = Scalar { text, plain: false };
            Ok(())
        }
        Value::Scalar(_) => Ok(()),
        Value::List(items) => items.iter_mut().try_for_each(|n| expand(file, n, environment)),
        Value::Map(entries) => {
            entries.iter_mut().try_for_each(|entry| expand(file, &mut entry.node, environment))
        }
    }
}

/// Other shell forms, such as `$X` and `${X:-default}`, are left for a shell.
fn substitute(mut rest: &str, environment: &Environment) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        let reference = after.split_once('}').filter(|(name, _)| is_name(name));
        match (before.strip_suffix('$'), reference) {
            (None, Some((name, after))) => {
                let value = environment(name).map_err(|error| refusal(name, &error))?;
                expanded.extend([before, &value]);
                rest = after;
            }
            (unescaped, _) => {
                expanded.extend([unescaped.unwrap_or(before), "${"]);
                rest = after;
            }
        }
    }
    Ok(expanded + rest)
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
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

    fn expanded(text: &str) -> Result<String, String> {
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
        assert!(expanded("${A}${TOKEN}").unwrap_err().contains("TOKEN is not set"));
    }
}
