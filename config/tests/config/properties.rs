//! Seeded runs of the fuzz target's body, and of rewritings that must change nothing.

#[path = "../../../fuzz/fuzz_targets/body.rs"]
mod body;

use fastrand::Rng;
use penstock_config::migrate_applications;

use crate::migration::{PROVIDERS, SHOP};

const PIECES: [&str; 32] = [
    "\n",
    "  ",
    "- ",
    ": ",
    "[",
    "]",
    "{",
    "}",
    ",",
    "&a ",
    "*a",
    "<<: ",
    "!!binary ",
    "|",
    "'",
    "\"",
    " #",
    "---\n",
    "é",
    "\u{2028}",
    "\r",
    "${A}",
    "$",
    "{{",
    "}}",
    ".Name",
    " range ",
    " end ",
    "1.10",
    "9",
    "h",
    "~",
];

fn damaged(rng: &mut Rng, text: &str) -> String {
    let mut text = text.to_owned();
    for _ in 0..rng.usize(..4) {
        let start = text.floor_char_boundary(rng.usize(..=text.len()));
        let end = text.floor_char_boundary(start + rng.usize(..4));
        text.replace_range(start..end, PIECES[rng.usize(..PIECES.len())]);
    }
    text
}

#[test]
fn damaged_files_durations_and_templates_keep_the_fuzz_targets_promises() {
    let [shop, providers] =
        [SHOP, PROVIDERS].map(|file| format!("apiVersion: pipecd.dev/v1beta1\n{file}"));
    let samples = [&*shop, &providers, "1h30.5m", "get {{ .Name }}{{ if .Version }}-v{{ end }}"];
    for seed in 0..1_200 {
        let input = damaged(&mut Rng::with_seed(seed), samples[seed as usize % samples.len()]);
        let outcome = std::panic::catch_unwind(|| body::exercise(input.as_bytes()));
        assert!(outcome.is_ok(), "seed {seed}:\n{input}");
    }
}

#[test]
fn any_order_indentation_and_comments_migrate_with_no_comment_lost() {
    let sections = [
        "name: a",
        "platformProvider: eu",
        "labels:\n\tteam: x",
        "planner:\n\talwaysUsePipeline: yes",
        "input:\n\tautoRollback: no\n\tmanifests:\n\t- a.yaml",
        "quickSync: {prune: true}",
        "workloads:\n- name: a\n  kind: B",
        "pipeline:\n\tstages:\n\t\t- name: CUSTOM_SYNC\n\t\t  with:\n\t\t\t  timeout: 1m\n\t\t\t  run: make",
    ];
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut chosen: Vec<_> =
            sections.iter().filter(|s| s.starts_with("name") || rng.bool()).collect();
        rng.shuffle(&mut chosen);
        let kind = ["KubernetesApp", "TerraformApp", "ECSApp"][rng.usize(..3)];
        let (mut file, step) = (
            format!("apiVersion: pipecd.dev/v1beta1\nkind: {kind}\nspec:\n"),
            " ".repeat(rng.usize(1..5)),
        );
        for (number, line) in chosen.iter().flat_map(|section| section.lines()).enumerate() {
            let line = format!("\t{line}").replace('\t', &step);
            file += &match rng.usize(..4) {
                0 => format!("{}# c{number}.\n{line}\n", " ".repeat(rng.usize(..9))),
                1 => format!("{line} # c{number}.\n\n"),
                _ => format!("{line}\n"),
            };
        }
        let migration = migrate_applications("", file.as_bytes());
        let new =
            migration.unwrap_or_else(|errors| panic!("seed {seed}: {errors:?}")).unwrap().bytes;
        let [old, new] = [file, String::from_utf8(new).unwrap()].map(|text| {
            let mut comments: Vec<_> = text
                .lines()
                .filter_map(|line| line.split_once('#'))
                .map(|c| c.1.to_owned())
                .collect();
            comments.sort();
            comments
        });
        assert_eq!(new, old, "seed {seed}");
    }
}
