use std::path::Path;

use anyhow::{Context, Result};

use crate::object::Object;

pub(super) fn load(directory: &Path, own_file: &str, listed: &[String]) -> Result<Vec<Object>> {
    let mut names = listed.to_vec();
    if names.is_empty() {
        for entry in std::fs::read_dir(directory)? {
            names.push(entry?.file_name().to_string_lossy().into_owned());
        }
        names.retain(|name| {
            name != own_file && [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end))
        });
        names.sort();
    }
    let mut objects = Vec::new();
    for name in names {
        let bytes =
            std::fs::read(directory.join(&name)).with_context(|| format!("cannot read {name}"))?;
        objects.extend(super::manifest::parse(&bytes, &name)?);
    }
    Ok(objects)
}
