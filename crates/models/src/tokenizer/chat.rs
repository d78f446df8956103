//! Chat templates, rendered as transformers renders them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Enumerator, Object};
use minijinja::{AutoEscape, Environment, ErrorKind, Value, context};

use super::dialect;
use crate::{Error, Result};

/// A template comes with a download, so its work is bounded: this many instructions, and more for each message.
const FUEL: u64 = 200_000;
const FUEL_PER_MESSAGE: u64 = 20_000;

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    role: &'static str,
    content: String,
}

impl Message {
    /// Instructions, which come first.
    pub fn system(content: impl Into<String>) -> Self {
        Self { role: "system", content: content.into() }
    }

    /// What the user said.
    pub fn user(content: impl Into<String>) -> Self {
        Self { role: "user", content: content.into() }
    }

    /// What the model said.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self { role: "assistant", content: content.into() }
    }

    /// `system`, `user` or `assistant`.
    pub fn role(&self) -> &str {
        self.role
    }

    /// The text.
    pub fn content(&self) -> &str {
        &self.content
    }
}

/// A message as a template sees it, with its keys in the usual order.
#[derive(Debug)]
struct Turn(Message);

impl Object for Turn {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match key.as_str()? {
            "role" => Some(self.0.role.into()),
            "content" => Some(self.0.content().into()),
            _ => None,
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(&["role", "content"])
    }
}

/// It is compiled only when used, so that a broken one does not stop raw prompts.
pub(super) struct Template {
    pub path: PathBuf,
    pub source: Option<String>,
    /// The spellings of the special tokens, by such names as `bos_token`.
    pub tokens: BTreeMap<&'static str, String>,
}

impl Template {
    pub(super) fn render(&self, messages: &[Message]) -> Result<String> {
        let source = self
            .source
            .as_deref()
            .ok_or_else(|| Error::file(&self.path, "has no chat template"))?;
        self.expand(source, messages)
            .map_err(|error| Error::file(&self.path, format!("the chat template failed: {error}")))
    }

    fn expand(&self, source: &str, messages: &[Message]) -> Result<String, minijinja::Error> {
        let mut environment = Environment::new();
        environment
            .set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_fuel(Some(FUEL + FUEL_PER_MESSAGE * messages.len() as u64));
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| -> Result<String, _> {
            Err::<_, minijinja::Error>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });

        environment.add_filter("tojson", dialect::tojson);
        for (name, spelling) in &self.tokens {
            environment.add_global(*name, spelling.as_str());
        }

        let messages = messages.iter().map(|it| Value::from_object(Turn(it.clone())));
        let variables = context! {
            messages => Value::from(messages.collect::<Vec<_>>()),
            add_generation_prompt => true,
            tools => Value::from(()),
            documents => Value::from(()),
        };
        environment.render_named_str("template", &dialect::translate(source), variables)
    }
}
