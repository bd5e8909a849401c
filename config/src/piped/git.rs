//! The repositories to watch, and the credentials that reach them.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::secrets::{decode_base64, redact_url};
use super::{Unique, path_component, read_bounded, resolve};
use crate::field::Field;
use crate::mask::{MASK, MIN_SECRET_BYTES};
use crate::problem::Result;
use crate::section::Section;
use crate::yaml::MAX_FILE_BYTES;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// One entry of `spec.repositories`.
#[derive(Clone, PartialEq, Eq)]
pub struct Repository {
    /// Safe to use as one component of a path.
    pub id: String,
    /// A URL, an scp-style address or an absolute path. It may hold a password.
    pub remote: String,
    pub branch: String,
}

/// `spec.git`, which applies to every repository.
#[derive(Clone, PartialEq, Eq)]
pub struct Git {
    pub username: Option<String>,
    /// In plain text, whether it came from `password`, `token` or `tokenFile`.
    pub password: Option<String>,
    /// The text of the private key.
    pub ssh_key: Option<String>,
    pub known_hosts_file: Option<PathBuf>,
    pub timeout: Duration,
}

impl Repository {
    pub(super) fn read_all(list: &Field, folder: &Path) -> Result<Vec<Self>> {
        let mut ids = Unique::new();
        list.list(|item| {
            item.section(|repository| {
                repository.without_effect(&["webhookSecret"]);
                let id = repository.require("repoId")?;
                Ok(Self {
                    id: ids.claim(path_component(&id)?, &id)?,
                    remote: remote(repository.require("remote")?.required_text()?.trim(), folder),
                    branch: repository.require("branch")?.required_text()?.trim().to_owned(),
                })
            })
        })
    }
}

/// By Git's rule, a colon before any slash marks a URL or `host:path`; the rest are local paths.
fn remote(written: &str, folder: &Path) -> String {
    match written.split_once(':') {
        Some((before, _)) if !before.contains('/') => written.to_owned(),
        _ => resolve(folder, written).to_string_lossy().into_owned(),
    }
}

impl Git {
    pub(super) fn read(git: &Section, folder: &Path) -> Result<Self> {
        git.without_effect(&["email", "sshConfigFilePath", "host", "hostName"]);
        Ok(Self {
            username: git.get("username").text()?,
            password: password(git, folder)?,
            ssh_key: match git.one_among(["sshKeyFile", "sshKeyData"])? {
                ("sshKeyFile", field) => from_file(&field, folder)?,
                (_, field) => from_base64(&field, "name the key's file in `sshKeyFile`")?,
            },
            known_hosts_file: git.get("knownHostsFile").text()?.map(|path| resolve(folder, &path)),
            timeout: git.get("timeout").nonzero_duration()?.unwrap_or(DEFAULT_TIMEOUT),
        })
    }
}

fn password(git: &Section, folder: &Path) -> Result<Option<String>> {
    let (key, field) = git.one_among(["password", "token", "tokenFile"])?;
    let password = match key {
        "password" => from_base64(&field, "give it in plain text as `token`")?,
        "token" => field.text()?,
        _ => from_file(&field, folder)?,
    };
    // `echo` and editors add a line break that is no part of the password.
    let password = password.map(|text| text.trim_end_matches(['\r', '\n']).to_owned());
    if password.as_ref().is_some_and(|password| password.len() < MIN_SECRET_BYTES) {
        field.warn(format!("is shorter than {MIN_SECRET_BYTES} bytes, so it cannot be masked"));
    }
    Ok(password)
}

fn from_base64(field: &Field, alternative: &str) -> Result<Option<String>> {
    let refuse = || field.problem(format!("must be text in base64; encode it, or {alternative}"));
    field.text()?.map(|text| decode_base64(&text).ok_or_else(refuse)).transpose()
}

/// The message leaves the path out, in case the secret itself was pasted in its place.
fn from_file(field: &Field, folder: &Path) -> Result<Option<String>> {
    let Some(path) = field.text()? else { return Ok(None) };
    let bytes = read_bounded(&resolve(folder, &path)).map_err(|error| {
        let start = match Path::new(&path).is_relative() {
            true => format!("; a relative path starts at {}", folder.display()),
            false => String::new(),
        };
        field.problem(format!("names a file that cannot be read: {error}{start}"))
    })?;
    match String::from_utf8(bytes) {
        Ok(text) if text.trim().is_empty() => Err(field.problem("names an empty file")),
        Ok(text) if text.len() <= MAX_FILE_BYTES => {
            Ok(Some(text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n")))
        }
        _ => Err(field.problem("names a file that is too large or is not UTF-8 text")),
    }
}

impl Default for Git {
    fn default() -> Self {
        Self {
            username: None,
            password: None,
            ssh_key: None,
            known_hosts_file: None,
            timeout: DEFAULT_TIMEOUT,
        }
    }
}

impl fmt::Debug for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Repository")
            .field("id", &self.id)
            .field("remote", &redact_url(&self.remote))
            .field("branch", &self.branch)
            .finish()
    }
}

impl fmt::Debug for Git {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Git")
            .field("username", &self.username)
            .field("password", &self.password.as_ref().map(|_| MASK))
            .field("ssh_key", &self.ssh_key.as_ref().map(|_| MASK))
            .field("known_hosts_file", &self.known_hosts_file)
            .field("timeout", &self.timeout)
            .finish()
    }
}
