use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Serde, Value, ValueKind};
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, context};

use super::Interface;
use super::link::{link, link_guest};

/// What errors call a programmer's template.
const GUEST: &str = "custom kernel";

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
    environment.set_syntax(syntax.expect("the default delimiters are valid"));
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_loader(|name| Ok(lanefold_templates::source(name)));
    // The other templates may change in any release, so a guest cannot import them.
    environment.set_path_join_callback(|name, parent| match parent {
        GUEST if name != "custom/macros" => {
            format!("{name}, which a custom kernel cannot import").into()
        }
        _ => name.into(),
    });
    // Jinja's own spellings of the other kinds, such as `True` and `None`, are not WGSL.
    environment.set_formatter(|out, _, value| match value.kind() {
        ValueKind::String | ValueKind::Number => Ok(write!(out, "{value}")?),
        ValueKind::Bool => Ok(write!(out, "{}", value.is_true())?),
        kind => Err(Error::new(ErrorKind::InvalidOperation, format!("cannot print {kind}"))),
    });
    environment
});

/// Without fast math, and with it.
static SCALAR_LIBRARY: LazyLock<[Result<String, String>; 2]> =
    LazyLock::new(|| [false, true].map(|fast_math| expand("scalar/all", context! { fast_math })));

pub(super) fn render(
    template: &str,
    guest: Option<&str>,
    interface: &Interface,
    spec: Value,
) -> Result<String, String> {
    let context = context! { interface => Value::from(Serde(interface)), ..spec };
    let kernel = expand(template, context.clone())?;
    let library = SCALAR_LIBRARY[usize::from(interface.fast_math)].as_ref()?;
    let Some(guest) = guest else { return Ok(link(&kernel, library)) };
    // With no line of its own, so that errors give the guest's line numbers.
    let import = "{% from 'custom/macros' import sum, fold, each_word, word_of +%}";
    let guest = ENVIRONMENT.render_named_str(GUEST, &format!("{import}{guest}"), context);
    Ok(link_guest(&kernel, library, &reindent(&guest.map_err(|error| error.to_string())?)))
}

fn expand(template: &str, context: Value) -> Result<String, String> {
    let source = ENVIRONMENT.get_template(template).and_then(|template| template.render(context));
    source.map(|source| reindent(&source)).map_err(|error| format!("{error:#}"))
}

/// Macros cannot know how deep they are called, so the indentation is redone from the brackets.
fn reindent(source: &str) -> String {
    let mut tidy = String::with_capacity(source.len());
    let (mut depth, mut after_blank) = (0_usize, false);
    for line in source.trim().lines().map(str::trim) {
        if line.is_empty() {
            after_blank = true;
            continue;
        }
        let closes = line.starts_with(['}', ')']);
        if std::mem::take(&mut after_blank) && !closes {
            tidy.push('\n');
        }
        depth = depth.saturating_sub(closes.into());
        tidy.extend(std::iter::repeat_n("    ", depth).chain([line, "\n"]));
        depth += usize::from(line.ends_with(['{', '(']));
    }
    tidy
}
