//! Submodules, working and otherwise.

use crate::*;
use penstock_rigs::{HttpServer, SilentServer};

#[test]
fn nested_submodules_are_found_by_relative_url_and_fetched_once() {
    for over_http in [false, true] {
        let world = World::new();
        let server = HttpServer::start(world.root.path(), Some(("ada", "secret")));
        let url = if over_http { server.url("site") } else { world.site.url() };
        let inner = Git::init(world.path("libs/inner")).write("file", "inner").commit("Inner");
        let outer = Git::init(world.path("libs/outer"));
        let outer = outer.submodule("inner", "../inner", &inner).commit("Outer");
        world
            .site
            .submodule("vendor", "../libs/outer", &outer)
            .link("app/link", "../vendor/inner/file");
        let commit = world.site.commit("First");

        let repository = world.open(&url, login("ada", "secret"));
        repository.fetch().unwrap();
        assert_eq!(repository.read(&commit, "app/link").unwrap(), Some(b"inner".into()));
        assert_eq!(repository.find_files(&commit, |_| true).unwrap(), [".gitmodules", "app/link"]);

        fs::remove_dir_all(world.path("libs")).unwrap();
        let reopened = world.open(&url, login("ada", "secret"));
        assert_eq!(text(&shared(&reopened, &commit, "app"), "app/link"), "inner");
    }
}

#[test]
fn a_bump_changes_the_submodule_and_the_links_to_what_changed_in_it() {
    let world = World::new();
    let library = Git::init(world.path("library"));
    let old = library.write("edited", "1").write("same", "1").commit("Old");
    let new = library.write("edited", "2").commit("New");
    world.site.link("a/link", "../vendor/edited").link("b/link", "../vendor/same");
    let from = world.site.submodule("vendor", "../library", &old).commit("First");
    let to = world.site.submodule("vendor", "../library", &new).commit("Bump");

    let repository = world.fetched();
    assert_eq!(repository.changed(&from, &to).unwrap(), ["a/link", "vendor"]);
    assert_eq!(text(&shared(&repository, &from, "b"), "vendor/edited"), "1");
    assert_eq!(text(&shared(&repository, &to, "b"), "vendor/edited"), "2");
}

#[test]
fn a_commit_on_no_branch_is_asked_for_by_its_hash() {
    let world = World::new();
    let server = HttpServer::start(world.root.path(), None);
    let library = Git::init(world.path("library"));
    library.commit("First");
    let pinned = library.write("file", "pinned").commit("Pinned");
    library.run(&["update-ref", "refs/pull/1/head", &pinned]);
    library.run(&["reset", "--hard", "HEAD~"]);
    library.run(&["config", "uploadpack.allowAnySHA1InWant", "true"]);
    world.site.submodule("lost", &server.url("library"), &"1".repeat(40));
    let commit = world.site.submodule("vendor", &server.url("library"), &pinned).commit("First");

    let repository = world.fetched();
    assert_eq!(text(&shared(&repository, &commit, "vendor"), "vendor/file"), "pinned");
    assert_fails(repository.checkout(&commit, "lost", Access::Shared), "it has no commit 1111");
}

#[test]
fn a_missing_submodule_fails_only_its_users_and_is_retried() {
    let world = World::new();
    let pinned = Git::init(world.path("elsewhere")).write("file", "1").commit("Library");
    world.site.link("links/link", "../holds/vendor/file").write("other/file", "");
    let commit = world.site.submodule("holds/vendor", "../library", &pinned).commit("First");
    let repository = world.fetched();

    for directory in ["holds", "links"] {
        repository.check(&commit, directory).unwrap();
        let checkout = repository.checkout(&commit, directory, Access::Shared);
        assert_fails(checkout, "cannot fetch submodule");
    }
    assert!(!has(&shared(&repository, &commit, "other"), "holds/vendor"));

    fs::rename(world.path("elsewhere"), world.path("library")).unwrap();
    eventually(|| repository.checkout(&commit, "links", Access::Shared).is_ok());
    assert_eq!(text(&shared(&repository, &commit, "other"), "links/link"), "1");
}

#[test]
fn a_hanging_submodule_delays_the_others_once() {
    let world = World::new();
    let server = SilentServer::start();
    let url = format!("http://{}/library", server.address());
    world.site.write("other/file", "");
    let commits = ["1", "2"]
        .map(|digit| world.site.submodule("vendor", &url, &digit.repeat(40)).commit("Pin"));
    let repository = world.fetched();
    let wait_of_other = |commit| {
        let asked = Instant::now();
        shared(&repository, commit, "other");
        asked.elapsed()
    };

    assert!(wait_of_other(&commits[0]) < TIMEOUT);
    assert!(wait_of_other(&commits[0]) < Duration::from_secs(2));
    assert_fails(repository.checkout(&commits[0], "vendor", Access::Shared), "git.timeout");
    assert!(wait_of_other(&commits[1]) < Duration::from_secs(2));
}

#[test]
fn a_submodule_gets_neither_another_servers_credentials_nor_local_files() {
    let world = World::new();
    let [ours, theirs] =
        [(); 2].map(|()| HttpServer::start(world.root.path(), Some(("ada", "secret"))));
    let library = Git::init(world.path("library"));
    let pinned = library.write("file", "1").commit("Library");
    world.site.submodule("ours", &ours.url("library"), &pinned);
    world.site.submodule("theirs", &theirs.url("library"), &pinned);
    let commit = world.site.submodule("local", &library.url(), &pinned).commit("First");
    let repository =
        world.open(&ours.url("site").replace("://", "://ada:secret@"), Credentials::default());
    repository.fetch().unwrap();

    assert_eq!(text(&shared(&repository, &commit, "ours"), "ours/file"), "1");
    assert_fails(repository.checkout(&commit, "theirs", Access::Shared), "no credentials for this");
    assert!(theirs.logins_seen().is_empty());
    assert_fails(repository.check(&commit, "local"), "may not name the local path");
}
