//! An export answers as its log does, and says what it cannot.

use std::fs;

use penstock_engine::{DeploymentId, Interruption, Outcome, Report, StageId};
use penstock_replay::{ExportQuery, Filter, Point, Recording, StateQuery};
use penstock_store::Scope;
use serde_json::{Value, json};

use crate::support::{Site, assert_says, events, export};

/// Two applications' deployments, interleaved. Gives one that failed and one that is running.
pub(crate) fn busy_site() -> (Site, [DeploymentId; 2]) {
    let mut site = Site::new();
    site.deploy("shop");
    let (failed, blog) = (site.push("shop"), site.push("blog"));
    site.plan(failed);
    site.plan(blog);
    site.run(failed, 0, 1, Report::Failed("no space".into()));
    site.restart();
    let running = site.push("shop");
    site.run(blog, 0, 1, Report::Succeeded);
    site.run(failed, 1, 1, Report::Succeeded);
    site.plan(running);
    site.start(running, 0, 1);
    (site, [failed, running])
}

pub(crate) fn story(recording: &Recording, id: DeploymentId) -> Value {
    let story = recording.explain(id, None).unwrap();
    json!([story.steps, story.spent])
}

fn of(deployment: DeploymentId, plugin_data: bool) -> ExportQuery {
    ExportQuery { deployment: Some(deployment), plugin_data, application: None }
}

#[test]
fn every_kind_of_export_tells_the_same_story_and_gives_the_same_states() {
    let (site, ids) = busy_site();
    let log = site.recording();
    let whole = export(&log, &ExportQuery::default(), &site.path("whole"));
    assert_eq!(events(&whole, &Filter::default()), events(&log, &Filter::default()));

    let shop = ExportQuery { application: Some("shop".into()), ..ExportQuery::default() };
    for (query, id) in ids.into_iter().flat_map(|id| [(shop.clone(), id), (of(id, false), id)]) {
        let partial = export(&log, &query, &site.path("partial"));
        export(&whole, &query, &site.path("again"));
        let text = fs::read_to_string(site.path("partial")).unwrap();
        assert_eq!(text, fs::read_to_string(site.path("again")).unwrap());
        assert!(!text.contains("blog"));

        assert_eq!(story(&partial, id), story(&log, id));
        assert_eq!(story(&whole, id), story(&log, id));
        let verified = partial.verify();
        assert!(verified.ok && verified.partial, "{verified:?}");
        for seq in verified.first_seq.max(2)..=verified.last_seq {
            let query = StateQuery { at: Some(Point::Seq(seq)), application: Some("shop".into()) };
            let [here, there] = [&partial, &log].map(|from| from.state(&query).unwrap());
            let [ours, theirs] = [&here, &there].map(|state| &state["applications"][0]);
            if here["time"] == there["time"] {
                assert_eq!(ours, theirs, "after event {seq}");
            } else {
                assert_eq!(ours["queue"], theirs["queue"], "after event {seq}");
                assert_says(&here["notes"], "is not in this partial export");
            }
        }
    }
}

#[test]
fn a_partial_export_says_so_when_that_limits_the_answer() {
    let (site, [failed, running]) = busy_site();
    let partial = export(&site.recording(), &of(failed, false), &site.path("partial"));
    let limit = "this export is partial";
    assert_says(&partial.state(&StateQuery::default()).unwrap()["notes"], limit);
    assert_says(partial.events_note(&Filter::default()).unwrap(), limit);
    assert_says(partial.explain(running, None).unwrap().notes.concat(), limit);
    assert_says(partial.export(&of(running, false)).err().unwrap(), limit);
    for query in [json!({"at": "1"}), json!({"application": "blog"})] {
        assert_says(partial.state(&serde_json::from_value(query).unwrap()).unwrap_err(), limit);
    }
    assert_eq!(partial.explain(failed, None).unwrap().notes, [""; 0]);
    assert_eq!(
        partial.events_note(&Filter { deployment: Some(failed), ..Filter::default() }),
        None
    );
}

#[test]
fn an_attempt_gets_the_plugin_data_from_before_it_began_or_is_told_what_is_gone() {
    let mut site = Site::new();
    let id = site.push("shop");
    site.plan(id);
    let scope = Scope::Stage(id, StageId(0));
    for number in 1..=3 {
        let attempt = site.start(id, 0, number);
        let entries = vec![("by".to_owned(), vec![number as u8])];
        site.store.plugin_data.put(&scope, entries, site.store.state.seq).unwrap();
        let lost = Report::Interrupted(Interruption::PluginLost);
        let report = if number == 3 { Report::Succeeded } else { lost };
        site.submit(penstock_engine::Command::FinishStage { attempt, report });
    }
    let seen = |recording: &Recording, number| {
        let scene = recording.scene(id, None, Some(number)).unwrap();
        (scene.plugin_data.first().map(|(_, entries)| entries[0].1[0]), scene.lacks.concat())
    };
    let log = site.recording();
    let with = export(&log, &of(id, true), &site.path("with"));
    for recording in [&log, &with] {
        let all = [1, 2, 3].map(|number| seen(recording, number));
        assert_eq!(all, [None, Some(1), Some(2)].map(|value| (value, String::new())));
    }
    assert_eq!(
        log.scene(id, Some("HOST_SYNC"), None).unwrap().ending,
        Some(Ok(Outcome::Succeeded))
    );
    assert_says(log.scene(id, None, Some(4)).err().unwrap(), "it had 3 attempts");
    assert_says(log.scene(id, Some("stage-2"), None).err().unwrap(), "ran: stage-1 (HOST_SYNC)");
    assert_says(seen(&export(&log, &of(id, false), &site.path("without")), 3).1, "--plugin-data");

    let directory = site.path("data/plugin-data").join(scope.path());
    fs::remove_file(directory.join("2-8")).unwrap();
    assert_says(seen(&log, 3).1, "version 2 of the stage's metadata, which was deleted");
    fs::remove_dir_all(directory).unwrap();
    assert_says(seen(&log, 3).1, "or it has been deleted");
}
