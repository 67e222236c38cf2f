//! The seam between the loop and any environment: a vector of lanes, and where to get one.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Frame, Observation, Space, Step};
use crate::Result;
use crate::error::refuse;

/// The running statistics with which an environment's wrappers scale what it returns, by name.
/// A policy acts rightly only under those that it learned with, so saved files record them.
pub type Statistics = BTreeMap<String, Vec<f64>>;

/// What is known of an environment before it runs. Saved files record it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnvSpec {
    /// The name or id that makes it again, or `None` for an object of the user's.
    pub name: Option<String>,
    /// What it shows.
    pub observation_space: Space,
    /// What it takes.
    pub action_space: Space,
    /// A name for each action, or none.
    pub action_names: Vec<String>,
    /// The steps after which it truncates an episode, if that is known.
    pub time_limit: Option<u64>,
    /// For an Atari game under swiftq's own preprocessing, the sticky-action chance of its id.
    pub atari: Option<f64>,
    /// The text of the map that it was read from, so that saved files do not need the map's file.
    pub map: Option<String>,
    /// In a saved file, the [statistics](Lanes::statistics) of the training lanes at that time.
    #[serde(default, skip_serializing_if = "Statistics::is_empty")]
    pub statistics: Statistics,
    /// Whether it has numbers with more digits than an `f32`, such as a clock's. Lanes that are
    /// [asked to](EnvSource::open_with) then follow each observation's `values` with as many
    /// remainders: what rounding took from each.
    #[serde(default)]
    pub precise: bool,
    /// Whether its maker says that its images have their channels last, which a shape may not show.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub channels_last: bool,
}

impl EnvSpec {
    /// An unnamed environment with these spaces.
    pub fn new(observation_space: Space, action_space: Space) -> Self {
        Self {
            name: None,
            observation_space,
            action_space,
            action_names: Vec::new(),
            time_limit: None,
            atari: None,
            map: None,
            statistics: Statistics::new(),
            precise: false,
            channels_last: false,
        }
    }

    /// Refuses to use `what`, which was made for this environment, on one with other spaces.
    pub(crate) fn check_same_spaces(&self, other: &Self, what: &str) -> Result<()> {
        let spaces = [
            ("observations", &self.observation_space, &other.observation_space),
            ("actions", &self.action_space, &other.action_space),
        ];
        if let Some((kind, own, given)) = spaces.into_iter().find(|(_, own, given)| own != given) {
            let name = self.name.as_deref().unwrap_or("the environment that it learned on");
            let bounds =
                if own.to_string() == given.to_string() { " with other bounds" } else { "" };
            refuse!(
                "the {what} is for {kind} in {own}, but this environment has {given}{bounds}; use {name}"
            );
        }
        Ok(())
    }
}

/// How an Atari game is played.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AtariProtocol {
    /// The chance that the emulator repeats the last action in place of the new one.
    pub sticky_actions: f64,
    /// The most no-op frames at the start of a game.
    pub noop_max: u64,
}

/// What lanes are wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Learning. A source always provides these.
    Train,
    /// Scoring a policy, apart from training.
    Evaluate,
    /// Showing a policy: [`Lanes::render`] will be called.
    Watch,
}

/// A request for lanes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Request {
    /// What they are for.
    pub purpose: Purpose,
    /// How many. Outside training, a source may give another number.
    pub lanes: usize,
    /// A time limit in place of the environment's own.
    pub time_limit: Option<u64>,
    /// Set for an Atari game.
    pub atari: Option<AtariProtocol>,
}

/// Something that makes lanes of one environment.
pub trait EnvSource: Send + Sync {
    /// Describes the environment.
    fn spec(&self) -> &EnvSpec;

    /// The count of lanes, if the source wraps live objects and cannot choose.
    fn fixed_lanes(&self) -> Option<usize> {
        None
    }

    /// Makes lanes, or gives `None` if it has none that are sure to share nothing with those that
    /// train. Evaluation then borrows those, and closes their open episodes as truncated.
    fn open(&self, request: Request) -> Result<Option<Box<dyn Lanes>>>;

    /// [`open`](Self::open), for a caller that can use [remainders](EnvSpec::precise) if `precise`.
    /// Lanes that leave them out are taken to be exact.
    fn open_with(&self, request: Request, _precise: bool) -> Result<Option<Box<dyn Lanes>>> {
        self.open(request)
    }
}

/// What an agent accepts as its environment: a built-in name, the path of a text map, an
/// [`Env`](super::Env) that can be cloned, or an [`EnvSource`].
pub trait IntoEnvSource {
    /// Does the conversion.
    fn into_source(self) -> Result<Arc<dyn EnvSource>>;
}

impl IntoEnvSource for Arc<dyn EnvSource> {
    fn into_source(self) -> Result<Arc<dyn EnvSource>> {
        Ok(self)
    }
}

/// What one lane did: a transition, a fresh start, or a transition and then a fresh start.
#[derive(Clone, Debug, Default)]
pub struct LaneStep {
    /// The result of the lane's action, or `None` if it ignored the action in order to reset.
    pub step: Option<Step>,
    /// Whether that step cost a life, in a game that goes on.
    pub life_lost: bool,
    /// The observation that `step` led to, even where that ended the episode.
    pub next_obs: Observation,
    /// Whether a new episode began.
    pub started: bool,
    /// The first observation of that episode.
    pub first_obs: Observation,
}

/// Copies of an environment that step together. The loop checks everything that they return.
pub trait Lanes: Send {
    /// How many there are.
    fn count(&self) -> usize;

    /// Starts a new episode in every lane.
    fn reset(&mut self, seed: u64, out: &mut [LaneStep]) -> Result<()>;

    /// Starts on one action for each lane, and says whether the work goes on in the background.
    /// If it does, every lane must then report a transition.
    fn send(&mut self, _actions: &[usize]) -> Result<bool> {
        Ok(false)
    }

    /// Finishes the step for the actions just given to [`send`](Self::send). Actions count from 0,
    /// as in [`Space::member`]. An ended episode restarts in this step or in the next.
    /// `out` still holds what the last call wrote.
    fn step(&mut self, actions: &[usize], out: &mut [LaneStep]) -> Result<()>;

    /// [`Env::goal_reward`](super::Env::goal_reward) for as many pairs of goals, end to end, as
    /// `rewards` has room for. Says whether it could work them out.
    fn goal_rewards(
        &mut self,
        _achieved: &[f32],
        _desired: &[f32],
        _rewards: &mut [f64],
    ) -> Result<bool> {
        Ok(false)
    }

    /// All that is needed to continue exactly, if that can be had.
    fn snapshot(&self) -> Option<Vec<u8>> {
        None
    }

    /// Returns to a snapshot, and says whether it could.
    fn restore(&mut self, _snapshot: &[u8]) -> Result<bool> {
        Ok(false)
    }

    /// The first lane's running statistics, if it keeps any. They must be finite.
    fn statistics(&self) -> Result<Statistics> {
        Ok(Statistics::new())
    }

    /// Has every lane go on from these statistics.
    fn set_statistics(&mut self, _statistics: &Statistics) -> Result<()> {
        Ok(())
    }

    /// Has every lane use these statistics without updating them, until `None` gives it back its own.
    fn hold_statistics(&mut self, _statistics: Option<&Statistics>) -> Result<()> {
        Ok(())
    }

    /// A picture of the first lane.
    fn render(&mut self) -> Result<Option<Frame>> {
        Ok(None)
    }
}
