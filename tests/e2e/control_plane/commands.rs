//! What people ask of the control plane.

use super::*;

#[test]
fn a_sync_an_approval_and_a_cancel_are_given_there() {
    let Some((mut world, plane)) = linked() else { return };
    let gate = json!({"name": "WAIT_APPROVAL", "with": {"approvers": ["ada"]}});
    let shop = App::new("shop").spec(json!({"trigger": {"onCommit": {"disabled": true}}}));
    let commit = world.commit(&shop.stages([gate, step("deploy")]));
    start(&mut world);
    let id = plane.register("one", "shop", json!({}));
    let approved = || {
        let deployment =
            plane.answered(&plane.sync("one", &id))["metadata"]["TriggeredDeploymentID"].clone();
        let is_at = |stage: usize| {
            plane.until("deployments", |it| {
                it["id"] == deployment && it["stages"][stage]["status"] == "STAGE_RUNNING"
            })
        };
        let gate = is_at(0)["stages"][0].clone();
        assert_eq!(gate["availableOperation"], "MANUAL_OPERATION_APPROVE");
        assert_eq!(gate["authorizedOperators"], json!(["ada"]));
        let body = json!({"deploymentId": deployment, "stageId": gate["id"]});
        let skip = plane.answered(&plane.command("one", "SKIP_STAGE", "skipStage", body.clone()));
        assert_contains(text(&skip["metadata"]["Reason"]), "can be skipped now");
        let approval = plane.command("one", "APPROVE_STAGE", "approveStage", body);
        assert_eq!(plane.answered(&approval)["status"], "COMMAND_SUCCEEDED");
        is_at(1)
    };

    world.hold("deploy");
    let running = approved();
    wait_until("output while it runs", || {
        plane.log(&running, "stage-2").to_string().contains("step deploy")
    });
    world.release("deploy");
    let done = plane.deployment(&id, &commit, "SUCCESS");
    assert_eq!(stages(&done), ["WAIT_APPROVAL SUCCESS", "SCRIPT_RUN SUCCESS"]);
    assert_eq!(
        (&done["trigger"]["commander"], &done["stages"][1]["requires"]),
        (&json!("ada"), &json!(["stage-1"]))
    );
    assert_contains(&done["stages"][0]["metadata"].to_string(), "ada");
    let log = plane.log(&done, "stage-2");
    assert_eq!(log["completed"], true);

    world.hold("deploy");
    let body = json!({"deploymentId": approved()["id"]});
    let cancel = plane.command("one", "CANCEL_DEPLOYMENT", "cancelDeployment", body);
    assert_eq!(plane.answered(&cancel)["status"], "COMMAND_SUCCEEDED");
    let cancelled = plane.deployment(&id, &commit, "CANCELLED");
    assert_contains(text(&cancelled["statusReason"]), "cancelled by ada; it was rolled back");
    assert_eq!(stages(&cancelled)[1..], ["SCRIPT_RUN CANCELLED", "SCRIPT_RUN_ROLLBACK SUCCESS"]);
    assert_eq!(cancelled["stages"][2]["requires"], json!(["stage-2"]));
    let application = plane.until("applications", |it| it["deploying"] == false);
    assert_eq!(application["mostRecentlySuccessfulDeployment"]["deploymentId"], done["id"]);

    assert_eq!(plane.answered(&plane.sync("one", "nobody"))["status"], "COMMAND_FAILED");
    plane.assert_refused_nothing();
}

fn watching(name: &str) -> App {
    let config = json!({"replacements": [{"file": "values.yaml", "yamlField": "$.image"}]});
    let rule =
        json!({"matcher": {"name": name}, "handler": {"type": "GIT_UPDATE", "config": config}});
    App::new(name).spec(json!({"eventWatcher": [rule]})).file("values.yaml", "image: v1\n")
}

