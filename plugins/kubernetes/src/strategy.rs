//! A change that restarts pods goes through the pipeline. Any other is a quick sync.

use penstock_sdk::{Change, Result, Strategy};

use crate::config::{ApplicationConfig, Configured};
use crate::object::Object;
use crate::render::render;
use crate::versions::name_and_version;
use crate::{pods, variants};

/// The pipeline, if any target calls for it.
pub(crate) async fn strategy<P: Configured>(change: &Change<P>) -> Result<Option<Strategy>> {
    let Some(running) = change.running_source() else { return Ok(None) };
    let application = change.application();
    let config = application.source().config()?;
    let mut quick = None;
    for target in application.targets().iter().filter(|one| config.input.includes(one.name())) {
        let new = render(application, application.source(), target, None).await?;
        // A commit that no longer renders must not block the one that repairs it.
        let Ok(old) = render(application, running, target, None).await else {
            return Ok(Some(Strategy::pipeline(
                "the running commit cannot be rendered to compare",
            )));
        };
        match compare(&old, &new, &config) {
            Verdict::Pipeline(reason) => return Ok(Some(Strategy::pipeline(reason))),
            Verdict::Quick(reason) => quick = quick.or(Some(Strategy::quick_sync(reason))),
        }
    }
    Ok(quick)
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Pipeline(String),
    Quick(String),
}

fn compare(old: &[Object], new: &[Object], config: &ApplicationConfig) -> Verdict {
    let (before, after) = (variants::workloads(old, config), variants::workloads(new, config));
    if before.is_empty() || after.is_empty() {
        let commit = if after.is_empty() { "new" } else { "running" };
        return Verdict::Quick(format!("the {commit} commit has no workload"));
    }
    let pairs: Vec<_> = (after.iter())
        .filter_map(|new| Some((*before.iter().find(|old| old.key() == new.key())?, *new)))
        .collect();
    let changed = |field: &'static str| {
        pairs.iter().filter(move |(old, new)| old.json["spec"][field] != new.json["spec"][field])
    };
    let restarts: Vec<_> = changed("template").map(|(old, new)| describe(old, new)).collect();
    if !restarts.is_empty() {
        return Verdict::Pipeline(restarts.join("; "));
    }
    if let Some(reason) = changed_config(old, new) {
        return Verdict::Pipeline(reason);
    }
    let size = |one: &Object| one.json["spec"]["replicas"].as_u64().unwrap_or(1);
    let scaled: Vec<_> = changed("replicas")
        .map(|(old, new)| format!("{} scales from {} to {}", new.key(), size(old), size(new)))
        .collect();
    Verdict::Quick(if scaled.is_empty() {
        "no pod template, ConfigMap or Secret changed".to_owned()
    } else {
        scaled.join("; ")
    })
}

fn describe(old: &Object, new: &Object) -> String {
    let before = pods::images(old);
    let moved = |(container, image): (&str, &str)| {
        let (_, was) = before.iter().find(|(name, was)| *name == container && *was != image)?;
        Some(match (name_and_version(was), name_and_version(image)) {
            ((a, from), (b, to)) if a == b && from != to => {
                format!("image {a} from {from} to {to}")
            }
            _ => format!("image {was} to {image}"),
        })
    };
    let images: Vec<_> = pods::images(new).into_iter().filter_map(moved).collect();
    let what = if images.is_empty() { "its pod template".to_owned() } else { images.join(", ") };
    format!("{} changes {what}", new.key())
}

/// Labels do not count: a chart stamps its version on everything.
fn changed_config(old: &[Object], new: &[Object]) -> Option<String> {
    let find = |among: &'_ [Object], one: &Object| among.iter().position(|o| o.key() == one.key());
    for config in new.iter().filter(|one| variants::is_config(one)) {
        let Some(was) = find(old, config) else { return Some(format!("{} is new", config.key())) };
        let differs = |field| old[was].json[field] != config.json[field];
        if ["data", "binaryData", "stringData", "type"].into_iter().any(differs) {
            return Some(format!("{} changes", config.key()));
        }
    }
    let gone = old.iter().find(|one| variants::is_config(one) && find(new, one).is_none())?;
    Some(format!("{} is removed", gone.key()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const APPLICATION: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec: {replicas: 2, template: {spec: {containers: [{name: web, image: 'shop/web:1', args: [a]}]}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: db, labels: {chart: one}}, stringData: {k: old}}
";

    #[test]
    fn only_what_restarts_pods_takes_the_pipeline() {
        let pipeline = |reason: &str| Verdict::Pipeline(reason.to_owned());
        let quick = |reason: &str| Verdict::Quick(reason.to_owned());
        for (from, to, expected) in [
            ("web:1", "web:2", pipeline("Deployment web changes image web from 1 to 2")),
            ("[a]", "[b]", pipeline("Deployment web changes its pod template")),
            ("k: old", "k: new", pipeline("Secret db changes")),
            ("Secret", "Other", pipeline("Secret db is removed")),
            ("replicas: 2", "replicas: 3", quick("Deployment web scales from 2 to 3")),
            ("chart: one", "chart: two", quick("no pod template, ConfigMap or Secret changed")),
            ("Deployment", "Other", quick("the new commit has no workload")),
        ] {
            let (old, new) =
                (Object::all(APPLICATION), Object::all(&APPLICATION.replace(from, to)));
            assert_eq!(compare(&old, &new, &ApplicationConfig::default()), expected);
        }
    }
}
