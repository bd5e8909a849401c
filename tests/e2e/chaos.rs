//! Random `kill -9`s under steady load, and then an audit of the log against what clients were
//! told and what stages wrote down.
//!
//! `PENSTOCK_CHAOS_KILLS=500` makes it longer. `PENSTOCK_CHAOS_SEED` repeats a run's choices,
//! though not the timing of its processes.

mod audit;
mod load;

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Instant;

use fastrand::Rng;

use self::load::Load;
use crate::harness::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Victim {
    Daemon,
    /// A daemon that may be anywhere in recovering from the last one's death.
    StartingDaemon,
    Plugin,
    Keeper,
    /// The daemon, the keepers and the plugins, which leaves their scripts with nobody.
    All,
}

#[test]
fn random_kills_under_load_lose_nothing_and_repeat_nothing() {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let wanted = setting("PENSTOCK_CHAOS_KILLS").unwrap_or(20);
    let seed = setting("PENSTOCK_CHAOS_SEED").unwrap_or_else(|| fastrand::u64(..));
    tell(format!("seed {seed}, {wanted} kills"));
    let mut random = Rng::with_seed(seed);

    let mut world = World::new();
    let load = Load::new(&world);
    let started = Instant::now();
    world.start();
    let startup = started.elapsed();

    let mut kills = BTreeMap::new();
    let mut turns = Vec::new();
    while kills.values().sum::<u64>() < wanted {
        // Drawn like cards, so that even a short run has every kind.
        if turns.is_empty() {
            use Victim::*;
            turns = vec![Daemon, Daemon, Daemon, StartingDaemon, Plugin, Plugin, Keeper, All];
            random.shuffle(&mut turns);
        }
        let (victim, mut random) = (turns.pop().unwrap(), random.fork());
        let struck =
            load.until_struck(&world, &mut random, |random| strike(&world, victim, random));
        *kills.entry(victim).or_default() += u64::from(struck);
        if matches!(victim, Victim::Plugin | Victim::Keeper) {
            continue;
        }
        assert_eq!(world.until_exit().code(), None, "the daemon ended by itself");
        if victim == Victim::StartingDaemon {
            *kills.entry(Victim::Daemon).or_default() += 1;
            let mut daemon = world.run_command().stderr(Stdio::null()).spawn().unwrap();
            sleep(startup.mul_f64(random.f64() * 1.5));
            daemon.kill().unwrap();
            assert_eq!(daemon.wait().unwrap().code(), None, "the daemon would not start");
        }
        world.start();
    }
    tell(format!("{} kills in {:.0?}: {kills:?}", kills.values().sum::<u64>(), started.elapsed()));

    load.finish(&world);
    let deployments = list(&world.get("deployments")).to_vec();
    world.stop();
    assert_eq!(world.processes(), [], "processes outlived the daemon");
    audit::audit(&world, &load.heard.into_inner().unwrap(), &deployments);
}

/// Says whether there was anyone to kill: a plugin may be between two lives.
fn strike(world: &World, victim: Victim, random: &mut Rng) -> bool {
    let all = world.processes();
    let keepers = all.iter().filter(|process| process.command.contains("penstock keeper "));
    let builtins = all.iter().filter(|process| process.command.contains("penstock builtin "));
    // A child looks like its parent until it has become a script, and scripts are not victims.
    let plugins =
        builtins.clone().filter(|it| builtins.clone().all(|other| other.pid != it.parent));
    let keepers: Vec<_> = keepers.map(|process| process.pid).collect();
    let plugins: Vec<_> = plugins.map(|process| process.pid).collect();
    let mut doomed = match victim {
        Victim::Daemon | Victim::StartingDaemon => vec![world.pid()],
        Victim::Plugin => Vec::from_iter(random.choice(plugins)),
        Victim::Keeper => Vec::from_iter(random.choice(keepers)),
        Victim::All => [vec![world.pid()], keepers, plugins].concat(),
    };
    random.shuffle(&mut doomed);
    doomed.iter().for_each(|pid| signal(*pid, Signal::SIGKILL));
    !doomed.is_empty()
}

/// The test harness would swallow `eprintln!`.
fn tell(text: String) {
    let _ = std::io::stderr().write_all(format!("chaos: {text}\n").as_bytes());
}
