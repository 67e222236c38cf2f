//! Where an agent is evaluated: on the environment set for that, or else on lanes that its source
//! makes for the purpose, or else on the lanes that train.

use std::sync::Arc;

use super::Agent;
use crate::Result;
use crate::env::{EnvSource, EnvSpec, IntoEnvSource};
use crate::monitor::{Evaluation, Evaluator, STEP_CAP, Score};

#[derive(Default)]
pub(super) struct Evaluating {
    env: Option<Arc<dyn EnvSource>>,
    /// The counts of steps and of episodes when an evaluation last took the lanes that train.
    borrowed_at: Option<(u64, u64)>,
    /// The step and the score of the latest evaluation that can be set beside training.
    latest: Option<(u64, Score)>,
}

impl Agent {
    /// Has every evaluation play on `env`, which must share no state with the training
    /// environment. A checkpoint does not record it.
    pub fn set_eval_env(&mut self, env: impl IntoEnvSource) -> Result<()> {
        self.evaluating.env = Some(self.spec.fit(env.into_source()?, "agent")?);
        Ok(())
    }

    /// Scores the policy over this many episodes: on the [environment set for
    /// that](Self::set_eval_env), or else on copies of its own where it has them.
    pub fn evaluate(&mut self, episodes: usize) -> Result<Evaluation> {
        self.evaluate_with(&Evaluator::new(episodes))
    }

    /// [`evaluate`](Self::evaluate), with more choices.
    pub fn evaluate_with(&mut self, evaluator: &Evaluator) -> Result<Evaluation> {
        let scores = self.play(evaluator)?;
        let (policy, usual_length) = (self.policy()?, self.progress().recent_length);
        let is_comparable = self.evaluating.env.is_none()
            && evaluator.protocol(policy)? == *policy.protocol()
            && scores.returns.len() >= 5
            && (scores.capped == 0
                || usual_length.is_some_and(|usual| 2.0 * usual < scores.step_cap as f64));
        if is_comparable {
            self.evaluating.latest = Some((self.steps(), Score::of(scores.returns.clone())));
        }
        Ok(scores)
    }

    /// The score of the policy as it stands, if it has been evaluated as it trains.
    pub(super) fn current_score(&self) -> Option<Score> {
        self.evaluating.latest.filter(|(step, _)| *step == self.steps()).map(|(_, score)| score)
    }

    fn play(&mut self, evaluator: &Evaluator) -> Result<Evaluation> {
        let (policy, time_limit) = (self.policy()?.clone(), self.spec.time_limit);
        let evaluator = evaluator.or(self.settings.seed, self.interrupt.as_ref());
        if let Some(env) = &self.evaluating.env {
            return evaluator.run(&policy, env.clone());
        }
        let request = evaluator.request(&policy)?;
        if let Some(mut lanes) = self
            .source
            .as_ref()
            .map(|source| source.open_with(request, self.spec.precise))
            .transpose()?
            .flatten()
        {
            return evaluator.play(&policy, &mut *lanes, time_limit);
        }
        self.in_step = false;
        self.evaluating.borrowed_at = Some((self.steps(), self.trainer.state.clock.episodes));
        evaluator.play(&policy, &mut **self.open_lanes()?, time_limit)
    }

    /// Whether an evaluation that `eval_interval` asks for can be made now.
    ///
    /// One that takes the training lanes cuts their episodes, so frequent ones would keep training
    /// from ever seeing an episode's end. Between two of them, an episode must finish for each
    /// lane, unless episodes seem endless or the budget is spent.
    pub(super) fn can_evaluate(&self) -> bool {
        let (clock, lanes) = (&self.trainer.state.clock, self.settings.n_envs as u64);
        let has_had_its_turn = |(steps, episodes): (u64, u64)| {
            clock.episodes >= episodes + lanes
                || clock.steps >= steps + lanes * STEP_CAP
                || (self.history.log.last_step() + 1..=clock.steps).contains(&self.settings.steps)
        };
        self.evaluating.env.is_some()
            || self.source.is_some() && self.evaluating.borrowed_at.is_none_or(has_had_its_turn)
    }

    /// The environment as a saved file records it, with its running statistics as they stand.
    pub(super) fn recorded_env(&self) -> Result<EnvSpec> {
        let mut spec = self.spec.clone();
        if let Some(lanes) = &self.lanes {
            spec.statistics = lanes.statistics()?;
        }
        Ok(spec)
    }
}
