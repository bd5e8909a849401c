//! `examples/kubernetes`, by the commands in the manual.

use std::fs;
use std::path::Path;

use penstock_rigs::Git;

use super::rig::Kube;

#[test]
fn the_manual_leads_from_nothing_to_a_canary() {
    let Some(mut kube) = Kube::new() else { return };
    let project = Path::new(env!("CARGO_MANIFEST_DIR"));
    let git = Git::init(kube.path("tour"));
    for file in
        ["piped.yaml", "hello/app.pipecd.yaml", "hello/deployment.yaml", "hello/service.yaml"]
    {
        git.write(file, fs::read(project.join("examples/kubernetes").join(file)).unwrap());
    }
    let first = git.commit("Add hello");
    let mut daemon =
        kube.command(&["run", "--config-file", "piped.yaml", "--listen", "127.0.0.1:0"]);
    daemon.current_dir(git.path()).env("KUBECONFIG", kube.cluster.kubeconfig());
    kube.start_command(daemon.env_remove("KUBERNETES_SERVICE_HOST"));
    kube.namespace = "penstock-hello".to_owned();

    kube.act("approve", &kube.until_stage("hello", &first, 1));
    kube.ends("hello", &first, "SUCCESS");

    let old = kube.read("tour/hello/deployment.yaml");
    let change =
        |image| git.write("hello/deployment.yaml", old.replace("nginx:1.27", image)).commit(image);
    let second = change("nginx:1.28");
    let waiting = kube.until_stage("hello", &second, 1);
    assert_eq!([kube.image("hello"), kube.image("hello-canary")], ["nginx:1.27", "nginx:1.28"]);
    assert_eq!(kube.object("deployments", "hello-canary")["status"]["readyReplicas"], 1);
    kube.act("approve", &waiting);
    kube.ends("hello", &second, "SUCCESS");
    assert_eq!(kube.names("deployments"), ["hello"]);
    assert_eq!(kube.image("hello"), "nginx:1.28");

    kube.ends("hello", &change("nginx:broken"), "FAILURE");
    assert_eq!(kube.names("deployments"), ["hello"]);
    assert_eq!(kube.image("hello"), "nginx:1.28");
}
