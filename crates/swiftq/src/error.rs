//! The one error type.

use std::path::{Path, PathBuf};

/// Whatever an environment's own code fails with.
pub type EnvError = Box<dyn std::error::Error + Send + Sync>;

/// A result with swiftq's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, where, and what to do about it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option, a space, an argument or a file's content was refused.
    #[error("{0}")]
    Input(String),
    /// The environment returned something unusable. The agent is as it was before that step.
    #[error("{0}")]
    EnvOutput(String),
    /// The environment's own code failed.
    #[error("the environment failed: {0}")]
    Env(#[source] EnvError),
    /// Values stopped being finite. The update that would have spread them was not applied.
    #[error("{0}")]
    Diverged(String),
    /// A limit on memory was about to be reached. The agent is sound, and can still be saved.
    #[error("{0}")]
    Memory(String),
    /// A device or some other resource gave out.
    #[error("{0}")]
    Resource(String),
    /// A file could not be read or written.
    #[error("cannot {action} {}: {source}", path.display())]
    Io {
        /// What was being done, such as `read`.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        source: std::io::Error,
    },
    /// The user asked the work to stop.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// For `map_err` on a file operation.
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }

    /// Names the step at which lanes refused their environment's output. They know only the lane.
    pub(crate) fn at(self, kind: &str, step: u64) -> Self {
        match self {
            Self::EnvOutput(reason) => Self::EnvOutput(format!("{kind} {step}, {reason}")),
            other => other,
        }
    }

    /// Names the file whose content was refused.
    pub(crate) fn in_file(self, path: &Path) -> Self {
        match self {
            Self::Input(reason) => Self::Input(format!("{}: {reason}", path.display())),
            other => other,
        }
    }
}

/// Returns an [`Error::Input`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::Error::Input(format!($($message)*)))
    };
}
pub(crate) use refuse;

/// "; the nearest is `x`" if `name` could be a slip for one of `names`, and otherwise nothing.
pub(crate) fn suggestion<'a>(name: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let plain = |text: &str| -> String {
        text.chars().filter(|c| c.is_alphanumeric()).take(100).collect::<String>().to_lowercase()
    };
    let name = plain(name);
    let slips = |known: &'a str| {
        let other = plain(known);
        let slips = strsim::osa_distance(&name, &other);
        let mistyped = slips <= (other.len() + 1) / 4;
        let cut_short =
            name.len() >= 4 && 2 * name.len() >= other.len() && other.starts_with(&name);
        (mistyped || cut_short).then_some((slips, known))
    };
    let nearest = names.into_iter().filter_map(slips).min_by_key(|&(slips, _)| slips);
    nearest.map(|(_, known)| format!("; the nearest is `{known}`")).unwrap_or_default()
}
