//! Fast deep Q-learning.

pub mod env;
mod error;
mod random;

pub use env::{Env, Observation, Space, Step};
pub use error::{EnvError, Error, Result};
pub use random::Rng;
