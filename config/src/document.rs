//! A document as far as it could be read, for those who check files rather than run them.

use std::fmt::Display;

use penstock_yaml::{Node, steps};

use crate::problem::{Concern, Problem};

pub struct Document<T> {
    /// Beside an error it is a best guess, and `None` if nothing could be read.
    pub value: Option<T>,
    pub problems: Vec<Problem>,
    /// Whether it was converted as it loaded.
    pub is_v0: bool,
    pub(crate) file: String,
    /// In v1's form, with the lines of the file.
    pub(crate) tree: Option<Node>,
    /// What must not be shown.
    pub(crate) secrets: Vec<String>,
}

impl<T> Document<T> {
    pub(crate) fn unread(file: &str, problems: Vec<Problem>) -> Self {
        let (file, secrets) = (file.to_owned(), Vec::new());
        Self { value: None, problems, is_v0: false, file, tree: None, secrets }
    }

    pub fn errors(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| problem.concern == Concern::Invalid)
    }

    /// The value, if it has no error.
    pub fn valid(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| self.errors().next().is_none())
    }

    /// Whether the file says anything at this JSON pointer into the document's v1 form.
    pub fn has(&self, pointer: &str) -> bool {
        let found = self.tree.as_ref().and_then(|tree| {
            steps(pointer).iter().try_fold(tree, |node, step| {
                node.get(step).or_else(|| node.items().get(step.parse::<usize>().ok()?))
            })
        });
        found.is_some_and(|node| !node.is_null())
    }

    /// A problem with the value at such a pointer, or else with the nearest above it.
    pub fn problem(&self, concern: Concern, pointer: &str, message: impl Display) -> Problem {
        let (line, path) = self.tree.as_ref().map(|tree| tree.locate(&steps(pointer))).unzip();
        let message = format!("{}: {message}", path.unwrap_or_default());
        Problem { file: self.file.clone(), line, concern, message }
    }
}
