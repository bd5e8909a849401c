//! Applications that were registered for PipeCD's v0 agent. Such a one has a kind and a platform
//! provider where others have deploy targets, and the console draws its live state from other
//! fields.

use penstock_control_plane::api::live_state_snapshot::{AwsResource, NamespacedResource};
use penstock_control_plane::api::report_piped_meta::Provider;
use penstock_control_plane::api::{self, live_state_snapshot as snapshot};
use penstock_engine::Targets;
use penstock_protocol::model::{ApplicationKind, ResourceState};

use crate::planner::placement::kind_of;
use crate::plugins::wire::filled;

/// What the console's forms for such applications offer. `own` are this engine's targets.
pub(super) fn offered(own: &Targets) -> Vec<Provider> {
    let each = own.iter().filter_map(|(plugin, targets)| {
        let kind = kind_of(plugin)?.as_str_name();
        Some(targets.iter().map(|name| Provider { name: name.clone(), r#type: kind.to_owned() }))
    });
    each.flatten().collect()
}

/// Its provider as a target of the plugin for its kind, for when its file cannot say better.
pub(super) fn presumed(application: &api::Application, own: &Targets) -> Targets {
    let (name, plugin) = (provider(application), application.kind().as_str_name().to_lowercase());
    let has_it = own.get(&plugin).is_some_and(|targets| targets.iter().any(|it| it == name));
    has_it.then(|| (plugin, vec![name.to_owned()])).into_iter().collect()
}

pub(super) fn provider(application: &api::Application) -> &str {
    let api::Application { platform_provider, cloud_provider, .. } = application;
    if platform_provider.is_empty() { cloud_provider } else { platform_provider }
}

/// Its kind, if the console takes it for one of these.
pub(super) fn kind(application: &api::Application) -> Option<ApplicationKind> {
    (!application.platform_provider.is_empty() && application.deploy_targets_by_plugin.is_empty())
        .then(|| application.kind())
}

/// Repeats the snapshot's resources in the fields for that kind.
pub(super) fn restate(state: &mut api::LiveStateSnapshot, kind: ApplicationKind) {
    let resources = || state.application_live_state.iter().flat_map(|live| &live.resources);
    let namespaced =
        || Some(snapshot::Namespaced { resources: resources().map(namespaced).collect() });
    let aws = || Some(snapshot::Aws { resources: resources().map(aws).collect() });
    match kind {
        ApplicationKind::Kubernetes => state.kubernetes = namespaced(),
        ApplicationKind::Cloudrun => state.cloudrun = namespaced(),
        ApplicationKind::Lambda => state.lambda = aws(),
        ApplicationKind::Ecs => state.ecs = aws(),
        ApplicationKind::Terraform => {}
    }
    state.set_kind(kind);
}

fn namespaced(resource: &ResourceState) -> NamespacedResource {
    let noted = |key| resource.resource_metadata.get(key).cloned().unwrap_or_default();
    NamespacedResource {
        id: resource.id.clone(),
        parent_ids: resource.parent_ids.clone(),
        name: resource.name.clone(),
        api_version: filled(&noted("API Version")),
        kind: filled(&resource.resource_type),
        namespace: noted("Namespace"),
        health_status: resource.health_status,
        health_description: resource.health_description.clone(),
        created_at: resource.created_at,
        updated_at: resource.updated_at,
    }
}

fn aws(resource: &ResourceState) -> AwsResource {
    AwsResource {
        id: resource.id.clone(),
        parent_ids: resource.parent_ids.clone(),
        name: resource.name.clone(),
        kind: filled(&resource.resource_type),
        health_status: resource.health_status,
        health_description: resource.health_description.clone(),
        created_at: resource.created_at,
        updated_at: resource.updated_at,
    }
}
