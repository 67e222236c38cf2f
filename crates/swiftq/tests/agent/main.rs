//! The agent, through the crate's public interface.

mod allocation;
mod bad_input;
mod combinations;
mod files;
mod learning;
mod pitfalls;
mod scripted;
