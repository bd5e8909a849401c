//! What Git can hold, and the ways to reach it.

use std::fs;

use penstock_rigs::{Git, HttpServer, SshServer};

use crate::harness::*;

fn fetch_from(world: &mut World, remote: &str, git: Value) {
    let repository = json!({"repoId": "site", "remote": remote, "branch": "main"});
    world.configure(json!({"repositories": [repository], "git": git}));
}

fn deploys(world: &World, page: &str) -> String {
    let commit = world.commit(&App::new("shop").file("page", page));
    assert_status(&world.ended("shop", &commit), "SUCCESS");
    assert_eq!(world.live("shop", "page").unwrap(), page);
    commit
}

fn until_repository_error(world: &World, part: &str) {
    world.until("status", |status| status["repositories"][0]["error"].to_string().contains(part));
}

#[test]
fn it_deploys_over_http_with_the_right_password_only() {
    let mut world = World::new();
    let server = HttpServer::start(world.root(), Some(("deploy", "open sesame")));
    fetch_from(&mut world, &server.url("repo"), json!({"username": "deploy", "token": "mistaken"}));
    world.start();
    until_repository_error(&world, "authentication failed");
    assert!(server.logins_seen().contains(&"deploy:mistaken".to_owned()));
    world.stop();
    world.configure(json!({"git": {"token": "open sesame"}})).start();
    deploys(&world, "over http");
}

#[test]
fn it_deploys_over_ssh_from_a_known_host_only() {
    let Some(server) = SshServer::start() else { return };
    let mut world = World::new();
    let remote = server.url(world.git.path());
    let git = json!({"sshKeyFile": server.client_key().path(), "knownHostsFile": "known_hosts"});
    world.write("known_hosts", "");
    fetch_from(&mut world, &remote, git);
    world.start();
    until_repository_error(&world, "SHA256:");
    world.write("known_hosts", server.known_host());
    deploys(&world, "over ssh");
}

#[test]
fn an_unreachable_repository_is_shown_and_retried_and_removes_nothing() {
    let mut world = World::new();
    let remote = format!("file://{}", world.git.url());
    fetch_from(&mut world, &remote, json!({}));
    world.start();
    let commit = deploys(&world, "one");
    world.kill();
    fs::rename(world.path("repo"), world.path("away")).unwrap();
    world.start();

    world.until_application("shop", |shop| shop["repositoryError"].is_string());
    assert_eq!(world.until_sync_status("shop", "SYNCED")["deployedCommit"], commit);
    assert_contains(&world.cli(&["app", "list"]).stderr, "warning: repository site");
    assert_contains(&world.probe("/readyz").1, "repository site cannot be read");
    world.act("wait", &world.json(&["app", "sync", "shop"]));
    fs::rename(world.path("away"), world.path("repo")).unwrap();
    deploys(&world, "two");
    world.until_application("shop", |shop| shop["repositoryError"].is_null());
}

#[test]
fn links_and_shared_bases_work_and_a_linked_file_triggers() {
    let mut world = World::new();
    let stages = [script("cat ../base/theme > $E2E_WORLD/seen"), stage("HOST_SYNC")];
    App::new("shop").stages(stages).write(&world.git).link("shop/theme", "../base/theme");
    world.start();
    for theme in ["light", "dark"] {
        let commit = world.git.write("base/theme", theme).commit(theme);
        assert_status(&world.ended("shop", &commit), "SUCCESS");
        assert_eq!([world.read("seen"), world.live("shop", "theme").unwrap()], [theme; 2]);
    }
}

#[test]
fn a_link_or_path_that_leaves_the_repository_is_refused_for_that_application() {
    let mut world = World::new();
    world.write("private", "not for deployment");
    let outside = world.path("private").display().to_string();
    App::new("absolute").write(&world.git).link("absolute/leak", &outside);
    App::new("climbing").write(&world.git).link("climbing/leak", "../../private");
    let paths = json!({"trigger": {"onCommit": {"paths": ["../private"]}}});
    App::new("path").spec(paths).write(&world.git);
    world.start();
    let commit = deploys(&world, "fine");
    for name in ["absolute", "climbing"] {
        let ended = world.ended(name, &commit);
        assert_status(&ended, "FAILURE");
        assert_contains(text(&ended["reason"]), &format!("{name}/leak"));
        assert_eq!(world.live(name, "leak"), None);
    }
    assert_contains(
        text(&world.until_sync_status("path", "INVALID_CONFIG")["reason"]),
        "../private",
    );
}

#[test]
fn a_submodule_is_deployed_and_so_is_its_bump() {
    let mut world = World::new();
    let library = Git::init(world.path("library"));
    App::new("shop").write(&world.git);
    world.start();
    for version in ["1", "2"] {
        let pinned = library.write("version", version).commit(version);
        let commit = world.git.submodule("shop/library", &library.url(), &pinned).commit("Bump");
        assert_status(&world.ended("shop", &commit), "SUCCESS");
        assert_eq!(world.live("shop", "library/version").unwrap(), version);
    }
}

#[test]
fn a_commit_that_a_force_push_removed_can_still_be_rolled_back_to() {
    let mut world = World::new();
    let base = world.git.write("README", "").commit("Begin");
    world.start();
    let gone = deploys(&world, "old");
    world.stop();
    world.git.run(&["reset", "--hard", &base]);
    let bad = App::new("shop").file("page", "new").stages([stage("HOST_SYNC"), script("false")]);
    let rewritten = world.commit(&bad);
    world.git.run(&["reflog", "expire", "--expire=now", "--all"]);
    world.git.run(&["gc", "--prune=now", "--quiet"]);
    fs::remove_dir_all(world.path("www/shop/releases").join(&gone)).unwrap();
    world.start();
    assert_eq!(world.ended("shop", &rewritten)["rollback"], "SUCCESS");
    assert_eq!(world.live("shop", "page").unwrap(), "old");
}

#[test]
fn a_checkout_that_fails_ends_its_deployment_with_the_cause() {
    let mut world = World::new();
    world.start();
    let trees = world.data_dir.join("git/site/checkouts");
    let _ = fs::remove_dir_all(&trees);
    fs::write(&trees, "in the way").unwrap();
    App::new("script").stages([step("work")]).write(&world.git);
    let commit = world.commit(&App::new("host"));
    let failures = ["script", "host"].map(|name| world.ended(name, &commit));
    for ended in &failures {
        assert_status(ended, "FAILURE");
        assert_contains(text(&ended["reason"]), "cannot prepare the source");
        assert_contains(text(&ended["reason"]), "checkouts: File exists");
    }
    fs::remove_file(&trees).unwrap();
    for ended in &failures {
        world.act("wait", &world.act("retry", ended));
    }
}

#[test]
fn a_deleted_mirror_is_fetched_again() {
    let mut world = World::new();
    world.start();
    deploys(&world, "one");
    world.stop();
    fs::remove_dir_all(world.data_dir.join("git")).unwrap();
    world.start();
    world.until_sync_status("shop", "SYNCED");
    assert_eq!(world.deployments("shop").len(), 1);
    deploys(&world, "two");
}
