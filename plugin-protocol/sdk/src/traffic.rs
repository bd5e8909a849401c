//! How an application's traffic is split.

use penstock_protocol::extensions::RouteWeights;

/// The shares of one route's traffic on one deploy target.
#[derive(Debug, Clone)]
#[must_use]
pub struct Weights(pub(crate) RouteWeights);

impl Weights {
    /// A route with no variants yet. `route` names what does the routing, as the platform does.
    pub fn new(target: impl Into<String>, route: impl Into<String>) -> Self {
        Self(RouteWeights {
            deploy_target: target.into(),
            route: route.into(),
            ..Default::default()
        })
    }

    /// Says that a variant, such as `canary`, gets this share.
    pub fn variant(mut self, name: impl Into<String>, percent: u32) -> Self {
        self.0.weights.insert(name.into(), percent);
        self
    }
}
