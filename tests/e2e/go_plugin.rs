//! The example plugin on PipeCD's Go SDK, whose request validation judges our wire format.
//!
//! Each of its stages takes five seconds, so the applications of a test run side by side.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::harness::*;

static GREETER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("greeter");
    let mut build = Command::new(penstock_rigs::require("go")?);
    build.args(["build", "-buildvcs=false", "-o"]).arg(&program);
    Ran::of(build.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/plugins/go")))
        .succeeds();
    Some(program)
});

fn world() -> Option<World> {
    let url = format!("file://{}", GREETER.as_ref()?.display());
    let mut world = World::new();
    world.configure_plugin(json!({"name": "greeter", "url": url, "stopGrace": "1s"}));
    Some(world)
}

fn greet(options: Value) -> Value {
    json!({"name": "GREET", "with": options})
}

#[test]
fn it_deploys_odd_applications_and_keeps_its_data() {
    let Some(mut world) = world() else { return };
    let hello = greet(json!({"message": "hello"}));
    App::new("root").directory(".").stages([hello.clone()]).write(&world.git);
    App::new("a").stages([hello, greet(json!({"message": "again"}))]).write(&world.git);
    App::new("wrong").stages([greet(json!({}))]).write(&world.git);
    world.git.run(&["add", "--all"]);
    world.git.run(&["commit", "--allow-empty-message", "--message", ""]);
    let commit = world.git.run(&["rev-parse", "HEAD"]);
    world.start();

    assert_status(&world.ended("root", &commit), "SUCCESS");
    let again = world.json(&["app", "sync", "root"]);
    assert_contains(text(&world.ended("wrong", &commit)["reason"]), "needs the option message");
    let two_stages = world.ended("a", &commit);
    assert_status(&two_stages, "SUCCESS");
    assert_contains(&world.stage_log(&two_stages), "Earlier in this deployment: hello");
    assert_contains(&world.stage_log(&world.act("wait", &again)), "Last greeting: hello");
    assert_eq!(world.stage_log(&again).matches("Attempt 1").count(), 1);
}

#[test]
fn its_stage_runs_again_after_any_death_and_can_be_cancelled() {
    let Some(mut world) = world() else { return };
    let commit =
        world.commit(&App::new("shop").stages([greet(json!({"message": "x", "hold": "1h"}))]));
    world.start();
    let running = world.until_stage("shop", &commit, 0);
    let until_attempt = |world: &World, number: u32| {
        wait_for("the plugin to count an attempt", || {
            let log = world.stage_log(&running);
            if log.contains(&format!("Attempt {number}")) { Ok(()) } else { Err(log) }
        });
    };
    until_attempt(&world, 1);
    world.kill();
    world.start();
    until_attempt(&world, 2);
    signal(world.plugin_pid("greeter"), Signal::SIGTERM);
    until_attempt(&world, 3);
    world.stop();
    world.start();
    until_attempt(&world, 4);
    world.act("cancel", &running);
    assert_eq!(stage_statuses(&world.ended("shop", &commit)), ["GREET CANCELLED"]);
}
