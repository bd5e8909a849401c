//! Stands in for the kubelet: it only writes each Pod's status, by what its images are called.
//!
//! | An image's name has | restartPolicy Always | Never or OnFailure |
//! |---|---|---|
//! | `broken` | CrashLoopBackOff | Failed |
//! | `unpullable` | ImagePullBackOff | ImagePullBackOff |
//! | `held` | Pending until the Pod has the annotation `rig/released` | likewise |
//! | anything else | Running and Ready | Succeeded |

use std::{
    error::Error,
    io::{BufRead, BufReader},
    path::Path,
    thread,
    time::Duration,
};

use reqwest::Method;
use serde_json::{Value, json};

use super::ClusterApi;

/// Runs for as long as the cluster's directory is there. A new watch replays every Pod.
pub(super) fn run(api: &ClusterApi, directory: &Path) {
    while directory.exists() {
        let _ = watch(api);
        thread::sleep(Duration::from_millis(500));
    }
}

fn watch(api: &ClusterApi) -> Result<(), Box<dyn Error>> {
    let events = api.request(Method::GET, "/api/v1/pods?watch=1&resourceVersion=0").send()?;
    for line in BufReader::new(events).lines() {
        let event: Value = serde_json::from_str(&line?)?;
        let pod = &event["object"];
        let (metadata, wanted) = (&pod["metadata"], images(&pod["spec"]["containers"]));
        let held = has(&wanted, "held") && metadata["annotations"]["rig/released"].is_null();
        if held
            || event["type"] == "DELETED"
            || wanted == images(&pod["status"]["containerStatuses"])
        {
            continue;
        }
        let [namespace, name] = ["namespace", "name"].map(|key| metadata[key].as_str());
        let (namespace, name) = namespace.zip(name).ok_or("not a Pod")?;
        let patch = json!({"metadata": {"uid": metadata["uid"]}, "status": status(pod)});
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/status");
        let code = api.try_patch(&path, &patch)?.status();
        if code == 429 || code.is_server_error() {
            break;
        }
    }
    Ok(())
}

fn status(pod: &Value) -> Value {
    let (spec, time) = (&pod["spec"], &pod["metadata"]["creationTimestamp"]);
    let all = [images(&spec["initContainers"]), images(&spec["containers"])].concat();
    let (broken, finite) = (has(&all, "broken"), spec["restartPolicy"] != "Always");
    let waiting = |reason, message| json!({"waiting": {"reason": reason, "message": message}});
    let ended = |code, reason| json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": time, "finishedAt": time}});
    let (phase, state) = match (broken, finite) {
        _ if has(&all, "unpullable") => ("Pending", waiting("ImagePullBackOff", "no such image")),
        (true, false) => ("Running", waiting("CrashLoopBackOff", "image is broken")),
        (true, true) => ("Failed", ended(1, "Error")),
        (false, true) => ("Succeeded", ended(0, "Completed")),
        (false, false) => ("Running", json!({"running": {"startedAt": time}})),
    };
    let ready = state.get("running").is_some();
    let container = |container: &Value| {
        json!({
            "name": container["name"], "image": container["image"], "imageID": "", "state": state,
            "ready": ready, "restartCount": if broken && !finite { 3 } else { 0 },
        })
    };
    let containers: Value =
        spec["containers"].as_array().into_iter().flatten().map(container).collect();
    let conditions = [
        ("PodScheduled", true),
        ("Initialized", true),
        ("ContainersReady", ready),
        ("Ready", ready),
    ];
    let conditions = conditions.map(|(kind, met)| {
        json!({"type": kind, "status": if met { "True" } else { "False" }, "lastTransitionTime": time})
    });
    json!({"phase": phase, "startTime": time, "containerStatuses": containers, "conditions": conditions})
}

fn images(containers: &Value) -> Vec<&str> {
    containers.as_array().into_iter().flatten().filter_map(|one| one["image"].as_str()).collect()
}

fn has(images: &[&str], word: &str) -> bool {
    images.iter().any(|image| image.contains(word))
}
