//! Manifests that are written out in files.

use std::path::Path;

use anyhow::Result;
use penstock_sdk::Manifest;

use super::inputs::Inputs;
use super::manifest;
use crate::object::Object;

pub(super) fn load(
    mut inputs: Inputs,
    directory: &Path,
    application_file: &str,
    listed: &[String],
) -> Result<Vec<Object>> {
    for path in listed {
        inputs.resolve(directory, path)?;
    }
    let mut objects = Vec::new();
    for document in Manifest::load(&inputs.absolute(directory), listed)? {
        inputs.resolve(directory, document.file())?;
        if document.file() != Path::new(application_file) {
            objects.extend(manifest::objects(&document)?);
        }
    }
    Ok(objects)
}
