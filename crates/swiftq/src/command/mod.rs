//! The command, and all that it keeps on disk. It is built on the library, which never imports it.

pub mod cli;
pub mod compare;
pub mod folder;
mod host;
mod lesson;
pub mod recording;
pub mod report;
