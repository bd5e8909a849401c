//! What every document has around its `spec`: `apiVersion` and `kind`.

use crate::field::Field;
use crate::problem::{Result, closest};
use crate::section::Section;

pub(crate) const API_VERSION: &str = "pipecd.dev/v1beta1";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Application,
    /// One of the five kinds that PipeCD v0 has in place of `Application`.
    V0Application,
    Piped,
    /// A kind of PipeCD's that Penstock does not read.
    Other,
}

const KINDS: [(&str, Kind); 10] = [
    ("Application", Kind::Application),
    ("KubernetesApp", Kind::V0Application),
    ("TerraformApp", Kind::V0Application),
    ("CloudRunApp", Kind::V0Application),
    ("LambdaApp", Kind::V0Application),
    ("ECSApp", Kind::V0Application),
    ("Piped", Kind::Piped),
    ("EventWatcher", Kind::Other),
    ("AnalysisTemplate", Kind::Other),
    ("ControlPlane", Kind::Other),
];

impl Kind {
    pub(crate) fn named(name: &str) -> Option<Self> {
        KINDS.iter().find(|(known, _)| *known == name).map(|(_, kind)| *kind)
    }

    /// `expected` is the kind to suggest when the one written resembles none.
    pub(crate) fn read(document: &Section, expected: &str) -> Result<Self> {
        let field = document.require("kind")?;
        let name = field.required_text()?;
        Self::named(&name).ok_or_else(|| {
            let meant = closest(&name, KINDS.map(|(known, _)| known)).unwrap_or(expected);
            field.problem(format!("{name:?} is unknown; did you mean `{meant}`?"))
        })
    }
}

/// The `spec` of a document of the right `apiVersion`.
pub(crate) fn spec<'a>(document: &Section<'a>) -> Result<Field<'a>> {
    let version = document.require("apiVersion")?;
    if version.required_text()? != API_VERSION {
        return Err(version.problem(format!("must be {API_VERSION}")));
    }
    Ok(document.get("spec"))
}