#[test]
fn only_the_engine_with_a_rule_for_an_unusable_event_says_so_whatever_its_file_is_called() {
    let Some((mut world, plane)) = linked() else { return };
    watching("blog").write(&world.git);
    world.commit(&watching("shop"));
    world.git.run(&["mv", "shop/app.pipecd.yaml", "shop/delivery.yaml"]);
    world.git.commit("Rename");
    plane.register("one", "shop", json!({"gitPath": {"configFilename": "delivery.yaml"}}));
    let post = |round: &str, data: &str| {
        for name in ["blog", "shop"] {
            plane.post(
                "event",
                json!({"id": format!("{round} {name}"), "name": name, "data": data}),
            );
        }
    };
    post("old", "v2");
    until_the_next_second();
    post("huge", &"v".repeat(20_000));
    start(&mut world);
    plane.until("events", |it| it["id"] == "old shop" && it["status"] == "EVENT_OUTDATED");
    plane.until("events", |it| it["id"] == "huge shop" && it["status"] == "EVENT_FAILURE");
    post("good", "v3");
    plane.until("events", |it| it["id"] == "good shop" && it["status"] == "EVENT_SUCCESS");
    assert_eq!(world.git.run(&["show", "main:shop/values.yaml"]), "image: v3");
    for theirs in list(&plane.state()["events"]).iter().filter(|it| it["name"] == "blog") {
        assert_eq!(theirs["status"], "EVENT_NOT_HANDLED", "{}", theirs["id"]);
    }
}

#[test]
fn a_preview_an_event_and_a_restart_are_given_there() {
    let Some((mut world, plane)) = linked() else { return };
    watching("blog").write(&world.git);
    let commit = world.commit(&watching("shop"));
    world.git.run(&["checkout", "-q", "-b", "proposal"]);
    watching("blog").file("index.html", "new").write(&world.git);
    let proposed = world.commit(&watching("shop").file("index.html", "new"));
    let id = plane.register("one", "shop", json!({}));
    start(&mut world);
    plane.deployment(&id, &commit, "SUCCESS");

    let body = json!({"repositoryId": "site", "headBranch": "proposal", "headCommit": proposed, "baseBranch": "main"});
    let preview = plane.command("one", "BUILD_PLAN_PREVIEW", "buildPlanPreview", body);
    assert_eq!(plane.answered(&preview)["status"], "COMMAND_SUCCEEDED");
    let results = plane.state()["previews"][0]["results"].clone();
    assert_eq!((list(&results).len(), &results[0]["applicationId"]), (1, &json!(id)), "{results}");
    let details = text(&results[0]["pluginPlanResults"][0]["planDetails"]);
    assert_contains(&penstock_config::decode_base64(details).unwrap(), "index.html");

    plane.post("event", json!({"id": "theirs", "name": "blog", "data": "v2"}));
    plane.post(
        "event",
        json!({"id": "ours", "name": "shop", "data": "v2", "triggerCommitHash": "c0ffee"}),
    );
    plane.until("events", |it| it["id"] == "ours" && it["status"] == "EVENT_SUCCESS");
    let traced = plane.deployment(&id, &world.git.run(&["rev-parse", "main"]), "SUCCESS");
    assert_eq!(traced["deploymentTraceCommitHash"], "c0ffee");
    assert_eq!(world.live("shop", "values.yaml").unwrap(), "image: v2\n");
    assert_eq!(world.git.run(&["show", "main:blog/values.yaml"]), "image: v1");
    assert_eq!(plane.state()["events"][0]["status"], "EVENT_NOT_HANDLED");

    let restart = plane.command("one", "RESTART_PIPED", "restartPiped", json!({"pipedId": "one"}));
    assert_eq!(plane.answered(&restart)["status"], "COMMAND_SUCCEEDED");
    wait_until("a second start", || world.log().matches("serving on").count() == 2);
    plane.until_idle();
    assert_eq!(world.events_of_kind("DaemonStarted").len(), 2);
    assert_eq!(world.events_of_kind("EventRegistered").len(), 2);
    plane.assert_refused_nothing();
}

