//! Health checks, in a deployment and in live state.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use penstock_test_host::protocol::model::ResourceState;
use penstock_test_host::protocol::model::resource_state::HealthStatus;
use penstock_test_host::{StageStatus, assert_contains};

use crate::*;

async fn resource(rig: &Rig, source: &DeploymentSource) -> ResourceState {
    let state = rig.plugin.livestate(source).await.unwrap().application_live_state;
    state.unwrap().resources.remove(0)
}

/// Answers one request with each status, then closes its port. Gives its URL.
fn serve(statuses: &'static [u16]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/health", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for status in statuses {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            write!(stream, "HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n").unwrap();
        }
    });
    url
}

#[tokio::test]
async fn a_check_is_retried_until_it_passes() {
    let rig = Rig::new().await;
    let check = json!({"command": "echo >> tries; [ $(wc -l < tries) = 3 ]", "interval": "1ms"});
    rig.sync(&rig.commit(1, json!({"healthCheck": check}))).await;
    assert_eq!(read(rig.live("tries")), "\n\n\n");
}

#[tokio::test]
async fn a_check_that_fails_or_hangs_ends_at_its_timeout_with_the_cause() {
    let rig = Rig::new().await;
    for (command, cause) in [("exit 4", "exit status 4"), ("sleep 60", "did not end within")] {
        let one = rig.commit(1, json!({"healthCheck": {"command": command, "timeout": "50ms"}}));
        let reason = rig.run("HOST_SYNC", &one, None).fails().await;
        assert_contains(&reason, "the health check did not pass within 50ms");
        assert_contains(&reason, cause);
    }
}

#[tokio::test]
async fn waiting_for_health_can_be_stopped() {
    let rig = Rig::new().await;
    let check = json!({"command": "false", "timeout": "1h", "interval": "1h"});
    let execution = rig.run("HOST_SYNC", &rig.commit(1, json!({"healthCheck": check})), None);
    rig.plugin.host.until_logged("Not healthy yet").await;
    rig.plugin.stop().await.unwrap();
    assert_eq!(execution.status().await, StageStatus::StageCancelled);
}

#[tokio::test]
async fn an_http_check_on_loopback_needs_no_certificates_and_takes_no_proxy() {
    let rig = Rig::with(&["www"], |launch| {
        let launch = launch.env("SSL_CERT_FILE", "/dev/null").env("SSL_CERT_DIR", "/dev/null");
        launch.env("HTTP_PROXY", &serve(&[502])).env("NO_PROXY", "").env("no_proxy", "")
    })
    .await;
    let check = json!({"http": serve(&[503, 200, 500]) + "?key=secret", "interval": "1ms"});
    let one = rig.commit(1, json!({"healthCheck": check}));
    rig.sync(&one).await;
    assert_contains(&rig.plugin.host.log(), "/health answered 503");
    assert!(!rig.plugin.host.log().contains("answered 502"));
    assert_contains(&resource(&rig, &one).await.health_description, "/health answered 500");
}

#[tokio::test]
async fn live_state_follows_the_check_and_is_otherwise_the_same_each_time() {
    let rig = Rig::new().await;
    let one = rig.commit(1, json!({"healthCheck": {"command": "echo $$; test ! -e sick"}}));
    assert_eq!(resource(&rig, &one).await.health_status(), HealthStatus::Unhealthy);

    rig.sync(&one).await;
    let healthy = resource(&rig, &one).await;
    assert_eq!(healthy.health_status(), HealthStatus::Healthy);
    assert_eq!(healthy.resource_metadata["commit"], hash(1));

    write(rig.live("sick"), "");
    let sick = resource(&rig, &one).await;
    assert_eq!(sick.health_status(), HealthStatus::Unhealthy);
    assert_eq!(resource(&rig, &one).await, sick);
}
