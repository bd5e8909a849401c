//! A Gateway API HTTPRoute shares traffic between the variants' Services.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{Route, Suffixes, check_editable, is_editable};
use crate::config::{ApplicationConfig, Split, Variant};
use crate::object::{Object, items, text};
use crate::variants;

/// On the HTTPRoute: the suffixes of the canary and the baseline, for reading the weights back.
const SUFFIXES: &str = "penstock.dev/variant-suffixes";

pub(super) fn routers<'a>(
    objects: &'a [Object],
    config: &ApplicationConfig,
) -> Result<Vec<&'a Object>> {
    let gateway = &config.traffic_routing.gateway;
    let services = variants::services(objects, config)?;
    let mut routers: Vec<_> = (objects.iter())
        .filter(|one| one.group() == "gateway.networking.k8s.io")
        .filter(|one| variants::picks(&gateway.http_route, "HTTPRoute", one))
        .collect();
    check_editable(&routers, "rules", &gateway.editable_routes)?;
    routers.retain(|router| {
        (items(&router.json["spec"]["rules"]).iter())
            .filter(|rule| is_editable(rule, &gateway.editable_routes))
            .flat_map(|rule| items(&rule["backendRefs"]))
            .any(|backend| services.iter().any(|service| leads(backend, service, service.name())))
    });
    ensure!(!routers.is_empty(), "no HTTPRoute in the manifests has {} as a backend", services[0]);
    Ok(routers)
}

pub(super) fn route(
    router: &mut Object,
    objects: &[Object],
    config: &ApplicationConfig,
    split: Split,
    suffixes: &Suffixes,
) -> Result<()> {
    if split.primary == 100 {
        return Ok(());
    }
    let services = variants::services(objects, config)?;
    let rules = router.json.pointer_mut("/spec/rules").and_then(Value::as_array_mut);
    for rule in rules.into_iter().flatten() {
        let backends = items(&rule["backendRefs"]);
        let service = |backend| services.iter().find(|one| leads(backend, one, one.name()));
        if !is_editable(rule, &config.traffic_routing.gateway.editable_routes)
            || backends.iter().all(|backend| service(backend).is_none())
        {
            continue;
        }
        // Weights are proportions. Scaling all by 100 makes room for exact percentages of each.
        let unit = backends.iter().map(weight).fold(0, greatest_common_divisor).max(1);
        let mut shared = Vec::new();
        for backend in backends {
            let with = |name: &str, percent: u32| {
                let mut backend = backend.clone();
                backend["weight"] = (weight(&backend) / unit * u64::from(percent)).into();
                backend["name"] = name.into();
                backend
            };
            match service(backend) {
                None if backend.is_object() => shared.push(with(text(&backend["name"]), 100)),
                None => shared.push(backend.clone()),
                Some(service) => shared.extend(
                    (names(service, suffixes).into_iter())
                        .filter(|(variant, _)| {
                            *variant == Variant::Primary || split.of(*variant) > 0
                        })
                        .map(|(variant, name)| with(&name, split.of(variant))),
                ),
            }
        }
        rule["backendRefs"] = shared.into();
    }
    if !(suffixes.canary.is_empty() && suffixes.baseline.is_empty()) {
        let both = format!("{},{}", suffixes.canary, suffixes.baseline);
        router.set(&["metadata", "annotations", SUFFIXES], both);
    }
    Ok(())
}

pub(super) fn weights(
    router: &Value,
    objects: &[Object],
    config: &ApplicationConfig,
) -> Vec<Route> {
    let noted = text(&router["metadata"]["annotations"][SUFFIXES]);
    let (canary, baseline) = noted.split_once(',').unwrap_or_default();
    let suffixes = Suffixes { canary: canary.to_owned(), baseline: baseline.to_owned() };
    let services = variants::services(objects, config).unwrap_or_default();
    let weigh = |backend: &Value| {
        services.iter().find_map(|service| {
            let mut names = names(service, &suffixes).into_iter();
            Some((names.find(|(_, name)| leads(backend, service, name))?.0, weight(backend)))
        })
    };
    let read = |(index, rule): (usize, &Value)| {
        let weights: Vec<_> = items(&rule["backendRefs"]).iter().filter_map(weigh).collect();
        Route::weighed(router, index, rule, &weights)
    };
    items(&router["spec"]["rules"]).iter().enumerate().filter_map(read).collect()
}

fn names(service: &Object, suffixes: &Suffixes) -> [(Variant, String); 3] {
    let copy = |variant, suffix| (variant, variants::suffixed(service.name(), variant, suffix));
    [
        (Variant::Primary, service.name().to_owned()),
        copy(Variant::Canary, &suffixes.canary),
        copy(Variant::Baseline, &suffixes.baseline),
    ]
}

/// Whether `backend` is the Service called `name`, beside `service`.
fn leads(backend: &Value, service: &Object, name: &str) -> bool {
    let namespace = text(&backend["namespace"]);
    backend["name"] == name
        && matches!((text(&backend["group"]), text(&backend["kind"])), ("", "" | "Service"))
        && (namespace.is_empty()
            || service.namespace().is_empty()
            || namespace == service.namespace())
}

/// At most what the API allows.
fn weight(backend: &Value) -> u64 {
    backend["weight"].as_u64().unwrap_or(1).min(1_000_000)
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
