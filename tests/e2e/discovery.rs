//! An application exists because its file is in Git.

use crate::harness::*;

/// A world in which `shop` is deployed.
fn deployed() -> World {
    let mut world = World::new();
    let commit = world.commit(&App::new("shop").file("page", "one"));
    world.start();
    assert_status(&world.ended("shop", &commit), "SUCCESS");
    world
}

#[test]
fn removing_the_file_stops_managing_it_and_deletes_nothing() {
    let world = deployed();
    world.until_seen(&world.git.remove("shop").commit("Remove the shop"));
    assert_eq!(world.json(&["app", "list"]), json!([]));
    assert_contains(&world.cli(&["app", "sync", "shop"]).fails(), "no application shop");
    assert_eq!(world.live("shop", "page").unwrap(), "one");
    assert_eq!(world.deployments("shop").len(), 1);
    assert_status(&world.ended("shop", &world.commit(&App::new("shop"))), "SUCCESS");
}

#[test]
fn a_moved_application_keeps_its_id_and_rolls_back_to_its_old_directory() {
    let world = deployed();
    let id = world.get("applications/shop")["id"].clone();
    world.git.remove("shop");
    let moved = App::new("shop").directory("apps/store").file("page", "two");
    let commit = world.commit(&moved.stages([stage("HOST_SYNC"), script("false")]));
    assert_eq!(world.ended("shop", &commit)["rollback"], "SUCCESS");
    assert_eq!(world.live("shop", "page").unwrap(), "one");
    let shop = world.until_sync_status("shop", "SYNCED");
    assert_eq!([&shop["id"], &shop["file"]], [&id, &json!("apps/store/app.pipecd.yaml")]);
}

#[test]
fn a_clash_is_an_error_on_the_newcomer_until_the_name_is_free() {
    let world = deployed();
    world.until_seen(&world.commit(&App::new("shop").directory("copy").file("page", "two")));
    let all = world.json(&["app", "list"]);
    let newcomer = list(&all).iter().find(|one| one["file"] == "copy/app.pipecd.yaml").unwrap();
    let newcomer = world.json(&["app", "get", text(&newcomer["name"])]);
    assert_eq!(newcomer["syncStatus"], "INVALID_CONFIG");
    assert_contains(text(&newcomer["reason"]), "belongs to shop/app.pipecd.yaml");
    assert_eq!(world.deployments("shop").len(), 1);

    world.ended("shop", &world.git.remove("shop").commit("Give up the name"));
    assert_eq!(world.live("shop", "page").unwrap(), "two");
    assert_eq!(list(&world.get("applications")).len(), 1);
}

#[test]
fn a_broken_file_is_shown_with_its_line_and_the_others_carry_on() {
    let world = deployed();
    let head = "apiVersion: pipecd.dev/v1beta1\nkind: Application\nspec:\n";
    world.git.write("shop/app.pipecd.yaml", format!("{head}  name: shop\n  timeout: soon\n"));
    world.git.write("torn/app.pipecd.yaml", format!("{head}  name: [torn\n"));
    world.git.write("binary/app.pipecd.yaml", [0xff, 0, 0x80]);
    let commit = world.commit(&App::new("fine").spec(json!({"timeot": "1h"})));
    assert_status(&world.ended("fine", &commit), "SUCCESS");
    assert_contains(&world.cli(&["app", "get", "fine"]).succeeds(), "timeout");

    let all = world.get("applications");
    assert_eq!(list(&all).iter().filter(|one| one["syncStatus"] == "INVALID_CONFIG").count(), 3);
    let shop = world.get("applications/shop");
    assert_contains(text(&shop["reason"]), "shop/app.pipecd.yaml:5");
    assert_contains(text(&shop["reason"]), "soon");
    assert_contains(&world.cli(&["app", "sync", "shop"]).fails(), "soon");
    assert_eq!(world.live("shop", "page").unwrap(), "one");
    assert_status(&world.ended("shop", &world.commit(&App::new("shop"))), "SUCCESS");
}

#[test]
fn names_and_the_data_directory_may_have_spaces_and_any_alphabet() {
    let mut world = World::new();
    world.data_dir = world.path("données de 東京 #1 100%");
    let name = "café 店 ?#%2F&";
    let stages = [step("work"), stage("TEST_CALLBACKS"), stage("HOST_SYNC")];
    world.commit(&App::new(name).file("pägé one", "x").stages(stages));
    world.add_test_plugin("test", json!({})).start();
    world.until("applications", |all| all[0]["name"] == name);
    world.act("wait", &world.json(&["deployment", "list", "--app", name])[0]);
    assert_eq!(world.json(&["app", "get", name])["name"], name);
    assert_eq!(world.live(name, "pägé one").unwrap(), "x");
    assert_eq!(world.ledger(name), ["start work", "end work"]);
    world.stop();
    assert_contains(&world.cli(&["replay", "state"]).succeeds(), name);
}
