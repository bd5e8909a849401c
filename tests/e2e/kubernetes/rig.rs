//! A [`Kube`] is a [`World`] whose daemon deploys to a namespace of its own on the shared cluster.
//!
//! ```text
//! let Some(mut kube) = Kube::new() else { return };
//! kube.start();
//! kube.deploy(&kube.app("shop", [deployment("web", "web:1"), service("web")]));
//! assert_eq!(kube.image("web"), "web:1");
//! ```
//!
//! Kinds are named as kubectl takes them, in the plural: `deployments`, `widgets.example.com`.

#![allow(dead_code, reason = "a toolbox")]

use std::ops::{Deref, DerefMut};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use penstock_rigs::{Cluster, require};

use crate::harness::*;

pub(crate) struct Kube {
    world: World,
    pub(crate) cluster: &'static Cluster,
    pub(crate) namespace: String,
}

impl Kube {
    /// Its Piped file has the plugin `kubernetes` with the target `rig`. No daemon runs yet.
    pub(crate) fn new() -> Option<Self> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let cluster = Cluster::shared()?;
        let namespace = format!("test-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        create_namespace(cluster, &namespace);
        let mut world = World::new();
        let target = json!({"name": "rig", "config": {"kubeConfigPath": cluster.kubeconfig()}});
        let plugin =
            json!({"name": "kubernetes", "url": "builtin://kubernetes", "deployTargets": [target]});
        world.configure(json!({"plugins": [plugin]}));
        Some(Self { world, cluster, namespace })
    }

    pub(crate) fn start(&mut self) {
        self.start_with(&[]);
    }

    /// The daemon finds the rig's `helm` and `kustomize`, and no cluster but those it is given.
    pub(crate) fn start_with(&mut self, flags: &[&str]) {
        let path = std::env::var("PATH").unwrap_or_default();
        let mut command = self.run_command();
        command.env("PATH", format!("{}/.rigs/bin:{path}", env!("CARGO_MANIFEST_DIR")));
        command.env("KUBECONFIG", self.path("kubeconfig")).env_remove("KUBERNETES_SERVICE_HOST");
        self.world.start_command(command.args(flags));
    }

    /// An application in this namespace, with these objects in `manifests.yaml`.
    pub(crate) fn app(&self, name: &str, objects: impl IntoIterator<Item = Value>) -> App {
        let settings = json!({"input": {"namespace": self.namespace}});
        App::new(name).plugin("kubernetes", settings).file("manifests.yaml", &manifests(objects))
    }

    /// Commits the application, and gives that commit's deployment once it has succeeded.
    #[track_caller]
    pub(crate) fn deploy(&self, application: &App) -> Value {
        self.deploy_to(application, "SUCCESS")
    }

    /// Commits the application, and gives that commit's deployment once it has ended in `status`.
    #[track_caller]
    pub(crate) fn deploy_to(&self, application: &App, status: &str) -> Value {
        self.ends(application.name(), &self.commit(application), status)
    }

    #[track_caller]
    pub(crate) fn ends(&self, application: &str, commit: &str, status: &str) -> Value {
        let deployment = self.ended(application, commit);
        assert!(deployment["status"] == status, "{deployment:#}\n{}", self.stage_log(&deployment));
        deployment
    }

    /// The API's path for the objects of a kind, in this namespace if they have one.
    pub(crate) fn collection(&self, kind: &str) -> String {
        let (plural, group) = kind.split_once('.').unwrap_or((kind, ""));
        let base = match plural {
            _ if !group.is_empty() => &format!("/apis/{group}/v1"),
            "namespaces" => return "/api/v1/namespaces".into(),
            "customresourcedefinitions" => {
                return format!("/apis/apiextensions.k8s.io/v1/{plural}");
            }
            "deployments" | "replicasets" | "statefulsets" | "daemonsets" => "/apis/apps/v1",
            "jobs" | "cronjobs" => "/apis/batch/v1",
            "horizontalpodautoscalers" => "/apis/autoscaling/v2",
            _ => "/api/v1",
        };
        format!("{base}/namespaces/{}/{plural}", self.namespace)
    }

    #[track_caller]
    pub(crate) fn find(&self, kind: &str, name: &str) -> Option<Value> {
        self.cluster.api().get(&format!("{}/{name}", self.collection(kind)))
    }

    /// An object that must exist.
    #[track_caller]
    pub(crate) fn object(&self, kind: &str, name: &str) -> Value {
        let Some(object) = self.find(kind, name) else { panic!("there is no {name} among {kind}") };
        object
    }

