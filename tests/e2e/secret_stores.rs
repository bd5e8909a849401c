//! A Piped file that is kept in a cloud's secret store, as PipeCD's flags allow.

use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use penstock_rigs::{Aws, StandIn};

use crate::harness::*;

#[test]
fn it_is_read_from_aws_in_base64_or_as_text_and_again_at_a_reload() {
    let Some(aws) = Aws::start() else { return };
    let mut world = World::new();
    let commit = world.commit(&App::new("shop"));
    let call =
        |action: &str, body| aws.json("secretsmanager", &format!("secretsmanager.{action}"), &body);
    let encoded = BASE64_STANDARD.encode(world.read("piped.yaml"));
    let created = call("CreateSecret", json!({"Name": "piped", "SecretString": encoded}));
    let run = |world: &World, id: &str| {
        let mut run = world.command(&["run", "--listen=127.0.0.1:0", "--config-aws-secret", id]);
        aws.point(&mut run);
        run
    };

    assert_contains(&Ran::of(&mut run(&world, "piped")).fails(), "set AWS_REGION");
    let absent = Ran::of(run(&world, "absent").env("AWS_REGION", Aws::REGION)).fails();
    assert_contains(&absent, "cannot read the secret absent: ResourceNotFoundException");

    world.start_command(&mut run(&world, text(&created["ARN"])));
    assert_status(&world.ended("shop", &commit), "SUCCESS");
    world.configure(json!({"appSelector": {"team": "another"}}));
    call("PutSecretValue", json!({"SecretId": "piped", "SecretString": world.read("piped.yaml")}));
    world.reload();
    world.until("applications", |all| list(all).is_empty());
}

#[test]
fn it_is_read_from_google_and_a_refusal_at_a_reload_changes_nothing() {
    const NAME: &str = "projects/shop/secrets/piped/versions/latest";
    let Some(_) = penstock_rigs::require("openssl") else { return };
    let mut world = World::new();
    let commit = world.commit(&App::new("shop"));
    let key = Ran::of(world.program("openssl").args(["genpkey", "-algorithm", "RSA"])).succeeds();
    let account = json!({
        "type": "service_account", "project_id": "shop", "client_email": "penstock@example.com",
        "private_key_id": "1", "private_key": key,
    });
    world.write("account.json", account.to_string());
    let held = Arc::new(Mutex::new(Some(BASE64_STANDARD.encode(world.read("piped.yaml")))));
    let secret = held.clone();
    let google = StandIn::start(move |request| {
        let is_allowed = request.header("authorization").starts_with("Bearer ")
            && request.target == format!("/v1/{NAME}:access");
        match secret.lock().unwrap().as_ref().filter(|_| is_allowed) {
            Some(data) => (200, json!({"name": NAME, "payload": {"data": data}}).to_string()),
            None => (403, json!({"error": {"message": "Permission denied"}}).to_string()),
        }
    });
    let run = |world: &World, name: &str| {
        let mut run = world.command(&["run", "--listen=127.0.0.1:0", "--config-gcp-secret", name]);
        run.env("GOOGLE_APPLICATION_CREDENTIALS", world.path("account.json"));
        run.env("CLOUDSDK_API_ENDPOINT_OVERRIDES_SECRETMANAGER", google.url("/"));
        run
    };

    assert_contains(&Ran::of(&mut run(&world, "piped")).fails(), "versions/latest");
    let other = Ran::of(&mut run(&world, "projects/shop/secrets/other/versions/1")).fails();
    assert_contains(&other, "403 Forbidden: Permission denied");

    world.start_command(&mut run(&world, NAME));
    assert_status(&world.ended("shop", &commit), "SUCCESS");
    held.lock().unwrap().take();
    world.reload();
    world.until("status", |it| it.to_string().contains("Permission denied"));
    let next = world.commit(&App::new("shop").file("index.html", "next"));
    assert_status(&world.ended("shop", &next), "SUCCESS");
}
