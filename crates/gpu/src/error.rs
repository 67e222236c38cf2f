//! What can go wrong on a GPU.

/// A failure of the GPU or of a request to it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GpuError {
    /// The machine has no GPU that can run the shaders.
    #[error(
        "no GPU was found: install its Vulkan, Metal or DirectX 12 driver (on Linux, the Vulkan \
         loader too), or train on the CPU"
    )]
    NoAdapter,
    /// One array is larger than the device can address.
    #[error(
        "the {what} need {bytes} bytes in one buffer, and this GPU's limit is {limit}: use a \
         smaller network or batch, or train on the CPU"
    )]
    TooLarge {
        /// What the array holds.
        what: &'static str,
        /// Its size.
        bytes: u64,
        /// The size of the largest possible one.
        limit: u64,
    },
    /// The device's memory is full.
    #[error(
        "the GPU is out of memory: close other programs that use it, use a smaller network or \
         batch, or train on the CPU"
    )]
    OutOfMemory,
    /// The device is gone, and the learner's weights with it.
    #[error("the GPU stopped working ({0}): resume from the last checkpoint, on it or on the CPU")]
    Lost(String),
    /// The driver turned down valid work.
    #[error("the GPU's driver refused the work: update it, or train on the CPU\n{0}")]
    Driver(String),
    /// The arguments do not fit the network.
    #[error("{0}")]
    Invalid(String),
}
