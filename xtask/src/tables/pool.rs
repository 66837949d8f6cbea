//! Builds a static array of generated Rust expressions, without duplicates.

use std::collections::HashMap;
use std::fmt::Write;

#[derive(Default)]
pub struct Pool {
    indices: HashMap<String, usize>,
    items: Vec<String>,
}

impl Pool {
    /// The index of this Rust expression, which is added if it is new.
    pub fn intern(&mut self, expression: String) -> usize {
        *self.indices.entry(expression).or_insert_with_key(|expression| {
            self.items.push(expression.clone());
            self.items.len() - 1
        })
    }

    pub fn to_static(&self, name: &str, item_type: &str) -> String {
        let mut text = format!("\npub(crate) static {name}: [{item_type}; {}] = [\n", self.items.len());
        for item in &self.items {
            let _ = writeln!(text, "{item},");
        }
        text + "];\n"
    }
}

/// `src0X_modifiers` as `Src0XModifiers`.
pub fn camel_case(name: &str) -> String {
    let capitalise = |word: &str| {
        word.chars().take(1).map(|c| c.to_ascii_uppercase()).chain(word.chars().skip(1)).collect::<String>()
    };
    name.split('_').map(capitalise).collect()
}
