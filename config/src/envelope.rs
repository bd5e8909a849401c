//! What every document has around its `spec`: `apiVersion` and `kind`.

use penstock_yaml::{Node, closest};

use crate::field::Field;
use crate::outline::Shape;
use crate::problem::Report;
use crate::section::Section;
use crate::v0;

pub(crate) const API_VERSION: &str = "pipecd.dev/v1beta1";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Application,
    Piped,
    /// A kind of PipeCD's that Penstock does not read.
    Other,
}

fn kinds() -> impl Iterator<Item = (&'static str, Kind)> {
    let applications = v0::kinds().chain(["Application"]).map(|name| (name, Kind::Application));
    let others =
        ["EventWatcher", "AnalysisTemplate", "ControlPlane"].map(|name| (name, Kind::Other));
    applications.chain([("Piped", Kind::Piped)]).chain(others)
}

impl Kind {
    pub(crate) fn named(name: &str) -> Option<Self> {
        kinds().find(|(known, _)| *known == name).map(|(_, kind)| kind)
    }

    /// `expected` is the kind to suggest when the one written resembles none.
    pub(crate) fn of(report: &Report, document: &Node, expected: &str) -> Option<Self> {
        let field = Section::open(&Field::root(report, document)).require("kind");
        let name = field.required_text()?;
        let meant = closest(&name, kinds().map(|(known, _)| known)).unwrap_or(expected);
        field.insist(Self::named(&name), format!("is unknown; did you mean `{meant}`?"))
    }
}

/// The document's kind is already known to be `kind`.
pub(crate) fn check(document: &Section, kind: &'static str) {
    let version = document.require("apiVersion");
    if version
        .note(Shape::OneOf(vec![API_VERSION]))
        .required_text()
        .is_some_and(|v| v != API_VERSION)
    {
        version.refuse(format!("must be {API_VERSION}"));
    }
    document.require("kind").note(Shape::OneOf(vec![kind]));
}
