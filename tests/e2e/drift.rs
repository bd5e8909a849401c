//! Live state and drift: checked all the time, recorded on change, repaired while that helps.

use crate::harness::*;

/// `shop` is deployed by the test plugin, which is steered through `test/`.
fn steered(detects: bool, entry: Value, spec: Value) -> World {
    let mut world = World::new();
    match detects {
        true => world.add_test_plugin("test", entry),
        false => world.add_test_plugin_without_detect("test", entry),
    };
    world.commit(&App::new("shop").plugin("test", json!({})).spec(spec));
    world.start();
    world.until_application("shop", is_green);
    world
}

fn is_green(application: &Value) -> bool {
    application["syncStatus"] == "SYNCED" && application["health"] == "HEALTHY"
}

fn repairing() -> Value {
    json!({"trigger": {"onOutOfSync": {"disabled": false, "minWindow": "0s"}}})
}

fn calls(world: &World, file: &str) -> usize {
    world.read(file).lines().count()
}

fn until_more_calls(world: &World, file: &str) {
    let before = calls(world, file);
    wait_until("more checks", || calls(world, file) >= before + 4);
}

/// Whole, so that no check sees half of it.
fn drift(world: &World) {
    world.write("drift.new", "edited\nby hand");
    std::fs::rename(world.path("drift.new"), world.path("test/drift")).unwrap();
}

#[test]
fn findings_are_recorded_only_when_they_change() {
    for (detects, ledger) in [(true, "test/detect.calls"), (false, "test/livestate.calls")] {
        let world = steered(detects, json!({"driftInterval": "100ms"}), json!({}));
        let idle = world.events().len();
        until_more_calls(&world, ledger);
        assert_eq!(world.events().len(), idle, "an idle daemon writes no events");

        drift(&world);
        assert_eq!(world.until_sync_status("shop", "OUT_OF_SYNC")["reason"], "edited");
        world.until("applications/shop/diff", |diff| diff["diff"] == "edited\nby hand");
        world.write("test/unhealthy", "");
        world.until_application("shop", |shop| shop["health"] == "UNHEALTHY");
        until_more_calls(&world, ledger);
        let news: Vec<_> =
            world.events()[idle..].iter().map(|event| event["kind"].clone()).collect();
        assert_eq!(news, ["DriftChanged", "HealthChanged"]);
        assert_eq!(calls(&world, "test/detect.calls") > 0, detects);
    }
}

#[test]
fn each_plugin_is_asked_at_its_own_drift_interval() {
    let mut world = World::new();
    let (quick, slow) = (json!({"driftInterval": "50ms"}), json!({"driftInterval": "1h"}));
    world.add_test_plugin("quick", quick.clone()).add_test_plugin("slow", slow.clone());
    world.add_test_plugin_without_detect("old-quick", quick);
    world.add_test_plugin_without_detect("old-slow", slow);
    let names = ["quick", "slow", "old-quick", "old-slow"];
    names.iter().for_each(|name| _ = App::new(name).plugin(name, json!({})).write(&world.git));
    world.git.commit("Add four");
    world.start();
    names.iter().for_each(|name| _ = world.until_application(name, is_green));
    for ledger in ["quick/detect.calls", "old-quick/livestate.calls", "slow/livestate.calls"] {
        until_more_calls(&world, ledger);
    }
    assert_eq!(calls(&world, "slow/detect.calls"), 1);
    assert_eq!(calls(&world, "old-slow/livestate.calls"), 1);
}

#[test]
fn an_error_makes_the_status_unknown_and_repairs_nothing() {
    for detects in [true, false] {
        let world = steered(detects, json!({}), repairing());
        world.write("test/error", "");
        world.until_application("shop", |shop| {
            let blamed = |reason| text(&shop[reason]).contains("the target cannot be read");
            [&shop["syncStatus"], &shop["health"]] == ["UNKNOWN"; 2]
                && blamed("reason")
                && blamed("healthReason")
        });
        assert_contains(&world.cli(&["app", "diff", "shop"]).fails(), "UNKNOWN");
        world.remove("test/error");
        world.until_application("shop", is_green);
        assert_eq!(world.deployments("shop").len(), 1);
    }
}

