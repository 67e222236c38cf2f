//! Learns to keep a room at 20 °C, saves the policy and uses it: `cargo run --release --example own_env`.

use rand::RngExt;
use swiftq::{Agent, Env, EnvError, Observation, Options, Policy, Rng, Space, Step};

#[derive(Clone, Default)]
struct Room {
    inside: f32,
    outside: f32,
}

impl Env for Room {
    fn observation_space(&self) -> Space {
        Space::floats(&[2])
    }

    /// The heater is off, low or high.
    fn action_space(&self) -> Space {
        Space::discrete(3)
    }

    fn reset(&mut self, rng: &mut Rng) -> Result<(), EnvError> {
        *self = Self { inside: rng.random_range(12.0..28.0), outside: rng.random_range(0.0..15.0) };
        Ok(())
    }

    fn step(&mut self, heat: usize, rng: &mut Rng) -> Result<Step, EnvError> {
        self.inside +=
            0.08 * (self.outside - self.inside) + heat as f32 + rng.random_range(-0.1..0.1);
        let cost = (self.inside - 20.0).abs() + 0.1 * heat as f32;
        Ok(Step::new(-f64::from(cost), false))
    }

    fn observe(&self, obs: &mut Observation) {
        obs.values.extend([self.inside, self.outside]);
    }

    fn time_limit(&self) -> Option<u64> {
        Some(100)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut agent = Agent::new(Room::default(), &Options::new().seed(0))?;
    println!("mean return before: {:.1}", agent.evaluate(50)?.mean);
    agent.learn(30_000)?;
    println!("mean return after:  {:.1}", agent.evaluate(50)?.mean);

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("policy.safetensors");
    agent.save(&path)?;
    let policy = Policy::load(&path)?;
    let (when_cold, when_hot) = (policy.predict(&[15.0, 5.0])?, policy.predict(&[25.0, 5.0])?);
    println!("heater at 15 °C: {when_cold}; at 25 °C: {when_hot}");
    assert_eq!((when_cold, when_hot), (2, 0));
    Ok(())
}

#[test]
fn the_example_runs() {
    main().unwrap();
}
