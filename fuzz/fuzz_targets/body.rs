//! What must hold for any bytes, read as a file, a duration or a template. Nothing may panic.

use std::env::VarError;
use std::path::Path;

use penstock_config::{
    Piped, Quoter, Variables, decode_lossy, inspect_applications, is_only_migrated,
    migrate_applications, migrate_piped, parse_applications, parse_duration, render_template,
};

pub(crate) fn exercise(bytes: &[u8]) {
    applications(bytes);
    piped(bytes);
    let text = String::from_utf8_lossy(bytes);
    if let Ok(duration) = parse_duration(&text) {
        assert_eq!(parse_duration(&format!("{}ns", duration.as_nanos())), Ok(duration));
    }
    let rendered = render_template(&text, &[("Name", "tool"), ("Version", "1.10")]);
    if !text.contains("{{") {
        assert_eq!(rendered.as_deref(), Ok(&*text));
    }
}

fn applications(bytes: &[u8]) {
    let lines = decode_lossy(bytes).lines().count().max(1);
    let documents = inspect_applications("a", bytes);
    for problem in documents.iter().flat_map(|document| &document.problems) {
        assert!(problem.line.is_some_and(|line| (1..=lines).contains(&line)), "{problem}");
    }
    Quoter::new(bytes, &documents).excerpts(false);
    for application in parse_applications("a", bytes).into_iter().flatten() {
        assert!(!application.name.is_empty() && !application.name.contains('/'));
    }
    if let Ok(Some(migration)) = migrate_applications("a", bytes) {
        assert!(is_only_migrated(bytes, &migration.bytes));
        assert!(matches!(migrate_applications("a", &migration.bytes), Ok(None)));
    }
}

fn piped(bytes: &[u8]) {
    const SECRET: &str = "${NESTED}:hush-hush";
    let lookup = |name: &str| match name {
        "NESTED" if !decode_lossy(bytes).contains("NESTED") => panic!("a value was expanded again"),
        _ if name.len().is_multiple_of(2) => Err(VarError::NotPresent),
        _ => Ok(SECRET.to_owned()),
    };
    let path = Path::new("/piped.yaml");
    let document = Piped::inspect(path, bytes, Variables::From(&lookup));
    assert!(document.value.is_some() || document.errors().next().is_some());
    let quoter = Quoter::new(bytes, [&document]);
    quoter.excerpts(true);
    assert!(
        document.problems.iter().all(|problem| !quoter.mask(&problem.message).contains(SECRET))
    );
    if let Ok(Some(migration)) = migrate_piped(path, bytes) {
        assert!(matches!(migrate_piped(path, &migration.bytes), Ok(None)));
    }
}
