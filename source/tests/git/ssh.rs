//! SSH remotes and their host keys.

use crate::*;
use penstock_rigs::{KeyPair, SshServer, require};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A world behind an SSH server, with the shared `known_hosts` file to itself.
struct Ssh {
    world: World,
    server: SshServer,
    _turn: MutexGuard<'static, ()>,
}

impl Ssh {
    fn start() -> Option<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let ssh = Self { server: SshServer::start()?, world: World::new(), _turn };
        ssh.world.site.commit("First");
        fs::write(&*KNOWN_HOSTS, ssh.server.known_host()).unwrap();
        Some(ssh)
    }

    fn fetch_with(&self, ssh_key: Option<String>) -> Result<String, Error> {
        let credentials = Credentials { ssh_key, ..Credentials::default() };
        let repository = self.world.open(&self.server.url(self.world.site.path()), credentials);
        repository.fetch().map(|head| head.subject)
    }

    fn fetch(&self) -> Result<String, Error> {
        self.fetch_with(Some(self.server.client_key().private()))
    }
}

fn hash_known_hosts() {
    let mut keygen = process::Command::new(require("ssh-keygen").unwrap());
    assert!(keygen.arg("-Hf").arg(&*KNOWN_HOSTS).output().unwrap().status.success());
}

#[test]
fn a_known_host_is_fetched_from_with_a_key() {
    let Some(ssh) = Ssh::start() else { return };
    assert_eq!(ssh.fetch().unwrap(), "First");
    hash_known_hosts();
    ssh.world.site.commit("Second");
    assert_eq!(ssh.fetch().unwrap(), "Second");
}

#[test]
fn a_wrong_missing_or_garbled_key_fails() {
    let Some(ssh) = Ssh::start() else { return };
    let stranger = KeyPair::generate("ed25519").unwrap();
    assert_fails(ssh.fetch_with(Some(stranger.private())), "refused the SSH key");
    assert_fails(ssh.fetch_with(None), "git.sshKeyFile");
    assert_fails(ssh.fetch_with(Some("not a key".into())), "SSH key");
}

#[test]
fn an_unknown_host_is_refused() {
    let Some(ssh) = Ssh::start() else { return };
    fs::write(&*KNOWN_HOSTS, "").unwrap();
    assert_fails(ssh.fetch(), &format!("the host key of {} is unknown", ssh.server.host()));
    fs::remove_file(&*KNOWN_HOSTS).unwrap();
    assert_fails(ssh.fetch(), "is unknown: cannot read");
}

#[test]
fn a_changed_host_key_is_refused() {
    let Some(ssh) = Ssh::start() else { return };
    let earlier = KeyPair::generate("ed25519").unwrap();
    fs::write(&*KNOWN_HOSTS, format!("{} {}", ssh.server.host(), earlier.public())).unwrap();
    assert_fails(ssh.fetch(), "has changed: it is now SHA256:");
    hash_known_hosts();
    assert_fails(ssh.fetch(), "has changed");
}
