//! What is compared.

use super::MAX_RUNS;
use crate::error::refuse;
use crate::options::{Value, canonical};
use crate::{Options, Result};

/// Options with a label.
#[derive(Clone, Debug, PartialEq)]
pub struct Variant {
    /// What tables and plots call it.
    pub label: String,
    /// Its options.
    pub options: Options,
}

impl Variant {
    /// These options under this label.
    pub fn new(label: impl Into<String>, options: Options) -> Self {
        Self { label: label.into(), options }
    }

    /// `base`, under each of `presets` (or its own, if there are none) and with each combination of
    /// the values of the options in `vary`.
    pub fn grid(
        base: &Options,
        presets: &[&str],
        vary: &[(&str, Vec<Value>)],
    ) -> Result<Vec<Self>> {
        let presets: Vec<Value> = presets.iter().map(|preset| preset.trim().into()).collect();
        let axes = (!presets.is_empty()).then_some(("preset", &presets));
        let axes: Vec<_> =
            axes.into_iter().chain(vary.iter().map(|(name, values)| (*name, values))).collect();
        let (mut variants, mut varied) = (vec![Self::new("", base.clone())], Vec::new());
        for (name, values) in axes.into_iter().map(|(name, values)| (canonical(name), values)) {
            if name == "seed" {
                refuse!(
                    "`seed` cannot be varied; `seeds` says how many there are, and `seed` which is first"
                );
            } else if varied.contains(&name) {
                refuse!("`{name}` is varied twice; give all its values in one list");
            } else if values.is_empty() {
                refuse!("`{name}` is varied over no values; give some, as in `{name}=A,B`");
            } else if variants.len() * values.len() > MAX_RUNS {
                refuse!("this comparison has more than {MAX_RUNS} variants; vary less");
            }
            let pairs = variants
                .iter()
                .flat_map(|variant| values.iter().map(move |value| (variant, value)));
            variants =
                pairs.map(|(variant, value)| variant.with(&name, value)).collect::<Result<_>>()?;
            varied.push(name);
        }
        if varied.is_empty() {
            let preset = base.entries().into_iter().find(|(name, _)| *name == "preset");
            variants[0].label = preset.map_or("default".into(), |(_, name)| plain(&name));
        }
        Ok(variants)
    }

    fn with(&self, name: &str, value: &Value) -> Result<Self> {
        let mut options = self.options.clone();
        options.set(name, value.clone())?;
        let part = if name == "preset" { plain(value) } else { format!("{name}={}", plain(value)) };
        Ok(Self::new(format!("{} {part}", self.label).trim_start(), options))
    }
}

/// A value as it would be typed in a flag.
fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string().replace([' ', '"'], ""), str::to_owned)
}
