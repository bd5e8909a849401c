//! Ordinary slips and awkward moments, each of which once gave a wrong result.

use std::process::Stdio;

use crate::harness::*;

fn site(page: &str) -> App {
    App::new("shop").plugin("host", json!({})).file("index.html", page)
}

fn failing(page: &str) -> App {
    site(page).stages([stage("HOST_SYNC"), script("false")])
}

#[test]
fn a_sync_right_after_a_push_finds_the_application_and_deploys_it_once() {
    let mut world = World::new();
    let first = world.git.write("README", "empty").commit("Begin");
    world.configure(json!({"syncInterval": "1h"})).start();
    world.until_seen(&first);
    for (count, page) in [(1, "new"), (2, "changed")] {
        let commit = world.commit(&site(page));
        assert_eq!(world.json(&["app", "sync", "shop"])["commit"], commit);
        assert_status(&world.ended("shop", &commit), "SUCCESS");
        assert_eq!(world.deployments("shop").len(), count);
    }
}

#[test]
fn a_rollback_does_not_queue_behind_other_applications() {
    let mut world = World::new();
    world.configure_plugin(json!({"name": "script", "concurrency": 1}));
    let undoable = with(script("true"), json!({"with": {"onRollback": "true"}}));
    let commit = world.commit(&App::new("shop").stages([undoable, stage("WAIT_APPROVAL")]));
    world.hold("long");
    world.start();
    let deployment = world.until_stage("shop", &commit, 1);
    world.commit(&App::new("blog").stages([step("long")]));
    world.until_ledger("blog", "start long");
    world.act("cancel", &deployment);
    assert_eq!(world.ended("shop", &commit)["rollback"], "SUCCESS");
}

#[test]
fn a_rollback_reaches_a_commit_from_before_its_repository_was_renamed() {
    let mut world = World::new();
    let good = world.commit(&site("good"));
    world.start();
    world.ended("shop", &good);
    world.stop();
    let renamed = json!({"repoId": "renamed", "remote": world.git.url(), "branch": "main"});
    let bad = world.commit(&failing("bad"));
    world.configure(json!({"repositories": [renamed]})).start();
    assert_eq!(world.ended("shop", &bad)["rollback"], "SUCCESS");
    assert_eq!(world.live("shop", "index.html").unwrap(), "good");
}

#[test]
fn a_failure_is_a_failure_even_when_nobody_reads_the_output() {
    let mut world = World::new();
    let commit = world.commit(&failing("bad"));
    world.start();
    let deployment = world.ended("shop", &commit);
    let (_, closed) = std::io::pipe().unwrap();
    let mut wait = world.command(&["deployment", "wait", text(&deployment["id"])]);
    assert_eq!(wait.stdout(closed).stderr(Stdio::null()).status().unwrap().code(), Some(1));
    assert_contains(&world.cli(&["app", "diff", "shop", "-o", "json"]).fails(), "cannot compare");
}

#[test]
fn a_backup_replaces_nothing_but_a_backup() {
    let mut world = World::new();
    world.commit(&site("one"));
    world.write("notes.txt", "mine");
    world.start();
    let back_up = |out| world.cli(&["store", "backup", "--out", world.path(out).to_str().unwrap()]);
    assert_contains(&back_up("notes.txt").fails(), "is not a backup");
    assert_contains(&back_up("data/head").fails(), "in the data directory");
    assert_eq!(world.read("notes.txt"), "mine");
    back_up("backup").succeeds();
    back_up("backup").succeeds();
}

#[test]
fn a_removed_application_is_shown_until_its_deployment_ends() {
    let mut world = World::new();
    let commit = world.commit(&App::new("shop").stages([stage("WAIT_APPROVAL")]));
    world.start();
    let deployment = world.until_stage("shop", &commit, 0);
    world.until_seen(&world.git.remove("shop").commit("Remove it"));
    assert_contains(&world.cli(&["app", "why", "shop"]).succeeds(), "waiting for approval");
    world.act("approve", &deployment);
    world.ended("shop", &commit);
    assert_eq!(world.json(&["app", "list"]), json!([]));
}
