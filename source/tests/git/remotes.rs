//! Local and HTTP remotes.

use crate::*;
use penstock_rigs::{HttpServer, SilentServer};
use penstock_source::Author;
use std::{env, os::unix::fs::lchown};

#[test]
fn a_path_a_bare_path_and_a_file_url_all_give_the_head() {
    let world = World::new();
    let commit = world.site.write("a", "1").commit("Add a\n\nBecause.");
    let bare = world.path("my bare.git").display().to_string();
    world.site.run(&["clone", "--bare", ".", &bare]);
    let time = world.site.run(&["log", "-1", "--format=%at"]).parse().unwrap();

    for url in [world.site.url(), format!("file://{}", bare.replace(' ', "%20")), bare] {
        let head = world.open(&url, Credentials::default()).fetch().unwrap();
        assert_eq!((&*head.hash, &*head.subject), (&*commit, "Add a"));
        assert_eq!((&*head.author, head.time), ("Ada Tester", time));
    }
}

#[test]
fn a_repository_of_another_user_is_fetched() {
    let world = World::new();
    let commit = world.site.commit("First");
    // Only root can give files away. For anyone else this repeats the test above.
    for path in [world.path("site"), world.path("site/.git")] {
        let _ = lchown(path, Some(12345), None);
    }
    assert!(world.fetched().contains(&commit));
}

#[test]
fn a_shallow_clone_can_be_the_remote() {
    let world = World::new();
    world.site.write("a", "1").commit("First");
    let head = world.site.write("a", "2").commit("Second");
    world.site.run(&["clone", "--depth=1", &format!("file://{}", world.site.url()), "../shallow"]);

    let repository = world.open(world.path("shallow").to_str().unwrap(), Credentials::default());
    assert_eq!(repository.fetch().unwrap().hash, head);
    assert_eq!(text(&shared(&repository, &head, ""), "a"), "2");
}

#[test]
fn an_empty_repository_and_a_missing_branch_are_told_apart() {
    for over_http in [false, true] {
        let world = World::new();
        let server = HttpServer::start(world.root.path(), None);
        let url = if over_http { server.url("site") } else { world.site.url() };
        let repository = world.open(&url, Credentials::default());
        assert_fails(repository.fetch(), "the repository is empty");

        let commit = world.site.commit("First");
        repository.fetch().unwrap();
        world.site.run(&["branch", "--move", "trunk"]);
        assert_fails(repository.fetch(), "no such branch");
        assert!(repository.contains(&commit));
    }
}

#[test]
fn a_wrong_address_says_what_is_wrong() {
    let world = World::new();
    let server = HttpServer::start(world.root.path(), None);
    let fetch = |url: &str| world.open(url, Credentials::default()).fetch();
    assert_fails(fetch(world.path("absent").to_str().unwrap()), "No such file");
    assert_fails(fetch(world.root.path().to_str().unwrap()), "not a Git repository");
    assert_fails(fetch(&server.url("absent")), "404");
}

#[test]
fn http_takes_a_password_or_token_from_the_credentials_or_the_url() {
    let world = World::new();
    let server = HttpServer::start(world.root.path(), Some(("x-access-token", "p@ss/word")));
    let plain = server.url("site");
    let token = Credentials { password: Some("p@ss/word".into()), ..Credentials::default() };
    for (url, credentials) in [
        (plain.clone(), login("x-access-token", "p@ss/word")),
        (plain.clone(), token),
        (plain.replace("://", "://x-access-token:p%40ss%2Fword@"), login("other", "other")),
    ] {
        let commit = world.site.commit("Another");
        assert_eq!(world.open(&url, credentials).fetch().unwrap().hash, commit);
    }
}

#[test]
fn a_wrong_password_is_tried_once_and_never_shown() {
    let world = World::new();
    let server = HttpServer::start(world.root.path(), Some(("ada", "right")));
    let url = server.url("site");
    assert_fails(world.open(&url, Credentials::default()).fetch(), "authentication is required");

    let repository = world.open(&url.replace("://", "://ada:hunter2@"), Credentials::default());
    let message = assert_fails(repository.fetch(), "authentication failed");
    assert!(message.contains(&url) && !message.contains("hunter2"), "{message}");
    assert_eq!(server.logins_seen(), ["ada:hunter2"]);
}

#[test]
fn https_trusts_only_the_authorities_in_ssl_cert_file() {
    // OpenSSL reads the variable once, so the trusting half runs in a process of its own.
    const CHILD_URL: &str = "PENSTOCK_TEST_HTTPS_URL";
    let world = World::new();
    if let Ok(url) = env::var(CHILD_URL) {
        assert_eq!(world.open(&url, login("ada", "secret")).fetch().unwrap().subject, "Secure");
        return;
    }
    let (root, certificate) = (world.root.path(), world.path("certificate.pem"));
    let Some(server) = HttpServer::start_tls(root, Some(("ada", "secret")), &certificate) else {
        return;
    };
    world.site.commit("Secure");
    assert_fails(world.open(&server.url("site"), login("ada", "secret")).fetch(), "SSL_CERT_FILE");
    assert!(server.logins_seen().is_empty());

    let mut child = process::Command::new(env::current_exe().unwrap());
    child.arg("https_trusts").env(CHILD_URL, server.url("site")).env("SSL_CERT_FILE", certificate);
    let output = child.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    assert!(!server.logins_seen().is_empty());
}

#[test]
fn a_silent_server_times_out_and_holds_up_no_checkout() {
    let server = SilentServer::start();
    thread::scope(|scope| {
        for scheme in ["http", "https", "ssh"] {
            let url = format!("{scheme}://{}/site", server.address());
            scope.spawn(move || {
                let world = World::new();
                let commit = world.site.write("a", "1").commit("First");
                world.fetched();
                let (repository, started) =
                    (world.open(&url, Credentials::default()), Instant::now());
                let fetching = repository.clone();
                let fetch = thread::spawn(move || fetching.fetch());
                eventually(|| {
                    let asked = Instant::now();
                    assert_eq!(text(&shared(&repository, &commit, ""), "a"), "1");
                    assert!(repository.contains(&commit) && asked.elapsed() < TIMEOUT / 2);
                    fetch.is_finished()
                });
                assert_fails(fetch.join().unwrap(), "git.timeout");
                assert!(started.elapsed() < TIMEOUT * 3, "{scheme}");
            });
        }
    });
}

#[test]
fn an_author_makes_commits_that_git_accepts() {
    let world = World::new();
    let path = world.path("made");
    let author = Author::init(&path, "main").unwrap();
    fs::write(path.join("old"), "1").unwrap();
    let first = author.commit_all("First").unwrap();
    fs::rename(path.join("old"), path.join(".new")).unwrap();
    let second = Author::init(&path, "main").unwrap().commit_all("Second").unwrap();

    assert_eq!(world.site.run(&["-C", "../made", "status", "--porcelain"]), "");
    let repository = world.open(path.to_str().unwrap(), Credentials::default());
    assert_eq!(repository.fetch().unwrap().hash, second);
    assert_eq!(repository.changed(&first, &second).unwrap(), [".new", "old"]);
}
