//! The manifests of each variant, made from those in Git. Pure: they come out with their config
//! hashes, and are yet to be stamped with [`Marks`](crate::marks::Marks).

mod patch;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use crate::config::{
    ApplicationConfig, PrimaryOptions, Reference, RoutingMethod, Variant, VariantOptions,
};
use crate::marks::add_config_hashes;
use crate::object::{Key, Object, text};
use crate::pods;

pub(crate) use patch::check_patches;

/// Everything in Git, as a sync or a rollback applies it.
pub(crate) fn sync(
    objects: &[Object],
    config: &ApplicationConfig,
    add_variant_label_to_selector: bool,
) -> Vec<Object> {
    let mut synced = objects.to_vec();
    if add_variant_label_to_selector {
        let chosen: Vec<_> = workloads(objects, config).into_iter().map(Object::key).collect();
        for workload in synced.iter_mut().filter(|object| chosen.contains(&object.key())) {
            select_variant(workload, config, Variant::Primary);
        }
    }
    add_config_hashes(&mut synced);
    synced
}

/// Everything in Git, and the primary's own Services if it is to have them.
pub(crate) fn primary(
    objects: &[Object],
    config: &ApplicationConfig,
    options: &PrimaryOptions,
) -> Result<Vec<Object>> {
    let mut primary = objects.to_vec();
    if options.add_variant_label_to_selector {
        // PipeCD's primary rollout labels every Deployment, and a selector can never change.
        let chosen: Vec<_> = workloads(objects, config).into_iter().map(Object::key).collect();
        for object in &mut primary {
            if object.kind() == "Deployment" || chosen.contains(&object.key()) {
                select_variant(object, config, Variant::Primary);
            }
        }
    }
    if options.create_service {
        primary.extend(service_copies(objects, config, Variant::Primary, &options.suffix)?);
    }
    add_config_hashes(&mut primary);
    Ok(primary)
}

/// Fails if routing by pod selector would leave these, the primary's manifests, with no traffic.
pub(crate) fn check_selectors(primary: &[Object], config: &ApplicationConfig) -> Result<()> {
    if config.traffic_routing.method != RoutingMethod::PodSelector {
        return Ok(());
    }
    let (key, value) = (config.variant_label.key(), config.variant_label.value(Variant::Primary));
    for workload in workloads(primary, config) {
        ensure!(
            workload.json["spec"]["template"]["metadata"]["labels"][key] == value,
            "{workload} needs `{key}: {value}` in its selector and its pods' labels to get \
             traffic; add it, or set addVariantLabelToSelector"
        );
    }
    Ok(())
}

/// The objects of a canary or a baseline: Services, configuration, then workloads.
///
/// `live_replicas` has the size in the cluster of those [`workloads`] that an autoscaler sizes, by
/// their keys in `objects`. Each variant has its own ConfigMaps and Secrets, so that a baseline
/// keeps the old configuration while the primary moves on.
pub(crate) fn copies(
    variant: Variant,
    objects: &[Object],
    config: &ApplicationConfig,
    options: &VariantOptions,
    live_replicas: &BTreeMap<Key, u64>,
) -> Result<Vec<Object>> {
    let patched = patch::apply(objects, &options.patches)?;
    let originals = workloads(&patched, config);
    ensure!(
        !originals.is_empty(),
        "there is no workload to make a {} of; name one under `workloads`",
        variant.name()
    );
    let mut copies = Vec::new();
    // An HTTPRoute can tell variants apart only by their Services.
    if options.create_service || config.traffic_routing.method == RoutingMethod::Gateway {
        copies = service_copies(&patched, config, variant, &options.suffix)?;
    }
    let configs: Vec<_> = patched.iter().filter(|object| is_config(object)).collect();
    copies.extend(configs.iter().map(|config| renamed(config, variant, &options.suffix)));
    for original in originals {
        ensure!(
            original.json["spec"]["template"].is_object() && original.kind() != "Job",
            "cannot make a {} of {original}: it keeps no set of pods running",
            variant.name()
        );
        let mut copy = renamed(original, variant, &options.suffix);
        select_variant(&mut copy, config, variant);
        if original.kind() != "DaemonSet" {
            let in_git = original.json["spec"]["replicas"].as_u64();
            let size = live_replicas.get(&original.key()).copied().or(in_git).unwrap_or(1);
            copy.set(&["spec", "replicas"], options.replicas.beside(size));
        }
        for mention in pods::mentions(original) {
            if configs.iter().any(|config| pods::can_read(original, &mention, config))
                && let Some(name) = copy.json.pointer_mut(&mention.pointer)
            {
                *name = suffixed(&mention.name, variant, &options.suffix).into();
            }
        }
        copies.push(copy);
    }
    add_config_hashes(&mut copies);
    if let Some(taken) = objects.iter().find(|one| copies.iter().any(|c| c.key() == one.key())) {
        bail!("the {} would overwrite {taken}; give the stage another suffix", variant.name());
    }
    Ok(copies)
}

