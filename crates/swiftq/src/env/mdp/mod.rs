//! Finite Markov decision processes, which can be both played and solved exactly.

mod choices;
mod definition;
mod dynamics;
mod endless;
mod process;
mod solve;

pub use definition::{MdpDefinition, Transition};
pub use process::Mdp;
pub use solve::Solution;
