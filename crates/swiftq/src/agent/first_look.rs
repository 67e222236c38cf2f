//! What only an observation can say: which arrays are pictures, and which floats are codes.

use super::Agent;
use crate::env::{EnvSpec, LaneStep, Obs};
use crate::options::{Budget, GridCodes, Pictures, Settings};
use crate::random::Stream;
use crate::{Options, Result, input};

impl Settings {
    /// Whether `pictures`, and `grid_codes`, are only guesses that the user's `options` leave open.
    pub(crate) fn guesses(&self, options: &Options, env: &EnvSpec) -> [bool; 2] {
        let has_float_grids =
            || input::float_grids(&env.observation_space, self.image_layout).count() > 0;
        [
            self.pictures == Pictures::Bytes && !options.has("pictures") && env.atari.is_none(),
            self.grid_codes == GridCodes::Integers
                && !options.has("grid_codes")
                && has_float_grids(),
        ]
    }
}

impl Agent {
    /// Adds to the user's `options` what a first observation shows, if anything depends on it.
    pub(crate) fn look_first(&mut self, options: Options) -> Result<Options> {
        // A reset can change an environment, so a run that repeats another's settings must make it too.
        let (space, s) = (&self.spec.observation_space, &self.settings);
        let has_float_grids = input::float_grids(space, s.image_layout).count() > 0;
        if !(self.needs_a_look(&options) || (has_float_grids && s.grid_codes != GridCodes::None)) {
            return Ok(options);
        }
        let mut results = vec![LaneStep::default(); self.settings.n_envs];
        let seed = Stream::Environment(0).seed(self.settings.seed);
        self.open_lanes()?.reset(seed, &mut results).map_err(|error| error.at("step", 0))?;
        Ok(self.as_seen(options, results[0].first_obs.view()))
    }

    /// [`settle`](Self::settle), for a loop that the caller owns and that begins with `obs`.
    pub(super) fn settle_on(&mut self, obs: Obs<'_>) -> Result<()> {
        match self.provisional.clone().filter(|options| self.needs_a_look(options)) {
            Some(options) => self.adopt(self.as_seen(options, obs), Budget::Unknown),
            None => Ok(()),
        }
    }

    fn needs_a_look(&self, options: &Options) -> bool {
        self.settings.guesses(options, &self.spec).contains(&true)
    }

    /// An observation that is not in its space decides nothing. The loop will refuse it.
    fn as_seen(&self, mut options: Options, obs: Obs<'_>) -> Options {
        let (encoder, mut room) = (&self.trainer.plan.encoder, Vec::new());
        if encoder.check(encoder.with_remainders(obs, 1, &mut room), 1).is_err() {
            return options;
        }
        let (space, layout) = (&self.spec.observation_space, self.settings.image_layout);
        let [pictures, codes] = self.settings.guesses(&options, &self.spec);
        if pictures {
            options = options.pictures(input::pictures_in(space, layout, obs));
        }
        if codes { options.grid_codes(input::codes_in(space, layout, obs)) } else { options }
    }
}
