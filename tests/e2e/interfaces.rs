//! The HTTP API and the command line, as scripts and people use them.

use std::fs::File;

use reqwest::Method;

use crate::harness::*;

/// A world whose one deployment awaits approval, after one step and before another.
fn awaiting_approval() -> (World, Value) {
    let mut world = World::new();
    let stages = [step("one"), stage("WAIT_APPROVAL"), step("two"), stage("HOST_SYNC")];
    let commit = world.commit(&App::new("shop").stages(stages));
    world.start();
    let waiting = world.until_stage("shop", &commit, 1);
    (world, waiting)
}

#[test]
fn the_api_needs_the_token_and_the_probes_do_not() {
    let (world, waiting) = awaiting_approval();
    let (token, id) = (world.token(), text(&waiting["id"]));
    let reads =
        ["status", "applications", "applications/shop/diff", "deployments", "events", "state"];
    let writes =
        ["approve", "skip", "cancel", "retry"].map(|verb| format!("deployments/{id}/{verb}"));
    let reads = reads.iter().map(|path| (Method::GET, *path));
    let writes = writes.iter().map(String::as_str).chain(["applications/shop/sync"]);
    for (method, path) in reads.chain(writes.map(|path| (Method::POST, path))) {
        let request = || world.request(method.clone(), &format!("/api/v1/{path}"));
        for request in [request(), request().bearer_auth(""), request().bearer_auth(&token[1..])] {
            assert_eq!(request.send().unwrap().status(), 401, "{path}");
        }
    }
    assert_eq!(world.deployments("shop"), [waiting]);
    assert_eq!(world.probe("/healthz"), (200, "ok\n".to_owned()));
    wait_until("readiness", || world.probe("/readyz").0 == 200);
}

#[test]
fn a_bad_request_gets_its_status_and_a_cause() {
    let (world, waiting) = awaiting_approval();
    let id = text(&waiting["id"]);
    for (method, path, body, expected) in [
        (Method::GET, "applications/nope".to_owned(), Value::Null, 404),
        (Method::GET, "deployments/nope".to_owned(), Value::Null, 404),
        (Method::GET, "deployments?limit=many".to_owned(), Value::Null, 400),
        (Method::GET, format!("deployments/{id}?wait=-1"), Value::Null, 400),
        (Method::GET, "state?at=99999".to_owned(), Value::Null, 404),
        (Method::GET, "applications/shop/sync".to_owned(), Value::Null, 405),
        (Method::POST, format!("deployments/{id}/approve"), json!({"by": "alice"}), 400),
        (Method::POST, format!("deployments/{id}/retry"), Value::Null, 409),
        (Method::POST, format!("deployments/{id}/cancel"), json!("x".repeat(70_000)), 413),
    ] {
        let (status, answer) = world.call(method, &path, body);
        assert_eq!(status, expected, "{path}: {answer}");
        assert!(answer["error"].is_string(), "{path}: {answer}");
    }
}

#[test]
fn faults_cannot_be_injected_unless_allowed() {
    let mut world = World::new();
    let arguments = ["run", "--config-file", "piped.yaml", "--listen", "127.0.0.1:0"];
    world.start_command(&mut world.command(&arguments));
    assert_eq!(world.post("faults/panic/Planner", Value::Null).0, 404);
}

#[test]
fn healthz_fails_while_an_actor_keeps_dying() {
    let mut world = World::new();
    world.start();
    wait_until("/healthz to fail", || {
        world.post("faults/panic/Planner", Value::Null);
        let (status, problems) = world.probe("/healthz");
        status == 503 && problems.contains("Planner keeps dying")
    });
    wait_until("/healthz to recover", || world.probe("/healthz").0 == 200);
}

#[test]
fn logs_follow_a_deployment_across_a_kill() {
    let (mut world, waiting) = awaiting_approval();
    let id = text(&waiting["id"]);
    let timed_out = world.cli(&["deployment", "wait", id, "--timeout", "100ms"]).fails();
    assert_contains(&timed_out, "waiting for approval");
    let mut logs = world.command(&["deployment", "logs", "-f", id]);
    let mut logs = logs.stdout(File::create(world.path("followed")).unwrap()).spawn().unwrap();
    wait_until("the first line", || world.read("followed").contains("step one"));
    world.kill();
    world.start();
    assert_eq!(world.act("approve", &waiting)["stages"][1]["approvedBy"], json!(["admin"]));
    assert_status(&world.act("wait", &waiting), "SUCCESS");
    assert!(wait_for("logs to end", || logs.try_wait().unwrap().ok_or("it runs")).success());
    assert_eq!(world.read("followed"), world.stage_log(&waiting));
    let third = text(&waiting["stages"][2]["id"]);
    let only = world.cli(&["deployment", "logs", id, "--stage", third]).succeeds();
    assert!(only.contains("step two") && !only.contains("step one"), "{only}");
    assert_contains(&world.cli(&["deployment", "cancel", id]).fails(), "already ended");
}

