//! Deployments are found without a scan.

use penstock_engine::{DeploymentId, Status};
use penstock_store::Store;
use tempfile::tempdir;

use crate::support::*;

#[test]
fn a_deployment_is_found_whether_or_not_it_has_ended() {
    let data = tempdir().unwrap();
    let mut journal = Journal::open(data.path());
    journal.push(["shop", "blog"]);
    let ended = journal.cancel("shop");
    drop(journal);

    let Store { state, history, .. } = Store::open(data.path()).unwrap();
    let pending = state.named("blog").unwrap().active().unwrap();
    assert_eq!(history.deployment(pending.id).unwrap().as_ref(), Some(pending));
    let found = history.deployment(ended).unwrap().unwrap();
    assert_eq!(found.status(), Status::Cancelled);
    assert_eq!(Some(&found), state.named("shop").unwrap().last.as_deref());
    assert_eq!(history.deployment(DeploymentId::from_bytes([7; 16])).unwrap(), None);
}

#[test]
fn deployments_are_listed_newest_first() {
    let data = tempdir().unwrap();
    let mut journal = Journal::open(data.path());
    let [first, second, third] = ["shop", "blog", "shop"].map(|name| {
        journal.push([name]);
        journal.cancel(name)
    });
    let list = |name: Option<&str>, limit| -> Vec<_> {
        let found = journal.store.history.deployments(name.map(application), limit).unwrap();
        found.iter().map(|deployment| deployment.id).collect()
    };

    assert_eq!(list(None, usize::MAX), [third, second, first]);
    assert_eq!(list(None, 2), [third, second]);
    assert_eq!(list(None, 0), []);
    assert_eq!(list(Some("shop"), 9), [third, first]);
    assert_eq!(list(Some("blog"), 9), [second]);
    assert_eq!(list(Some("wiki"), 9), []);
}
