//! Environments made from closures, and short ways to set options.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use serde::Serialize;
use serde::de::DeserializeOwned;
use swiftq::env::{Mdp, MdpDefinition, Transition};
use swiftq::{Agent, Checkpoint, Env, EnvError, Observation, Options, Rng, Space, Step};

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

type Begin<S> = dyn Fn(&mut Rng) -> S + Send + Sync;
type Move<S> = dyn Fn(&mut S, usize, &mut Rng) -> Step + Send + Sync;
type See<S> = dyn Fn(&S, &mut Observation) + Send + Sync;

/// An environment with any state. Its goals are reached by matching them exactly.
#[derive(Clone)]
pub struct Machine<S> {
    spaces: [Space; 2],
    begin: Arc<Begin<S>>,
    rule: Arc<Move<S>>,
    view: Arc<See<S>>,
    limit: Option<u64>,
    state: S,
}

impl<S: Default> Machine<S> {
    pub fn new(
        (space, actions): (Space, usize),
        begin: impl Fn(&mut Rng) -> S + Send + Sync + 'static,
        rule: impl Fn(&mut S, usize, &mut Rng) -> Step + Send + Sync + 'static,
        view: impl Fn(&S, &mut Observation) + Send + Sync + 'static,
    ) -> Self {
        let (spaces, state) = ([space, Space::discrete(actions)], S::default());
        Self {
            spaces,
            begin: Arc::new(begin),
            rule: Arc::new(rule),
            view: Arc::new(view),
            limit: None,
            state,
        }
    }

    pub fn cut_at(self, steps: u64) -> Self {
        Self { limit: Some(steps), ..self }
    }
}

impl<S: Send + Serialize + DeserializeOwned + 'static> Env for Machine<S> {
    fn observation_space(&self) -> Space {
        self.spaces[0].clone()
    }
    fn action_space(&self) -> Space {
        self.spaces[1].clone()
    }
    fn reset(&mut self, rng: &mut Rng) -> Result<(), EnvError> {
        self.state = (self.begin)(rng);
        Ok(())
    }
    fn step(&mut self, action: usize, rng: &mut Rng) -> Result<Step, EnvError> {
        Ok((self.rule)(&mut self.state, action, rng))
    }
    fn observe(&self, obs: &mut Observation) {
        (self.view)(&self.state, obs);
    }
    fn time_limit(&self) -> Option<u64> {
        self.limit
    }
    fn goal_reward(&self, achieved: &[f32], desired: &[f32]) -> Option<f64> {
        Some(f64::from(achieved == desired) - 1.0)
    }
    fn snapshot(&self) -> Option<Vec<u8>> {
        serde_json::to_vec(&self.state).ok()
    }
    fn restore(&mut self, snapshot: &[u8]) -> Result<(), EnvError> {
        self.state = serde_json::from_slice(snapshot)?;
        Ok(())
    }
}

/// Checks that a run saved halfway and resumed ends as one that was not.
pub fn assert_resumes(env: impl Env + Clone, words: &str, steps: u64) {
    let words = &format!("{words} steps={steps}");
    let bytes = trained(env.clone(), words, steps / 2).to_bytes().unwrap();
    let source = swiftq::env::IntoEnvSource::into_source(env.clone()).unwrap();
    let mut resumed =
        Checkpoint::from_bytes(bytes).unwrap().resume(Some(source), &Options::new()).unwrap();
    resumed.learn(steps / 2).unwrap();
    assert!(weights(&resumed) == weights(&trained(env, words, steps)));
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
