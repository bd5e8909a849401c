//! The images that a commit deploys.

use std::collections::BTreeSet;

use penstock_sdk::{Change, Result, Version};

use crate::config::Configured;
use crate::pods;
use crate::render::render;

/// Each distinct image on any target, in order.
pub(crate) async fn versions<P: Configured>(change: &Change<P>) -> Result<Vec<Version>> {
    let application = change.application();
    let input = application.source().config()?.input;
    let mut references = BTreeSet::new();
    for target in application.targets().iter().filter(|target| input.includes(target.name())) {
        let objects = render(application, application.source(), target, None).await?;
        references.extend(objects.iter().flat_map(pods::images).map(|(_, image)| image.to_owned()));
    }
    let version = |reference: String| {
        let (name, version) = name_and_version(&reference);
        Version::new(name, version).url(&reference)
    };
    Ok(references.into_iter().map(version).collect())
}

/// The version is the tag, or else the digest.
pub(crate) fn name_and_version(reference: &str) -> (&str, &str) {
    let (tagged, digest) = reference.split_once('@').unwrap_or((reference, "latest"));
    let last = tagged.rsplit('/').next().unwrap_or(tagged);
    last.split_once(':').unwrap_or((last, digest))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_registry_port_or_a_digest_is_not_taken_for_a_tag() {
        for (reference, expected) in [
            ("web", ("web", "latest")),
            ("registry.test:5000/shop/web", ("web", "latest")),
            ("registry.test:5000/shop/web:1.2", ("web", "1.2")),
            ("shop/web@sha256:abc", ("web", "sha256:abc")),
            ("shop/web:1.2@sha256:abc", ("web", "1.2")),
        ] {
            assert_eq!(super::name_and_version(reference), expected);
        }
    }
}
