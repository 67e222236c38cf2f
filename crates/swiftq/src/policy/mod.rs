//! A trained policy: everything between a raw observation and an action.

mod file;
mod onnx;
mod player;

use std::cell::{Cell, RefCell};
use std::sync::Arc;

pub use player::Player;
use serde::{Deserialize, Serialize};
use swiftq_nn::{Architecture, Network, Recurrence};

use crate::env::{AtariProtocol, EnvSpec, Obs};
use crate::error::refuse;
use crate::head::{self, Countdown, Head};
use crate::input::{EncodedRows, Encoder, Pasts, Recall, Scaling, check_mask};
use crate::options::{GridCodes, ImageLayout, Pictures};
use crate::target::best_action;
use crate::{Error, Result, q};

/// The most rows that are encoded at once, which bounds the memory that a large batch takes.
const CHUNK: usize = 256;

/// A frozen greedy policy. It is cheap to clone, can be shared between threads, and allocates
/// nothing once a thread has used it.
///
/// It has no state: with a `frame_stack`, it takes that many frames end to end, oldest first.
/// A [`Player`] keeps them for you. A [recurrent](Self::is_recurrent) policy can only be used through one.
#[derive(Clone)]
pub struct Policy(pub(crate) Arc<Frozen>);

pub(crate) struct Frozen {
    pub(crate) description: Description,
    pub(crate) encoder: Encoder,
    pub(crate) scaling: Option<Scaling>,
    /// A table as `[state, action]`, or a network's flat parameters.
    pub(crate) parameters: Vec<f32>,
    network: Option<Network>,
}

/// What a policy file says about itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Description {
    pub(crate) env: EnvSpec,
    /// How it was trained and should be scored.
    pub(crate) protocol: Protocol,
    pub(crate) frame_stack: usize,
    pub(crate) image_layout: ImageLayout,
    #[serde(default)]
    pub(crate) pictures: Pictures,
    #[serde(default)]
    pub(crate) grid_codes: GridCodes,
    /// Whether it finds a mask in the observation, and whether it learned with masks of any kind.
    #[serde(default)]
    pub(crate) observation_mask: bool,
    pub(crate) masked: bool,
    /// `None` for a table.
    pub(crate) architecture: Option<Architecture>,
    pub(crate) head: Head,
    /// A Q-value is the level, plus the unit times the head's value.
    pub(crate) value_unit: f32,
    #[serde(default)]
    pub(crate) value_level: f32,
    /// A further level, which depends on the observation.
    #[serde(default)]
    pub(crate) countdown: Option<Countdown>,
}

/// The conditions under which a policy learned, and under which it is scored by default.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Protocol {
    /// The steps that it learned from.
    pub steps: u64,
    /// The discount in its Q-values.
    pub gamma: f64,
    /// Whether its Q-values count rewards limited to ±1, and not the environment's own.
    pub clipped_rewards: bool,
    /// A time limit in place of the environment's own.
    pub time_limit: Option<u64>,
    /// How the game is played, if it is an Atari game.
    pub atari: Option<AtariProtocol>,
    /// The chance of a random action in an evaluation.
    pub eval_epsilon: f64,
}

#[derive(Default)]
struct PolicyScratch {
    rows: EncodedRows,
    network: swiftq_nn::Scratch,
    pasts: Pasts,
    joined: Vec<f32>,
    outputs: Vec<f32>,
    states: Vec<f32>,
    head: head::HeadScratch,
}

thread_local!(static SCRATCH: RefCell<PolicyScratch> = RefCell::default());
thread_local!(static MASK: Cell<Vec<bool>> = Cell::default());

/// One row of a batch: its newest frame, its float inputs, its rows of any embedding, the head's values
/// and any state after it.
struct Answer<'a> {
    frame: Obs<'a>,
    inputs: &'a [f32],
    codes: &'a [u32],
    values: &'a [f32],
    state: &'a [f32],
}

