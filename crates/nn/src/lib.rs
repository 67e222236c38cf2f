//! The neural network engine of swiftq. It knows nothing of Q-learning.

mod architecture;
mod batch;
mod training;

pub use architecture::{Architecture, Conv, Image, Init, Layer, Pixels, Tensor};
pub use batch::{Batch, Inputs, Loss, Outputs};
pub use training::{Optimizer, Part, Training};
