//! Applications that were registered for PipeCD's v0 agent, with a kind and a platform provider.

use super::*;

/// The host plugin, as the plugin of this kind, with the targets `east` and `west`.
fn stand_in_for(world: &mut World, kind: &str) {
    let name = kind.to_lowercase();
    let target = |it: &str| json!({"name": it, "config": {"root": world.path(it)}});
    let targets = ["east", "west"].map(target);
    world
        .configure_plugin(json!({"name": name, "url": "builtin://host", "deployTargets": targets}));
    let spec = json!({"name": name, "plugins": {&name: {}}});
    let file = json!({"apiVersion": "pipecd.dev/v1beta1", "kind": "Application", "spec": spec});
    world.git.write(format!("{name}/app.pipecd.yaml"), file.to_string());
    world.git.write(format!("{name}/index.html"), "one");
}

#[test]
fn a_provider_is_the_target_and_live_state_is_sent_where_the_console_looks_for_that_kind() {
    let Some((mut world, plane)) = linked() else { return };
    let kinds = ["KUBERNETES", "CLOUDRUN", "LAMBDA", "ECS"];
    kinds.iter().for_each(|kind| stand_in_for(&mut world, kind));
    let commit = world.git.commit("Begin");
    let ids = kinds.map(|kind| {
        plane.register(
            "one",
            &kind.to_lowercase(),
            json!({"kind": kind, "platformProvider": "west"}),
        )
    });
    start(&mut world);

    for (kind, id) in kinds.into_iter().zip(&ids) {
        let (name, done) = (kind.to_lowercase(), plane.deployment(id, &commit, "SUCCESS"));
        assert_eq!((&done["kind"], &done["platformProvider"]), (&json!(kind), &json!("west")));
        assert_eq!(done["deployTargetsByPlugin"], json!({&name: {"deployTargets": ["west"]}}));
        assert_eq!(world.read(&format!("west/{name}/current/index.html")), "one");
        let live = plane.until_call("ReportApplicationLiveState", |it| {
            it["snapshot"]["applicationId"] == *id && it["snapshot"]["healthStatus"] == "HEALTHY"
        });
        let (live, first) = (&live["snapshot"], |form: &Value| form["resources"][0].clone());
        let (old, new) = (first(&live[&name]), first(&live["applicationLiveState"]));
        assert_eq!((&live["kind"], &old["healthStatus"]), (&json!(kind), &json!("HEALTHY")));
        assert_eq!((&old["id"], &old["kind"]), (&new["id"], &new["resourceType"]));
    }
    assert!(!world.path("east/ecs").exists());
    let offered = plane.until_call("ReportPipedMeta", |_| true)["platformProviders"].take();
    assert!(list(&offered).contains(&json!({"name": "east", "type": "ECS"})), "{offered}");
    assert_eq!(list(&offered).len(), 2 * kinds.len());
    plane.assert_refused_nothing();
}

#[test]
fn one_that_is_taken_over_is_checked_on_its_provider_and_is_out_of_sync_when_its_targets_change() {
    let Some((mut world, plane)) = linked() else { return };
    stand_in_for(&mut world, "KUBERNETES");
    let commit = world.git.commit("Begin");
    let id = plane.register("one", "kubernetes", json!({"platformProvider": "west"}));
    start(&mut world);
    plane.deployment(&id, &commit, "SUCCESS");
    until_reported(&world);
    world.stop();
    std::fs::remove_dir_all(world.path("data")).unwrap();

    start(&mut world);
    world.until_sync_status("kubernetes", "SYNCED");
    assert_eq!(world.deployments("kubernetes").len(), 0);
    plane.register("one", "kubernetes", json!({"platformProvider": "east"}));
    plane.until("applications", |it| it["syncState"]["status"] == "OUT_OF_SYNC");
    plane.register("one", "kubernetes", json!({"platformProvider": "west"}));
    plane.until("applications", |it| it["syncState"]["status"] == "SYNCED");
    let both = json!({"kubernetes": {"deployTargets": ["west", "east"]}});
    plane.register("one", "kubernetes", json!({"deployTargetsByPlugin": both}));
    let moved = plane.until("applications", |it| it["syncState"]["status"] == "OUT_OF_SYNC");
    assert_contains(text(&moved["syncState"]["shortReason"]), "last deployed to west");
    plane.sync("one", &id);
    plane.until("applications", |it| it["syncState"]["status"] == "SYNCED");
    assert_eq!(world.read("east/kubernetes/current/index.html"), "one");
}

