//! Exports: what is written is what is read, and nothing else passes for it.

use std::fs;
use std::path::Path;

use penstock_engine::{StageId, State, Timestamp};
use penstock_store::export::{self, Header, Item, Only, Reader, Selection, Writer};
use penstock_store::{Error, LogLine, Scope, Severity};

use crate::support::{Journal, assert_says, start};

const NAMES: [&str; 3] = ["shop", "blog", "wiki"];

fn text(random: &mut fastrand::Rng) -> String {
    let awkward = ['"', '\\', '\n', '\r', '\0', '\u{feff}', '\u{2028}', 'é', '}', ' '];
    (0..random.usize(..30))
        .map(|_| if random.bool() { awkward[random.usize(..10)] } else { random.char(..) })
        .collect()
}

/// A few deployments, with output and plugin data. Gives the lines printed.
fn populate(journal: &mut Journal, random: &mut fastrand::Rng) -> usize {
    let mut printed = 0;
    for _ in 0..random.usize(3..8) {
        let name = NAMES[random.usize(..3)];
        journal.submit(start(random.usize(..6000)));
        journal.push([name]);
        let id = journal.store.state.named(name).unwrap().active().unwrap().id;
        let (stage, time, text) = (StageId(0), Timestamp::from_millis(7), text(random));
        let bytes = (0..20).map(|_| random.u8(..)).collect();
        let (entries, seq) = (vec![(text.clone(), bytes)], journal.store.state.seq);
        journal.store.plugin_data.put(&Scope::Stage(id, stage), entries, seq).unwrap();
        let line = LogLine { stage, attempt: 1, time, severity: Severity::Info, text };
        journal.store.stage_logs.append(id, &[line]).unwrap();
        printed += 1;
        if random.bool() {
            journal.cancel(name);
        }
    }
    printed
}

fn write(path: &Path, header: &Header, state: &State, items: &[Item]) {
    export::to_file(path, |out| {
        let mut writer = Writer::begin(out, path, header, state, Timestamp::from_millis(5))?;
        items.iter().try_for_each(|item| writer.write(item))?;
        writer.finish()
    })
    .unwrap();
}

fn read(path: &Path) -> Result<Vec<Item>, Error> {
    Reader::open(path)?.collect()
}

#[test]
fn any_export_reads_back_as_it_was_written() {
    for seed in 0..12 {
        let (random, data) = (&mut fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let mut journal = Journal::open(data.path());
        populate(&mut journal, random);
        let mut state = State::default();
        let skipped = random.usize(..journal.records.len());
        journal.records[..skipped].iter().for_each(|record| state.apply(record));
        let header = Header {
            first_seq: state.seq + 1,
            last_seq: random.u64(state.seq..=journal.store.state.seq),
            only: random.bool().then(|| Only { application: "shop".into(), deployment: None }),
            plugin_data: random.bool(),
        };
        let wanted = Selection::from(&header);
        let mut items: Vec<_> = journal.store.history.items(wanted).map(Result::unwrap).collect();
        for content in [Ok(text(random).into()), Ok(vec![0xff, 0]), Err(text(random))] {
            items.push(Item::Blob("digest".into(), content));
        }
        let path = data.path().join("export.jsonl");
        write(&path, &header, &state, &items);

        let reader = Reader::open(&path).unwrap();
        assert_eq!((&reader.header, &reader.state), (&header, &state), "seed {seed}");
        assert_eq!(read(&path).unwrap(), items, "seed {seed}");
        let records = items.iter().filter_map(|item| match item {
            Item::Event(stored) => Some(&stored.record),
            _ => None,
        });
        assert!(records.eq(journal.records.iter().filter(|one| wanted.holds(one))), "seed {seed}");

        let windows = fs::read_to_string(&path).unwrap().replace('\n', "\r\n");
        fs::write(&path, format!("\u{feff}{windows}\r\n")).unwrap();
        assert_eq!(read(&path).unwrap(), items, "seed {seed}");
    }
}

#[test]
fn any_changed_byte_lost_line_or_cut_is_refused_with_its_line() {
    let (random, data) = (&mut fastrand::Rng::with_seed(1), tempfile::tempdir().unwrap());
    let mut journal = Journal::open(data.path());
    let printed = populate(&mut journal, random);
    let (path, last) = (data.path().join("export.jsonl"), journal.store.state.seq);
    journal.store.history.export(&path, &State::default(), Timestamp::default(), last).unwrap();
    assert_eq!(read(&path).unwrap().len(), last as usize + printed, "and no plugin data");

    let intact = fs::read(&path).unwrap();
    let refusal = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        read(&path).unwrap_err().to_string()
    };
    for _ in 0..200 {
        let at = random.usize(..intact.len() - 1);
        let line = intact[..at].iter().filter(|byte| **byte == b'\n').count() + 1;
        let mut changed = intact.clone();
        changed[at] ^= 1 << random.u8(..8);
        assert_says(refusal(&changed), &format!("line {line}:"));
        if line > 1 {
            assert_says(refusal(&intact[..at]), "cut short");
        }
    }
    let lines: Vec<_> = intact.split_inclusive(|byte| *byte == b'\n').collect();
    for lost in 0..lines.len() {
        let rest = [&lines[..lost], &lines[lost + 1..]].concat().concat();
        assert_says(refusal(&rest), &format!("line {}:", lost + 1));
    }
    assert_says(refusal(&intact.repeat(2)), "after the end");
    assert_says(refusal(b""), "not the header");
    assert_says(refusal(br#"{"type":"header","format":2}"#), "line 1: it is in export format 2");
}

#[test]
fn events_that_do_not_form_a_chain_are_refused_though_every_line_is_intact() {
    let events = |size| {
        let data = tempfile::tempdir().unwrap();
        let mut journal = Journal::open(data.path());
        (0..3).for_each(|_| journal.submit(start(size)));
        journal.store.history.stored(1).map(|one| Item::Event(one.unwrap())).collect::<Vec<_>>()
    };
    let (ours, theirs, directory) = (events(1), events(2), tempfile::tempdir().unwrap());
    let header = Header { first_seq: 1, last_seq: 3, only: None, plugin_data: false };
    for (items, problem) in [
        ([&ours[0], &ours[2]], "line 4: event 2 is missing"),
        ([&ours[0], &ours[1]], "line 5: event 3 is missing"),
        ([&ours[0], &ours[0]], "line 4: event 1 is out of place"),
        ([&ours[0], &theirs[1]], "line 4: event 2 is not chained"),
    ] {
        let path = directory.path().join("export.jsonl");
        write(&path, &header, &State::default(), &items.map(Item::clone));
        assert_says(read(&path).unwrap_err(), problem);
    }
}
