//! The smallest set-up that the manual shows, word for word.

use crate::harness::*;

#[test]
fn the_smallest_set_up_deploys_each_commit() {
    let mut world = World::new();
    let (remote, root) = (world.git.url(), world.path("www"));
    world.write(
        "piped.yaml",
        format!(
            "apiVersion: pipecd.dev/v1beta1
kind: Piped
spec:
  syncInterval: 1s
  repositories:
    - {{repoId: site, remote: {remote}, branch: main}}
  plugins:
    - name: host
      url: builtin://host
      deployTargets:
        - {{name: local, config: {{root: {}}}}}
",
            root.display()
        ),
    );
    let file = "apiVersion: pipecd.dev/v1beta1
kind: Application
spec:
  name: hello
  deployTargets: [local]
  plugins:
    host: {}
";
    world.git.write("hello/app.pipecd.yaml", file);
    world.start();

    for text in ["one", "two"] {
        let commit = world.git.write("hello/index.html", text).commit(text);
        assert_status(&world.ended("hello", &commit), "SUCCESS");
        assert_eq!(world.live("hello", "index.html").as_deref(), Some(text));
        let application = world.until_sync_status("hello", "SYNCED");
        assert_eq!(application["deployedCommit"], commit);
        assert_eq!(application["behind"], false);
    }
    world.until_application("hello", |application| application["health"] == "HEALTHY");
    world.stop();
    assert_eq!(world.processes(), []);
}
