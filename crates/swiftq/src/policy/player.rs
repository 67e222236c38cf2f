//! A policy in the middle of an episode.

use super::{Policy, was_given};
use crate::Result;
use crate::actor::History;
use crate::env::Obs;
use crate::error::refuse;
use crate::input::{Recall, check_mask};

/// A [`Policy`] with what it keeps of one episode: the recent frames, and a recurrent network's state.
#[derive(Clone, Debug)]
pub struct Player {
    policy: Policy,
    history: History,
    /// What it knew as it met the latest frame, and its state after that.
    recall: Recall,
    state: Vec<f32>,
    /// The action that was taken there, or `None` between episodes.
    action: Option<usize>,
}

impl Policy {
    /// A player that takes one frame at a time.
    pub fn player(&self) -> Player {
        let (history, recall, state) = Default::default();
        Player { policy: self.clone(), history, recall, state, action: None }
    }
}

impl Player {
    /// Forgets the episode. Call it before each new one.
    pub fn reset(&mut self) {
        self.action = None;
    }

    /// Takes in the next frame, and gives the best legal action.
    pub fn predict<'a>(&mut self, frame: impl Into<Obs<'a>>) -> Result<usize> {
        let (policy, mut room) = (&self.policy, Vec::new());
        let frame = policy.0.encoder.with_remainders(frame.into(), 1, &mut room);
        let checked = policy.0.encoder.check(frame, 1);
        checked
            .and_then(|()| check_mask(frame.mask, policy.actions(), policy.needs_mask()))
            .map_err(was_given)?;
        if let Some(action) = self.action {
            self.history.push(frame);
            self.recall.advance(&self.state, action);
        } else {
            self.history.start(frame, policy.frame_stack());
            self.recall.forget();
        }
        let mut action = [0];
        policy.choose(self.history.stacked(), Some(&self.recall), &mut action, &mut self.state)?;
        Ok(*self.action.insert(action[0]))
    }

    /// Tells it that this action, counted from 0, was taken in place of the one that it gave.
    /// A recurrent policy takes its own last action into account, so it needs to know.
    pub fn took(&mut self, action: usize) -> Result<()> {
        self.expect_a_frame()?;
        if action >= self.policy.actions() {
            refuse!("there is no action {action}; they go from 0 to {}", self.policy.actions() - 1);
        }
        self.action = Some(action);
        Ok(())
    }

    /// The value of each action after the latest frame.
    pub fn q_values(&self) -> Result<Vec<f32>> {
        self.expect_a_frame()?;
        let mut values = vec![0.0; self.policy.actions()];
        self.policy.value(self.history.stacked(), Some(&self.recall), &mut values)?;
        Ok(values)
    }

    /// The policy that it plays.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    fn expect_a_frame(&self) -> Result<()> {
        if self.action.is_none() {
            refuse!("the player has seen no frame yet; call `predict` first");
        }
        Ok(())
    }
}
