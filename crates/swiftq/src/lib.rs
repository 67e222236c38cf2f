//! Fast deep Q-learning, from a Q-table to Double DQN, Rainbow and PQN.
//!
//! An [`Agent`] learns in an environment: a built-in one, or your own [`Env`]. [`Options`] name an
//! algorithm or change a setting, and with none swiftq chooses. What was learned is a [`Policy`].
//!
//! ```no_run
//! use swiftq::{Agent, Options, Policy};
//!
//! let mut agent = Agent::new("cartpole", &Options::new().seed(0))?;
//! agent.learn(50_000)?;
//! println!("mean return {}", agent.evaluate(100)?.mean);
//! agent.save("policy.safetensors")?;
//!
//! let action = Policy::load("policy.safetensors")?.predict(&[0.0, 0.1, 0.0, -0.1])?;
//! # Ok::<(), swiftq::Error>(())
//! ```

mod actor;
mod agent;
mod capacity;
mod clock;
#[cfg(feature = "cli")]
mod command;
pub mod env;
mod error;
mod file_io;
mod head;
mod input;
mod memory;
pub mod monitor;
pub mod options;
mod policy;
mod q;
mod random;
pub mod stats;
mod target;
mod train;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct RustGuide;

pub use agent::{Agent, Checkpoint, Event};
#[cfg(feature = "cli")]
pub use command::{cli, compare, folder, recording, report};
pub use env::{Env, Obs, Observation, Space, Step};
pub use error::{EnvError, Error, Result};
pub use monitor::{Evaluation, Evaluator};
pub use options::Options;
pub use policy::{Player, Policy, Protocol};
pub use q::adapters;
pub use random::Rng;
