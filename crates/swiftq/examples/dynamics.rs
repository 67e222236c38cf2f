//! Steps a classic control environment from given states, with no agent.
//!
//! Each line of input is JSON such as `["cartpole", [0.0, 0.0, 0.1, 0.0], 1]`: a name, a state and
//! an action. Each line of output is the result. `tests/test_dynamics.py` holds these against Gymnasium.

use rand::SeedableRng;
use serde_json::{Value, json};
use swiftq::env::builtin::{Acrobot, CartPole, MountainCar};
use swiftq::{Env, EnvError, Observation, Rng};

fn main() -> Result<(), EnvError> {
    for line in std::io::stdin().lines() {
        let (name, state, action): (String, Vec<f64>, usize) = serde_json::from_str(&line?)?;
        let state = state.as_slice();
        let result = match name.as_str() {
            "cartpole" => step(CartPole { state: state.try_into()? }, action, |env| &env.state),
            "acrobot" => step(Acrobot { state: state.try_into()? }, action, |env| &env.state),
            "mountain-car" => {
                step(MountainCar { state: state.try_into()? }, action, |env| &env.state)
            }
            _ => Err(format!("`{name}` is not cartpole, acrobot or mountain-car").into()),
        };
        println!("{}", result?);
    }
    Ok(())
}

fn step<E: Env>(mut env: E, action: usize, state: fn(&E) -> &[f64]) -> Result<Value, EnvError> {
    let step = env.step(action, &mut Rng::seed_from_u64(0))?;
    let mut obs = Observation::default();
    env.observe(&mut obs);
    Ok(json!({
        "state": state(&env),
        "obs": obs.values,
        "reward": step.reward,
        "terminated": step.terminated,
        "time_limit": env.time_limit(),
    }))
}