/// Those that `workloads` names. By default, the Deployments; failing that, the other kinds that
/// keep pods running.
pub(crate) fn workloads<'a>(objects: &'a [Object], config: &ApplicationConfig) -> Vec<&'a Object> {
    let find = |wanted: &dyn Fn(&Object) -> bool| -> Vec<_> {
        objects.iter().filter(|object| wanted(object) && !is_hook(object)).collect()
    };
    if !config.workloads.is_empty() {
        return find(&|object| config.workloads.iter().any(|one| picks(one, "Deployment", object)));
    }
    let deployments = find(&|object| object.kind() == "Deployment");
    if deployments.is_empty() {
        return find(&|one| matches!(one.kind(), "StatefulSet" | "DaemonSet" | "ReplicaSet"));
    }
    deployments
}

/// Those that `service` names; by default, all.
pub(crate) fn services<'a>(
    objects: &'a [Object],
    config: &ApplicationConfig,
) -> Result<Vec<&'a Object>> {
    let name = &config.service.name;
    let found: Vec<_> = (objects.iter())
        .filter(|one| one.is("", "Service") && (name.is_empty() || one.name() == name))
        .collect();
    match (found.is_empty(), name.is_empty()) {
        (true, true) => bail!("the manifests have no Service"),
        (true, false) => bail!("the manifests have no Service {name}, which service.name names"),
        (false, _) => Ok(found),
    }
}

pub(crate) fn picks(reference: &Reference, default_kind: &str, object: &Object) -> bool {
    let kind = if reference.kind.is_empty() { default_kind } else { &reference.kind };
    object.kind() == kind && (reference.name.is_empty() || object.name() == reference.name)
}

pub(crate) fn is_config(object: &Object) -> bool {
    (object.is("", "ConfigMap") || object.is("", "Secret")) && !is_hook(object)
}

/// A hook belongs to the rollout as a whole, and no variant has a copy of it.
fn is_hook(object: &Object) -> bool {
    let annotated = |key| object.annotation(key).is_some();
    object.name().is_empty() || annotated("helm.sh/hook") || annotated("argocd.argoproj.io/hook")
}

fn service_copies(
    objects: &[Object],
    config: &ApplicationConfig,
    variant: Variant,
    suffix: &str,
) -> Result<Vec<Object>> {
    let label = &config.variant_label;
    let mut copies = Vec::new();
    // One with no selector leads somewhere else, and has no variants.
    for service in services(objects, config)?.into_iter().filter(|one| has_selector(one)) {
        let mut copy = renamed(service, variant, suffix);
        copy.set(&["spec", "type"], "ClusterIP");
        copy.set(&["spec", "selector", label.key()], label.value(variant));
        // What the original has claimed, and what only a Service that faces outwards may have.
        for field in [
            "externalIPs",
            "externalTrafficPolicy",
            "healthCheckNodePort",
            "loadBalancerClass",
            "loadBalancerIP",
            "loadBalancerSourceRanges",
            "allocateLoadBalancerNodePorts",
            "clusterIPs",
        ] {
            copy.remove(&["spec", field]);
        }
        if text(&copy.json["spec"]["clusterIP"]) != "None" {
            copy.remove(&["spec", "clusterIP"]);
        }
        let ports = copy.json.pointer_mut("/spec/ports").and_then(Value::as_array_mut);
        for port in ports.into_iter().flatten().filter_map(Value::as_object_mut) {
            port.remove("nodePort");
        }
        copies.push(copy);
    }
    ensure!(!copies.is_empty(), "no Service has a selector, so none can lead to a variant");
    Ok(copies)
}

pub(crate) fn has_selector(service: &Object) -> bool {
    service.json["spec"]["selector"].as_object().is_some_and(|selector| !selector.is_empty())
}

fn select_variant(workload: &mut Object, config: &ApplicationConfig, variant: Variant) {
    let (key, value) = (config.variant_label.key(), config.variant_label.value(variant));
    if workload.kind() == "ReplicationController" {
        workload.set(&["spec", "selector", key], value);
    } else {
        workload.set(&["spec", "selector", "matchLabels", key], value);
    }
    workload.set(&["spec", "template", "metadata", "labels", key], value);
}

fn renamed(object: &Object, variant: Variant, suffix: &str) -> Object {
    let mut copy = object.clone();
    copy.set(&["metadata", "name"], suffixed(object.name(), variant, suffix));
    copy
}

pub(crate) fn suffixed(name: &str, variant: Variant, suffix: &str) -> String {
    format!("{name}-{}", if suffix.is_empty() { variant.name() } else { suffix })
}
