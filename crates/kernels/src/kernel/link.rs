//! Joins a kernel to a library, and keeps only what its entry point reaches.
//!
//! So a template need not list what it calls, and a dumped shader holds nothing that is not run.

use rustc_hash::{FxHashMap, FxHashSet};

/// Both sources are indented, so that only their declarations touch the left margin.
pub(super) fn link(kernel: &str, library: &str) -> String {
    keep_reached(&declarations(kernel).chain(declarations(library)).collect::<Vec<_>>(), 0)
}

/// The same for a kernel in any style, none of which is dropped. Its own functions hide the library's.
pub(super) fn link_whole(kernel: &str, library: &str) -> String {
    let words: Vec<_> = identifiers(kernel).collect();
    let is_hidden = |text: &&str| {
        let head: Vec<_> = identifiers(text).take(2).collect();
        words.windows(2).any(|pair| pair == head)
    };
    let library = declarations(library).filter(|text| !is_hidden(text));
    keep_reached(&Vec::from_iter([kernel].into_iter().chain(library)), 1)
}

/// Keeps the first `roots` declarations whatever they are.
fn keep_reached(declarations: &[&str], roots: usize) -> String {
    let (mut by_name, mut pending) = (FxHashMap::default(), Vec::new());
    for (index, text) in declarations.iter().enumerate() {
        let mut words = identifiers(text);
        match (words.next(), words.next()) {
            (Some("fn" | "alias" | "const" | "struct"), Some(name)) if index >= roots => {
                by_name.entry(name).or_insert(index);
            }
            // Directives, variables and the entry point.
            _ => pending.push(index),
        }
    }

    let mut reached: FxHashSet<_> = pending.iter().copied().collect();
    while let Some(index) = pending.pop() {
        let named = identifiers(declarations[index]).filter_map(|word| by_name.get(word).copied());
        pending.extend(named.filter(|&index| reached.insert(index)));
    }

    let mut linked = String::new();
    for (_, text) in declarations.iter().enumerate().filter(|(index, _)| reached.contains(index)) {
        if linked.ends_with("}\n") && !text.starts_with('\n') {
            linked.push('\n');
        }
        linked.push_str(text);
    }
    linked
}

/// Each with the blank lines and comments above it.
fn declarations(source: &str) -> impl Iterator<Item = &str> {
    let (mut start, mut end) = (0, 0);
    source.split_inclusive('\n').filter_map(move |line| {
        end += line.len();
        let closes = !line.starts_with([' ', '/']) && line.trim_end().ends_with(['}', ';']);
        closes.then(|| &source[std::mem::replace(&mut start, end)..end])
    })
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let words = code.flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    words.filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_the_entry_point_reaches_is_kept() {
        let entry = "\n@compute\nfn main() {\n    // Not c;\n    a();\n}\n";
        let (a, b) = ("\n// First.\nfn a() { b(); }\n", "\nfn b() {\n}\n");
        let linked = super::link(
            &format!("fn idle() {{ c(); }}\n{entry}"),
            &format!("{a}\nfn c() {{}}\n{b}"),
        );
        assert_eq!(linked, [entry, a, b].concat());
    }
}