#[test]
fn a_failed_deployment_fails_wait_and_can_be_retried() {
    let mut world = World::new();
    let run = r"printf '\033[2Jcleared\n'; test -e $E2E_WORLD/fixed";
    let commit = world.commit(&App::new("shop").stages([script(run)]));
    world.start();
    let failed = world.ended("shop", &commit);
    assert_contains(&world.cli(&["deployment", "wait", text(&failed["id"])]).fails(), "FAILURE");
    assert_contains(&world.stage_log(&failed), "\u{fffd}[2Jcleared");
    world.write("fixed", "");
    let retried = world.act("wait", &world.act("retry", &failed));
    assert_eq!(retried["trigger"], "RETRY");
    assert_eq!(world.json(&["deployment", "list"]), json!([retried, failed]));
    assert_eq!(world.json(&["deployment", "list", "--limit", "1"]), json!([retried]));
}

#[test]
fn each_reading_command_has_a_table_and_json() {
    let (world, waiting) = awaiting_approval();
    let id = text(&waiting["id"]);
    for (command, in_table, pointer, value) in [
        (&["status"][..], "READY", "/repositories/0/id", "site"),
        (&["app", "list"], "DEPLOYING", "/0/syncStatus", "DEPLOYING"),
        (&["app", "get", "shop"], "shop/app.pipecd.yaml", "/activeDeployment", id),
        (&["app", "why", "shop"], "waiting for approval", "/name", "shop"),
        (&["deployment", "list", "--app", "shop"], id, "/0/status", "RUNNING"),
        (&["deployment", "get", id], "WAIT_APPROVAL", "/stages/2/status", "NOT_STARTED_YET"),
        (&["deployment", "logs", id], "step one", "/0/stage", text(&waiting["stages"][0]["id"])),
        (&["replay", "events"], "StageStarted", "/0/kind", "DaemonStarted"),
        (&["replay", "state"], "waiting for approval", "/applications/0/name", "shop"),
    ] {
        assert_contains(&world.cli(command).succeeds(), in_table);
        assert_eq!(world.json(command).pointer(pointer), Some(&json!(value)), "{command:?}");
    }
}

#[test]
fn the_command_line_says_how_to_reach_a_daemon() {
    let mut world = World::new();
    assert_eq!(world.cli(&["app", "nonsense"]).code, Some(2));
    assert_contains(&world.cli(&["app", "list"]).fails(), "no daemon is running");
    world.start();
    let remote = || {
        let mut command = world.command(&["status", "--address", &world.address()]);
        command.env("PENSTOCK_DATA_DIR", world.path("elsewhere"));
        command
    };
    assert_contains(&Ran::of(&mut remote()).fails(), "PENSTOCK_TOKEN");
    assert_contains(&Ran::of(remote().env("PENSTOCK_TOKEN", "wrong")).fails(), "bearer token");
    Ran::of(remote().env("PENSTOCK_TOKEN", world.token())).succeeds();
    world.kill();
    assert_contains(&world.cli(&["app", "list"]).fails(), "no daemon is running");
}

#[test]
fn replay_of_a_killed_daemon_gives_what_it_had_and_changes_nothing() {
    let (mut world, _) = awaiting_approval();
    let commands =
        [&["replay", "events"][..], &["replay", "state"], &["replay", "state", "--at", "3"]];
    let live = commands.map(|command| world.json(command));
    world.kill();
    world.until_no_process_is_left();
    let files = || {
        let listing = "find data -printf '%p %s %T@\\n' -type f -exec cksum {} ';'";
        Ran::of(world.program("sh").args(["-c", listing])).succeeds()
    };
    let before = files();
    assert_eq!(commands.map(|command| world.json(command)), live);
    assert_eq!(files(), before);
}
