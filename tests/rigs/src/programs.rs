//! Finding and running the programs that tests need.

use std::{
    env,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
};

/// Finds a program in the workspace's `.rigs/bin`, on `PATH`, or in `/usr/sbin`.
///
/// If it is missing this says that the test is skipped, and the caller should return. Under
/// `CI=true` it panics instead, so that a green run has skipped nothing.
pub fn require(name: &str) -> Option<PathBuf> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
    let path = env::var_os("PATH").unwrap_or_default();
    let ours = workspace.map(|workspace| workspace.join(".rigs/bin"));
    let places = ours.into_iter().chain(env::split_paths(&path)).chain(["/usr/sbin".into()]);
    let found = places.map(|place| place.join(name)).find(|program| {
        program.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    });
    if found.is_none() {
        let test = thread::current();
        let suite = test.name().unwrap_or("a test");
        let reason = format!("{name} is not in .rigs/bin, on PATH or in /usr/sbin");
        assert!(!env::var("CI").is_ok_and(|ci| ci == "true"), "CI may not skip {suite}: {reason}");
        // The test harness would swallow `eprintln!`.
        let _ = io::stderr().write_all(format!("skipped: {suite}: {reason}\n").as_bytes());
    }
    found
}

/// Runs `command` to success on a short `input`, and returns its trimmed output.
#[track_caller]
pub(crate) fn run(command: &mut Command, input: &[u8]) -> String {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}
