//! A VirtualService shares traffic between the subsets of one host.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{Route, check_editable, is_editable};
use crate::config::{ApplicationConfig, Split, Variant};
use crate::object::{Object, items, text};
use crate::variants;

pub(super) fn routers<'a>(
    objects: &'a [Object],
    config: &ApplicationConfig,
) -> Result<Vec<&'a Object>> {
    let istio = &config.traffic_routing.istio;
    let leads_to_us = |router: &Object| {
        let host = Host::new(&router.json, objects, config);
        (items(&router.json["spec"]["http"]).iter())
            .filter(|route| is_editable(route, &istio.editable_routes))
            .any(|route| items(&route["route"]).iter().any(|to| host.receives(to)))
    };
    let mut routers: Vec<_> = (objects.iter())
        .filter(|one| one.group() == "networking.istio.io")
        .filter(|one| variants::picks(&istio.virtual_service, "VirtualService", one))
        .collect();
    ensure!(
        !routers.is_empty(),
        "the manifests have no VirtualService that trafficRouting.istio.virtualService matches"
    );
    check_editable(&routers, "http", &istio.editable_routes)?;
    let first = routers[0];
    routers.retain(|router| leads_to_us(router));
    ensure!(
        !routers.is_empty(),
        "no HTTP route of {first} leads to the application; \
         set trafficRouting.istio.host to the host of its destination"
    );
    Ok(routers)
}

pub(super) fn route(
    router: &mut Object,
    objects: &[Object],
    config: &ApplicationConfig,
    split: Split,
) -> Result<()> {
    let host = Host::new(&router.json, objects, config);
    let name = router.to_string();
    let routes = router.json.pointer_mut("/spec/http").and_then(Value::as_array_mut);
    for route in routes.into_iter().flatten() {
        let (ours, others): (Vec<_>, Vec<_>) =
            items(&route["route"]).iter().cloned().partition(|to| host.receives(to));
        if ours.is_empty() || !is_editable(route, &config.traffic_routing.istio.editable_routes) {
            continue;
        }
        let taken: u64 = others.iter().filter_map(|to| to["weight"].as_u64()).sum();
        ensure!(taken <= 100, "the weights of other hosts in {name} add up to more than 100");
        let share = |variant| u64::from(split.of(variant)) * (100 - taken) / 100;
        let (canary, baseline) = (share(Variant::Canary), share(Variant::Baseline));
        let weights = [100 - taken - canary - baseline, canary, baseline];

        let written = |variant| {
            let subset = config.variant_label.value(variant);
            ours.iter().find(|to| to["destination"]["subset"] == subset)
        };
        let mut destinations = Vec::new();
        for (variant, weight) in Variant::ALL.into_iter().zip(weights) {
            if weight > 0 || variant == Variant::Primary {
                // Starting from what is written keeps its port and its header rules.
                let model = written(variant).or(written(Variant::Primary)).unwrap_or(&ours[0]);
                let mut to = model.clone();
                to["destination"]["subset"] = config.variant_label.value(variant).into();
                to["weight"] = weight.into();
                destinations.push(to);
            }
        }
        route["route"] = destinations.into_iter().chain(others).collect();
    }
    Ok(())
}

pub(super) fn weights(
    router: &Value,
    objects: &[Object],
    config: &ApplicationConfig,
) -> Vec<Route> {
    let host = Host::new(router, objects, config);
    let read = |(index, route): (usize, &Value)| {
        let destinations = items(&route["route"]);
        let weigh = |to: &Value| {
            let is_subset =
                |v: &Variant| to["destination"]["subset"] == config.variant_label.value(*v);
            // Istio sends everything to a lone destination, whatever its weight.
            let weight = if destinations.len() == 1 { 100 } else { to["weight"].as_u64()? };
            Some((Variant::ALL.into_iter().find(is_subset)?, weight))
        };
        let ours = destinations.iter().filter(|to| host.receives(to));
        Route::weighed(router, index, route, &ours.filter_map(weigh).collect::<Vec<_>>())
    };
    items(&router["spec"]["http"]).iter().enumerate().filter_map(read).collect()
}

/// The application's host: `istio.host`, or else its Service.
struct Host {
    name: String,
    namespace: String,
}

impl Host {
    fn new(router: &Value, objects: &[Object], config: &ApplicationConfig) -> Self {
        let name = match (&config.traffic_routing.istio.host[..], &config.service.name[..]) {
            ("", "") => variants::services(objects, config).map_or("", |all| all[0].name()),
            ("", name) | (name, _) => name,
        };
        Self { name: name.to_owned(), namespace: text(&router["metadata"]["namespace"]).to_owned() }
    }

    fn receives(&self, destination: &Value) -> bool {
        let host = text(&destination["destination"]["host"]);
        !host.is_empty() && self.short(host) == self.short(&self.name)
    }

    /// To Istio, `web` is `web.NAMESPACE.svc.cluster.local`.
    fn short<'a>(&self, host: &'a str) -> &'a str {
        match host.strip_suffix(".svc.cluster.local").and_then(|host| host.split_once('.')) {
            Some((name, own)) if own == self.namespace || self.namespace.is_empty() => name,
            _ => host,
        }
    }
}
