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
#[cfg(feature = "cli")]
pub mod cli;
mod clock;
#[cfg(feature = "cli")]
pub mod compare;
pub mod env;
mod error;
#[cfg(feature = "cli")]
pub mod folder;
mod head;
#[cfg(feature = "cli")]
mod host;
mod input;
#[cfg(feature = "cli")]
mod lesson;
mod memory;
pub mod options;
mod policy;
mod q;
mod random;
#[cfg(feature = "cli")]
pub mod recording;
#[cfg(feature = "cli")]
pub mod report;
pub mod run;
pub mod stats;
mod storage;
mod target;
mod train;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct RustGuide;

pub use agent::{Agent, Checkpoint, Event};
pub use env::{Env, Obs, Observation, Space, Step};
pub use error::{EnvError, Error, Result};
pub use options::Options;
pub use policy::{Player, Policy, Protocol};
pub use q::adapters;
pub use random::Rng;
pub use run::{Evaluation, Evaluator};
