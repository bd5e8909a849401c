//! Penstock as a piped, under the control plane in `server/`, which judges each request by
//! PipeCD's own rules.

mod applications;
mod commands;
mod outages;
mod plane;
mod providers;
mod troubles;

use self::plane::Plane;
use crate::harness::*;

/// Makes this world's daemon the piped of that id. It needs `--insecure`, or a certificate.
fn enlist(world: &mut World, plane: &Plane, piped: &str) {
    world.write("key", format!("key-of-{piped}\r\n"));
    world.configure(json!({
        "apiAddress": plane.address,
        "projectID": "shop",
        "pipedID": piped,
        "pipedKeyFile": "key",
        "commandSyncInterval": "100ms",
        "appConfigSyncInterval": "200ms",
    }));
}

/// The piped `one`, not yet started.
fn linked() -> Option<(World, Plane)> {
    let (mut world, plane) = (World::new(), Plane::start(&[])?);
    enlist(&mut world, &plane, "one");
    Some((world, plane))
}

fn start(world: &mut World) {
    world.start_with(&["--insecure"]);
}

/// Each stage as `NAME STATUS`, without those of a rollback that never ran.
fn stages(deployment: &Value) -> Vec<String> {
    let shown = list(&deployment["stages"]).iter().filter(|stage| stage["visible"] == true);
    let shown = stage_statuses(&json!({"stages": Value::from_iter(shown.cloned())}));
    shown.iter().map(|line| line.replace("STAGE_", "")).collect()
}

/// Waits until the control plane has been told of every event so far.
#[track_caller]
fn until_reported(world: &World) -> Value {
    let reported = |status: &Value| status["controlPlane"]["seq"] == status["seq"];
    world.until("status", reported)["controlPlane"].clone()
}

/// The control plane's times are whole seconds.
fn until_the_next_second() {
    let second = jiff::Timestamp::now().as_second();
    wait_until("the next second", || jiff::Timestamp::now().as_second() > second);
}
