//! From an environment and options to an untrained agent.

use std::sync::{Arc, OnceLock};

use super::{Agent, RunHistory};
use crate::env::{EnvSource, EnvSpec, IntoEnvSource, LaneStep, Space};
use crate::error::refuse;
use crate::options::plan::Plan;
use crate::options::{Budget, Settings};
use crate::train::Trainer;
use crate::{Options, Result};

impl Agent {
    /// An untrained agent for a built-in environment, a text map or an [`Env`](crate::Env).
    pub fn new(env: impl IntoEnvSource, options: &Options) -> Result<Self> {
        let source = env.into_source()?;
        Self::configure(source.spec().clone(), Some(source), options.clone(), Budget::Unknown)
    }

    /// An untrained agent with no environment, for [`act`](Self::act) and [`observe`](Self::observe).
    pub fn from_spaces(
        observation_space: Space,
        action_space: Space,
        options: &Options,
    ) -> Result<Self> {
        Self::from_spec(EnvSpec::new(observation_space, action_space), options)
    }

    /// [`from_spaces`](Self::from_spaces), with all that is known of the environment.
    pub fn from_spec(spec: EnvSpec, options: &Options) -> Result<Self> {
        Self::configure(spec, None, options.clone(), Budget::Unknown)
    }

    pub(super) fn configure(
        mut spec: EnvSpec,
        source: Option<Arc<dyn EnvSource>>,
        mut options: Options,
        budget: Budget,
    ) -> Result<Self> {
        let fixed_lanes = source.as_ref().map_or(Some(1), |source| source.fixed_lanes());
        if let Some(lanes) = fixed_lanes.filter(|_| !options.has("n_envs")) {
            options = options.n_envs(lanes);
        }
        let settings = options.resolve_within(&spec, budget)?;
        // With no environment, no call of `learn` will say how much of the replay is to be filled.
        let endless = source.is_none() && options.has("buffer_size");
        let is_settled = budget != Budget::Unknown || options.has("steps");
        let asked = match budget {
            Budget::FirstCall(steps) if !options.has("steps") => {
                steps.min(settings.planned_steps())
            }
            _ if is_settled => settings.planned_steps(),
            _ if endless => u64::MAX,
            _ => 0,
        };
        spec.precise &= settings.normalize_observations;
        let plan = Plan::new(&settings, &spec)?;
        if is_settled {
            plan.check_budget(settings.steps)?;
        }
        let provisional = (budget == Budget::Unknown).then(|| options.seed(settings.seed));
        let mut agent = Self::assemble(spec, source, settings, plan, provisional)?;
        agent.trainer.check_memory(asked)?;
        Ok(agent)
    }

    pub(super) fn assemble(
        spec: EnvSpec,
        source: Option<Arc<dyn EnvSource>>,
        settings: Settings,
        plan: Plan,
        provisional: Option<Options>,
    ) -> Result<Self> {
        if let Some(lanes) = source
            .as_ref()
            .and_then(|source| source.fixed_lanes())
            .filter(|&lanes| lanes != plan.lanes)
        {
            refuse!(
                "`n_envs` is {}, but the environment given has {lanes} and cannot be copied; give its id, a \
                 function that makes one, or a vector environment of that size",
                plan.lanes
            );
        }
        Ok(Self {
            results: vec![LaneStep::default(); plan.lanes],
            trainer: Trainer::new(plan)?,
            spec,
            settings,
            provisional,
            history: RunHistory::default(),
            source,
            lanes: None,
            in_step: false,
            best: None,
            current: OnceLock::new(),
            fallback: None,
            diverged: None,
            interrupt: None,
            evaluating: Default::default(),
        })
    }
}
