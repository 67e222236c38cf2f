//! The GPU engine of swiftq: a twin of [`swiftq_nn::Learner`] on Vulkan, Metal and DirectX 12.
//!
//! Weights and optimizer state stay on the device. An update is two submissions, with the loss
//! computed on the host between them, and the second runs while the caller goes on.
//!
//! Every layer is a convolution, and `shaders/matrix.wgsl` computes all of their products, forward
//! and backward. No sum uses atomics, so an adapter gives the same bits for the same inputs.

mod backward;
mod cell;
mod device;
mod embed;
mod error;
mod forward;
mod items;
mod kernel;
mod layout;
mod learner;
mod lowering;
mod passes;
mod state;
mod tiling;

pub use device::{Adapter, adapters};
pub use error::GpuError;
pub use learner::GpuLearner;