#[test]
fn a_skip_and_the_answer_to_a_question_are_given_there_and_a_late_answer_fits_no_new_question() {
    let Some((mut world, plane)) = linked() else { return };
    world.add_test_plugin("test", json!({}));
    world.write("test/question", "delete one?");
    let pipeline = [wait("1h"), stage("TEST_QUESTION"), step("last")];
    let commit = world.commit(&App::new("shop").plugin("test", json!({})).stages(pipeline));
    let id = plane.register("one", "shop", json!({}));
    world.hold("last");
    start(&mut world);
    let waiting = plane.until("deployments", |it| it["stages"][0]["status"] == "STAGE_RUNNING");
    assert_eq!(waiting["stages"][0]["availableOperation"], "MANUAL_OPERATION_SKIP");
    let about = |stage: &str| json!({"deploymentId": waiting["id"], "stageId": stage});
    let skip = plane.command("one", "SKIP_STAGE", "skipStage", about("stage-1"));
    assert_eq!(plane.answered(&skip)["status"], "COMMAND_SUCCEEDED");

    let until_asked = |question: &str| {
        plane.until("deployments", |it| {
            it["stages"][1]["availableOperation"] == "MANUAL_OPERATION_APPROVE"
                && it["stages"][1]["metadata"]["pipecd/stage-display-metadata"] == question
        })
    };
    let approve = || plane.command("one", "APPROVE_STAGE", "approveStage", about("stage-2"));
    until_asked("delete one?");
    plane.post("faults", json!({"Fail": {"ListUnhandledCommands": 14}}));
    let late = approve();
    world.kill();
    world.write("test/question", "delete all?");
    start(&mut world);
    until_asked("delete all?");
    plane.post("faults", json!({}));
    assert_contains(text(&plane.answered(&late)["metadata"]["Reason"]), "has asked again");

    // This one is given after the stage has asked, but under the question before.
    plane.post("faults", json!({"Fail": {"ReportDeploymentPlanned": 14}}));
    world.kill();
    world.write("test/question", "delete the backups too?");
    start(&mut world);
    wait_until("the question to be lost", || {
        plane.state()["failed"]["ReportDeploymentPlanned"].is_u64()
    });
    until_the_next_second();
    let orders = world.events_of_kind("OrderReceived").len();
    let blind = approve();
    wait_until("its receipt", || world.events_of_kind("OrderReceived").len() > orders);
    plane.post("faults", json!({}));
    assert_contains(text(&plane.answered(&blind)["metadata"]["Reason"]), "has asked again");

    until_asked("delete the backups too?");
    until_reported(&world);
    until_the_next_second();
    assert_eq!(plane.answered(&approve())["status"], "COMMAND_SUCCEEDED");
    let past = plane.until("deployments", |it| it["stages"][2]["status"] == "STAGE_RUNNING");
    assert_ne!(past["stages"][1]["availableOperation"], "MANUAL_OPERATION_APPROVE");
    world.release("last");
    let done = plane.deployment(&id, &commit, "SUCCESS");
    assert_eq!(stages(&done), ["WAIT SKIPPED", "TEST_QUESTION SUCCESS", "SCRIPT_RUN SUCCESS"]);
    assert_contains(text(&plane.log(&done, "stage-2")["text"]), "ada agreed");
    plane.assert_refused_nothing();
}

#[test]
fn what_a_plugin_notes_shows_there_with_its_secrets_masked() {
    let Some((mut world, plane)) = linked() else { return };
    world.add_test_plugin("test", json!({}));
    let ask = json!({"name": "TEST_ASK", "with": {"parts": ["hel", "lo"]}});
    world.commit(&App::new("shop").plugin("test", json!({})).stages([ask]));
    plane.register("one", "shop", json!({}));
    start(&mut world);
    let asking = plane.until("deployments", |it| {
        it["metadataV2"]["plugins"]["test"]["keyValues"]["said"] == "hello"
            && it["stages"][0]["metadata"]["said"] == "hello"
    });
    assert_eq!(asking["stages"][0]["metadata"]["dbPassword"], "******");
    assert!(!plane.state().to_string().contains("opensesame"));
}

#[test]
fn a_deployment_links_to_its_commit_and_its_rollback_is_drawn_after_the_stage_that_failed() {
    let Some((mut world, plane)) = linked() else { return };
    let fails = json!({"name": "SCRIPT_RUN", "with": {"run": "false", "onRollback": "true"}});
    let shop = App::new("shop").spec(json!({"planner": {"alwaysUsePipeline": true}}));
    let commit = world.commit(&shop.stages([stage("HOST_SYNC"), fails, wait("1h")]));
    let (root, name) = (world.git.path().parent().unwrap(), world.git.path().file_name().unwrap());
    let host = penstock_rigs::HttpServer::start(root, None);
    let remote = host.url(&name.to_string_lossy());
    world.configure(
        json!({"repositories": [{"repoId": "site", "remote": remote, "branch": "main"}]}),
    );
    let id = plane.register("one", "shop", json!({}));
    start(&mut world);
    let failed = plane.deployment(&id, &commit, "FAILURE");
    assert_eq!(failed["trigger"]["commit"]["url"], format!("{remote}/commit/{commit}"));
    let after: Vec<_> = list(&failed["stages"])[3..].iter().map(|it| &it["requires"]).collect();
    assert_eq!(after, [&json!(["stage-2"]); 2]);
}
