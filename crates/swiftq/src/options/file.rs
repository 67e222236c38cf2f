//! Config files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use toml::{Spanned, Value};
use toml_parser::lexer::{Token, TokenKind};

use super::situation::Situation;
use super::{Model, Options, Precision, SCHEMA, Settings, canonical, foreign};
use crate::env::EnvSpec;
use crate::error::refuse;
use crate::{Error, Result, file_io};

const MAX_BYTES: u64 = 1 << 20;

impl Options {
    /// Reads a config file: options by name, and optionally `env`, `map` and `preset`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = String::from_utf8(file_io::read(path, MAX_BYTES)?)
            .map_err(|_| Error::Input("it is not UTF-8 text; save it as UTF-8".into()));
        text.and_then(|text| Self::parse(&text)).map_err(|error| error.in_file(path))
    }

    /// Reads the text of a config file.
    pub fn parse(text: &str) -> Result<Self> {
        let text = quote_bare_values(&text.replace("\r\n", "\n"));
        let line_of =
            |offset: usize| text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        let entries: BTreeMap<Spanned<String>, Value> = toml::from_str(&text).map_err(|error| {
            let line = line_of(error.span().map_or(0, |span| span.start));
            Error::Input(format!(
                "line {line}: {}; write each option as `name = value`",
                error.message()
            ))
        })?;
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let (mut options, mut seen) = (Self::new(), BTreeSet::new());
        for (key, value) in entries {
            let name = canonical(key.get_ref());
            let result = if seen.insert(name.clone()) {
                options.set_from_file(&name, value)
            } else {
                Err(Error::Input(format!("`{name}` is given twice; remove one")))
            };
            result.map_err(|error| {
                Error::Input(format!("line {}: {error}", line_of(key.span().start)))
            })?;
        }
        Ok(options)
    }

    /// The text of a config file with these options.
    pub fn to_toml(&self) -> String {
        lines(self.entries())
    }

    /// The preset and each option that has been set, with its value.
    pub(crate) fn entries(&self) -> Vec<(&'static str, Value)> {
        let preset = self.preset.iter().map(|name| ("preset", name.as_str().into()));
        preset.chain(self.given().map(|(option, value)| (option.name, value.clone()))).collect()
    }

    fn set_from_file(&mut self, name: &str, value: Value) -> Result<()> {
        match (name, value) {
            (_, Value::Table(_)) if foreign::cure_for_name(name).is_none() => {
                refuse!("a config file has no sections; remove `[{name}]`")
            }
            ("env", Value::String(env)) => self.env = Some(env),
            ("env", value) => refuse!("`env` must be a name, not {value}"),
            ("map", Value::String(map)) => self.map = Some(map),
            ("map", value) => refuse!("`map` must be the text of a map, not {value}"),
            (_, value) => self.set(name, value)?,
        }
        Ok(())
    }
}

fn lines(entries: impl IntoIterator<Item = (&'static str, Value)>) -> String {
    entries.into_iter().map(|(name, value)| format!("{name} = {value}\n")).collect()
}

/// Lets a file hold what a flag can, such as `100k` or `dqn`, where TOML would want quotes. TOML's own
/// lexer finds the values, so the insides of strings and comments are never touched.
fn quote_bare_values(text: &str) -> String {
    let tokens = toml_parser::Source::new(text).lex().into_vec();
    let ends_value = |token: &Token| {
        matches!(token.kind(), TokenKind::Newline | TokenKind::Comment | TokenKind::Eof)
    };
    let (mut quoted, mut copied) = (String::new(), 0);
    for line in tokens.split(ends_value) {
        let value = line.splitn(2, |token| token.kind() == TokenKind::Equals).nth(1);
        let Some(value @ ([first, .., last] | [first @ last])) = value else { continue };
        let (start, end) = (first.span().start(), last.span().end());
        if is_bare(value, text[start..end].trim()) {
            quoted += &format!("{}{}", &text[copied..start], Value::from(text[start..end].trim()));
            copied = end;
        }
    }
    quoted + &text[copied..]
}

/// Whether these tokens, whose text is `value`, are a whole value that is not TOML.
fn is_bare(tokens: &[Token], value: &str) -> bool {
    let count = |kind| tokens.iter().filter(|token| token.kind() == kind).count();
    let is_open = count(TokenKind::LeftSquareBracket) != count(TokenKind::RightSquareBracket)
        || count(TokenKind::LeftCurlyBracket) > 0;
    let has_string = tokens.iter().any(|token| token.kind().encoding().is_some());
    // TOML would read `100.000` as a hundred, and hide that it may mean a hundred thousand.
    let is_toml = value.parse::<Value>().is_ok() && !value.ends_with(".000");
    !(value.is_empty() || is_open || has_string || is_toml)
}

impl Settings {
    /// A config file that repeats a run of these settings on `env`.
    pub fn to_toml(&self, env: &EnvSpec) -> String {
        let map = env.map.iter().map(|map| ("map", map.as_str().into()));
        lines(self.entries(env).into_iter().chain(map))
    }

    /// The environment's name, the preset and each option that applies, with its value.
    pub fn entries(&self, env: &EnvSpec) -> Vec<(&'static str, Value)> {
        let situation = Situation::of(env, self.image_layout, self.pictures).unwrap_or_default();
        let preset = self.preset.as_deref().unwrap_or("default");
        let named = env
            .name
            .iter()
            .map(|name| ("env", name.as_str().into()))
            .chain([("preset", preset.into())]);
        let options = SCHEMA.iter().filter(|option| option.scope.holds(self, &situation));
        named.chain(options.map(|option| (option.name, (option.get)(self)))).collect()
    }

    /// Reads back [`to_toml`](Self::to_toml), consulting no preset, so that a stored run keeps its
    /// meaning when the defaults change.
    pub(crate) fn from_toml(text: &str) -> Result<Self> {
        let options = Options::parse(text)?;
        let mut settings = Self::neutral();
        options.apply(&mut settings)?;
        // Format 1 has no `precision`, and trained in f32.
        if settings.model == Model::Network
            && options.given().all(|(option, _)| option.name != "precision")
        {
            settings.precision = Precision::F32;
        }
        settings.preset = options.preset.filter(|name| name != "default");
        Ok(settings)
    }
}
