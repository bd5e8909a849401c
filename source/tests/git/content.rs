//! Listing, reading and comparing commits.

use crate::*;
use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

#[test]
fn files_are_found_and_read() {
    let world = World::new();
    world.site.write("a/app.yaml", "a").write("a/b/notes", "").link("c.yaml", "a/app.yaml");
    let commit = world.site.write("big", vec![0; (16 << 20) + 1]).commit("First");
    let repository = world.fetched();

    let found = repository.find_files(&commit, |path| path.ends_with(".yaml")).unwrap();
    assert_eq!(found, ["a/app.yaml", "c.yaml"]);
    assert_eq!(repository.read(&commit, "c.yaml").unwrap(), Some(b"a".into()));
    assert_eq!(repository.read(&commit, "a/app.yaml/x").unwrap(), None);
    assert_fails(repository.read(&commit, "a"), "it is a directory");
    assert_fails(repository.read(&commit, "big"), "the limit is");
    assert_fails(repository.read(&commit, "../site/c.yaml"), "leaves the repository");
}

#[test]
fn an_unknown_commit_or_directory_is_an_error_and_not_an_empty_answer() {
    let world = World::new();
    let commit = world.site.commit("First");
    let (repository, unknown) = (world.fetched(), "1".repeat(40));
    assert!(!repository.contains(&unknown) && !repository.contains(&commit[..12]));
    assert_fails(repository.find_files(&unknown, |_| true), "has no commit");
    assert_fails(repository.changed(&unknown, &commit), "has no commit");
    assert_fails(repository.checkout(&commit, "absent", Access::Shared), "no such directory");
}

#[test]
fn changes_include_both_sides_of_a_rename_and_changes_of_mode_or_type() {
    let world = World::new();
    world.site.write("a/old", "1").write("run", "").write("thing", "").write("same/file", "");
    let from = world.site.commit("First");
    world.site.remove("a").write("b/new", "1").make_executable("run");
    let to = world.site.remove("thing").write("thing/inside", "").commit("Second");

    let repository = world.fetched();
    let expected = ["a/old", "b/new", "run", "thing", "thing/inside"];
    assert_eq!(repository.changed(&from, &to).unwrap(), expected);
    assert_eq!(repository.changed(&to, &from).unwrap(), expected);
    assert!(repository.changed(&to, &to).unwrap().is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn a_name_that_is_not_utf8_is_reported_and_checked_out() {
    let world = World::new();
    let name = OsStr::from_bytes(b"caf\xe9");
    let from = world.site.commit("First");
    let to = world.site.write(name, "1").commit("Second");

    let repository = world.fetched();
    assert_eq!(repository.changed(&from, &to).unwrap(), ["caf\u{fffd}"]);
    assert!(repository.find_files(&to, |_| true).unwrap().is_empty());
    assert!(shared(&repository, &to, "").root().join(name).exists());
}

#[test]
fn an_entry_that_cannot_be_written_fails_only_its_own_directory() {
    let world = World::new();
    let blob = world.site.feed(&["hash-object", "-w", "--stdin"], b"content");
    let fine = world.forge_tree(&[("100644", "file", &blob)]);
    let mut deep = fine.clone();
    for _ in 0..20 {
        deep = world.forge_tree(&[("40000", &"d".repeat(250), &deep)]);
    }
    let commit = world.commit_tree(&world.forge_tree(&[
        ("40000", "climbs", &world.forge_tree(&[("40000", "..", &fine)])),
        ("40000", "deep", &deep),
        ("40000", "dotgit", &world.forge_tree(&[("40000", ".GIT", &fine)])),
        ("40000", "fine", &fine),
        ("40000", "long", &world.forge_tree(&[("100644", &"n".repeat(300), &blob)])),
        ("40000", "slash", &world.forge_tree(&[("100644", "../file", &blob)])),
    ]));
    let repository = world.fetched();

    for access in [Access::Shared, Access::Private] {
        let checkout = |directory| repository.checkout(&commit, directory, access);
        assert_fails(checkout("climbs"), "climbs/.. is refused");
        assert_fails(checkout("dotgit"), "dotgit/.GIT is refused");
        assert_fails(checkout("slash"), "not allowed");
        assert_fails(checkout("long"), "too long");
        assert_fails(checkout("deep"), "cannot write deep/");
        let fine = checkout("fine").unwrap();
        assert_eq!(text(&fine, "fine/file"), "content");
        assert!(!has(&fine, "file") && !has(&fine, "dotgit/.GIT"));
    }
}

#[test]
fn a_commit_that_unfolds_into_billions_of_files_is_refused() {
    let world = World::new();
    let mut tree = world.forge_tree(&[]);
    for _ in 0..32 {
        tree = world.forge_tree(&[("40000", "a", &tree), ("40000", "b", &tree)]);
    }
    let commit = world.commit_tree(&tree);
    assert_fails(world.fetched().find_files(&commit, |_| true), "more than 2000000 files");
}