#[test]
fn a_provider_that_is_not_in_the_piped_file_does_not_give_way_to_another() {
    let Some((mut world, plane)) = linked() else { return };
    stand_in_for(&mut world, "KUBERNETES");
    let east = json!({"name": "east", "config": {"root": world.path("east")}});
    let only_east = json!({"name": "kubernetes", "url": "builtin://host", "deployTargets": [east]});
    // Nor does another plugin's target of that name stand in for it.
    let west = json!({"name": "west", "config": {"root": world.path("west")}});
    let other = json!({"name": "host", "url": "builtin://host", "deployTargets": [west]});
    world.configure(json!({"plugins": [only_east, other]}));
    let commit = world.git.commit("Begin");
    let id = plane.register("one", "kubernetes", json!({"platformProvider": "west"}));
    start(&mut world);
    let failed = plane.deployment(&id, &commit, "FAILURE");
    assert_contains(text(&failed["statusReason"]), "provider west, which is no target of plugin");
    assert!(!world.path("east/kubernetes").exists() && !world.path("west/kubernetes").exists());
}

#[test]
fn the_file_chooses_the_plugin_and_keeps_its_targets_unless_the_provider_is_another() {
    let Some((mut world, plane)) = linked() else { return };
    stand_in_for(&mut world, "KUBERNETES");
    let target =
        |it: &str| json!({"name": it, "config": {"root": world.path(&format!("host-{it}"))}});
    let targets = ["local", "west"].map(target);
    world.configure_plugin(json!({"name": "host", "deployTargets": targets}));
    let on =
        |plugin: &str, targets: &[&str]| json!({"plugins": {plugin: {}}, "deployTargets": targets});
    // Each is registered as KUBERNETES, with this provider, and must reach these roots alone.
    let cases = [
        ("both", on("kubernetes", &["east", "west"]), "east", &["east", "west"][..]),
        ("moved", on("kubernetes", &["east"]), "west", &["west"]),
        ("placeholder", on("kubernetes", &["east"]), "none", &["east"]),
        ("shared-name", on("host", &[]), "west", &["host-west"]),
        ("by-target", json!({"deployTargets": ["local"]}), "east", &["host-local"]),
        ("silent", json!({}), "east", &["east"]),
    ];
    for (name, spec, ..) in &cases {
        let spec = with(spec.clone(), json!({"name": name}));
        let file = json!({"apiVersion": "pipecd.dev/v1beta1", "kind": "Application", "spec": spec});
        world.git.write(format!("{name}/app.pipecd.yaml"), file.to_string());
    }
    let commit = world.git.commit("Begin");
    let ids = cases.each_ref().map(|(name, _, provider, _)| {
        plane.register("one", name, json!({"kind": "KUBERNETES", "platformProvider": provider}))
    });
    start(&mut world);
    for ((name, .., expected), id) in cases.iter().zip(&ids) {
        plane.deployment(id, &commit, "SUCCESS");
        let roots = ["east", "west", "host-local", "host-west"].into_iter();
        let reached = roots.filter(|root| world.path(&format!("{root}/{name}")).exists());
        assert_eq!(&Vec::from_iter(reached), expected, "{name}");
    }

    // An engine that takes them over looks for each where it is.
    until_reported(&world);
    world.stop();
    std::fs::remove_dir_all(world.path("data")).unwrap();
    start(&mut world);
    for (name, ..) in cases {
        world.until_sync_status(name, "SYNCED");
        assert_eq!(world.deployments(name).len(), 0, "{name}");
    }
}
