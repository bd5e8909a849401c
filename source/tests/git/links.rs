//! Symbolic links, inside the repository and out of it.

use crate::*;

#[test]
fn a_link_changes_with_whatever_it_leads_to() {
    let world = World::new();
    world.site.write("shared/value", "1").write("shared/other", "1");
    world.site.link("direct/value", "../shared/value").link("chained/value", "../direct/value");
    world.site.link("whole/shared", "../shared").link("outer/direct", "../direct");
    world.site.link("calm/other", "../shared/other").link("calm/self", ".");
    let first = world.site.commit("First");
    let edited = world.site.write("shared/value", "2").commit("Edit");
    let removed = world.site.remove("shared/value").commit("Remove");

    let repository = world.fetched();
    let expected =
        ["chained/value", "direct/value", "outer/direct", "shared/value", "whole/shared"];
    assert_eq!(repository.changed(&first, &edited).unwrap(), expected);
    assert_eq!(repository.changed(&edited, &removed).unwrap(), expected);
}

#[test]
fn a_link_that_leaves_fails_only_the_directories_that_reach_it() {
    let world = World::new();
    world.site.link("absolute/link", &world.site.url()).link("climbs/link", "../../outside");
    world.site.link("chained/link", "../absolute/link").link("indirect/link", "../climbs");
    // Read as text this stays inside, but `up` is the root, so `up/..` is above it.
    world.site.link("sly/up", "..").link("sly/link", "up/../outside");
    world.site.link("unborn/link", "later/../../../outside").link("loops/link", "link");
    world.site.write("shared/file", "1").link("fine/link", "../shared").link("fine/broken", "no");
    let commit = world.site.commit("First");
    let repository = world.fetched();

    for directory in ["absolute", "climbs", "chained", "unborn"] {
        let expected = format!("the link {directory}/link leaves the repository");
        assert_fails(repository.check(&commit, directory), &expected);
        assert_fails(repository.checkout(&commit, directory, Access::Private), &expected);
    }
    assert_fails(repository.check(&commit, "indirect"), "the link climbs/link leaves");
    assert_fails(repository.check(&commit, "sly/link"), "the link sly/link leaves");
    assert_fails(repository.check(&commit, "loops"), "loop");
    assert_fails(repository.check(&commit, ""), "the link");
    assert_fails(repository.read(&commit, "absolute/link/shared/file"), "leaves the repository");

    repository.check(&commit, "fine").unwrap();
    let checkout = shared(&repository, &commit, "fine");
    assert_eq!(text(&checkout, "fine/link/file"), "1");
    assert!(has(&checkout, "fine/broken"));
    for directory in ["absolute", "climbs", "chained", "sly", "unborn", "loops"] {
        assert!(!has(&checkout, &format!("{directory}/link")), "{directory}");
    }
}

#[test]
fn a_recycled_tree_loses_an_unchanged_link_that_now_leaves() {
    let world = World::new();
    world.site.write("a/b/file", "").link("hop", "a/b").link("app/link", "../hop/../..");
    let safe = world.site.commit("First");
    let unsafe_now = world.site.link("hop", "a").commit("Second");
    let repository = world.fetched();

    assert!(has(&shared(&repository, &safe, "app"), "app/link"));
    assert!(!has(&shared(&repository, &unsafe_now, "a"), "app/link"));
    assert!(repository.changed(&safe, &unsafe_now).unwrap().contains(&"app/link".into()));
}
