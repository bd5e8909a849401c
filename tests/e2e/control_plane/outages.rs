//! The control plane goes away, the daemon dies, or a report is refused.

use super::*;

const NOT_FOUND: u8 = 5;
const INTERNAL: u8 = 13;
const UNAVAILABLE: u8 = 14;

#[test]
fn deployments_go_on_while_it_is_down_and_it_is_right_afterwards() {
    let Some((mut world, plane)) = linked() else { return };
    let shop = |page: &str, run: &str| {
        App::new("shop").file("index.html", page).stages([stage("HOST_SYNC"), script(run)])
    };
    let first = world.commit(&shop("one", "true"));
    let id = plane.register("one", "shop", json!({}));
    world.configure(json!({"retention": {"stageLogs": {"maxAge": "1ms"}}}));
    start(&mut world);
    plane.deployment(&id, &first, "SUCCESS");
    until_reported(&world);

    plane.post("faults", json!({"Down": true}));
    world.until("status", |it| it["controlPlane"]["trouble"] == "UNREACHABLE");
    let heard = list(&plane.state()["calls"]).len();
    let bad = world.commit(&shop("two", "echo alas; exit 1"));
    assert_status(&world.ended("shop", &bad), "FAILURE");
    world.kill();
    start(&mut world);
    let good = world.commit(&shop("three", "seq 1000 | xargs printf '%05000d\\n'"));
    assert_status(&world.ended("shop", &good), "SUCCESS");
    world.until_sync_status("shop", "SYNCED");

    plane.post("faults", json!({}));
    let (failed, succeeded) =
        (plane.deployment(&id, &bad, "FAILURE"), plane.deployment(&id, &good, "SUCCESS"));
    assert_eq!(
        stages(&failed),
        ["HOST_SYNC SUCCESS", "SCRIPT_RUN FAILURE", "HOST_ROLLBACK SUCCESS"]
    );
    assert_contains(text(&plane.log(&failed, "stage-2")["text"]), "alas\n");
    let log = plane.log(&succeeded, "stage-2");
    let numbers = text(&log["text"]).lines().filter_map(|line| line.parse::<u32>().ok());
    assert!(numbers.eq(1..=1000), "more than gRPC takes at once arrives whole");
    assert_eq!(until_reported(&world)["error"], Value::Null);
    let application = plane.until("applications", |it| it["syncState"]["status"] == "SYNCED");
    assert_eq!(application["mostRecentlySuccessfulDeployment"]["trigger"]["commit"]["hash"], good);
    assert_eq!(application["deploying"], false);

    let state = plane.state();
    let later = || list(&state["calls"])[heard..].iter().map(|call| text(&call["method"]));
    let steps = ["CreateDeployment", "ReportDeploymentPlanned", "ReportDeploymentCompleted"];
    assert_eq!(Vec::from_iter(later().filter(|method| steps.contains(method))), steps.repeat(2));
    assert!(later().filter(|method| *method == "ReportApplicationLiveState").count() <= 1);
    plane.assert_refused_nothing();
}

#[test]
fn a_kill_between_a_command_and_its_acknowledgement_gives_one_deployment() {
    let Some((mut world, plane)) = linked() else { return };
    let shop = App::new("shop").spec(json!({"trigger": {"onCommit": {"disabled": true}}}));
    let commit = world.commit(&shop.stages([step("deploy")]));
    let id = plane.register("one", "shop", json!({}));
    plane.post("faults", json!({"Fail": {"ReportCommandHandled": UNAVAILABLE}}));
    let command = plane.sync("one", &id);
    start(&mut world);
    let deployment = world.ended("shop", &commit);
    wait_until("an acknowledgement to fail", || {
        plane.state()["failed"]["ReportCommandHandled"].is_u64()
    });
    world.kill();

    start(&mut world);
    plane.until_idle();
    assert_eq!(plane.state()["commands"][0]["status"], "COMMAND_NOT_HANDLED_YET");
    plane.post("faults", json!({}));
    assert_eq!(plane.answered(&command)["metadata"]["TriggeredDeploymentID"], deployment["id"]);
    plane.deployment(&id, &commit, "SUCCESS");
    assert_eq!(
        (world.deployments("shop").len(), list(&plane.state()["deployments"]).len()),
        (1, 1)
    );
    assert_eq!(world.ledger("shop"), ["start deploy", "end deploy"]);
}

