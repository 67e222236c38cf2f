//! The CPU's lowering of a graph, and the learner that runs it.

mod copies;
pub(crate) mod division;
mod gradient;
pub(crate) mod kernels;
mod layout;
pub(crate) mod learner;
pub(crate) mod lowering;
pub(crate) mod network;
pub(crate) mod ops;
pub(crate) mod pool;
pub(crate) mod program;
mod reverse;
mod stage;
pub(crate) mod tuner;
mod update;
