//! The applications, and the people who keep them busy: one commits, one approves, syncs and
//! cancels, and one reads the log. All that they are told is kept for the audit.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use reqwest::Method;

use crate::harness::*;

/// `fails` always does, and rolls back. The others succeed unless they are cancelled.
const APPLICATIONS: [&str; 6] = ["quick", "scripts", "stubborn", "gated", "waits", "fails"];

/// Notes `start` and `end` in the ledger, with the deployment, the stage and the attempt, and in
/// between sleeps for `$1` with the application's lock held. If the plugin `$2` has died meanwhile
/// it never ends by itself, so that an orphan which nobody stops is sure to be seen.
const WORK: &str = r#"
application=${SR_APPLICATION_NAME:-$PENSTOCK_APPLICATION}
note() { printf '%s\t%s\n' "$application" "$1 ${SR_STAGE_KEY:-host} $SR_STAGE_ATTEMPT" >> "$E2E_WORLD/ledger"; }
exec 9>> "$E2E_WORLD/ledger-$application.lock"
flock -n 9; [ $? -ne 1 ] || note OVERLAP
note start
sleep "$1" || exit
until [ -e "/proc/${2:-self}/exe" ]; do sleep 0.1; done
note end
"#;

/// The longest that load runs between two kills, should no event come.
const ROUND_MAX: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Heard {
    /// From the first, with no gap.
    pub(super) events: Vec<Value>,
    /// Each command that was answered with success, and the deployment in the answer.
    pub(super) commands: Vec<(&'static str, Value)>,
    pub(super) commits: usize,
}

pub(super) struct Load {
    pub(super) heard: Mutex<Heard>,
    striking: AtomicBool,
}

impl Load {
    pub(super) fn new(world: &World) -> Self {
        world.write("work", WORK);
        let work = |time: &str| format!(r#"sh "$E2E_WORLD/work" {time} $PPID"#);
        let step = |run: &str| with(script(run), json!({"with": {"onRollback": work("0.05")}}));
        let brief = || step(&work("0.2"));
        // Its next attempt has to wait for it, since it does not stop when asked.
        let deaf = step(r#"trap '' TERM; sh "$E2E_WORLD/work" 1"#);
        let pipelines = [
            vec![],
            vec![brief(), stage("HOST_STAGE"), brief(), stage("HOST_ACTIVATE")],
            vec![deaf, stage("HOST_SYNC")],
            vec![brief(), stage("WAIT_APPROVAL"), stage("HOST_SYNC")],
            vec![
                json!({"name": "WAIT", "with": {"duration": "300ms"}}),
                stage("HOST_SYNC"),
                brief(),
            ],
            vec![brief(), stage("HOST_SYNC"), step(&format!("{}; exit 7", work("0.05")))],
        ];
        for (name, stages) in APPLICATIONS.into_iter().zip(pipelines) {
            let host = json!({"input": {"activate": work("0.05")}});
            let application = App::new(name).plugin("host", host).file("version", "0");
            if stages.is_empty() { application } else { application.stages(stages) }
                .write(&world.git);
        }
        world.git.commit("Add the applications");
        Self { heard: Mutex::default(), striking: AtomicBool::new(false) }
    }

    /// Runs for a random number of events, so that a slow machine gets as far between kills as a
    /// fast one. Then calls `strike`, with requests still in flight.
    pub(super) fn until_struck(
        &self,
        world: &World,
        random: &mut Rng,
        strike: impl FnOnce(&mut Rng) -> bool,
    ) -> bool {
        let heard = || self.heard.lock().unwrap().events.len();
        self.striking.store(false, Ordering::SeqCst);
        self.read(world);
        let (goal, started) = (heard() + random.usize(..30), Instant::now());
        thread::scope(|scope| {
            let mut keep = |pause_max: u64, act: fn(&Self, &World, &mut Rng)| {
                let mut random = random.fork();
                scope.spawn(move || {
                    while !self.striking.load(Ordering::SeqCst) {
                        act(self, world, &mut random);
                        sleep(Duration::from_millis(random.u64(..pause_max)));
                    }
                });
            };
            keep(300, Self::commit);
            keep(100, Self::operate);
            keep(20, |load, world, _| load.read(world));
            while heard() < goal && started.elapsed() < ROUND_MAX {
                sleep(Duration::from_millis(2));
            }
            sleep(Duration::from_micros(random.u64(..30_000)));
            self.striking.store(true, Ordering::SeqCst);
            strike(random)
        })
    }

    /// Lets every deployment end, and then has one more commit go out undisturbed.
    pub(super) fn finish(&self, world: &World) {
        self.striking.store(false, Ordering::SeqCst);
        let drain = |commit: &str| {
            world.until_seen(commit);
            // The patience is for each next event, since a long run leaves long queues.
            loop {
                let seq = world.get("status")["seq"].clone();
                let done = wait_for("a stuck deployment to move", || {
                    let active = self.approve(world);
                    let moved = world.get("status")["seq"] != seq;
                    if active.is_empty() || moved { Ok(!moved) } else { Err(active) }
                });
                if done {
                    break;
                }
            }
        };
        drain(&world.git.run(&["rev-parse", "HEAD"]));
        APPLICATIONS.iter().for_each(|name| _ = world.git.write(format!("{name}/version"), "last"));
        let last = world.git.commit("Change everything");
        drain(&last);
        for name in APPLICATIONS {
            let succeeds = name != "fails";
            assert_status(&world.ended(name, &last), if succeeds { "SUCCESS" } else { "FAILURE" });
            assert_eq!(
                world.live(name, "version").as_deref(),
                succeeds.then_some("last"),
                "{name}"
            );
        }
        self.read(world);
    }

    fn commit(&self, world: &World, random: &mut Rng) {
        let name = random.choice(APPLICATIONS).unwrap();
        world.git.write(format!("{name}/version"), random.u64(..).to_string()).commit("Change it");
        self.heard.lock().unwrap().commits += 1;
    }

    fn operate(&self, world: &World, random: &mut Rng) {
        let active = self.approve(world);
        let (name, chosen) = (random.choice(APPLICATIONS).unwrap(), random.choice(&active));
        match (random.u8(..10), chosen) {
            (0, _) => self.command(world, "sync", &format!("applications/{name}")),
            (1, Some(one)) => self.command(world, "cancel", &path_of(one)),
            _ => {}
        }
    }

    /// Approves whatever is waiting for it, and gives each application's active deployment.
    fn approve(&self, world: &World) -> Vec<Value> {
        let applications = self.ask(world, Method::GET, "applications").unwrap_or(json!([]));
        let active: Vec<_> = (list(&applications).iter())
            .filter_map(|application| application["activeDeployment"].as_str())
            .filter_map(|id| self.ask(world, Method::GET, &format!("deployments/{id}")))
            .collect();
        let gated = |one: &&Value| stage_statuses(one).contains(&"WAIT_APPROVAL RUNNING".into());
        active.iter().filter(gated).for_each(|one| self.command(world, "approve", &path_of(one)));
        active
    }

    fn command(&self, world: &World, action: &'static str, on: &str) {
        if let Some(deployment) = self.ask(world, Method::POST, &format!("{on}/{action}")) {
            self.heard.lock().unwrap().commands.push((action, deployment));
        }
    }

    fn read(&self, world: &World) {
        let from = self.heard.lock().unwrap().events.len() + 1;
        if let Some(page) = self.ask(world, Method::GET, &format!("events?from={from}")) {
            self.heard.lock().unwrap().events.extend_from_slice(list(&page));
        }
    }

    /// `None` for a refusal, and for no answer from a daemon that is being killed. Nothing new is
    /// sent after that, since a dead daemon's port may be anyone's.
    fn ask(&self, world: &World, method: Method, path: &str) -> Option<Value> {
        let striking = || self.striking.load(Ordering::SeqCst);
        let request = world.request(method, &format!("/api/v1/{path}")).bearer_auth(world.token());
        if striking() {
            return None;
        }
        let sent = request.json(&json!({})).send();
        match sent.and_then(|response| Ok((response.status(), response.json::<Value>()?))) {
            Ok((status, answer)) if status.is_success() => Some(answer),
            Ok((status, answer)) => {
                assert!(matches!(status.as_u16(), 404 | 409 | 429), "{path}: {status} {answer}");
                None
            }
            Err(error) => {
                assert!(striking(), "{path}: {error:?}");
                None
            }
        }
    }
}

fn path_of(deployment: &Value) -> String {
    format!("deployments/{}", text(&deployment["id"]))
}
