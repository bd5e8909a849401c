//! OpenSSH's server, started for each connection as inetd would. No daemon is left to stop.

use crate::{listener::Listener, programs, require};
use std::{
    fs,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};
use tempfile::TempDir;

/// A new key with no passphrase, in a temporary directory.
pub struct KeyPair(TempDir);

impl KeyPair {
    /// `kind` is `ed25519`, `ecdsa` or `rsa`. `None` without `ssh-keygen`; see [`require`].
    pub fn generate(kind: &str) -> Option<Self> {
        let mut keygen = Command::new(require("ssh-keygen")?);
        let pair = Self(TempDir::new().unwrap());
        programs::run(
            keygen.args(["-q", "-N", "", "-C", "", "-t", kind, "-f"]).arg(pair.path()),
            b"",
        );
        Some(pair)
    }

    /// The private key's file.
    pub fn path(&self) -> PathBuf {
        self.0.path().join("key")
    }

    /// The private key's text.
    pub fn private(&self) -> String {
        fs::read_to_string(self.path()).unwrap()
    }

    /// The public key, as a line.
    pub fn public(&self) -> String {
        fs::read_to_string(self.path().with_extension("pub")).unwrap()
    }
}

/// Lets one key sign in as the user who runs the tests.
pub struct SshServer {
    listener: Listener,
    /// Two kinds, as real servers have, so that a client must ask for the one it knows.
    host_keys: [KeyPair; 2],
    client_key: KeyPair,
    user: String,
}

impl SshServer {
    /// `None` without OpenSSH's server; see [`require`].
    pub fn start() -> Option<Self> {
        let sshd = require("sshd")?;
        let host_keys = [KeyPair::generate("ed25519")?, KeyPair::generate("ecdsa")?];
        let client_key = KeyPair::generate("ed25519")?;
        // sshd wants this only when it runs as root, which is also when we can make it.
        let _ = fs::create_dir_all("/run/sshd");
        let options = [
            format!("HostKey={}", host_keys[0].path().display()),
            format!("HostKey={}", host_keys[1].path().display()),
            format!("AuthorizedKeysFile={}.pub", client_key.path().display()),
            "AuthenticationMethods=publickey".into(),
            "StrictModes=no".into(),
        ];
        let listener = Listener::start(move |stream| {
            let mut sshd = Command::new(&sshd);
            sshd.args(["-i", "-e", "-f", "/dev/null"]);
            sshd.args(options.iter().flat_map(|option| ["-o", option]));
            sshd.stdin(OwnedFd::from(stream.try_clone()?)).stdout(OwnedFd::from(stream));
            sshd.stderr(Stdio::null()).status().map(drop)
        });
        let user = programs::run(Command::new("id").arg("-un"), b"");
        Some(Self { listener, host_keys, client_key, user })
    }

    /// The URL of the repository at the absolute `path`.
    pub fn url(&self, path: &Path) -> String {
        format!("ssh://{}@{}{}", self.user, self.listener.address, path.display())
    }

    /// The key that may sign in.
    pub fn client_key(&self) -> &KeyPair {
        &self.client_key
    }

    /// The name that a `known_hosts` file lists this server under.
    pub fn host(&self) -> String {
        format!("[{}]:{}", self.listener.address.ip(), self.listener.address.port())
    }

    /// A `known_hosts` line for this server.
    pub fn known_host(&self) -> String {
        format!("{} {}", self.host(), self.host_keys[0].public())
    }
}
