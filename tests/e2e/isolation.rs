//! Applications run in parallel, up to a limit, and nothing that is stuck delays the rest.

use std::os::unix::fs::PermissionsExt;

use penstock_rigs::SilentServer;

use crate::harness::*;

#[test]
fn two_hundred_applications_in_one_commit_all_deploy() {
    let mut world = World::new();
    let names: Vec<_> = (0..200).map(|number| format!("app-{number}")).collect();
    for name in &names {
        let stages = [script("test -f page"), stage("HOST_SYNC")];
        App::new(name).file("page", name).stages(stages).write(&world.git);
    }
    let commit = world.git.commit("Add them all");
    world.configure(json!({"syncInterval": "1m"})).start();
    for name in &names {
        assert_status(&world.ended(name, &commit), "SUCCESS");
        assert_eq!(world.live(name, "page").as_ref(), Some(name));
    }
    assert_eq!(list(&world.json(&["deployment", "list"])).len(), 200);
}

#[test]
fn a_full_target_queues_its_own_stages_and_no_other() {
    let mut world = World::new();
    let targets = ["stuck", "free"].map(|name| json!({"name": name, "config": {"root": name}}));
    world.configure_plugin(json!({"name": "host", "concurrency": 2, "deployTargets": targets}));
    let on = |name, target: &str| {
        let input = json!({"input": {"activate": format!("$E2E_WORLD/step {target}")}});
        App::new(name).plugin("host", input).spec(json!({"deployTargets": [target]}))
    };
    ["a", "b", "c"].into_iter().for_each(|name| _ = on(name, "stuck").write(&world.git));
    let commit = world.git.commit("Add three");
    world.hold("stuck");
    world.start();
    let started = || world.read("ledger").matches("start stuck").count();
    wait_until("two to start", || started() >= 2);
    world.until("deployments", |all| all.to_string().contains("runs 2 stages at a time"));

    assert_status(&world.ended("d", &world.commit(&on("d", "free"))), "SUCCESS");
    assert_eq!(started(), 2);
    world.release("stuck");
    for name in ["a", "b", "c"] {
        assert_status(&world.ended(name, &commit), "SUCCESS");
    }
}

#[test]
fn a_plugin_that_is_frozen_or_never_listens_delays_only_its_own_applications() {
    let mut world = World::new();
    world.write("mute", "#!/bin/sh\nexec sleep 100000\n");
    std::fs::set_permissions(world.path("mute"), PermissionsExt::from_mode(0o755)).unwrap();
    world.configure_plugin(json!({"name": "mute", "url": world.path("mute")}));
    world.add_test_plugin("test", json!({})).start();
    let frozen = world.plugin_pid("test");
    signal(frozen, Signal::SIGSTOP);
    App::new("a").plugin("test", json!({})).write(&world.git);
    App::new("b").plugin("mute", json!({})).write(&world.git);
    let commit = world.commit(&App::new("c").stages([step("work"), stage("HOST_SYNC")]));

    assert_status(&world.ended("c", &commit), "SUCCESS");
    assert_status(&world.deployments("a")[0], "PENDING");
    assert_contains(&world.cli(&["app", "why", "b"]).succeeds(), "waiting for plugin mute");
    signal(frozen, Signal::SIGCONT);
    assert_status(&world.ended("a", &commit), "SUCCESS");
    assert_status(&world.act("cancel", &world.deployments("b")[0]), "CANCELLED");
}

#[test]
fn a_silent_repository_delays_neither_the_others_nor_a_stop() {
    let (mut world, server) = (World::new(), SilentServer::start());
    world.add_repository("silent", &format!("http://{}/site.git", server.address()));
    world.configure(json!({"git": {"timeout": "1h"}})).start();
    assert_status(&world.ended("shop", &world.commit(&App::new("shop"))), "SUCCESS");
    world.stop();
}