#[test]
fn after_a_restart_the_status_is_unknown_until_it_is_checked_again() {
    let mut world = steered(true, json!({}), json!({}));
    let before = world.events().len();
    world.kill();
    let held = "#!/bin/sh\n$E2E_WORLD/step launch\n";
    world.write("test.sh", world.read("test.sh").replace("#!/bin/sh\n", held));
    world.hold("launch");
    world.start();
    let shop = world.get("applications/shop");
    assert_eq!([&shop["syncStatus"], &shop["health"]], ["UNKNOWN"; 2]);
    world.release("launch");
    world.until_application("shop", is_green);
    assert_eq!(world.events().len(), before + 1, "only the start is news");
}

#[test]
fn the_status_turns_unknown_when_a_plugin_stops_answering() {
    let world = steered(true, json!({"stopGrace": "100ms"}), json!({}));
    let plugin = world.plugin_pid("test");
    signal(plugin, Signal::SIGSTOP);
    assert_contains(text(&world.until_sync_status("shop", "UNKNOWN")["reason"]), "last answered");
    signal(plugin, Signal::SIGCONT);
    world.until_application("shop", is_green);
}

#[test]
fn repair_gives_up_on_drift_that_keeps_returning() {
    let world = steered(true, json!({}), repairing());
    world.write("test/stubborn", "");
    drift(&world);
    world.until_application("shop", |shop| text(&shop["reason"]).contains("repair gave up"));
    until_more_calls(&world, "test/detect.calls");
    assert_eq!(world.deployments("shop").len(), 1 + 5);
    assert_contains(&world.cli(&["app", "why", "shop"]).succeeds(), "keeps returning");

    world.remove("test/stubborn");
    world.json(&["app", "sync", "shop"]);
    world.until_application("shop", is_green);
}

#[test]
fn host_reports_drift_file_by_file_and_a_sync_repairs_it() {
    let mut world = World::new();
    world.commit(&App::new("shop").file("edited", "before\n").file("missing", "x"));
    world.start();
    world.until_application("shop", is_green);
    world.write("www/shop/current/extra", "x");
    world.remove("www/shop/current/missing");
    world.write("www/shop/current/edited", "after\n");
    let parts = ["-before", "+after", "missing", "extra"];
    wait_for("the difference", || {
        let diff = world.cli(&["app", "diff", "shop"]);
        if parts.iter().all(|part| diff.stdout.contains(part)) { Ok(()) } else { Err(diff) }
    });
    world.act("wait", &world.json(&["app", "sync", "shop"]));
    world.until_application("shop", is_green);
    assert_eq!(world.live("shop", "extra"), None);
}

#[test]
fn repair_deploys_the_deployed_commit_and_not_the_head() {
    let mut world = World::new();
    let manual = json!({"trigger": {"onCommit": {"disabled": true}}});
    let deployed =
        world.commit(&App::new("shop").file("page", "one").spec(repairing()).spec(manual));
    world.start();
    world.until_seen(&deployed);
    world.act("wait", &world.json(&["app", "sync", "shop"]));
    world.until_seen(&world.git.write("shop/page", "two").commit("Not yet"));
    assert_eq!(world.until_sync_status("shop", "SYNCED")["behind"], true);

    world.remove("www/shop/current/page");
    world.until_deployment("shop", &deployed, |one| {
        one["trigger"] == "OUT_OF_SYNC" && one["status"] == "SUCCESS"
    });
    assert_eq!(world.live("shop", "page").unwrap(), "one");
    assert_eq!(world.until_sync_status("shop", "SYNCED")["behind"], true);
}
