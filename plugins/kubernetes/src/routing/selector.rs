//! With no mesh, a Service's selector sends all of the traffic to one variant.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Route;
use crate::config::{ApplicationConfig, Split, Variant};
use crate::object::{Key, Object};
use crate::variants;

/// The first chosen Service that selects the primary.
pub(super) fn routers<'a>(
    objects: &'a [Object],
    config: &ApplicationConfig,
) -> Result<Vec<&'a Object>> {
    let (key, primary) = (config.variant_label.key(), config.variant_label.value(Variant::Primary));
    let mut services = variants::services(objects, config)?;
    let first = services[0];
    services.retain(|service| service.json["spec"]["selector"][key] == primary);
    ensure!(
        !services.is_empty(),
        "{first} needs `{key}: {primary}` in its selector to route traffic between variants"
    );
    // As in PipeCD, the others keep to the primary.
    services.truncate(1);
    Ok(services)
}

pub(super) fn route(service: &mut Object, config: &ApplicationConfig, split: Split) -> Result<()> {
    let variant = Variant::ALL.into_iter().find(|variant| split.of(*variant) == 100);
    let variant = variant.with_context(|| {
        format!(
            "a pod selector sends all traffic to one variant, so it cannot do {split}; \
             set trafficRouting.method to istio or gateway"
        )
    })?;
    let label = &config.variant_label;
    service.set(&["spec", "selector", label.key()], label.value(variant));
    Ok(())
}

pub(super) fn weights(service: &Value, config: &ApplicationConfig) -> Vec<Route> {
    let label = &config.variant_label;
    let selected = &service["spec"]["selector"][label.key()];
    let share = |variant| if selected == label.value(variant) { 100 } else { 0 };
    let [primary, canary, baseline] = Variant::ALL.map(share);
    let split = Split { primary, canary, baseline };
    let route = Route { name: Key::of(service).to_string(), split };
    if split == Split::default() { Vec::new() } else { vec![route] }
}
