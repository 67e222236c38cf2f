//! What surrounds the loop: evaluation, metrics, findings and run folders.

mod evaluate;
mod findings;
#[cfg(feature = "cli")]
mod folder;
mod metrics;
mod pacer;

pub use evaluate::{Evaluation, Evaluator};
pub use findings::Finding;
pub(crate) use findings::findings;
#[cfg(feature = "cli")]
pub(crate) use folder::Folder;
#[cfg(feature = "cli")]
pub use folder::{Outcome, Record, Run, Status, Summary};
pub(crate) use metrics::Log;
pub use metrics::Metrics;
pub use pacer::Interrupt;
pub(crate) use pacer::Pacer;
