use serde_json::{Value as Json, json};

use crate::{HEAD, app, assert_refused, json_of, only, parse};

fn settings(block: &str) -> Json {
    json_of(&app(&format!("plugins:\n  p:\n{}", crate::indented(&crate::indented(block)))))["spec"]
        ["plugins"]["p"]
        .take()
}

#[test]
fn however_a_file_is_saved_it_reads_the_same() {
    let clean = format!("{HEAD}  description: |\n    é 🚀\n    b\n  extra: 1\n");
    let expected = only(&clean).unwrap();
    let marked = format!("\u{FEFF}{clean}");
    for file in [
        marked.clone().into_bytes(),
        clean.replace('\n', "\r\n").into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        clean.replace("apiVersion", "APIVERSION").replace("name", "Name").into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        clean.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        let app = only(file).unwrap();
        assert_eq!((&app.json, &app.warnings), (&expected.json, &expected.warnings));
    }
    assert_eq!(expected.warnings[0].line, Some(8));
}

#[test]
fn json_loads_with_its_tabs_and_escapes() {
    let file = "{\n\t\"apiVersion\":\"pipecd.dev\\/v1beta1\",\n\t\"kind\":\"Application\",\n\t\
        \"spec\":{\"name\":\"\\ud83d\\ude80 \\\\ud83d\\\\ude80\"}}";
    assert_eq!(only(file).unwrap().name, r"🚀 \ud83d\ude80");
}

#[test]
fn numbers_keep_their_text_where_text_is_meant() {
    let app = app("labels: {a: 1.10, b: 007, c: 1e3, 0x10: no, d: ~}");
    assert_eq!(
        json!(app.labels),
        json!({"a": "1.10", "b": "007", "c": "1e3", "0x10": "no", "d": ""})
    );
}

#[test]
fn plugin_settings_follow_yaml_1_1_unless_quoted() {
    assert_eq!(
        settings(
            "plain: [on, 0644, 1_000, 1.0, 0.5, ~, 12:30]\ntext: ['on', \"0644\", \"\\x31\", !!str 1, '']"
        ),
        json!({"plain": [true, 420, 1000, 1, 0.5, null, "12:30"], "text": ["on", "0644", "1", "1", ""]})
    );
    assert_refused("plugins: {p: {a: .inf}}", 5, "JSON");
}

#[test]
fn a_spelling_that_json_lacks_travels_beside_the_value() {
    let app = app(
        "plugins: {p: {a/b: [1.10, on], n1: 10}}\npipeline: {stages: [{name: A, with: {m: 007}}]}",
    );
    assert_eq!(
        json_of(&app)["spec"]["x-written"],
        json!({"/plugins/p/a~1b/0": "1.10", "/plugins/p/a~1b/1": "on"})
    );
    assert_eq!(app.stages[0].options(true), br#"{"m":7,"x-written":{"/m":"007"}}"#);
    assert_eq!(app.stages[0].options(false), br#"{"m":7}"#);
}

#[test]
fn binary_is_decoded_where_it_is_a_tag_and_nowhere_else() {
    let block = "a: !!binary aGk=\nb: &b !!binary |\n  aG\n  k=\nc: *b\nd: say !!binary aGk=";
    assert_eq!(settings(block), json!({"a": "hi", "b": "hi", "c": "hi", "d": "say !!binary aGk="}));
    assert_refused("description: !!binary /w==", 5, "UTF-8 text in base64");
}

#[test]
fn merges_chain_and_own_keys_win() {
    let block = "a: &a {x: 1, z: 1}\nb: &b {<<: *a, w: 2}\nc: {z: 3, <<: [*b, {w: 4, v: 4}]}";
    assert_eq!(settings(block)["c"], json!({"x": 1, "z": 3, "w": 2, "v": 4}));
    assert_refused("<<: 3", 5, "takes a mapping");
}

#[test]
fn an_alias_never_gets_the_wrong_anchor() {
    assert_eq!(settings("a: [&a 1, *a, &a 2, *a]")["a"], json!([1, 1, 2, 2]));
    assert_refused("a: &a 1\nb: &a 2\nc: &c 3\nd: *a", 6, "already in use");
}

#[test]
fn a_key_is_set_once() {
    assert_refused("timeout: 1m\ntimeout: 2m", 6, "`timeout` is already set on line 5");
    assert_refused("timeout: 1m\nTimeout: 2m", 6, "repeats spec.timeout");
}

#[test]
fn common_slips_get_advice() {
    assert_refused("paths:\n- *.md", 6, "quote a value that starts with `*`");
    assert_refused("paths:\n- !docs/a", 6, "quote a value that starts with `!`");
    assert_refused("description: {{ .x }}", 5, "quote a value that starts with `{{`");
    assert_refused("timeout:\u{A0}1m\nlabels: {}", 6, "no-break space");
    assert_refused("description: a\u{1b}b", 5, "U+001B");
    let latin = only([HEAD.as_bytes(), b"  description: caf\xE9\n"].concat()).unwrap_err();
    assert_eq!(
        latin.problem.to_string(),
        "app.pipecd.yaml:5: this is not UTF-8 text; save the file as UTF-8"
    );
}

#[test]
fn size_depth_and_expansion_are_bounded() {
    assert_refused(&format!("description: {}", "x".repeat(4 << 20)), 1, "4 MiB");
    assert_refused(&format!("a: {}{}", "[".repeat(200), "]".repeat(200)), 5, "128 levels");
    assert_refused(&format!("a: {}", "[".repeat(200_000)), 5, "128 levels");
    assert_refused("a: &a [*a]", 5, "128 levels");
    let wide = format!("a: [&a [{}], {}]", "x,".repeat(4_000), "*a,".repeat(4_000));
    assert_refused(&wide, 5, "aliases are expanded");
}

#[test]
fn any_damage_gives_an_application_or_a_line() {
    let clean =
        format!("{HEAD}  labels: &l {{a: 'é'}}\n  plugins:\n    p: {{<<: *l}}\n  timeout: 1h\n");
    let marks = b"\n\t -:[]{}&*!|>'\"#%?\\\xC3\0";
    for seed in 0..2_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut file = clean.clone().into_bytes();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..file.len());
            file.splice(at..at + rng.usize(..2), [marks[rng.usize(..marks.len())]]);
        }
        let found = parse(&file);
        let has_line = |line| (1..=10).contains(&line);
        assert!(!found.is_empty(), "seed {seed}");
        for invalid in found.into_iter().filter_map(Result::err) {
            assert!(invalid.problem.line.is_some_and(has_line), "seed {seed}: {invalid:?}");
        }
    }
}
