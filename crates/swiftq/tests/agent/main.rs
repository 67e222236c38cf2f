//! The agent, through the crate's public interface.

mod allocation;
mod bad_input;
mod combinations;
mod files;
#[cfg(feature = "gpu")]
mod gpu;
mod learning;
mod pitfalls;
mod scripted;
