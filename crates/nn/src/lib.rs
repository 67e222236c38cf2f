//! The neural network engine of swiftq. It knows nothing of Q-learning.

mod architecture;
mod batch;
mod conv;
mod dense;
mod kernels;
mod learner;
mod network;
mod noise;
mod patches;
mod piece;
mod plan;
mod stage;
mod step;
mod team;
mod training;
mod weights;

pub use architecture::{Architecture, Conv, Image, Init, Layer, Pixels, Tensor};
pub use batch::{Batch, Inputs, Loss, Outputs};
pub use learner::Learner;
pub use network::{Network, Scratch};
pub use noise::noise;
pub use step::Step;
pub use training::{Optimizer, Part, Training};

#[cfg(test)]
mod tests;
