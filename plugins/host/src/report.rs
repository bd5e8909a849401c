//! Differences between files, as text of a bounded size.

use std::fs;
use std::path::Path;
use std::time::Duration;

use similar::TextDiff;

use crate::tree::Node;

/// The summary is one line, so it names this many findings and counts the rest.
const SUMMARY_FINDINGS_MAX: usize = 3;
/// Beyond this, findings are counted but not described.
const DETAILS_BYTES_MAX: usize = 64 * 1024;
/// One file's diff is cut here, so that others get their turn.
const DIFF_BYTES_MAX: usize = 16 * 1024;
/// A larger file is said to differ, but not how.
const DIFFED_FILE_BYTES_MAX: u64 = 1024 * 1024;
/// After this long a diff settles for being right but not minimal.
const DIFF_TIME_MAX: Duration = Duration::from_secs(1);

/// One of the two things that a diff compares.
#[derive(Clone, Copy)]
pub(crate) enum Side<'a> {
    Nothing,
    In { label: &'a str, directory: &'a Path, node: &'a Node },
}

impl<'a> Side<'a> {
    pub(crate) fn new(label: &'a str, directory: &'a Path, node: &'a Node) -> Self {
        Self::In { label, directory, node }
    }

    /// The content, or else what to say in place of a diff.
    fn read(self, path: &Path) -> Result<Vec<u8>, String> {
        match self {
            Self::Nothing => Ok(Vec::new()),
            Self::In { node: Node::File { bytes, .. }, .. } if *bytes > DIFFED_FILE_BYTES_MAX => {
                Err("(too large to show)\n".to_owned())
            }
            Self::In { node: Node::File { .. }, directory, .. } => fs::read(directory.join(path))
                .map_err(|error| format!("(cannot be read: {error})\n")),
            Self::In { .. } => Err(String::new()),
        }
    }

    fn heading(self, path: &Path) -> String {
        match self {
            Self::Nothing => "/dev/null".to_owned(),
            Self::In { label, .. } => format!("{label}/{}", shown(path)),
        }
    }
}

pub(crate) fn diff(path: &Path, from: Side, to: Side) -> String {
    let (old, new) = match (from.read(path), to.read(path)) {
        (Ok(old), Ok(new)) if old == new => return String::new(),
        (Ok(old), Ok(new)) => (old, new),
        (Err(excuse), _) | (_, Err(excuse)) => return excuse,
    };
    let (Some(old), Some(new)) = (text(&old), text(&new)) else {
        return "(binary files differ)\n".to_owned();
    };
    let (from, to) = (from.heading(path), to.heading(path));
    let lines = TextDiff::configure().timeout(DIFF_TIME_MAX).diff_lines(old, new);
    let mut diff = lines.unified_diff().header(&from, &to).to_string();
    if diff.len() > DIFF_BYTES_MAX {
        // Whole lines only: half of a secret would not be recognised, and so not masked.
        let line_end = diff[..diff.floor_char_boundary(DIFF_BYTES_MAX)].rfind('\n');
        diff.truncate(line_end.map_or(0, |at| at + 1));
        diff.push_str("(the rest of this diff is left out)\n");
    }
    diff
}

fn text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

/// A file's name may hold line ends and terminal escapes.
pub(crate) fn shown(path: &Path) -> String {
    path.to_string_lossy().replace(char::is_control, "?")
}

#[derive(Default)]
pub(crate) struct Report {
    headlines: Vec<String>,
    details: String,
    findings: usize,
    undescribed: usize,
}

impl Report {
    pub(crate) fn add(&mut self, finding: String, explanation: impl FnOnce() -> String) {
        self.findings += 1;
        if self.details.len() < DETAILS_BYTES_MAX {
            self.details.extend([&finding, "\n", &explanation()]);
        } else {
            self.undescribed += 1;
        }
        if self.headlines.len() < SUMMARY_FINDINGS_MAX {
            self.headlines.push(finding);
        }
    }

    /// The summary and the details, unless there was nothing to report.
    pub(crate) fn finish(mut self) -> Option<(String, String)> {
        if self.findings == 0 {
            return None;
        }
        if let more @ 1.. = self.findings - self.headlines.len() {
            self.headlines.push(format!("and {more} more"));
        }
        if self.undescribed > 0 {
            self.details.push_str(&format!("and {} more\n", self.undescribed));
        }
        Some((self.headlines.join(", "), self.details))
    }
}
