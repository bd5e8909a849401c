//! Sharing, moving and scrubbing trees.

use crate::*;
use std::{
    collections::HashSet,
    fs::{File, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
};

/// Same for as long as nobody rewrites the file.
fn identity(checkout: &Checkout, path: &str) -> (u64, i64, i64) {
    let found = checkout.root().join(path).metadata().unwrap();
    (found.ino(), found.ctime(), found.ctime_nsec())
}

fn is_executable(checkout: &Checkout, path: &str) -> bool {
    checkout.root().join(path).metadata().unwrap().mode() & 0o100 != 0
}

fn trees_on_disk(world: &World) -> usize {
    fs::read_dir(world.path("data/checkouts")).unwrap().count()
}

#[test]
fn callers_at_one_commit_share_one_whole_tree() {
    let world = World::new();
    let commit = world.site.write("app/file", "").write("base/file", "base").commit("First");
    let repository = world.fetched();

    let checkouts = thread::scope(|scope| {
        let callers = [(); 8].map(|()| scope.spawn(|| shared(&repository, &commit, "app")));
        callers.map(|caller| caller.join().unwrap())
    });
    assert_eq!(trees_on_disk(&world), 1);
    assert!(checkouts.iter().all(|checkout| text(checkout, "app/../base/file") == "base"));
}

#[test]
fn a_free_tree_moves_by_its_difference() {
    let world = World::new();
    world.site.write("same", "").write("edited", "1").write("gone/file", "").write("run", "");
    let first = world.site.write("swap/file", "").link("back", "same").commit("First");
    world.site.write("edited", "2").remove("gone").make_executable("run");
    let second = world
        .site
        .remove("swap")
        .link("swap", "edited")
        .remove("back")
        .write("back/file", "3")
        .commit("Second");
    let repository = world.fetched();

    let before = identity(&shared(&repository, &first, ""), "same");
    let moved = shared(&repository, &second, "");
    assert_eq!(identity(&moved, "same"), before);
    assert_eq!([text(&moved, "swap"), text(&moved, "back/file")], ["2", "3"]);
    assert!(is_executable(&moved, "run") && !has(&moved, "gone"));
}

#[test]
fn a_tree_in_use_is_left_alone_even_when_the_repository_is_opened_again() {
    let world = World::new();
    let [first, second] = ["1", "2"].map(|content| world.site.write("a", content).commit("Set"));
    let held = shared(&world.fetched(), &first, "");
    assert_eq!(text(&shared(&world.fetched(), &second, ""), "a"), "2");
    assert_eq!(text(&held, "a"), "1");
}

#[test]
fn commits_used_in_turn_stop_being_rewritten() {
    let world = World::new();
    let commits = ["1", "2", "3"].map(|content| world.site.write("a", content).commit("Set"));
    let repository = world.fetched();
    let round = || commits.each_ref().map(|commit| identity(&shared(&repository, commit, ""), "a"));

    round();
    assert_eq!(round(), round());
    assert_eq!(trees_on_disk(&world), 3);
}

#[test]
fn the_next_holder_of_a_private_tree_finds_it_pristine() {
    let world = World::new();
    for file in ["same", "edited", "chmod", "deleted", "linked", "swapped/file", "locked/file"] {
        world.site.write(file, "ours");
    }
    let commit = world.site.link("link", "same").commit("First");
    let outside = world.path("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("file"), "precious").unwrap();
    let repository = world.fetched();
    let private = || repository.checkout(&commit, "", Access::Private).unwrap();

    let used = private();
    let (at, untouched) = (|path| used.root().join(path), identity(&used, "same"));
    fs::write(at("edited"), "mine").unwrap();
    fs::set_permissions(at("chmod"), Permissions::from_mode(0o755)).unwrap();
    fs::remove_file(at("deleted")).unwrap();
    fs::hard_link(at("linked"), outside.join("alias")).unwrap();
    fs::remove_dir_all(at("swapped")).unwrap();
    symlink(&outside, at("swapped")).unwrap();
    fs::remove_file(at("link")).unwrap();
    symlink(outside.join("file"), at("link")).unwrap();
    fs::create_dir_all(at("extra/deep")).unwrap();
    for directory in ["extra", "locked"] {
        fs::set_permissions(at(directory), Permissions::from_mode(0o000)).unwrap();
    }
    assert_eq!(text(&shared(&repository, &commit, ""), "edited"), "ours");
    drop(used);

    let next = private();
    fs::write(outside.join("alias"), "mine").unwrap();
    for file in ["edited", "deleted", "linked", "swapped/file", "locked/file", "link"] {
        assert_eq!(text(&next, file), "ours", "{file}");
    }
    assert!(!has(&next, "extra") && !is_executable(&next, "chmod"));
    assert_eq!(identity(&next, "same"), untouched);
    assert_eq!(fs::read_to_string(outside.join("file")).unwrap(), "precious");
}

#[test]
fn an_immediate_edit_that_keeps_size_and_time_is_noticed() {
    let world = World::new();
    let commit = world.site.write("a", "ours").commit("First");
    let repository = world.fetched();
    for _ in 0..200 {
        let checkout = repository.checkout(&commit, "", Access::Private).unwrap();
        assert_eq!(text(&checkout, "a"), "ours");
        let path = checkout.root().join("a");
        let modified = path.metadata().unwrap().modified().unwrap();
        fs::write(&path, "mine").unwrap();
        File::open(&path).unwrap().set_modified(modified).unwrap();
    }
}

#[test]
fn a_tree_whose_root_was_replaced_is_discarded() {
    let world = World::new();
    let commit = world.site.write("a", "ours").commit("First");
    let repository = world.fetched();
    let root = repository.checkout(&commit, "", Access::Private).unwrap().root().to_owned();
    fs::remove_dir_all(&root).unwrap();
    symlink(world.site.path(), &root).unwrap();

    assert_eq!(text(&repository.checkout(&commit, "", Access::Private).unwrap(), "a"), "ours");
    eventually(|| !root.exists());
    assert!(world.path("site/.git").exists());
}

#[test]
fn two_hundred_applications_take_turns_with_a_few_private_trees() {
    let world = World::new();
    for app in 0..200 {
        world.site.write(format!("{app}/file"), "ours");
    }
    let commit = world.site.commit("First");
    let repository = world.fetched();
    let deploy = |app: usize| {
        let checkout = repository.checkout(&commit, &app.to_string(), Access::Private).unwrap();
        assert!(text(&checkout, "0/file") == "ours" && !has(&checkout, "output"));
        fs::write(checkout.root().join("0/file"), "mine").unwrap();
        fs::write(checkout.root().join("output"), "").unwrap();
        checkout.root().to_owned()
    };

    let roots: HashSet<_> = thread::scope(|scope| {
        let lane =
            |first| scope.spawn(move || (first..200).step_by(8).map(deploy).collect::<Vec<_>>());
        let lanes: Vec<_> = (0..8).map(lane).collect();
        lanes.into_iter().flat_map(|lane| lane.join().unwrap()).collect()
    });
    assert!(roots.len() <= 8, "{} trees", roots.len());
}

#[test]
fn only_so_many_free_trees_are_kept() {
    let world = World::new();
    let commit = world.site.commit("First");
    let repository = world.fetched();
    let held = [(); 20].map(|()| repository.checkout(&commit, "", Access::Private).unwrap());
    assert_eq!(trees_on_disk(&world), 20);
    drop(held);
    eventually(|| trees_on_disk(&world) == 16);
}

#[test]
fn a_checkout_that_fails_gives_the_cause_and_is_tried_afresh() {
    let world = World::new();
    let commit = world.site.write("a", "1").commit("First");
    let repository = world.fetched();
    fs::remove_dir(world.path("data/checkouts")).unwrap();
    fs::write(world.path("data/checkouts"), "").unwrap();
    assert_fails(repository.checkout(&commit, "", Access::Shared), "checkouts: File exists");

    fs::remove_file(world.path("data/checkouts")).unwrap();
    assert_eq!(text(&shared(&repository, &commit, ""), "a"), "1");
}

#[test]
fn a_checkout_that_fails_half_way_leaves_no_tree_behind() {
    let world = World::new();
    let blob = world.site.feed(&["hash-object", "-w", "--stdin"], b"content");
    let not_a_blob = world.forge_tree(&[("100644", "a", &blob)]);
    let tree = world.forge_tree(&[("100644", "a", &blob), ("100644", "b", &not_a_blob)]);
    let commit = world.commit_tree(&tree);
    let repository = world.fetched();

    assert_fails(repository.checkout(&commit, "", Access::Shared), "type does not match");
    eventually(|| trees_on_disk(&world) == 0);
}
