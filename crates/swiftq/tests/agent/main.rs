//! The agent, through the crate's public interface.

mod allocation;
mod background;
mod bad_input;
mod budgets;
mod combinations;
mod files;
mod findings;
#[cfg(feature = "gpu")]
mod gpu;
mod horizon;
mod inputs;
mod invariance;
mod learning;
mod pitfalls;
mod reading;
mod recurrent;
mod scripted;
mod sparse;
