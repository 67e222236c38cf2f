//! Checks options against the schema by their names, and writes them into settings.

use toml::Value;

use super::schema::Scope;
use super::{OptionInfo, Options, SCHEMA, Settings, ambiguity, count_doubt, foreign, presets};
use crate::error::{refuse, suggestion};
use crate::{Error, Result};

impl Options {
    /// Sets an option by name, from a value of its type or from text such as `100k` or `64,64`.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        let (name, value) = (canonical(name), value.into());
        if name == "preset" {
            let Some(preset) = value.as_str() else {
                refuse!("`preset` must be a name, not {value}")
            };
            presets::find(preset)?;
            self.preset = Some(preset.to_owned());
            return Ok(());
        }
        let Some(option) = SCHEMA.iter().find(|option| option.name == name) else {
            let names = SCHEMA.iter().map(|option| option.name).chain(["preset"]);
            let cure = match (foreign::cure_for_name(&name), suggestion(&name, names)) {
                (Some(cure), _) => format!("; {cure}"),
                (None, nearest) if !nearest.is_empty() => nearest,
                _ => "; `swiftq train --help` lists them".into(),
            };
            refuse!("there is no option `{name}`{cure}");
        };
        let doubt = value.as_str().and_then(|text| match option.neutral() {
            Value::Integer(_) => count_doubt(text),
            Value::Array(_) => ambiguity::list_doubt(text, true),
            _ => None,
        });
        if let Some(doubt) = doubt {
            refuse!("in `{name}`, {doubt}");
        }
        option.set(&mut Settings::neutral(), &value).map_err(|reason| {
            let cure = foreign::cure_for_value(&name, &value.to_string());
            Error::Input(reason + &cure.map(|cure| format!("; {cure}")).unwrap_or_default())
        })?;
        self.values.insert(option.name, value);
        Ok(())
    }

    pub(super) fn given(&self) -> impl Iterator<Item = (&'static OptionInfo, &Value)> {
        SCHEMA.iter().filter_map(|option| Some((option, self.values.get(option.name)?)))
    }

    pub(super) fn apply(&self, settings: &mut Settings) -> Result<()> {
        self.given()
            .try_for_each(|(option, value)| option.set(settings, value))
            .map_err(Error::Input)
    }

    /// Whether the user gave an option whose scope passes `test`.
    pub(super) fn touches(&self, test: impl Fn(Scope) -> bool) -> bool {
        self.given().any(|(option, _)| test(option.scope))
    }
}

pub(crate) fn canonical(name: &str) -> String {
    name.trim().to_lowercase().replace('-', "_")
}
