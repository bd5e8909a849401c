//! What starts a deployment, and what it is planned as.

use crate::harness::*;

fn deployed_commits(world: &World, name: &str) -> Vec<Value> {
    world.deployments(name).iter().rev().map(|one| one["commit"].clone()).collect()
}

#[test]
fn paths_add_to_what_triggers_and_ignores_rule_out_single_files() {
    let mut world = World::new();
    let trigger = json!({"onCommit": {"paths": ["base/**"], "ignores": ["**/*.md"]}});
    let first = world.commit(&App::new("shop").spec(json!({"trigger": trigger})));
    world.start();
    world.ended("shop", &first);
    let mut expected = vec![first];
    for (files, triggers) in [
        (&["shopping/x", "other"][..], false),
        (&["shop/README.md", "base/README.md"], false),
        (&["base/deep/values"], true),
        (&["shop/NOTES.md", "shop/page"], true),
    ] {
        files.iter().for_each(|file| _ = world.git.write(file, "x"));
        let commit = world.git.commit("Change files");
        world.until_seen(&commit);
        if triggers {
            assert_status(&world.ended("shop", &commit), "SUCCESS");
            expected.push(commit);
        }
        assert_eq!(deployed_commits(&world, "shop"), expected, "after {files:?}");
    }
}

#[test]
fn commits_and_commands_can_each_be_turned_off() {
    let mut world = World::new();
    let off = |trigger: &str| json!({"trigger": {trigger: {"disabled": true}}});
    App::new("automatic").spec(off("onCommand")).write(&world.git);
    let commit = world.commit(&App::new("manual").spec(off("onCommit")));
    world.start();
    world.until_seen(&commit);
    assert_contains(&world.cli(&["app", "sync", "automatic"]).fails(), "onCommand");
    assert_contains(&world.cli(&["app", "why", "manual"]).succeeds(), "onCommit is disabled");
    assert_eq!(world.deployments("manual").len(), 0);
    let synced = world.act("wait", &world.json(&["app", "sync", "manual"]));
    assert_eq!([&synced["trigger"], &synced["triggeredBy"]], ["COMMAND", "admin"]);
}

#[test]
fn a_sync_fetches_first() {
    let mut world = World::new();
    let first = world.commit(&App::new("shop"));
    world.configure(json!({"syncInterval": "1h"})).start();
    world.ended("shop", &first);
    let pushed = world.git.write("shop/page", "new").commit("Add a page");
    assert_eq!(world.act("wait", &world.json(&["app", "sync", "shop"]))["commit"], pushed);
}

#[test]
fn queued_commits_collapse_into_the_newest() {
    let mut world = World::new();
    let first = world.commit(&App::new("shop").stages([step("work")]));
    world.hold("work");
    world.start();
    world.until_ledger("shop", "start work");
    let [_, _, newest] = ["2", "3", "4"].map(|page| {
        let commit = world.git.write("shop/page", page).commit(page);
        let queued = world.until_deployment("shop", &commit, |_| true);
        assert_contains(text(&queued["reason"]), "queued behind");
        commit
    });
    world.release("work");
    assert_eq!(world.ended("shop", &newest)["runningCommit"], first);
    let all = world.deployments("shop");
    let statuses: Vec<_> = all.iter().map(|one| &one["status"]).collect();
    assert_eq!(statuses, ["SUCCESS", "CANCELLED", "CANCELLED", "SUCCESS"]);
    assert_contains(text(&all[1]["reason"]), "superseded");
    assert_eq!(world.ledger("shop").len(), 4);
}

#[test]
fn the_strategy_follows_the_history_the_subject_and_the_command() {
    let mut world = World::new();
    let spec =
        json!({"planner": {"alwaysUsePipeline": false}, "commitMatcher": {"quickSync": "^Hotfix"}});
    App::new("shop").stages([step("test"), stage("HOST_SYNC")]).spec(spec).write(&world.git);
    world.start();
    for (subject, strategy) in
        [("First", "QUICK_SYNC"), ("Feature", "PIPELINE"), ("Hotfix it", "QUICK_SYNC")]
    {
        let ended = world.ended("shop", &world.git.write("shop/page", subject).commit(subject));
        assert_eq!([&ended["status"], &ended["strategy"]], ["SUCCESS", strategy], "{ended}");
    }
    let asked = world.json(&["app", "sync", "shop", "--strategy", "pipeline"]);
    assert_eq!(world.act("wait", &asked)["strategy"], "PIPELINE");
    assert_eq!(world.ledger("shop").len(), 4);
}

#[test]
fn a_first_deployment_does_not_bypass_its_approval() {
    let mut world = World::new();
    let gate = with(stage("WAIT_APPROVAL"), json!({"with": {"approvers": ["alice"]}}));
    let planner = json!({"planner": {"alwaysUsePipeline": false}});
    let commit = world.commit(&App::new("shop").stages([gate, stage("HOST_SYNC")]).spec(planner));
    world.start();
    let waiting = world.until_stage("shop", &commit, 0);
    assert_contains(&world.cli(&["deployment", "approve", text(&waiting["id"])]).fails(), "alice");
    world.cli(&["deployment", "skip", text(&waiting["id"])]).fails();
    assert!(!world.path("www/shop/current").exists());
}

#[test]
fn skip_on_goes_by_subject_and_by_paths() {
    let mut world = World::new();
    let by_subject = with(step("a"), json!({"skipOn": {"commitMessagePrefixes": ["docs:"]}}));
    let by_paths = with(step("b"), json!({"skipOn": {"paths": ["**/*.md"]}}));
    App::new("shop").stages([by_subject, by_paths]).write(&world.git);
    world.start();
    for (file, subject, expected) in [
        ("shop/a.md", "first", ["SUCCESS", "SUCCESS"]),
        ("shop/page", "docs: reword", ["SKIPPED", "SUCCESS"]),
        ("shop/b.md", "other", ["SUCCESS", "SKIPPED"]),
    ] {
        let ended = world.ended("shop", &world.git.write(file, "x").commit(subject));
        assert_eq!(stage_statuses(&ended), expected.map(|status| format!("SCRIPT_RUN {status}")));
    }
    assert_eq!(world.ledger("shop").len(), 8);
}

#[test]
fn what_cannot_be_planned_fails_with_the_cause() {
    let mut world = World::new();
    let cases = [
        ("stage", App::new("stage").stages([stage("NOPE")]), "no plugin provides stage NOPE"),
        ("target", App::new("target").spec(json!({"deployTargets": ["mars"]})), "target mars"),
        ("plugin", App::new("plugin").plugin("absent", json!({})), "absent"),
        ("option", App::new("option").stages([step("a"), wait("soon")]), "must be a duration"),
    ];
    cases.iter().for_each(|(_, application, _)| _ = application.write(&world.git));
    let commit = world.git.commit("Add mistakes");
    world.start();
    for (name, _, cause) in cases {
        let ended = world.ended(name, &commit);
        assert_status(&ended, "FAILURE");
        assert_contains(text(&ended["reason"]), cause);
    }
    assert_eq!(world.read("ledger"), "");
}