#[test]
fn a_report_that_is_refused_for_good_is_recorded_and_blocks_nothing() {
    let Some((mut world, plane)) = linked() else { return };
    let (invalid, denied, internal) = (3, 7, 13);
    let shop = |page: &str| App::new("shop").file("index.html", page);
    let first = world.commit(&shop("one"));
    let id = plane.register("one", "shop", json!({}));
    let refusals = json!({"ReportDeploymentStatusChanged": invalid, "ReportStageLogsFromLastCheckpoint": internal});
    plane.post("faults", json!({"Fail": refusals}));
    start(&mut world);
    assert_eq!(stages(&plane.deployment(&id, &first, "SUCCESS")), ["HOST_SYNC SUCCESS"]);
    let dropped = world.events_of_kind("ReportDropped");
    assert_contains(&dropped[0].to_string(), "ReportDeploymentStatusChanged of deployment");
    assert_contains(&dropped[1].to_string(), "Internal: the test says no");
    assert_eq!(plane.state()["failed"]["ReportDeploymentStatusChanged"], 2);
    assert_contains(&world.cli(&["status"]).succeeds(), "was dropped");

    // A gateway that denies everything says nothing about one report.
    plane.post(
        "faults",
        json!({"Fail": {"CreateDeployment": denied, "ListUnhandledCommands": denied}}),
    );
    let second = world.commit(&shop("two"));
    wait_until("several tries", || plane.state()["failed"]["CreateDeployment"].as_u64() > Some(2));
    assert_contains(&world.probe("/readyz").1, "warning: the control plane answers with errors");
    plane.post("faults", json!({}));
    plane.deployment(&id, &second, "SUCCESS");
    assert_eq!(world.events_of_kind("ReportDropped").len(), dropped.len());
}

#[test]
fn a_database_that_takes_no_writes_or_a_file_store_that_is_down_costs_no_report() {
    let Some((mut world, plane)) = linked() else { return };
    world.configure(json!({"commandSyncInterval": "20ms"}));
    let commit = world.commit(&App::new("shop").stages([script("echo hello")]));
    let id = plane.register("one", "shop", json!({}));
    let outlast = |method: &str| {
        wait_until("many tries", || plane.state()["failed"][method].as_u64() > Some(9));
    };
    let read_only = json!({"CreateDeployment": INTERNAL, "ReportPipedMeta": INTERNAL});
    plane.post("faults", json!({"Fail": read_only}));
    start(&mut world);
    outlast("CreateDeployment");
    let logs = "ReportStageLogsFromLastCheckpoint";
    plane.post("faults", json!({"Fail": {logs: INTERNAL, "GetApplicationSharedObject": INTERNAL}}));
    outlast(logs);
    assert_contains(&world.probe("/readyz").1, "the control plane answers with errors");

    plane.post("faults", json!({}));
    let log = plane.log(&plane.deployment(&id, &commit, "SUCCESS"), "stage-1");
    assert_contains(text(&log["text"]), "hello");
    assert_eq!(world.events_of_kind("ReportDropped").len(), 0);
}

#[test]
fn one_application_or_one_list_that_fails_holds_up_no_other_and_removes_nothing() {
    let Some((mut world, plane)) = linked() else { return };
    App::new("blog").write(&world.git);
    let commit = world.commit(&App::new("shop"));
    let made =
        json!({"hash": commit, "message": "m", "author": "a", "branch": "main", "createdAt": 1});
    let last =
        json!({"deploymentId": "old", "trigger": {"commit": made, "timestamp": 1}, "startedAt": 1});
    let blog = plane.register("one", "blog", json!({"mostRecentlyTriggeredDeployment": last}));
    let shop = plane.register("one", "shop", json!({}));
    plane.post("faults", json!({"Fail": {"GetDeployment": INTERNAL}}));
    let waiting = plane.sync("one", &blog);
    start(&mut world);
    plane.deployment(&shop, &commit, "SUCCESS");
    world.until("status", |it| it["controlPlane"]["error"].to_string().contains("GetDeployment"));

    plane
        .post("faults", json!({"Fail": {"ListApplications": INTERNAL, "GetDeployment": INTERNAL}}));
    assert_eq!(plane.answered(&plane.sync("one", &shop))["status"], "COMMAND_SUCCEEDED");
    assert_eq!(world.events_of_kind("ApplicationUnassigned").len(), 0);
    plane.post("faults", json!({}));
    assert_eq!(plane.answered(&waiting)["status"], "COMMAND_SUCCEEDED");
    world.until("status", |it| it["controlPlane"]["error"].is_null());
}

