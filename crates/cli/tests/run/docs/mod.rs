//! Checks the docs against the product. `CONTRIBUTING.md` gives the rules that pages follow.

mod commands;
mod references;

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, TextMergeStream};

/// Its name is a path from the repository's root.
struct Page {
    name: String,
    text: String,
}

impl Page {
    /// The README comes first.
    fn all() -> Vec<Self> {
        let names =
            fs::read_dir(repository("docs")).unwrap().map(|it| format!("docs/{}", it.unwrap().file_name().display()));
        let names =
            ["README.md".into(), "CONTRIBUTING.md".into()].into_iter().chain(names.filter(|it| it.ends_with(".md")));
        names.map(Self::read).collect()
    }

    fn read(name: String) -> Self {
        Self { text: fs::read_to_string(repository(&name)).unwrap(), name }
    }

    fn events(&self) -> impl Iterator<Item = Event<'_>> {
        TextMergeStream::new(Parser::new_ext(&self.text, Options::ENABLE_TABLES))
    }
}

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}
