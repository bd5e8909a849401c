//! A link that does not work says why, wherever one looks, and comes right by itself.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::console::browser::Browser;

#[track_caller]
fn assert_trouble(world: &World, trouble: &str, words: &str) -> String {
    let status = world.until("status", |it| it["controlPlane"]["trouble"] == trouble);
    let (code, ready) = world.probe("/readyz");
    assert_contains(&ready, words);
    assert!(code == 200 || ready.contains("plugin host"), "{ready}");
    let doctor = world.cli(&["doctor"]);
    assert_contains(&doctor.stdout, words);
    doctor.fails();
    if let Some(browser) = Browser::start(world) {
        browser.log_in(world, "/system", &world.token());
        browser.sees("td", words);
    }
    text(&status["controlPlane"]["error"]).to_owned()
}

#[track_caller]
fn until_well(world: &World) {
    world.until("status", |it| {
        it["controlPlane"]["error"].is_null() && !it["controlPlane"]["answeredAt"].is_null()
    });
    assert!(!world.probe("/readyz").1.contains("control plane"));
}

#[test]
fn a_wrong_key_a_disabled_piped_and_an_unreachable_address_are_told_apart() {
    let Some((mut world, plane)) = linked() else { return };
    let commit = world.commit(&App::new("shop"));
    let id = plane.register("one", "shop", json!({}));
    world.write("key", "a-key-of-another");
    assert_contains(
        &world.cli(&["doctor", "--config-file", "piped.yaml", "--insecure"]).stdout,
        "refuses the key",
    );
    start(&mut world);
    assert_trouble(&world, "WRONG_KEY", "control plane refuses the key");
    assert_eq!(world.get("applications"), json!([]));
    world.write("key", "key-of-one");
    world.reload();
    plane.deployment(&id, &commit, "SUCCESS");

    world.stop();
    plane.post("faults", json!({"Disabled": "one"}));
    start(&mut world);
    assert_trouble(&world, "DISABLED", "has disabled this piped");
    plane.post("faults", json!({"Down": true}));
    assert_contains(&assert_trouble(&world, "UNREACHABLE", "cannot be reached"), &plane.address);
    plane.post("faults", json!({}));
    until_well(&world);
    assert_contains(&world.cli(&["doctor"]).succeeds(), "it accepts the key of shop/one");

    world.stop();
    world.start();
    assert_contains(&assert_trouble(&world, "UNREACHABLE", "cannot be reached"), "--insecure");
    assert_contains(&Ran::of(world.run_command().arg("--observe")).fails(), "--standalone");
}

/// Waits for six tries of a call. With a `commandSyncInterval` of 100 ms, they may be no closer.
#[track_caller]
fn assert_backs_off(plane: &Plane, method: &str) {
    let tries = wait_for(&format!("six tries of {method}"), || {
        let tried = plane.state()["tried"][method].take();
        let times: Vec<u64> = serde_json::from_value(tried).unwrap_or_default();
        if times.len() < 6 { Err(format!("{times:?}")) } else { Ok(times) }
    });
    for (pair, least) in tries.windows(2).zip([100, 200, 400, 800, 1200]) {
        assert!(pair[1] - pair[0] >= least - 1, "{method} was tried at {tries:?}");
    }
}

#[test]
fn a_refused_key_is_tried_ever_less_often() {
    let Some((mut world, plane)) = linked() else { return };
    world.commit(&App::new("shop"));
    world.write("key", "a-key-of-another");
    start(&mut world);
    assert_backs_off(&plane, "ReportPipedMeta");
    assert_backs_off(&plane, "ListApplications");
}

#[test]
fn live_state_is_tried_ever_less_often_while_the_file_store_is_down() {
    let Some((mut world, plane)) = linked() else { return };
    let (live, internal) = ("ReportApplicationLiveState", 13);
    world.commit(&App::new("shop").file("index.html", "one"));
    plane.register("one", "shop", json!({}));
    plane.post("faults", json!({"Fail": {live: internal, "GetApplicationSharedObject": internal}}));
    start(&mut world);
    assert_backs_off(&plane, live);
    plane.post("faults", json!({}));
    plane.until_call(live, |it| it["snapshot"]["healthStatus"] == "HEALTHY");
    until_well(&world);
}

#[test]
fn tls_trusts_the_cert_file_and_a_bad_one_can_be_replaced_while_it_runs() {
    let Some(_) = penstock_rigs::require("openssl") else { return };
    let mut world = World::new();
    world.git.write("README", "").commit("Begin");
    let making = "key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        for ca in ca stranger; do openssl req -x509 $key -subj /CN=$ca -keyout $ca.key -out $ca.crt; done
        openssl req $key -subj /CN=pipecd -keyout leaf.key -out leaf.csr
        echo subjectAltName=IP:127.0.0.1 > names
        openssl x509 -req -in leaf.csr -CA ca.crt -CAkey ca.key -set_serial 2 -extfile names -out leaf.crt";
    Ran::of(world.program("sh").args(["-ec", making])).succeeds();
    let [certificate, key] =
        ["leaf.crt", "leaf.key"].map(|name| world.path(name).display().to_string());
    let Some(plane) = Plane::start(&["-cert", &certificate, "-key", &key]) else { return };
    enlist(&mut world, &plane, "one");

    let words = "certificate cannot be verified";
    assert_contains(&world.cli(&["doctor", "--config-file", "piped.yaml"]).stdout, words);
    let theirs =
        ["--insecure=false", "--metrics=true", "--grace-period=30s", "--cert-file=trusted.crt"];
    let file = BASE64_STANDARD.encode(world.read("piped.yaml"));
    let mut run = world.command(&["run", "--config-data", &file, "--admin-port=0"]);
    world.start_command(run.args(theirs));
    assert_contains(&assert_trouble(&world, "BAD_CERTIFICATE", words), "cannot read --cert-file");
    world.write("trusted.crt", world.read("stranger.crt"));
    world.until("status", |it| it["controlPlane"]["error"].to_string().contains("UnknownIssuer"));
    world.write("trusted.crt", format!("\u{feff}{}", world.read("ca.crt").replace('\n', "\r\n")));
    until_well(&world);
    plane.until_call("ReportPipedMeta", |_| true);
}