#[test]
fn a_member_whose_chain_the_control_plane_has_lost_does_not_wait_for_ever() {
    let Some((mut world, plane)) = linked() else { return };
    let by_chain =
        json!({"trigger": {"onCommit": {"disabled": true}, "onChain": {"disabled": false}}});
    let commit = world.commit(&App::new("shop").spec(by_chain));
    let id = plane.register("one", "shop", json!({}));
    plane.post("faults", json!({"Fail": {"InChainDeploymentPlannable": NOT_FOUND}}));
    let body = json!({"applicationId": id, "deploymentChainId": "lost", "blockIndex": 1});
    plane.command("one", "CHAIN_SYNC_APPLICATION", "chainSyncApplication", body);
    start(&mut world);
    let ended = plane.deployment(&id, &commit, "CANCELLED");
    assert_contains(text(&ended["statusReason"]), "will not say when its turn is");
    world.until("status", |it| it["controlPlane"]["error"].is_null());
}

#[test]
fn a_chain_that_is_reported_late_does_not_promote_a_change_that_failed_meanwhile() {
    let Some((mut world, plane)) = linked() else { return };
    let by_chain =
        json!({"trigger": {"onCommit": {"disabled": true}, "onChain": {"disabled": false}}});
    App::new("live").spec(by_chain).file("index.html", "live").write(&world.git);
    let first = world.commit(&App::new("staging").stages([script("true")]));
    let [leader, member] = ["staging", "live"].map(|name| plane.register("one", name, json!({})));
    start(&mut world);
    plane.deployment(&leader, &first, "SUCCESS");

    plane.post("faults", json!({"Down": true}));
    let twice = json!([{"name": "live"}, {"name": "live", "labels": {"region": "west"}}]);
    let staging = App::new("staging").spec(json!({"postSync": {"chain": {"applications": twice}}}));
    let good = world.commit(&staging.clone().stages([script("true")]));
    assert_status(&world.ended("staging", &good), "SUCCESS");
    let bad = world.commit(&staging.stages([script("exit 1")]));
    assert_status(&world.ended("staging", &bad), "FAILURE");
    plane.post("faults", json!({}));
    plane.deployment(&member, &bad, "CANCELLED");
    assert_eq!(plane.deployment(&leader, &good, "SUCCESS")["deploymentChainId"], "");
    assert_eq!((world.deployments("live").len(), world.live("live", "index.html")), (1, None));
    let dropped = world.events_of_kind("ReportDropped");
    assert_contains(&dropped[1].to_string(), "a newer change");
    assert_contains(&dropped[0].to_string(), "the same as an earlier one");
}

#[test]
fn a_warning_about_a_state_goes_with_its_application() {
    let Some((mut world, plane)) = linked() else { return };
    world.commit(&App::new("shop").file("index.html", "one"));
    plane.register("one", "shop", json!({}));
    plane.post("faults", json!({"Fail": {"ReportApplicationLiveState": INTERNAL}}));
    start(&mut world);
    world.until("status", |it| it["controlPlane"]["error"].to_string().contains("LiveState"));
    plane.register("one", "shop", json!({"disabled": true}));
    world.until("status", |it| it["controlPlane"]["error"].is_null());
}

#[test]
fn a_preview_before_the_first_list_is_an_error_and_not_a_clean_result() {
    let Some((mut world, plane)) = linked() else { return };
    world.commit(&App::new("shop"));
    plane.post("faults", json!({"Down": true}));
    start(&mut world);
    assert_contains(&world.cli(&["plan-preview", "--branch", "main"]).fails(), "yet to list");
}

#[test]
fn a_stage_on_hold_and_a_paused_deployment_say_there_what_they_wait_for() {
    let Some((mut world, plane)) = linked() else { return };
    let once = "echo begun; [ $SR_STAGE_ATTEMPT -gt 1 ] || exec sleep 600";
    let careful = with(script(once), json!({"onInterrupt": "hold"}));
    let first = world.commit(&App::new("shop").stages([careful, step("last")]));
    let id = plane.register("one", "shop", json!({}));
    world.hold("last");
    start(&mut world);
    let running = plane.deployment(&id, &first, "RUNNING");
    wait_until("its output", || plane.log(&running, "stage-1").to_string().contains("begun"));
    world.kill();
    start(&mut world);
    let until_reason = |words: &str| {
        plane.until("deployments", |it| text(&it["statusReason"]).contains(words))["status"].take()
    };
    assert_eq!(until_reason("on hold"), "DEPLOYMENT_RUNNING");
    world.cli(&["deployment", "retry", text(&running["id"])]).succeeds();
    until_reason("is running");
    world.release("last");
    plane.deployment(&id, &first, "SUCCESS");

    world.cli(&["app", "pause", "shop", "--reason", "stocktaking"]).succeeds();
    world.commit(&App::new("shop").file("index.html", "two"));
    assert_eq!(until_reason("stocktaking"), "DEPLOYMENT_PENDING");
    plane.assert_refused_nothing();
}
