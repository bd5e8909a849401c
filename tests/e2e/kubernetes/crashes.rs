//! `kill -9` at the worst moment of each stage: a write has landed, and the plugin has not heard.

use std::sync::{Arc, Mutex};

use penstock_rigs::{Fate, Front};

use super::pipelines::{served, shop, staged};
use super::rig::*;
use crate::harness::*;

/// Stands between the daemon and the cluster, and loses the answers to chosen writes.
struct Trap {
    front: Front,
    /// The method and a part of the path of each write still to come, last first.
    writes: Arc<Mutex<Vec<(&'static str, &'static str)>>>,
}

impl Trap {
    fn lay(kube: &mut Kube) -> Self {
        let writes = Arc::<Mutex<Vec<(&str, &str)>>>::default();
        let awaited = Arc::clone(&writes);
        let front = Front::start(kube.cluster, move |method, path| {
            let is_it = |next: &mut (&str, &str)| {
                method == next.0 && path.contains(next.1) && !path.contains("dryRun")
            };
            awaited.lock().unwrap().pop_if(is_it).map_or(Fate::Pass, |_| Fate::LoseAnswer)
        });
        let target = json!({"name": "rig", "config": {"masterURL": front.url()}});
        kube.configure_plugin(json!({"name": "kubernetes", "deployTargets": [target]}));
        Self { front, writes }
    }

    /// Commits `app`, and kills the daemon and the plugin as each of `writes` lands.
    fn spring(
        &self,
        kube: &mut Kube,
        app: &App,
        writes: &[(&'static str, &'static str)],
    ) -> String {
        let lost = self.front.answers_lost();
        self.writes.lock().unwrap().extend(writes.iter().rev());
        let commit = kube.commit(app);
        for (count, write) in writes.iter().enumerate() {
            wait_until(&format!("{write:?}"), || self.front.answers_lost() > lost + count);
            let plugin = kube.plugin_pid("kubernetes");
            kube.kill();
            signal(plugin, Signal::SIGKILL);
            kube.start();
        }
        commit
    }
}

fn attempts(deployment: &Value) -> Vec<u64> {
    let ran = list(&deployment["stages"]).iter().filter(|one| one["status"] != "NOT_STARTED_YET");
    ran.map(|one| one["attempt"].as_u64().unwrap()).collect()
}

#[test]
fn a_pipeline_that_is_killed_in_each_stage_ends_as_if_it_had_not_been() {
    let Some(mut kube) = Kube::new() else { return };
    let trap = Trap::lay(&mut kube);
    kube.start();
    kube.deploy(&shop(&kube, "web:1"));

    let (stages, writes): (Vec<_>, Vec<_>) = [
        (stage("K8S_CANARY_ROLLOUT"), ("PATCH", "deployments/web-canary?")),
        (stage("K8S_BASELINE_ROLLOUT"), ("PATCH", "configmaps/settings-baseline?")),
        (staged("K8S_TRAFFIC_ROUTING", json!({"all": "canary"})), ("PATCH", "services/web?")),
        (stage("K8S_PRIMARY_ROLLOUT"), ("PATCH", "deployments/web?")),
        (stage("K8S_CANARY_CLEAN"), ("DELETE", "deployments/web-canary")),
        (stage("K8S_BASELINE_CLEAN"), ("DELETE", "deployments/web-baseline")),
    ]
    .into_iter()
    .unzip();
    let app = shop(&kube, "web:2").stages(stages);
    let commit = trap.spring(&mut kube, &app, &writes);

    assert_eq!(attempts(&kube.ends("shop", &commit, "SUCCESS")), [2; 6]);
    assert_eq!((served(&kube), kube.image("web")), (json!("primary"), "web:2".into()));
    assert_eq!([kube.names("deployments"), kube.names("configmaps")], [["web"], ["settings"]]);
}

#[test]
fn a_sync_and_its_rollback_that_are_killed_still_know_what_was_there_before() {
    let Some(mut kube) = Kube::new() else { return };
    let trap = Trap::lay(&mut kube);
    kube.create("configmaps", &config_map("settings", json!({"for": "them"})));
    kube.start();

    let writes = [
        ("PATCH", "deployments/web?"),
        ("PUT", "configmaps/settings"),
        ("DELETE", "deployments/web"),
    ];
    let app = shop(&kube, "broken:1");
    let commit = trap.spring(&mut kube, &app, &writes);

    let failed = kube.ends("shop", &commit, "FAILURE");
    assert_eq!(stage_statuses(&failed), ["K8S_SYNC FAILURE", "K8S_ROLLBACK SUCCESS"]);
    assert_eq!(attempts(&failed), [2, 3]);
    assert_eq!(kube.object("configmaps", "settings")["data"], json!({"for": "them"}));
    assert_eq!([kube.names("deployments").len(), kube.names("services").len()], [0, 0]);
}

#[test]
fn hooks_and_generated_jobs_run_once_in_a_stage_that_runs_again() {
    let Some(mut kube) = Kube::new() else { return };
    let trap = Trap::lay(&mut kube);
    kube.start();
    let objects = |image| {
        let mut generated = job("", image);
        generated["metadata"] = json!({"generateName": "report-"});
        [annotated(job("migrate", image), "helm.sh/hook", "pre-install,pre-upgrade"), generated]
    };
    let app = kube.app("shop", objects("task:1"));
    let commit =
        trap.spring(&mut kube, &app, &[("PATCH", "jobs/migrate?"), ("PATCH", "jobs/report-")]);

    let done = kube.ends("shop", &commit, "SUCCESS");
    assert_eq!(attempts(&done), [3]);
    let log = kube.stage_log(&done);
    assert!(!log.contains("Created Job") && !log.contains("Waiting for the old"), "{log}");
    let first = kube.names("jobs");
    assert_eq!((first.len(), kube.names("pods").len()), (2, 2));

    let app = kube
        .app("shop", objects("task:2"))
        .plugin("kubernetes", json!({"quickSync": {"prune": true}}));
    let commit = trap.spring(&mut kube, &app, &[("DELETE", "jobs/report-")]);
    kube.ends("shop", &commit, "SUCCESS");
    let second = kube.names("jobs");
    assert!(second.len() == 2 && second[1] != first[1], "{first:?} then {second:?}");
}
