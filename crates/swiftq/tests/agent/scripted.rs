//! Environments made from closures, and short ways to set options.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use swiftq::env::{Mdp, MdpDefinition, Transition};
use swiftq::{Agent, Env, EnvError, Observation, Options, Rng, Space, Step};

type Rule = dyn Fn(u32, usize, &mut Rng) -> Step + Send + Sync;
type View = dyn Fn(u32, &mut Observation) + Send + Sync;

/// An environment whose whole state is the count of steps in its episode.
#[derive(Clone)]
pub struct Scripted {
    pub space: Space,
    pub actions: Space,
    pub rule: Arc<Rule>,
    pub view: Arc<View>,
    pub limit: Option<u64>,
    pub snapshots: bool,
    pub time: u32,
}

impl Scripted {
    /// One state and two actions. `rule` gets the count of steps, this one included.
    pub fn new(rule: impl Fn(u32, usize, &mut Rng) -> Step + Send + Sync + 'static) -> Self {
        let view = Arc::new(|_, obs: &mut Observation| obs.values.push(0.0));
        let (space, actions) = (Space::discrete(1), Space::discrete(2));
        Self { space, actions, rule: Arc::new(rule), view, limit: None, snapshots: true, time: 0 }
    }

    pub fn showing(
        self,
        space: Space,
        view: impl Fn(u32, &mut Observation) + Send + Sync + 'static,
    ) -> Self {
        Self { space, view: Arc::new(view), ..self }
    }

    pub fn cut_at(self, steps: u64) -> Self {
        Self { limit: Some(steps), ..self }
    }
}

impl Env for Scripted {
    fn observation_space(&self) -> Space {
        self.space.clone()
    }
    fn action_space(&self) -> Space {
        self.actions.clone()
    }
    fn reset(&mut self, _: &mut Rng) -> Result<(), EnvError> {
        self.time = 0;
        Ok(())
    }
    fn step(&mut self, action: usize, rng: &mut Rng) -> Result<Step, EnvError> {
        self.time += 1;
        Ok((self.rule)(self.time, action, rng))
    }
    fn observe(&self, obs: &mut Observation) {
        (self.view)(self.time, obs);
    }
    fn time_limit(&self) -> Option<u64> {
        self.limit
    }
    fn snapshot(&self) -> Option<Vec<u8>> {
        self.snapshots.then(|| self.time.to_le_bytes().to_vec())
    }
    fn restore(&mut self, snapshot: &[u8]) -> Result<(), EnvError> {
        self.time = u32::from_le_bytes(snapshot.try_into()?);
        Ok(())
    }
}

/// Options from `name=value` words, with seed 0 unless they give one.
pub fn options(words: &str) -> Options {
    try_options(words).unwrap()
}

pub fn try_options(words: &str) -> swiftq::Result<Options> {
    let mut options = Options::new().seed(0);
    for (name, value) in words.split_whitespace().map(|word| word.split_once('=').unwrap()) {
        options.set(name, value)?;
    }
    Ok(options)
}

pub fn trained(env: impl swiftq::env::IntoEnvSource, words: &str, steps: u64) -> Agent {
    let mut agent = Agent::new(env, &options(words)).unwrap();
    agent.learn(steps).unwrap();
    agent
}

pub fn weights(agent: &Agent) -> Vec<u8> {
    agent.policy().unwrap().to_bytes()
}

/// Five states with noisy moves and rewards, some illegal actions, endings and a time limit of 7.
pub fn random_mdp(seed: u64, gamma: f64) -> Mdp {
    let rng = &mut Rng::seed_from_u64(seed);
    let mut problem = MdpDefinition::new(5, 3, gamma);
    (problem.time_limit, problem.start) = (Some(7), (0..5).map(|state| (state, 0.2)).collect());
    for (state, action) in
        (0..15).map(|pair| (pair / 3, pair % 3)).filter(|(state, action)| state % 4 != *action)
    {
        for (probability, ends) in [(0.6, false), (0.3, false), (0.1, true)] {
            let step =
                Transition::new(state, action, rng.random_range(0..5), rng.random_range(-1.0..2.0));
            problem
                .transitions
                .push(if ends { step.ending() } else { step }.with_probability(probability));
        }
    }
    Mdp::new(problem).unwrap()
}

/// A square map with no walls, from one corner to the other.
pub fn open_map(side: usize) -> tempfile::NamedTempFile {
    let mut cells = vec![".".repeat(side); side].join("\n").into_bytes();
    (cells[0], cells[side * (side + 1) - 2]) = (b'S', b'G');
    let file = tempfile::NamedTempFile::with_suffix(".txt").unwrap();
    std::fs::write(&file, cells).unwrap();
    file
}
