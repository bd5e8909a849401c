//! The sync comes before the acknowledgement, as the kernel saw it.

use std::collections::HashMap;

use crate::harness::*;

/// A system call, with the lines of the trace at which it began and returned.
struct Call {
    text: String,
    began: usize,
    returned: usize,
}

/// A call that another thread's interrupts is traced as two lines.
fn calls(trace: &str) -> Vec<Call> {
    let (mut calls, mut unfinished) = (Vec::<Call>::new(), HashMap::<&str, usize>::new());
    for (number, line) in trace.lines().enumerate() {
        let (thread, text) = line.split_once(' ').unwrap_or_default();
        if let Some(index) = unfinished.remove(thread) {
            calls[index].text += text;
            calls[index].returned = number;
            continue;
        }
        let mut returned = number;
        if text.ends_with("<unfinished ...>") {
            unfinished.insert(thread, calls.len());
            returned = usize::MAX;
        }
        calls.push(Call { text: text.trim().to_owned(), began: number, returned });
    }
    calls
}

#[test]
fn a_command_is_answered_only_after_its_event_and_the_head_are_synced() {
    let Some(strace) = penstock_rigs::require("strace") else { return };
    let mut world = World::new();
    let commit = world.commit(&App::new("shop").stages([stage("WAIT_APPROVAL")]));
    let (daemon, mut traced) = (world.run_command(), world.program(strace));
    // -D keeps the daemon our child. The delay lets a reply that does not wait overtake the sync.
    traced.args(["-D", "-f", "-y", "-s", "8192", "-o", "trace"]);
    traced.args(["-e", "trace=write,writev,pwrite64,sendto,sendmsg,fsync,fdatasync"]);
    traced.args(["-e", "inject=fsync,fdatasync:delay_enter=50000"]);
    world.start_command(traced.arg(daemon.get_program()).args(daemon.get_args()));
    let waiting = world.until_stage("shop", &commit, 0);
    let approve = format!("deployments/{}/approve", text(&waiting["id"]));
    assert_eq!(world.post(&approve, Value::Null).0, 200);
    world.stop();
    world.until_no_process_is_left();

    let calls = calls(&world.read("trace"));
    let next = |after: Option<&Call>, what: &str, parts: &[&str]| {
        let later = |call: &&Call| after.is_none_or(|after| call.began > after.returned);
        let matches = |call: &&Call| parts.iter().all(|part| call.text.contains(part));
        calls.iter().filter(later).find(matches).unwrap_or_else(|| panic!("no {what} was traced"))
    };
    // The approval is the first event, and its reply the first answer, to name the admin.
    let reply = next(None, "reply", &["HTTP/1.1 200", r#"\"approvedBy\":[\"admin\"]"#]);
    let event = next(None, "write of the event", &["write", "/log/db>", "admin"]);
    let log_sync = next(Some(event), "sync of the log", &["sync(", "/log/db>", "= 0"]);
    let head = next(Some(event), "write of the head", &["write", "/head>"]);
    let head_sync = next(Some(head), "sync of the head", &["sync(", "/head>", "= 0"]);
    assert!(log_sync.returned < head.began, "the head was written before the log was synced");
    assert!(head_sync.returned < reply.began, "the reply was sent before the head was synced");
}
