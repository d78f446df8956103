//! The Jinja templates of WGSL behind Lanefold's kernels, embedded so that binaries need no files.
//!
//! `lanefold-kernels` renders them. Their names and text may change in any release.

use include_dir::{Dir, include_dir};

static TEMPLATES: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/wgsl");

/// The text of a template, by a name such as `engram/gate` or `lib/fold`.
pub fn source(name: &str) -> Option<&'static str> {
    TEMPLATES.get_file(format!("{name}.wgsl.jinja"))?.contents_utf8()
}
