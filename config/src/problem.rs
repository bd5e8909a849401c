//! What is wrong with a file, and where.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt;
use std::path::Path;

use crate::outline::Outline;

/// An error or a warning about a configuration file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Problem {
    pub file: String,
    /// Counted from 1. Absent only when the file could not be opened.
    pub line: Option<usize>,
    pub concern: Concern,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concern {
    /// The file is wrong.
    Invalid,
    /// The file is right, and this version cannot deploy it.
    Unsupported,
    /// A name that nothing is known to read, so probably a misspelling.
    Unknown,
    /// It may not do what its author meant.
    Doubtful,
    /// Nothing is known to be wrong, but it could not be checked.
    Unchecked,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

impl Problem {
    pub(crate) fn at(file: &str, line: usize, message: impl Into<String>) -> Self {
        let (file, message) = (file.to_owned(), message.into());
        Self { file, line: Some(line), concern: Concern::Invalid, message }
    }

    pub fn unreadable(path: &Path, cause: &dyn fmt::Display) -> Self {
        let message = format!("cannot read it: {cause}");
        Self { file: path.display().to_string(), line: None, concern: Concern::Invalid, message }
    }
}

/// Gathers the problems of one document while it is read.
pub(crate) struct Report<'a> {
    file: &'a str,
    problems: RefCell<Vec<Problem>>,
    /// The paths of the fields that were refused.
    refused: RefCell<HashSet<String>>,
    /// Present when the reading is only a rehearsal, to learn which fields there are.
    pub(crate) outline: Option<RefCell<Outline>>,
}

impl<'a> Report<'a> {
    pub(crate) fn new(file: &'a str) -> Self {
        Self { file, problems: RefCell::default(), refused: RefCell::default(), outline: None }
    }

    pub(crate) fn add(&self, concern: Concern, line: usize, message: impl Into<String>) {
        self.problems
            .borrow_mut()
            .push(Problem { concern, ..Problem::at(self.file, line, message) });
    }

    /// One mistake gives one error: none follows for the same field, or for those inside it.
    pub(crate) fn refuse(&self, path: &str, line: usize, message: String) {
        let mut refused = self.refused.borrow_mut();
        let above = path.match_indices(['.', '[']).map(|(end, _)| &path[..end]);
        if !above.chain(["", path]).any(|path| refused.contains(path)) {
            refused.insert(path.to_owned());
            self.add(Concern::Invalid, line, message);
        }
    }

    /// In the order of the file, which is not the order of reading.
    pub(crate) fn into_problems(self) -> Vec<Problem> {
        let mut problems = self.problems.into_inner();
        problems.sort_by_key(|problem| problem.line);
        problems
    }
}
