//! Looking without touching: `plan-preview` and `run --observe`.

use crate::harness::*;

fn site(name: &str, page: &str) -> App {
    App::new(name).plugin("host", json!({})).file("index.html", page)
}

/// `shop` and `blog` deployed and checked, with Git on a new branch, `proposal`.
fn on_a_branch() -> World {
    let mut world = World::new();
    world.commit(&site("blog", "posts\n"));
    world.commit(&site("shop", "old price\n"));
    world.start();
    for name in ["blog", "shop"] {
        world.until_application(name, |it| {
            it["syncStatus"] == "SYNCED" && it["health"] == "HEALTHY"
        });
    }
    world.git.run(&["checkout", "-q", "-b", "proposal"]);
    world
}

#[test]
fn a_preview_shows_what_a_branch_would_deploy_and_changes_nothing() {
    let world = on_a_branch();
    let ran = world.path("ran");
    let pipeline = [script(&format!("touch {}", ran.display())), stage("HOST_SYNC")];
    world.commit(&site("shop", "new price\n").stages(pipeline));
    let commit = world.commit(&site("wiki", "hello\n"));
    let events = world.events();

    let preview = world.json(&["plan-preview", "--branch", "proposal"]);
    assert_eq!(preview["commit"], commit);
    let [shop, wiki] = list(&preview["applications"]) else { panic!("{preview:#}") };
    assert_eq!((&shop["strategy"], &wiki["strategy"]), (&json!("PIPELINE"), &json!("QUICK_SYNC")));
    assert_eq!(shop["stages"], json!(["SCRIPT_RUN", "HOST_SYNC"]));
    assert_contains(text(&shop["changes"][0]["diff"]), "-old price\n+new price");
    assert_contains(text(&wiki["changes"][0]["diff"]), "+hello");
    assert_eq!(world.json(&["plan-preview", "--commit", &commit]), preview);
    let words = world.cli(&["plan-preview", "--branch", "proposal"]).succeeds();
    assert_contains(&words, "host on local: change index.html");

    assert_eq!(world.events(), events);
    assert_eq!(world.live("shop", "index.html").unwrap(), "old price\n");
    assert!(!ran.exists() && !world.path("www/wiki").exists());
}

#[test]
fn a_preview_is_of_the_merge_and_names_a_conflict() {
    let world = on_a_branch();
    world.commit(&site("shop", "new price\n"));
    world.git.run(&["checkout", "-q", "main"]);
    world.ended("blog", &world.commit(&site("blog", "more posts\n")));
    let preview = world.json(&["plan-preview", "--branch", "proposal"]);
    let names: Vec<_> = list(&preview["applications"]).iter().map(|it| &it["name"]).collect();
    assert_eq!(names, ["shop"]);

    world.commit(&site("shop", "another price\n"));
    let refusal = world.cli(&["plan-preview", "--branch", "proposal"]).fails();
    assert_contains(&refusal, "conflict in shop/index.html");
    assert_contains(&world.cli(&["plan-preview", "--branch", "nope"]).fails(), "no such branch");
}

#[test]
fn a_preview_names_what_the_branch_breaks_or_removes_and_fails() {
    let world = on_a_branch();
    site("shop", "").directory("copy").write(&world.git);
    world.git.remove("blog").write("wiki/app.pipecd.yaml", "spec: [").commit("Make a mess");
    let ran = world.cli(&["plan-preview", "--branch", "proposal"]);
    assert_contains(&ran.stdout, "no longer managed; what it deployed stays");
    assert_contains(&ran.stdout, "its name belongs to shop/app.pipecd.yaml");
    assert_contains(&ran.stdout, "wiki/app.pipecd.yaml:1");
    assert_contains(&ran.fails(), "cannot preview shop");
}

#[test]
fn a_branchs_text_cannot_break_out_of_the_markdown() {
    let world = on_a_branch();
    world.commit(&site("shop", "```\n@everyone\n"));
    let comment = world.cli(&["plan-preview", "--branch", "proposal", "-o", "markdown"]).succeeds();
    assert_contains(&comment, "````diff\n");
    assert_contains(&comment, "+```\n+@everyone\n````\n");
}

#[test]
fn an_observer_reports_on_anothers_work_and_then_takes_over() {
    let mut world = World::new();
    let first = world.commit(&site("shop", "one"));
    world.start();
    world.ended("shop", &first);
    world.stop();

    world.data_dir = world.path("empty-disk");
    world.start_with(&["--observe"]);
    let shop = world.until_sync_status("shop", "SYNCED");
    assert_eq!(shop["deployedCommit"], Value::Null);

    let second = world.commit(&site("shop", "two"));
    assert_contains(text(&world.ended("shop", &second)["reason"]), "only observes");
    world.until_sync_status("shop", "OUT_OF_SYNC");
    let why = world.cli(&["app", "why", "shop"]).succeeds();
    assert_contains(&why, &format!("it would deploy {second:.8} with HOST_SYNC"));
    let sync = world.json(&["app", "sync", "shop"]);
    assert_contains(
        &world.cli(&["deployment", "wait", text(&sync["id"])]).fails(),
        "only observes",
    );
    assert_eq!(world.live("shop", "index.html").unwrap(), "one");

    world.stop();
    world.start();
    world.until_application("shop", |shop| shop["deployedCommit"] == second);
    assert_eq!(world.live("shop", "index.html").unwrap(), "two");
}

#[test]
fn observing_is_refused_while_a_deployment_is_half_done() {
    let mut world = World::new();
    let commit = world.commit(&App::new("shop").stages([stage("WAIT_APPROVAL")]));
    world.start();
    world.until_stage("shop", &commit, 0);
    world.stop();
    assert_contains(&Ran::of(world.run_command().arg("--observe")).fails(), "half done");
}
