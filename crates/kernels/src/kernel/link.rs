//! Joins a kernel to a library, and keeps only what its entry point reaches.
//!
//! So a template need not list what it calls, and a dumped shader holds nothing that is not run.

use rustc_hash::{FxHashMap, FxHashSet};

/// Both sources are indented, so that only their declarations touch the left margin.
pub(super) fn link(kernel: &str, library: &str) -> String {
    let linked =
        keep_reached(&Vec::from_iter(declarations(kernel).chain(declarations(library))), "");
    keep_reached(&Vec::from_iter(declarations(&expand_aliases(&linked))), "")
}

/// The same, followed by the whole of a guest's code, which may be in any style.
///
/// Coming last, it cannot enable an extension, such as the matrices whose accesses wgpu does not check. Where it
/// declares a name that the library has, the library's is renamed, so that neither calls the other's.
pub(super) fn link_guest(prelude: &str, library: &str, guest: &str) -> String {
    let words: Vec<_> = identifiers(guest).collect();
    let declares = |pair: &&[&str]| ["fn", "alias", "const", "struct"].contains(&pair[0]);
    let own: FxHashSet<_> = words.windows(2).filter(declares).map(|pair| pair[1]).collect();
    let names = declarations(library).filter_map(|text| identifiers(text).nth(1));
    let clashes: FxHashSet<_> = names.filter(|name| own.contains(name)).collect();
    let renamed = |piece: &str| match clashes.contains(piece.trim_end_matches(is_separator)) {
        true => format!("lanefold_{piece}"),
        false => piece.into(),
    };
    let ours: String =
        [prelude, library].concat().split_inclusive(is_separator).map(renamed).collect();
    keep_reached(&Vec::from_iter(declarations(&expand_aliases(&ours))), guest) + guest
}

/// Replaces each use of an alias by its type.
///
/// naga takes an array of an alias for another type than an array of its target, and then writes HLSL that
/// declares both under one name.
fn expand_aliases(source: &str) -> String {
    let aliases = source
        .lines()
        .filter_map(|line| line.strip_prefix("alias ")?.strip_suffix(';')?.split_once(" = "));
    let (aliases, mut expanded) = (aliases.collect(), String::with_capacity(source.len()));
    for line in source.split_inclusive('\n') {
        let is_comment = line.trim_start().starts_with("//");
        let code = if is_comment {
            line.len()
        } else if line.starts_with("alias ") {
            line.find('=').unwrap_or(0)
        } else {
            0
        };
        expanded.push_str(&line[..code]);
        expand_into(&mut expanded, &line[code..], &aliases);
    }
    expanded
}

fn expand_into(expanded: &mut String, code: &str, aliases: &FxHashMap<&str, &str>) {
    for piece in code.split_inclusive(is_separator) {
        let (word, separator) = piece.split_at(piece.trim_end_matches(is_separator).len());
        let is_field = expanded.ends_with('.') || separator == ":";
        match aliases.get(word).filter(|_| !is_field) {
            Some(target) => expand_into(expanded, target, aliases),
            None => expanded.push_str(word),
        }
        expanded.push_str(separator);
    }
}

/// Keeps also what `user` names.
fn keep_reached(declarations: &[&str], user: &str) -> String {
    let (mut by_name, mut pending) = (FxHashMap::default(), Vec::new());
    for (index, text) in declarations.iter().enumerate() {
        let mut words = identifiers(text);
        match (words.next(), words.next()) {
            (Some("fn" | "alias" | "const" | "struct"), Some(name)) => {
                by_name.entry(name).or_insert(index);
            }
            // Directives, variables and the entry point.
            _ => pending.push(index),
        }
    }

    pending.extend(identifiers(user).filter_map(|word| by_name.get(word)));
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
    let words = code.flat_map(|line| line.split(is_separator));
    words.filter(|word| !word.is_empty())
}

fn is_separator(c: char) -> bool {
    !c.is_ascii_alphanumeric() && c != '_'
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

    #[test]
    fn aliases_become_their_types_but_for_fields_and_comments() {
        let aliases = "alias Pair = array<int64, 2>;\nalias int64 = vec2u;\n";
        let expanded =
            super::expand_aliases(&format!("// A Pair.\nPair: Pair = Pair(x.Pair);\n{aliases}"));
        let code = "// A Pair.\nPair: array<vec2u, 2> = array<vec2u, 2>(x.Pair);\n";
        assert_eq!(
            expanded,
            [code, "alias Pair = array<vec2u, 2>;\nalias int64 = vec2u;\n"].concat()
        );
    }
}
