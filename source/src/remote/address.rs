//! Git's ways of writing down where a repository is.
//!
//! libgit2 is given an address rebuilt from checked parts, never the original text. So it contacts
//! the host that we chose credentials for, and it has no secret to repeat in an error.

use crate::error::{Cause, Outcome, fail};
use percent_encoding::percent_decode_str;
use std::{
    fmt,
    path::{Path, PathBuf},
};

/// Displays without secrets.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Address {
    Local(PathBuf),
    Network(Server),
}

/// A repository on a server. Displays as the URL to connect to, which has no user or password.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Server {
    pub(super) scheme: Scheme,
    pub(super) user: Option<String>,
    pub(super) password: Option<String>,
    /// In lower case, and in brackets if it is an IPv6 address.
    pub(super) host: String,
    /// `None` for the scheme's usual port.
    pub(super) port: Option<u16>,
    /// Starts with a slash, except in `host:path`, where it is relative to the user's home.
    path: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Scheme {
    Http,
    Https,
    Ssh,
    Git,
}

impl Address {
    /// Errors do not quote `text`: where it cannot be parsed, its secret cannot be found.
    pub(super) fn parse(text: &str) -> Outcome<Self> {
        if text.is_empty() || text.contains(char::is_control) {
            fail!("the remote's address is empty or has control characters")
        }
        if let Some((scheme, rest)) = text.split_once("://") {
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let scheme = match scheme.to_ascii_lowercase().as_str() {
                "file" if matches!(authority, "" | "localhost") => return local(&decode(path)),
                "file" => fail!("a file URL needs an absolute path, as in file:///srv/site.git"),
                "http" => Scheme::Http,
                "https" => Scheme::Https,
                "ssh" | "git+ssh" | "ssh+git" => Scheme::Ssh,
                "git" => Scheme::Git,
                _ => fail!("the remote's URL must start with file, http, https, ssh or git"),
            };
            let path = if path.is_empty() { "/" } else { path };
            return Server::new(scheme, authority, path).map(Self::Network);
        }
        // As in Git, a colon before the first slash means SSH.
        let head = text.split('/').next().unwrap_or(text);
        match head.find("]:").map(|bracket| bracket + 1).or_else(|| head.find(':')) {
            Some(at) => Server::new(Scheme::Ssh, &text[..at], &text[at + 1..]).map(Self::Network),
            None => local(text),
        }
    }

    /// Resolves a submodule's URL. One that starts with `./` or `../` is relative to `self`.
    pub(super) fn join(&self, url: &str) -> Outcome<Self> {
        if !url.starts_with("./") && !url.starts_with("../") {
            return Self::parse(url);
        }
        Ok(match self {
            Self::Local(path) => Self::Local(join_path(&path.to_string_lossy(), url)?.into()),
            Self::Network(server) => {
                Self::Network(Server { path: join_path(&server.path, url)?, ..server.clone() })
            }
        })
    }

    pub(crate) fn server(&self) -> Option<&Server> {
        match self {
            Self::Local(_) => None,
            Self::Network(server) => Some(server),
        }
    }
}

impl Server {
    fn new(scheme: Scheme, authority: &str, path: &str) -> Outcome<Self> {
        let (login, place) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (host, port) = match place.rsplit_once(':') {
            Some((host, port)) if !port.contains(']') => (host, port.parse()),
            _ => (place, Ok(scheme.usual_port())),
        };
        // A raw slash in a password ends the authority early, and leaves the `@` in the path.
        let (Ok(port), true) = (port, is_host(host) && !path.contains('@')) else {
            fail!("the remote's URL is malformed; percent-encode any / or @ in a password or path")
        };
        if path.contains(['?', '#']) {
            fail!("the remote's URL may not have a query or a fragment")
        }
        let given = |text: &str| (!text.is_empty()).then(|| decode(text));
        Ok(Self {
            scheme,
            user: given(user),
            password: given(password),
            host: host.to_ascii_lowercase(),
            port: (port != scheme.usual_port()).then_some(port),
            path: path.to_owned(),
        })
    }

    pub(crate) fn web_page(&self, commit: &str) -> String {
        let (scheme, port) = match self.scheme {
            Scheme::Http | Scheme::Https => (self.scheme, self.port),
            Scheme::Ssh | Scheme::Git => (Scheme::Https, None),
        };
        let path = self.path.trim_matches('/');
        let view = if self.host == "bitbucket.org" { "commits" } else { "commit" };
        let path = format!("/{}/{view}/{commit}", path.strip_suffix(".git").unwrap_or(path));
        Self { scheme, port, path, ..self.clone() }.to_string()
    }

