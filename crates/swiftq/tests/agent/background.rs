//! Lanes that step in the background, so that the agent learns while it waits for them.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use swiftq::env::{EnvSource, EnvSpec, IntoEnvSource, LaneStep, Lanes, Request};
use swiftq::{Agent, Checkpoint, Event, Options, Result};

use crate::scripted::{options, trained, weights};

const WORDS: &str = "preset=dqn net_arch=8 n_envs=4 steps=400 learning_starts=40 train_freq=2 \
                     gradient_steps=1 batch_size=8 target_update_interval=30 log_interval=400";

/// A source, or its lanes, whose steps are said to go on in the background and take this long.
struct Background<T>(T, Duration);

fn cartpole(milliseconds: u64) -> Arc<dyn EnvSource> {
    Arc::new(Background("cartpole".into_source().unwrap(), Duration::from_millis(milliseconds)))
}

impl EnvSource for Background<Arc<dyn EnvSource>> {
    fn spec(&self) -> &EnvSpec {
        self.0.spec()
    }
    fn open(&self, request: Request) -> Result<Option<Box<dyn Lanes>>> {
        Ok(self.0.open(request)?.map(|lanes| Box::new(Background(lanes, self.1)) as _))
    }
}

impl Lanes for Background<Box<dyn Lanes>> {
    fn count(&self) -> usize {
        self.0.count()
    }
    fn reset(&mut self, seed: u64, out: &mut [LaneStep]) -> Result<()> {
        self.0.reset(seed, out)
    }
    fn send(&mut self, _: &[usize]) -> Result<bool> {
        Ok(true)
    }
    fn step(&mut self, actions: &[usize], out: &mut [LaneStep]) -> Result<()> {
        std::thread::sleep(self.1);
        self.0.step(actions, out)
    }
    fn snapshot(&self) -> Option<Vec<u8>> {
        self.0.snapshot()
    }
    fn restore(&mut self, snapshot: &[u8]) -> Result<bool> {
        self.0.restore(snapshot)
    }
}

#[test]
fn learning_ahead_does_the_same_count_of_updates() {
    let (ahead, after) = (trained(cartpole(0), WORDS, 400), trained("cartpole", WORDS, 400));
    assert_eq!([ahead.progress().updates, after.progress().updates], [(400 - 40) / 2; 2]);
    // The updates did come early, since they could not draw the step that was under way.
    assert_ne!(weights(&ahead), weights(&after));
}

#[test]
fn agents_that_need_the_newest_step_or_have_long_rounds_wait_for_it() {
    for words in [
        "preset=online n_envs=4",
        "preset=pqn net_arch=8 n_envs=4 rollout_steps=8 minibatches=2",
        "preset=dqn net_arch=8 n_envs=4 learning_starts=40 train_freq=20 gradient_steps=5",
    ] {
        let (ahead, after) = (trained(cartpole(0), words, 200), trained("cartpole", words, 200));
        assert_eq!(weights(&ahead), weights(&after), "{words}");
    }
}

#[test]
fn learning_ahead_gives_one_result_whatever_the_timing() {
    assert_eq!(
        weights(&trained(cartpole(2), WORDS, 400)),
        weights(&trained(cartpole(0), WORDS, 400))
    );
}

#[test]
fn learning_ahead_resumes_exactly_from_every_pause() {
    let (mut agent, mut saved) = (Agent::new(cartpole(3), &options(WORDS)).unwrap(), Vec::new());
    let save = |agent: &mut Agent, event| {
        if event == Event::Tick {
            saved.push(agent.to_bytes()?);
        }
        Ok(ControlFlow::Continue(()))
    };
    agent.learn_with(400, save).unwrap();
    assert!(!saved.is_empty());
    for bytes in saved {
        let checkpoint = Checkpoint::from_bytes(bytes).unwrap();
        let mut resumed = checkpoint.resume(Some(cartpole(0)), &Options::new()).unwrap();
        resumed.learn_to_end().unwrap();
        assert_eq!(resumed.progress().updates, agent.progress().updates);
        assert_eq!(weights(&resumed), weights(&agent));
    }
}
