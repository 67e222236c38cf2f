//! Learning inside a loop that the caller owns, on the same code as `learn`.

use super::Agent;
use crate::Result;
use crate::env::{LaneStep, Obs, Step};
use crate::error::refuse;

impl Agent {
    /// Chooses an action, exploring as the schedule says. Report its result with
    /// [`observe`](Self::observe).
    ///
    /// An `obs` other than the one last observed begins a new episode, and an episode that this
    /// leaves open counts as truncated.
    pub fn act<'a>(&mut self, obs: impl Into<Obs<'a>>) -> Result<usize> {
        if self.settings.n_envs != 1 {
            refuse!(
                "`act` and `observe` drive one environment, but `n_envs` is {}; set it to 1",
                self.settings.n_envs
            );
        }
        let obs = obs.into();
        self.settle_on(obs)?;
        (self.in_step, self.history.acted) = (false, false);
        let action = self.train(|trainer, results| {
            let LaneStep { step, started, first_obs, .. } = &mut results[0];
            (*step, *started) = (None, true);
            first_obs.clear();
            first_obs.append(obs);
            let (actor, encoder) = (&trainer.state.actors[0], &trainer.plan.encoder);
            let goes_on = actor.age.is_some()
                && encoder.admit(first_obs).is_ok()
                && actor.history.newest(encoder.frame) == first_obs.view();
            if !goes_on {
                trainer.store(results)?;
            }
            trainer.act()?;
            Ok(trainer.state.actors[0].action)
        })?;
        (self.provisional, self.history.acted) = (None, true);
        Ok(action)
    }

    /// Takes in the result of the latest [`act`](Self::act), and does the learning that is then due.
    /// `next_obs` is what the action led to, even where that ended the episode.
    pub fn observe<'a>(&mut self, step: Step, next_obs: impl Into<Obs<'a>>) -> Result<()> {
        if !self.history.acted {
            refuse!("`observe` reports the result of an action; call `act` first");
        }
        let result = &mut self.results[0];
        (result.step, result.life_lost, result.started) = (Some(step), false, false);
        result.next_obs.clear();
        result.next_obs.append(next_obs.into());
        let before = self.steps();
        let learned = self.train(|trainer, results| {
            trainer.store(results)?;
            trainer.learn_and_sync(None, trainer.steps(), || false).map(drop)
        });
        // A refused report can be given again.
        self.history.acted = self.steps() == before;
        learned.and_then(|()| self.log_if_due().map(drop))
    }
}