    /// Whether credentials meant for `self` may go to `other`: to the same service, or to the same
    /// host's usual HTTPS or SSH port. So never to another host, nor newly in clear text.
    pub(super) fn shares_secrets_with(&self, other: &Self) -> bool {
        let same_service = (self.scheme, self.port) == (other.scheme, other.port);
        let usual_and_secure = self.scheme != other.scheme
            && matches!(other.scheme, Scheme::Https | Scheme::Ssh)
            && other.port.is_none();
        self.host == other.host && (same_service || usual_and_secure)
    }
}

impl Scheme {
    fn usual_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https => 443,
            Self::Ssh => 22,
            Self::Git => 9418,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(formatter),
            Self::Network(server) => server.fmt(formatter),
        }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, path, .. } = self;
        let scheme = match self.scheme {
            Scheme::Ssh if !path.starts_with('/') => return write!(formatter, "{host}:{path}"),
            Scheme::Http => "http",
            Scheme::Https => "https",
            Scheme::Ssh => "ssh",
            Scheme::Git => "git",
        };
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        write!(formatter, "{scheme}://{host}{port}{path}")
    }
}

fn local(path: &str) -> Outcome<Address> {
    std::path::absolute(path).map(Address::Local).map_err(Cause::at(Path::new(path)))
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn is_host(text: &str) -> bool {
    match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(numbers) => numbers.parse::<std::net::Ipv6Addr>().is_ok(),
        None => {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        }
    }
}

fn join_path(base: &str, relative: &str) -> Outcome<String> {
    // In `host:path`, an `@` could make libgit2 read what follows it as the host.
    if relative.contains(|c: char| c.is_control() || "@?#".contains(c)) {
        fail!("a relative URL may not have @, ?, # or control characters")
    }
    let mut parts: Vec<_> = base.split('/').filter(|part| !part.is_empty()).collect();
    for part in relative.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.pop().is_none() => fail!("the URL {relative} climbs above the root"),
            ".." => {}
            name => parts.push(name),
        }
    }
    Ok(format!("{}{}", if base.starts_with('/') { "/" } else { "" }, parts.join("/")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(url: &str) -> Server {
        Address::parse(url).unwrap().server().unwrap().clone()
    }

    #[test]
    fn an_address_is_shown_without_its_login() {
        for (text, shown) in [
            ("https://me:p@ss@Git.Example:443/a.git", "https://git.example/a.git"),
            ("ssh://git@[::1]:2222/a.git", "ssh://[::1]:2222/a.git"),
            ("git@git.example:team/a.git", "git.example:team/a.git"),
            ("git@[::1]:a.git", "[::1]:a.git"),
            ("file:///srv/my%20site", "/srv/my site"),
            ("/srv/a:b", "/srv/a:b"),
        ] {
            assert_eq!(Address::parse(text).unwrap().to_string(), shown);
        }
    }

    #[test]
    fn a_commits_page_is_on_the_web_and_has_no_login() {
        for (remote, page) in [
            ("git@git.example:team/a.git", "https://git.example/team/a/commit/c0ffee"),
            ("ssh://git@git.example:2222/a", "https://git.example/a/commit/c0ffee"),
            ("http://me:hunter2@git.example:81/a.git/", "http://git.example:81/a/commit/c0ffee"),
            ("git@bitbucket.org:team/a.git", "https://bitbucket.org/team/a/commits/c0ffee"),
        ] {
            assert_eq!(server(remote).web_page("c0ffee"), page);
        }
    }

    #[test]
    fn a_malformed_address_is_refused_without_being_quoted() {
        for text in [
            "https://me:12/hunter2@git.example/a",
            "https://git.example/a?token=hunter2",
            "ftp://me:hunter2@git.example/a",
            "me:hunter2@git.example:a",
        ] {
            let error = Address::parse(text).err().expect(text).to_string();
            assert!(!error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_relative_url_stays_on_its_server() {
        let join = |base, url| Address::parse(base).unwrap().join(url).map(|to| to.to_string());
        assert_eq!(join("https://a.example/t/a/", "../b").unwrap(), "https://a.example/t/b");
        assert_eq!(join("git@a.example:t/a", "../../u/b").unwrap(), "a.example:u/b");
        assert!(join("https://a.example/a", "../../b.example/b").is_err());
        assert!(join("git@a.example:a", "../x@b.example:b").is_err());
    }

    #[test]
    fn secrets_stay_with_their_host_and_out_of_clear_text() {
        let shares = |home, other| server(home).shares_secrets_with(&server(other));
        assert!(shares("https://a.example/a", "https://A.example:443/b"));
        assert!(shares("git@a.example:a", "https://a.example/b"));
        assert!(!shares("https://a.example/a", "http://a.example/b"));
        assert!(!shares("https://a.example/a", "https://a.example:8443/b"));
        assert!(!shares("https://a.example/a", "https://a.example@b.example/b"));
    }
}
