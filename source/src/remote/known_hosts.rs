//! The file that SSH host keys are checked against.
//!
//! libgit2 does the checking, and asks each server for the kind of key that the file has for it.
//! But it only reads `.ssh/known_hosts` in its home directory. So when another file is configured,
//! it is given a home of ours with a link to that file.

use super::address::Server;
use crate::{
    error::{Cause, Outcome},
    options,
    sharing::lock,
};
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use git2::cert::CertHostkey;
use hmac::{Hmac, KeyInit, Mac};
use std::{
    fs,
    os::unix::fs::symlink,
    path::{self, Path, PathBuf},
    sync::{Mutex, OnceLock},
};

static FILE: OnceLock<PathBuf> = OnceLock::new();
static HOME: OnceLock<PathBuf> = OnceLock::new();

pub(crate) fn choose(file: Option<&Path>) {
    if let Some(file) = file {
        FILE.get_or_init(|| path::absolute(file).unwrap_or_else(|_| file.to_owned()));
    }
}

/// Names a private place for the home. The first offer is taken.
pub(crate) fn offer_home(home: &Path) {
    HOME.get_or_init(|| home.to_owned());
}

/// Puts the configured file in force. Every SSH connection begins with this.
pub(super) fn install() -> Outcome {
    static HOME_IS_SET: Mutex<bool> = Mutex::new(false);
    let (Some(file), Some(home)) = (FILE.get(), HOME.get()) else { return Ok(()) };
    let mut home_is_set = lock(&HOME_IS_SET);
    let link = home.join(".ssh/known_hosts");
    if fs::read_link(&link).ok().as_ref() != Some(file) {
        // If an old link cannot be removed, making the new one says so.
        let _ = fs::remove_file(&link);
        let linked = fs::create_dir_all(home.join(".ssh")).and_then(|()| symlink(file, &link));
        linked.map_err(Cause::at(&link))?;
    }
    if !*home_is_set {
        options::set_home(home)?;
        *home_is_set = true;
    }
    Ok(())
}

/// The key that a server presented.
pub(super) struct HostKey {
    sha256: [u8; 32],
}

impl HostKey {
    pub(super) fn of(key: &CertHostkey<'_>) -> Option<Self> {
        key.hash_sha256().map(|&sha256| Self { sha256 })
    }
}

/// libgit2 has one message for a host that is new and for one whose key changed. People need two.
pub(super) fn explain_refusal(server: &Server, key: &HostKey) -> Cause {
    let default = || std::env::home_dir().unwrap_or_default().join(".ssh/known_hosts");
    let path = FILE.get().cloned().unwrap_or_else(default);
    let (file, host) = (path.display(), server.host.trim_matches(['[', ']']));
    let name = server.port.map_or(host.to_owned(), |port| format!("[{host}]:{port}"));
    let fingerprint = BASE64_STANDARD_NO_PAD.encode(key.sha256);
    let known = fs::read(&path).map(|text| lists(&String::from_utf8_lossy(&text), &name));
    let scan = format!("ssh-keyscan -p {} {host}", server.port.unwrap_or(22));
    Cause::new(match known {
        Ok(true) => format!(
            "the host key of {name} has changed: it is now SHA256:{fingerprint}, which is not the \
             one in {file}; someone may be intercepting the connection, so ask the server's owner \
             before replacing the entry"
        ),
        Ok(false) => format!(
            "the host key of {name} is unknown: {file} does not list it; if SHA256:{fingerprint} \
             is the server's key, add it with `{scan} >> {file}`"
        ),
        Err(error) => format!(
            "the host key of {name} is unknown: cannot read {file}: {error}; if \
             SHA256:{fingerprint} is the server's key, put the output of `{scan}` in that file"
        ),
    })
}

fn lists(known_hosts: &str, name: &str) -> bool {
    let names = known_hosts.lines().filter_map(|line| line.split_whitespace().next());
    names.flat_map(|names| names.split(',')).any(|it| it == name || is_hash_of(it, name).is_some())
}

/// A hashed name is `|1|salt|HMAC-SHA1(salt, name)`, both in base64.
fn is_hash_of(listed: &str, name: &str) -> Option<()> {
    let (salt, hash) = listed.strip_prefix("|1|")?.split_once('|')?;
    let mac = Hmac::<sha1::Sha1>::new_from_slice(&BASE64_STANDARD.decode(salt).ok()?).ok()?;
    mac.chain_update(name).verify_slice(&BASE64_STANDARD.decode(hash).ok()?).ok()
}
