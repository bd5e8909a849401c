use penstock_config::Outline;

/// `UPDATE_GENERATED=1` rewrites them.
#[test]
fn the_manuals_tables_are_those_of_the_loader() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/configuration.md");
    let committed = std::fs::read_to_string(path).unwrap();
    let mut page = committed.clone();
    for (kind, outline) in
        [("Piped", Outline::of_piped()), ("Application", Outline::of_application())]
    {
        let (before, rest) = page.split_once(&format!("<!-- generated: {kind} -->\n")).unwrap();
        let after = rest.split_once("<!-- end -->").unwrap().1;
        page = format!(
            "{before}<!-- generated: {kind} -->\n\n{}\n<!-- end -->{after}",
            outline.table()
        );
    }
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        return std::fs::write(path, page).unwrap();
    }
    assert!(page == committed, "{path} is stale; run this test with UPDATE_GENERATED=1");
}
