//! What the mirror keeps, through force-pushes, crashes and long use.

use crate::*;
use penstock_rigs::HttpServer;
use penstock_source::Author;

#[test]
fn a_force_push_is_followed_and_the_replaced_head_outlives_even_git_gc() {
    for over_http in [false, true] {
        let world = World::new();
        let server = HttpServer::start(world.root.path(), None);
        let url = if over_http { server.url("site") } else { world.site.url() };
        let fetch = || world.open(&url, Credentials::default()).fetch().unwrap().hash;
        world.site.commit("First");
        let replaced = world.site.write("a", "old").commit("Old");
        assert_eq!(fetch(), replaced);

        world.site.run(&["reset", "--hard", "HEAD~"]);
        let replacement = world.site.write("a", "new").commit("New");
        assert_eq!(fetch(), replacement);

        world.site.run(&["-C", "../data/mirror.git", "gc", "--prune=now"]);
        assert_eq!(text(&shared(&world.fetched(), &replaced, ""), "a"), "old");
    }
}

#[test]
fn another_remote_or_branch_is_followed() {
    let world = World::new();
    let first = world.site.commit("First");
    let _still_open = world.fetched();
    let other = Git::init(world.path("other"));
    other.run(&["switch", "--create", "release/1"]);
    let second = other.commit("Elsewhere");

    let moved =
        Remote { branch: "release/1".into(), ..remote(&other.url(), Credentials::default()) };
    let repository = Repository::open(&world.path("data"), moved).unwrap();
    assert_eq!(repository.fetch().unwrap().hash, second);
    assert!(repository.contains(&first));
}

#[test]
fn what_a_crash_leaves_is_cleared_at_the_next_open() {
    let world = World::new();
    let first = world.site.commit("First");
    world.fetched();
    let debris = [
        "mirror.git/refs/heads/tracked.lock",
        "mirror.git/packed-refs.lock",
        "mirror.git/objects/pack/pack_git2_0123456789abcdef",
        "mirror.git/objects/pack/pack-0123456789012345678901234567890123456789.idx",
        "checkouts/1/half-written",
    ]
    .map(|path| world.path("data").join(path));
    for path in &debris {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "debris").unwrap();
    }
    fs::write(world.path("data/mirror.git/HEAD"), "").unwrap();
    fs::remove_file(world.path("data/mirror.git/config")).unwrap();

    let second = world.site.commit("Second");
    let repository = world.fetched();
    assert!(repository.contains(&first) && repository.contains(&second));
    eventually(|| debris.iter().all(|path| !path.exists()));
}

#[test]
fn packs_stay_few_and_readers_never_notice_them_being_merged() {
    let world = World::new();
    let server = HttpServer::start(world.root.path(), None);
    let author = Author::init(world.site.path(), "main").unwrap();
    let lines = "a line that makes deltas worthwhile\n".repeat(100);
    let commit = |round: usize| {
        world.site.write("a", format!("{lines}{round}"));
        author.commit_all("Again").unwrap()
    };
    let mut commits = vec![commit(0)];
    let first = commits[0].clone();
    let remotes = [world.fetched(), world.open(&server.url("site"), Credentials::default())];

    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 1..60 {
                commits.push(commit(round));
                assert_eq!(remotes[round % 2].fetch().unwrap().hash, commits[round]);
            }
        });
        while !writer.is_finished() {
            assert!(remotes[0].read(&first, "a").unwrap().is_some());
            thread::yield_now();
        }
    });

    let files = fs::read_dir(world.path("data/mirror.git/objects/pack")).unwrap().count();
    assert!(files <= 2 * 24, "{files} packs and indexes");
    for (round, commit) in commits.iter().enumerate() {
        assert_eq!(remotes[0].read(commit, "a").unwrap(), Some(format!("{lines}{round}").into()));
    }
    world.site.run(&["-C", "../data/mirror.git", "fsck", "--strict"]);
}
