//! The names of files and keys.

/// Follows a file's name, with or without a number after it, in the copy that a migration keeps.
pub const BACKUP_SUFFIX: &str = ".old";

/// Whether the file at `path` declares applications, going by its name.
pub fn is_application_file(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let stem = name.strip_suffix(".yaml").or_else(|| name.strip_suffix(".yml"));
    stem.is_some_and(|stem| stem == ".pipe" || stem.ends_with(".pipecd"))
}

/// Whether the file at `path` is the copy of an application file that a migration kept, such as
/// `app.pipecd.yaml.old` or `app.pipecd.yaml.old2`.
pub fn is_backup_file(path: &str) -> bool {
    let unnumbered = path.trim_end_matches(|c: char| c.is_ascii_digit());
    unnumbered.strip_suffix(BACKUP_SUFFIX).is_some_and(is_application_file)
}

/// As much of a key as a message may show: `{password:hunter2}` is one key, for want of a space.
pub fn printable(key: &str) -> String {
    const MAX_CHARS: usize = 64;
    let is_safe = |c: &char| !matches!(c, ':' | '=') && !c.is_whitespace() && !c.is_control();
    let shown: String = key.chars().take_while(is_safe).take(MAX_CHARS).collect();
    if shown.len() < key.len() { shown + "…" } else { shown }
}

/// The candidate that `word` is probably a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let tolerance = (word.len() / 3).clamp(1, 3);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= tolerance)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min()
        .map(|(_, candidate)| candidate)
}
