//! Cancels, timeouts and rollbacks.

use crate::harness::*;

#[test]
fn a_cancel_ends_the_whole_process_group_before_the_rollback_starts() {
    let mut world = World::new();
    let run = "sleep 4321 & (trap '' TERM; $E2E_WORLD/step work) & wait";
    let work = with(step("work"), json!({"with": {"run": run}}));
    let commit = world.commit(&App::new("shop").stages([step("first"), work, step("never")]));
    world.hold("work");
    world.start();
    world.until_ledger("shop", "start work");
    world.act("cancel", &world.until_stage("shop", &commit, 1));

    let ended = world.ended("shop", &commit);
    assert_status(&ended, "CANCELLED");
    assert_eq!(ended["reason"], "cancelled by admin; it was rolled back");
    let undone = ["start undo-work", "end undo-work", "start undo-first", "end undo-first"];
    assert_eq!(world.ledger("shop")[3..], undone);
    assert!(!world.processes().iter().any(|left| left.command.contains("sleep 4321")));
}

#[test]
fn a_cancel_that_was_acknowledged_survives_a_kill() {
    let mut world = World::new();
    let work = with(step("work"), json!({"with": {"run": "trap '' TERM; $E2E_WORLD/step work"}}));
    let commit = world.commit(&App::new("shop").stages([work]));
    world.hold("work");
    world.start();
    world.until_ledger("shop", "start work");
    world.act("cancel", &world.until_stage("shop", &commit, 0));
    world.kill();
    world.start();
    let ended = world.ended("shop", &commit);
    assert_eq!(stage_statuses(&ended), ["SCRIPT_RUN CANCELLED", "SCRIPT_RUN_ROLLBACK SUCCESS"]);
    assert_eq!(ended["stages"][0]["attempt"], 1);
}

#[test]
fn a_cancel_without_rollback_leaves_things_as_they_are() {
    let mut world = World::new();
    let commit = world.commit(&App::new("shop").stages([step("first"), stage("WAIT_APPROVAL")]));
    world.start();
    let waiting = world.until_stage("shop", &commit, 1);
    world.json(&["deployment", "cancel", text(&waiting["id"]), "--no-rollback"]);
    assert_eq!(world.ended("shop", &commit)["rollback"], "NOT_RUN");
    assert_eq!(world.ledger("shop"), ["start first", "end first"]);
}

#[test]
fn a_stage_that_ignores_a_cancel_is_ended_with_its_plugin() {
    let mut world = World::new();
    world.add_test_plugin("test", json!({"stopGrace": "500ms"})).start();
    let commit = world.commit(&App::new("shop").stages([stage("TEST_HANG")]));
    let running = world.until_stage("shop", &commit, 0);
    wait_until("the stage to hang", || world.stage_log(&running).contains("hanging"));
    let plugin = world.plugin_pid("test");
    world.act("cancel", &running);

    assert_status(&world.ended("shop", &commit), "CANCELLED");
    assert!(!world.processes().iter().any(|left| left.pid == plugin));
    let next = world.commit(&App::new("shop").stages([stage("TEST_NOOP")]));
    assert_status(&world.ended("shop", &next), "SUCCESS");
}

#[test]
fn a_timeout_is_a_failure_and_is_rolled_back() {
    let mut world = World::new();
    let slow = with(step("slow"), json!({"timeout": "1s"}));
    let commit = world.commit(&App::new("shop").stages([slow]));
    world.hold("slow");
    world.start();
    let ended = world.ended("shop", &commit);
    assert_status(&ended, "FAILURE");
    assert_contains(text(&ended["reason"]), "timed out after 1s");
    assert_eq!(world.ledger("shop").last().unwrap(), "end undo-slow");
}

#[test]
fn a_rollback_has_a_deadline() {
    let mut world = World::new();
    let application = App::new("shop").stages([step("first"), script("false")]);
    let commit = world.commit(&application.spec(json!({"planner": {"rollbackTimeout": "1s"}})));
    world.hold("undo-first");
    world.start();
    let ended = world.ended("shop", &commit);
    assert_eq!(ended["rollback"], "FAILURE");
    assert_contains(text(&ended["reason"]), "the rollback timed out after 1s");
}

#[test]
fn a_failed_rollback_is_shown_everywhere_until_a_deployment_succeeds() {
    let mut world = World::new();
    world.start();
    world.ended("shop", &world.commit(&App::new("shop").file("page", "old")));
    let broken = with(script("false"), json!({"with": {"onRollback": "exit 7"}}));
    let bad =
        world.commit(&App::new("shop").file("page", "new").stages([stage("HOST_SYNC"), broken]));

    let ended = world.ended("shop", &bad);
    assert_eq!(ended["rollback"], "FAILURE");
    assert_eq!(world.live("shop", "page").unwrap(), "old", "the other rollback stages still run");
    assert_eq!(world.get("applications/shop")["syncStatus"], "UNKNOWN");
    for command in [&["app", "list"][..], &["app", "why", "shop"], &["deployment", "list"]] {
        assert_contains(&world.cli(command).succeeds(), "the rollback failed");
    }
    world.commit(&App::new("shop"));
    world.until_sync_status("shop", "SYNCED");
}

#[test]
fn a_release_that_fails_its_health_check_is_rolled_back() {
    let mut world = World::new();
    let check = json!({"command": "grep -q good page", "timeout": "1s", "interval": "100ms"});
    let shop = App::new("shop").plugin("host", json!({"input": {"healthCheck": check}}));
    let patient = json!({"input": {"healthCheck": {"timeout": "5m"}}});
    let good = world.commit(&shop.clone().plugin("host", patient).file("page", "good"));
    world.start();
    assert_status(&world.ended("shop", &good), "SUCCESS");

    let ended = world.ended("shop", &world.commit(&shop.file("page", "bad")));
    assert_eq!(stage_statuses(&ended), ["HOST_SYNC FAILURE", "HOST_ROLLBACK SUCCESS"]);
    assert_eq!(world.live("shop", "page").unwrap(), "good");
    let application = world.until_sync_status("shop", "SYNCED");
    assert_eq!(application["deployedCommit"], good);
    assert_eq!(application["behind"], true);
}

#[test]
fn auto_rollback_can_be_turned_off() {
    let mut world = World::new();
    let application = App::new("shop").stages([step("first"), script("false")]);
    let commit = world.commit(&application.spec(json!({"planner": {"autoRollback": false}})));
    world.start();
    assert_eq!(world.ended("shop", &commit)["rollback"], "NOT_RUN");
    assert_eq!(world.ledger("shop"), ["start first", "end first"]);
}