impl Policy {
    /// The parts must agree with each other.
    pub(crate) fn new(
        description: Description,
        encoder: Encoder,
        scaling: Option<Scaling>,
        parameters: Vec<f32>,
    ) -> Self {
        let network = description
            .architecture
            .as_ref()
            .map(|architecture| Network::new(&architecture.graph(), &parameters));
        Self(Arc::new(Frozen { description, encoder, scaling, parameters, network }))
    }

    /// The environment that it was trained on.
    pub fn env(&self) -> &EnvSpec {
        &self.0.description.env
    }

    /// The conditions under which it was trained.
    pub fn protocol(&self) -> &Protocol {
        &self.0.description.protocol
    }

    /// How many actions there are.
    pub fn actions(&self) -> usize {
        self.0.description.head.actions
    }

    /// How many frames make one of its observations.
    pub fn frame_stack(&self) -> usize {
        self.0.description.frame_stack
    }

    /// Whether it remembers earlier observations, and so must be used through its [`player`](Self::player).
    pub fn is_recurrent(&self) -> bool {
        self.cell().is_some()
    }

    #[inline]
    fn cell(&self) -> Option<Recurrence> {
        self.0.description.architecture.as_ref()?.recurrence
    }

    /// Whether it was trained with action masks, and so must be given one to choose an action.
    /// One whose observations have the key `action_mask` finds its own.
    pub fn needs_mask(&self) -> bool {
        self.0.description.masked && !self.0.description.observation_mask
    }

