//! Shares traffic between variants by rewriting the manifests that route it, and reads the shares
//! back from live objects. Pure.

mod gateway;
mod istio;
mod selector;
#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::config::{ApplicationConfig, RoutingMethod, Split, Variant};
use crate::object::{Key, Object, text};

/// The manifests that a traffic stage rewrites. A primary rollout that applied them as they are in
/// Git would move the traffic.
pub(crate) fn routers<'a>(
    objects: &'a [Object],
    config: &ApplicationConfig,
) -> Result<Vec<&'a Object>> {
    match config.traffic_routing.method {
        RoutingMethod::PodSelector => selector::routers(objects, config),
        RoutingMethod::Istio => istio::routers(objects, config),
        RoutingMethod::Gateway => gateway::routers(objects, config),
    }
}

/// The [`routers`], with the traffic shared as `split` says. They are yet to be stamped.
///
/// `suffixes` are those that the variants were rolled out with; an HTTPRoute names their Services.
pub(crate) fn route(
    objects: &[Object],
    config: &ApplicationConfig,
    split: Split,
    suffixes: &Suffixes,
) -> Result<Vec<Object>> {
    let mut routers: Vec<_> = routers(objects, config)?.into_iter().cloned().collect();
    for router in &mut routers {
        match config.traffic_routing.method {
            RoutingMethod::PodSelector => selector::route(router, config, split)?,
            RoutingMethod::Istio => istio::route(router, objects, config, split)?,
            RoutingMethod::Gateway => gateway::route(router, objects, config, split, suffixes)?,
        }
    }
    Ok(routers)
}

/// The `suffix` of each rollout stage; empty for the default.
#[derive(Default)]
pub(crate) struct Suffixes {
    pub(crate) canary: String,
    pub(crate) baseline: String,
}

/// Where one route of a router sends the application's traffic.
#[derive(Debug, PartialEq)]
pub(crate) struct Route {
    /// Such as `VirtualService shop/web, route main`.
    pub(crate) name: String,
    pub(crate) split: Split,
}

/// Reads the live object of one of the [`routers`]. A route that sends nothing to the application,
/// or does not tell its variants apart, is left out.
pub(crate) fn weights(live: &Value, objects: &[Object], config: &ApplicationConfig) -> Vec<Route> {
    match config.traffic_routing.method {
        RoutingMethod::PodSelector => selector::weights(live, config),
        RoutingMethod::Istio => istio::weights(live, objects, config),
        RoutingMethod::Gateway => gateway::weights(live, objects, config),
    }
}

impl Route {
    /// The route at `index` of `router`, from weights on any scale.
    fn weighed(
        router: &Value,
        index: usize,
        route: &Value,
        weights: &[(Variant, u64)],
    ) -> Option<Self> {
        let total: u64 = weights.iter().map(|(_, weight)| weight).sum();
        let percent = |variant| {
            let own: u64 = weights.iter().filter(|(v, _)| *v == variant).map(|(_, w)| w).sum();
            u32::try_from((own * 100 + total / 2).checked_div(total)?).ok()
        };
        let canary = percent(Variant::Canary)?;
        let baseline = percent(Variant::Baseline)?.min(100 - canary);
        let name = route["name"].as_str().map_or_else(|| index.to_string(), str::to_owned);
        Some(Self {
            name: format!("{}, route {name}", Key::of(router)),
            split: Split { primary: 100 - canary - baseline, canary, baseline },
        })
    }
}

fn is_editable(route: &Value, editable: &[String]) -> bool {
    editable.is_empty() || editable.iter().any(|name| name == text(&route["name"]))
}

/// A misspelt name would leave its route's traffic where it is, and the stage green.
fn check_editable(routers: &[&Object], routes: &str, editable: &[String]) -> Result<()> {
    for name in editable {
        let has_it = |router: &&Object| {
            crate::object::items(&router.json["spec"][routes]).iter().any(|r| r["name"] == **name)
        };
        ensure!(
            routers.iter().any(has_it),
            "editableRoutes names {name}, but no route is called so"
        );
    }
    Ok(())
}
