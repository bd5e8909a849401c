//! Reading `.gitmodules`. libgit2 reads configuration only from disk, and would follow its
//! `include` lines there.

use super::{Entry, Kind, Tree};
use crate::error::Outcome;
use std::{collections::HashMap, ffi::OsStr, path::PathBuf};

/// Room for thousands of submodules. A larger file counts as empty, so each of them is refused.
const FILE_BYTES_MAX: usize = 1 << 20;

/// Each submodule's URL, by its path in `root`.
pub(super) fn urls(root: &Tree) -> Outcome<HashMap<PathBuf, String>> {
    match root.entries.get(OsStr::new(".gitmodules")) {
        Some(&Entry { id, kind: Kind::File { ref mirror, .. } })
            if mirror.blob_size(id)? <= FILE_BYTES_MAX =>
        {
            Ok(parse(&String::from_utf8_lossy(&mirror.blob(id)?)))
        }
        _ => Ok(HashMap::new()),
    }
}

fn parse(text: &str) -> HashMap<PathBuf, String> {
    let (mut paths, mut urls) = (HashMap::new(), HashMap::new());
    let mut section = "";
    for mut line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        if line.starts_with('[') {
            (section, line) = line.split_once("\"]").or(line.split_once(']')).unwrap_or_default();
        }
        let Some((key, text)) = line.split_once('=') else { continue };
        match key.trim().to_ascii_lowercase().as_str() {
            "path" => paths.insert(section, value(text)),
            "url" => urls.insert(section, value(text)),
            _ => None,
        };
    }
    paths.into_iter().filter_map(|(name, path)| Some((path.into(), urls.remove(name)?))).collect()
}

fn value(text: &str) -> String {
    let (mut value, mut quoted) = (String::new(), false);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => quoted = !quoted,
            '\\' => value.extend(characters.next()),
            '#' | ';' if !quoted => break,
            other => value.push(other),
        }
    }
    value.trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_comments_and_any_order_of_keys_are_understood() {
        let urls = parse(
            "[submodule \"a]\"]\r\n\tURL = ../a.git ; moved\r\n\tpath = \"libs/a #1\"\r\n\
             [submodule \"b\"] path = b\n# url = ../old.git\n",
        );
        assert_eq!(urls, HashMap::from([("libs/a #1".into(), "../a.git".into())]));
    }
}