    /// The best legal action, counted from 0. [`Space::member`](crate::Space::member) turns it
    /// into the action space's own numbers.
    pub fn predict<'a>(&self, obs: impl Into<Obs<'a>>) -> Result<usize> {
        let mut action = [0];
        self.predict_batch(obs, &mut action)?;
        Ok(action[0])
    }

    /// [`predict`](Self::predict) for as many observations, end to end, as `actions` has room for.
    pub fn predict_batch<'a>(&self, obs: impl Into<Obs<'a>>, actions: &mut [usize]) -> Result<()> {
        self.choose(obs.into(), None, actions, &mut Vec::new())
    }

    /// The same. With a `recall`, there is one observation, and any `state` after it is written too.
    #[inline]
    pub(crate) fn choose(
        &self,
        obs: Obs<'_>,
        recall: Option<&Recall>,
        actions: &mut [usize],
        state: &mut Vec<f32>,
    ) -> Result<()> {
        let count = self.actions();
        if !obs.mask.is_empty() && obs.mask.len() != actions.len() * count {
            refuse!(
                "the policy was given a mask of {} entries, for {} x {count} actions",
                obs.mask.len(),
                actions.len()
            );
        }
        let mut found = MASK.take();
        let result = self.for_each_row(
            obs,
            recall,
            actions.len(),
            |row, Answer { frame, values, state: after, .. }| {
                let mut mask = obs.mask.get(row * count..(row + 1) * count).unwrap_or(&[]);
                if let Some(key) = &self.0.encoder.mask_key {
                    mask.clone_into(&mut found);
                    key.apply(frame, &mut found).map_err(was_given)?;
                    mask = &found;
                }
                check_mask(mask, count, self.needs_mask()).map_err(was_given)?;
                actions[row] = best_action(values, mask).unwrap_or(0);
                after.clone_into(state);
                Ok(())
            },
        );
        MASK.set(found);
        result
    }

    /// The value of each action, legal or not, in the environment's own reward units.
    pub fn q_values<'a>(&self, obs: impl Into<Obs<'a>>) -> Result<Vec<f32>> {
        let mut values = vec![0.0; self.actions()];
        self.q_values_batch(obs, &mut values)?;
        Ok(values)
    }

    /// [`q_values`](Self::q_values) for observations end to end, written as `[row, action]`.
    pub fn q_values_batch<'a>(&self, obs: impl Into<Obs<'a>>, out: &mut [f32]) -> Result<()> {
        self.value(obs.into(), None, out)
    }

    /// The same. With a `recall`, there is one observation.
    #[inline]
    pub(crate) fn value(
        &self,
        obs: Obs<'_>,
        recall: Option<&Recall>,
        out: &mut [f32],
    ) -> Result<()> {
        let (count, Description { value_unit, value_level, countdown, .. }) =
            (self.actions(), &self.0.description);
        if !out.len().is_multiple_of(count) {
            refuse!(
                "room for {} values is not a whole number of rows of {count} actions",
                out.len()
            );
        }
        self.for_each_row(
            obs,
            recall,
            out.len() / count,
            |row, Answer { inputs, codes, values, .. }| {
                let level =
                    value_level + countdown.as_ref().map_or(0.0, |line| line.worth(inputs, codes));
                out[row * count..]
                    .iter_mut()
                    .zip(values)
                    .for_each(|(out, value)| *out = level + value * value_unit);
                Ok(())
            },
        )
    }

    #[inline]
    fn for_each_row(
        &self,
        obs: Obs<'_>,
        recall: Option<&Recall>,
        rows: usize,
        mut visit: impl FnMut(usize, Answer<'_>) -> Result<()>,
    ) -> Result<()> {
        let Frozen { description: Description { head, .. }, encoder, scaling, parameters, network } =
            &*self.0;
        let (cell, mut room) = (self.cell(), Vec::new());
        if cell.is_some() && recall.is_none() {
            refuse!(
                "this policy is recurrent, so its choice depends on the episode so far; get a `player()`, \
                 call its `predict` at each step, and its `reset` between episodes"
            );
        }
        let obs = encoder.with_remainders(obs, rows * encoder.stack, &mut room);
        encoder.check(obs, rows * encoder.stack).map_err(|fault| match encoder.stack {
            1 => was_given(fault),
            stack => was_given(format!(
                "{fault} (it takes stacks of {stack} frames; `player()` keeps them for you)"
            )),
        })?;
        let (values, bytes) = (encoder.stack * encoder.frame.0, encoder.stack * encoder.frame.1);
        SCRATCH.with_borrow_mut(|scratch| {
            for start in (0..rows).step_by(CHUNK) {
                let end = rows.min(start + CHUNK);
                let raw = Obs {
                    values: &obs.values[start * values..end * values],
                    bytes: &obs.bytes[start * bytes..end * bytes],
                    mask: &[],
                };
                let inputs = encoder.encode(raw, end - start, scaling.as_ref(), &mut scratch.rows);
                if let Some(network) = network {
                    scratch.pasts.clear();
                    recall.into_iter().for_each(|recall| scratch.pasts.begin(recall));
                    let room = (&mut scratch.joined, &mut scratch.outputs, &mut scratch.states);
                    scratch.pasts.run(cell, head.width(), inputs, room, |inputs, outputs| {
                        network.predict(inputs, &mut scratch.network, outputs)
                    });
                } else {
                    scratch.outputs.clear();
                    scratch.states.clear();
                    scratch.outputs.extend(q::look_up(parameters, head.actions, inputs));
                }
                let all = head.read(&scratch.outputs, &mut scratch.head).values;
                if !all.iter().all(|value| value.is_finite()) {
                    return Err(was_given(
                        "an observation so large that its Q-values overflow".into(),
                    ));
                }
                for (row, answer) in all.chunks_exact(head.actions).enumerate() {
                    let (ends, width) = ((row + 1) * values, encoder.row.0);
                    let frame = Obs {
                        values: &raw.values[ends - encoder.frame.0..ends],
                        bytes: &raw.bytes[(row + 1) * bytes - encoder.frame.1..],
                        mask: &[],
                    };
                    let count = inputs.codes.len() / inputs.rows;
                    let codes = &inputs.codes[row * count..][..count];
                    let inputs = &inputs.floats[row * width..][..width];
                    visit(
                        start + row,
                        Answer { frame, inputs, codes, values: answer, state: &scratch.states },
                    )?;
                }
            }
            Ok(())
        })
    }

    /// Refuses an environment whose spaces are not those that it was trained on.
    pub fn check_env(&self, env: &EnvSpec) -> Result<()> {
        self.env().check_same_spaces(env, "policy")
    }
}

impl std::fmt::Debug for Policy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Policy").field(&self.0.description).finish()
    }
}

fn was_given(fault: String) -> Error {
    Error::Input(format!("the policy was given {fault}"))
}
