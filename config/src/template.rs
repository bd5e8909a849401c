//! Go's text templates, in which plugins write their install scripts.

use std::collections::BTreeMap;

/// Fills in `{{ .Name }}` and the like from `values`. A name that is not there is an error.
pub fn render_template(template: &str, values: &[(&str, &str)]) -> Result<String, String> {
    let values: BTreeMap<String, String> =
        values.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    let engine = gotmpl::Template::new("template").missing_key(gotmpl::MissingKey::Error);
    (engine.parse(template))
        .and_then(|parsed| parsed.execute_to_string(&gotmpl::ToValue::to_value(&values)))
        .map_err(|error| error.to_string())
}
