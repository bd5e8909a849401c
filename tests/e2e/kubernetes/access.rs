//! Worse ways to reach the shared cluster: with few rights, or over a line that can fail.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use super::rig::*;
use crate::harness::*;

pub(super) const ROLES: &str = "roles.rbac.authorization.k8s.io";

impl Kube {
    /// Replaces the plugin's targets. Each has the administrator's kubeconfig unless it names one.
    pub(super) fn targets<const N: usize>(&mut self, targets: [(&str, Value); N]) {
        let admin = json!({"kubeConfigPath": self.cluster.kubeconfig()});
        let targets = targets
            .map(|(name, config)| json!({"name": name, "config": with(admin.clone(), config)}));
        self.configure_plugin(json!({"name": "kubernetes", "deployTargets": targets.to_vec()}));
    }

    /// Gives a target's config for an account that may do only this, and only in this namespace.
    /// Its rights are in the Role `limited`.
    pub(super) fn account(&self, verbs: &[&str], resources: &[&str]) -> Value {
        let rbac = |kind, rest| manifest("rbac.authorization.k8s.io/v1", kind, "limited", rest);
        self.create("serviceaccounts", &manifest("v1", "ServiceAccount", "limited", json!({})));
        self.create(ROLES, &rbac("Role", rules(verbs, resources)));
        let subject =
            json!({"kind": "ServiceAccount", "name": "limited", "namespace": self.namespace});
        let binding =
            json!({"subjects": [subject], "roleRef": {"kind": "Role", "name": "limited"}});
        self.create("rolebindings.rbac.authorization.k8s.io", &rbac("RoleBinding", binding));
        let path = format!("{}/limited/token", self.collection("serviceaccounts"));
        let issued = self.cluster.api().create(&path, &json!({"spec": {}}));

        let admin = std::fs::read(self.cluster.kubeconfig()).unwrap();
        let mut kubeconfig: Value = serde_json::from_slice(&admin).unwrap();
        kubeconfig["users"][0]["user"]["token"] = issued["status"]["token"].clone();
        self.write("limited.kubeconfig", kubeconfig.to_string());
        json!({"kubeConfigPath": self.path("limited.kubeconfig")})
    }
}

pub(super) fn rules(verbs: &[&str], resources: &[&str]) -> Value {
    json!({"rules": [{"apiGroups": ["*"], "verbs": verbs, "resources": resources}]})
}

#[derive(Clone, Copy)]
pub(super) enum Line {
    Open,
    /// Connections are closed.
    Cut,
    /// Connections stay open, and nothing passes.
    Frozen,
}

/// Passes TCP on to the cluster's API server.
pub(super) struct Relay {
    port: u16,
    line: Arc<AtomicU8>,
}

impl Relay {
    pub(super) fn to(kube: &Kube) -> Self {
        let server = kube.cluster.api().url().trim_start_matches("https://").to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), line: Arc::default() };
        let line = Arc::clone(&relay.line);
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let far = TcpStream::connect(&server).unwrap();
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let line = Arc::clone(&line);
                    thread::spawn(move || pass(from, to, &line));
                }
            }
        });
        relay
    }

    /// A target's config for going through it.
    pub(super) fn config(&self) -> Value {
        json!({"masterURL": format!("https://127.0.0.1:{}", self.port)})
    }

    pub(super) fn set(&self, line: Line) {
        self.line.store(line as u8, Relaxed);
    }
}

fn pass(mut from: TcpStream, mut to: TcpStream, line: &AtomicU8) {
    const GLANCE: Duration = Duration::from_millis(50);
    let _ = (from.set_read_timeout(Some(GLANCE)), to.set_nodelay(true));
    let mut buffer = [0; 16 * 1024];
    loop {
        let read = from.read(&mut buffer);
        while line.load(Relaxed) == Line::Frozen as u8 {
            thread::sleep(GLANCE);
        }
        match read {
            _ if line.load(Relaxed) == Line::Cut as u8 => break,
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
            Ok(count @ 1..) if to.write_all(&buffer[..count]).is_ok() => {}
            _ => break,
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}