    /// Sorted by name.
    #[track_caller]
    pub(crate) fn objects(&self, kind: &str) -> Vec<Value> {
        list(&self.cluster.api().get(&self.collection(kind)).unwrap()["items"]).to_vec()
    }

    #[track_caller]
    pub(crate) fn names(&self, kind: &str) -> Vec<String> {
        self.objects(kind).iter().map(|one| text(&one["metadata"]["name"]).to_owned()).collect()
    }

    #[track_caller]
    pub(crate) fn uid(&self, kind: &str, name: &str) -> String {
        text(&self.object(kind, name)["metadata"]["uid"]).to_owned()
    }

    /// The image of a Deployment's first container.
    #[track_caller]
    pub(crate) fn image(&self, name: &str) -> String {
        let object = self.object("deployments", name);
        text(&object["spec"]["template"]["spec"]["containers"][0]["image"]).to_owned()
    }

    /// Creates an object by hand, as the field manager `rig`.
    #[track_caller]
    pub(crate) fn create(&self, kind: &str, object: &Value) -> Value {
        self.cluster.api().create(&self.collection(kind), object)
    }

    /// Edits an object by hand with a merge patch, as the field manager `rig`.
    #[track_caller]
    pub(crate) fn edit(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.cluster.api().patch(&format!("{}/{name}", self.collection(kind)), &patch)
    }

    #[track_caller]
    pub(crate) fn delete(&self, kind: &str, name: &str) {
        self.cluster.api().delete(&format!("{}/{name}", self.collection(kind)));
    }

    /// Lets every Pod with a `held` image start, until that commit's deployment has ended.
    #[track_caller]
    pub(crate) fn release_pods_until_ended(&self, application: &str, commit: &str) {
        self.until_deployment(application, commit, |deployment| {
            self.release_pods();
            !deployment["completedAt"].is_null()
        });
    }

    pub(crate) fn release_pods(&self) {
        for pod in self.objects("pods") {
            if pod["status"]["containerStatuses"].is_null() {
                let path =
                    format!("{}/{}", self.collection("pods"), text(&pod["metadata"]["name"]));
                self.cluster.api().release(&path);
            }
        }
    }

    /// `kubectl` for this cluster and namespace. `None` if it is missing.
    pub(crate) fn kubectl(&self) -> Option<Command> {
        let mut command = self.program(require("kubectl")?);
        command.arg("--kubeconfig").arg(self.cluster.kubeconfig());
        command.args(["--cache-dir", "kubectl-cache", "--namespace", &self.namespace]);
        Some(command)
    }
}

impl Deref for Kube {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Kube {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

pub(crate) fn create_namespace(cluster: &Cluster, name: &str) {
    cluster.api().create("/api/v1/namespaces", &manifest("v1", "Namespace", name, json!({})));
}

/// The text of a file that holds these objects.
pub(crate) fn manifests(objects: impl IntoIterator<Item = Value>) -> String {
    objects.into_iter().map(|object| format!("---\n{object:#}\n")).collect()
}

pub(crate) fn manifest(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    with(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}), rest)
}

/// Two replicas. The rig's pods go by their image: see `kubelet.rs` in the rigs.
pub(crate) fn deployment(name: &str, image: &str) -> Value {
    let pod = json!({"containers": [{"name": "main", "image": image}]});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    let spec =
        json!({"replicas": 2, "selector": {"matchLabels": {"app": name}}, "template": template});
    manifest("apps/v1", "Deployment", name, json!({"spec": spec}))
}

/// It selects the pods of the [`deployment`] of that name.
pub(crate) fn service(name: &str) -> Value {
    let spec = json!({"selector": {"app": name}, "ports": [{"port": 80}]});
    manifest("v1", "Service", name, json!({"spec": spec}))
}

pub(crate) fn config_map(name: &str, data: Value) -> Value {
    manifest("v1", "ConfigMap", name, json!({"data": data}))
}

/// It is tried once.
pub(crate) fn job(name: &str, image: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]});
    manifest(
        "batch/v1",
        "Job",
        name,
        json!({"spec": {"backoffLimit": 0, "template": {"spec": pod}}}),
    )
}

/// A namespaced kind at `GROUP/v1`, whose plural is its name in lower case with an `s`.
pub(crate) fn definition(group: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let names = json!({"kind": kind, "plural": plural});
    let spec =
        json!({"group": group, "scope": "Namespaced", "names": names, "versions": [version]});
    let name = format!("{plural}.{group}");
    manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name, json!({"spec": spec}))
}

pub(crate) fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {key: value}}}))
}
