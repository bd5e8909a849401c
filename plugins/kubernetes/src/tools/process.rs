//! Runs a tool, within limits, and reports its failure without quoting a Secret.

use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use regex::Regex;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::sync::Semaphore;

/// Enough to fetch a large chart on a slow line.
const TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// The largest charts, with their CRDs, are a few megabytes.
const OUTPUT_BYTES_MAX: u64 = 64 << 20;
const MESSAGE_CHARS_MAX: usize = 2_000;

/// After a restart every application renders at once, and each tool takes tens of megabytes.
static RUNNING: Semaphore = Semaphore::const_new(8);

/// Gives what it wrote to stdout. Dropping the future ends the tool and its children.
pub(crate) async fn run(command: &mut Command, what: &str) -> Result<Vec<u8>> {
    let _turn = RUNNING.acquire().await?;
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.env("GIT_TERMINAL_PROMPT", "0").process_group(0);
    let mut child = command.spawn().with_context(|| format!("cannot start {what}"))?;
    let mut group = Group(child.id().map(|leader| Pid::from_raw(leader.cast_signed())));
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let work =
        async { tokio::try_join!(read(stdout), read(stderr), async { Ok(child.wait().await?) }) };
    let (stdout, stderr, status) = (tokio::time::timeout(TIMEOUT, work).await)
        .with_context(|| format!("{what} did not end within {} minutes", TIMEOUT.as_secs() / 60))?
        .with_context(|| format!("{what} failed"))?;
    group.0 = None;
    if !status.success() {
        bail!("{what} failed ({status}): {}", safe_part(&String::from_utf8_lossy(&stderr)));
    }
    Ok(stdout)
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.context("it has no pipe")?.take(OUTPUT_BYTES_MAX + 1).read_to_end(&mut bytes).await?;
    ensure!(bytes.len() as u64 <= OUTPUT_BYTES_MAX, "it wrote over {} MiB", OUTPUT_BYTES_MAX >> 20);
    Ok(bytes)
}

struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = killpg(group, Signal::SIGKILL);
        }
    }
}

/// Helm and Kustomize name the file first, and may go on to print what is in it.
fn safe_part(stderr: &str) -> String {
    static QUOTATION: LazyLock<Regex> = LazyLock::new(|| {
        let starts = [
            r"map\[",
            r#"\{\s*\\?""#,
            r"!!\w+ ",
            r#"\b(?:stringData|data)\\?"?:"#,
            r"\bliteral sources?\b",
            r"\bunknown anchor\b",
            r"\binvalid utf8\b",
            r#""[^"]*" is not a valid key name"#,
            r"'[^'\n]*' (?:does not match|is not valid)",
        ];
        Regex::new(&starts.join("|")).expect("the pattern is valid")
    });
    static LOGIN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"://[^/\s]*@").expect("the pattern is valid"));

    let is_noise = |line: &&str| line.starts_with("# Warning") || line.contains("--debug flag");
    let lines: Vec<_> = stderr.lines().filter(|line| !is_noise(line)).collect();
    let message = lines.join("\n");
    let message = LOGIN.replace_all(message.trim(), "://");
    let (kept, rest) = match QUOTATION.find(&message) {
        Some(found) => (&message[..found.start()], "… (the rest may quote a Secret)"),
        None => (&message[..], ""),
    };
    kept.chars().take(MESSAGE_CHARS_MAX).chain(rest.chars()).collect()
}
