//! Writes a report as SARIF 2.1.0, which code hosts and editors show beside the source.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::{Finding, Kind, Place, Report};

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

fn location(place: &Place, root: &Path) -> Value {
    let mut location = json!({});
    if let Some((frame, file)) = place.main_frame().and_then(|frame| Some((frame, Path::new(frame.file.as_ref()?)))) {
        let file = file.strip_prefix(root).unwrap_or(file);
        let uri = format!(
            "{}{}",
            if file.is_absolute() { "file://" } else { "" },
            utf8_percent_encode(&file.to_string_lossy(), ESCAPED_IN_PATHS)
        );
        let region = json!({ "startLine": frame.line, "startColumn": frame.column.unwrap_or(1) });
        location["physicalLocation"] = json!({ "artifactLocation": { "uri": uri }, "region": region });
    }
    if let Some(kernel) = &place.kernel {
        location["logicalLocations"] = json!([{ "fullyQualifiedName": kernel, "kind": "function" }]);
    }
    location
}

fn result(finding: &Finding, root: &Path) -> Value {
    let related = finding.notes.iter().enumerate().map(|(id, note)| {
        let mut location = location(&note.place, root);
        (location["id"], location["message"]) = (id.into(), json!({ "text": note.message }));
        location
    });
    json!({
        "ruleId": finding.kind.name(), "level": "error", "message": { "text": finding.message },
        "locations": [location(&finding.place, root)], "relatedLocations": Value::from_iter(related),
        "occurrenceCount": finding.count,
    })
}

impl Report {
    /// Files below `root` get relative paths.
    pub fn sarif(&self, root: &Path) -> Value {
        let rules = Kind::ALL.map(|kind| json!({ "id": kind.name() }));
        let driver = json!({ "name": "waveport check", "version": env!("CARGO_PKG_VERSION"), "rules": rules });
        let results = Value::from_iter(self.findings.iter().map(|finding| result(finding, root)));
        json!({ "version": "2.1.0", "runs": [{ "tool": { "driver": driver }, "results": results }] })
    }
}
