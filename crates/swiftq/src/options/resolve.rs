//! Layers the user's options over a preset or the default recipe.

use rand::TryRng;

use super::schema::{MOST_STEPS, Scope};
use super::situation::Situation;
use super::{
    ImageLayout, Options, Pictures, Preset, SCHEMA, Settings, TargetNetwork, plan, presets, recipe,
};
use crate::env::EnvSpec;
use crate::error::refuse;
use crate::input;
use crate::{Error, Result};

/// What is known of the budget when the `steps` option is not given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Budget {
    /// Nothing yet.
    Unknown,
    /// The first call of `learn` asked for this many steps.
    FirstCall(u64),
    /// The run is to go on to its end.
    WholeRun,
}

impl Options {
    /// The settings that these options give on an environment, or the reason that they cannot run.
    /// With no `steps`, the budget is 50,000 steps, or more for images.
    pub fn resolve(&self, env: &EnvSpec) -> Result<Settings> {
        let settings = self.resolve_within(env, Budget::Unknown)?;
        plan::Plan::new(&settings, env)?.check_budget(settings.steps)?;
        Ok(settings)
    }

    pub(crate) fn resolve_within(&self, env: &EnvSpec, budget: Budget) -> Result<Settings> {
        let mut asked = Settings::neutral();
        self.apply(&mut asked)?;
        let preset = self.preset.as_deref().map(presets::find).transpose()?.flatten();
        // A guess, until an agent has seen its first observation.
        let wants_images =
            asked.image_layout != ImageLayout::Auto || self.touches(|scope| scope == Scope::Images);
        if !(self.has("pictures") || wants_images || preset.is_some()) {
            asked.pictures = Pictures::Bytes;
        }
        if env.channels_last && !self.has("image_layout") {
            asked.image_layout = ImageLayout::ChannelsLast;
        }
        let situation = Situation::of(env, asked.image_layout, asked.pictures)?;

        let mut settings = standard(env, &situation);
        (settings.pictures, settings.pad_convs) = (asked.pictures, !self.has("convs"));
        settings.image_layout = asked.image_layout;
        settings.preset = preset.map(|preset| preset.name.to_owned());
        if let Some(preset) = preset {
            preset.options(&situation)?.apply(&mut settings)?;
        }
        let is_instalment = |steps| {
            preset.is_none()
                && (asked.learning_starts + 1..recipe::SHORTEST_BUDGET).contains(&steps)
        };
        match budget {
            _ if self.has("steps") => settings.steps = asked.steps,
            _ if asked.minutes > 0.0 => settings.steps = MOST_STEPS as u64,
            Budget::WholeRun if preset.is_none() => recipe::allow_extension(&mut settings),
            Budget::FirstCall(steps) if is_instalment(steps) => settings.steps /= 5,
            Budget::FirstCall(steps) => settings.steps = steps.min(MOST_STEPS as u64),
            _ => {}
        }
        if preset.is_none() {
            let steps =
                if asked.schedule_steps > 0 { asked.schedule_steps } else { settings.steps };
            recipe::choose(&mut settings, &situation, steps, self, &asked);
        }
        self.imply(&asked, &mut settings);
        let standard_gamma = settings.gamma;
        self.apply(&mut settings)?;
        let chooses_gamma = match self.has("gamma") {
            true => asked.gamma == asked.chosen_gamma && asked.gamma > 0.0,
            false if self.has("chosen_gamma") => asked.chosen_gamma > 0.0,
            false => preset.is_none() && !situation.pixels,
        };
        settings.chosen_gamma = 0.0;
        if chooses_gamma {
            settings.choose_gamma(standard_gamma);
        }
        if !self.has("seed") {
            settings.seed = fresh_seed()?;
        }
        if let ([shape], true) = (situation.images.as_slice(), settings.convs.is_empty()) {
            settings.convs = recipe::convs(*shape);
        }
        self.drop_idle_options(&situation, &mut settings)?;
        Ok(settings)
    }

    /// Lets an option that the user gave switch on the feature that it belongs to.
    fn imply(&self, asked: &Settings, settings: &mut Settings) {
        if self.has("target_update_interval") {
            (settings.target_network, settings.tau) = (TargetNetwork::Periodic, 1.0);
        } else if asked.tau < 1.0 {
            settings.target_network = TargetNetwork::Soft;
        } else if self.has("target_network") && asked.target_network != settings.target_network {
            settings.tau = if asked.target_network == TargetNetwork::Soft { 0.005 } else { 1.0 };
        }
        if ["exploration_fraction", "exploration_steps", "exploration_episodes"]
            .iter()
            .any(|name| self.has(name))
        {
            (settings.exploration_steps, settings.exploration_episodes) = (0, 0);
            settings.exploration_patience = 0;
        }
        // A low start that the user chose should not rise to an end that they did not.
        settings.exploration_final_eps =
            settings.exploration_final_eps.min(asked.exploration_initial_eps);
        // An end that the user chose holds past the budget too.
        if self.has("exploration_initial_eps") || self.has("exploration_final_eps") {
            (settings.exploration_extended_eps, settings.exploration_patience) = (0.0, 0);
        }
        if self.has("learning_rate_final_fraction") {
            settings.learning_rate_extended_fraction = 0.0;
        }
    }

    /// Resets options that have no effect, and refuses those that the user expected to have one.
    fn drop_idle_options(&self, situation: &Situation, settings: &mut Settings) -> Result<()> {
        let neutral = Settings::neutral();
        for option in SCHEMA {
            let value = (option.get)(&neutral);
            if option.scope.holds(settings, situation) || (option.get)(settings) == value {
                continue;
            }
            if self.has(option.name) {
                let scope = option.applies_to().unwrap_or_default();
                refuse!(
                    "`{}` would have no effect, because it applies only to {scope}; remove it",
                    option.name
                );
            }
            option.set(settings, &value).map_err(Error::Input)?;
        }
        Ok(())
    }
}

impl Preset {
    fn options(&self, situation: &Situation) -> Result<Options> {
        let (rest, pixels) = self.text.split_once("\n[pixels]").unwrap_or((self.text, ""));
        let (general, images) = rest.split_once("\n[images]").unwrap_or((rest, ""));
        let mut options = Options::parse(general)?;
        for (part, applies) in [(images, !situation.images.is_empty()), (pixels, situation.pixels)]
        {
            options = options.merge(&Options::parse(if applies { part } else { "" })?);
        }
        Ok(options)
    }
}

/// What any preset gets on this kind of environment, unless it says otherwise.
fn standard(env: &EnvSpec, situation: &Situation) -> Settings {
    let mut settings = Settings { observation_mask: situation.mask_key, ..Settings::neutral() };
    match situation.image_side() {
        0 => {}
        1..input::PICTURE_SIDE => (settings.net_arch, settings.steps) = (vec![128], 200_000),
        input::PICTURE_SIDE..recipe::NATURE_SIDE => {
            (settings.net_arch, settings.steps) = (vec![128], 100_000)
        }
        _ => (settings.net_arch, settings.steps) = (vec![512], 1_000_000),
    }
    if let Some(sticky_actions) = env.atari {
        settings.sticky_actions = sticky_actions;
        (settings.frame_stack, settings.clip_rewards) = (4, true);
        (settings.eval_episodes, settings.eval_epsilon) = (10, 0.001);
    }
    settings
}

fn fresh_seed() -> Result<u64> {
    let seed = rand::rngs::SysRng.try_next_u32();
    seed.map(u64::from)
        .map_err(|error| Error::Resource(format!("cannot draw a seed ({error}); give `seed`")))
}
