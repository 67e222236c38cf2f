//! What the command needs from the program that it runs in, and how names become environments.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use crate::env::{EnvSource, EnvSpec, IntoEnvSource, Space, builtin};
use crate::error::refuse;
use crate::monitor::Interrupt;
use crate::{Error, Options, Result};

/// The files of a run folder: each one's path inside it, with `/` between parts, and its content.
pub type Files = Vec<(String, Vec<u8>)>;

/// What one of a host's environments is made from.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// Any text that changes when the environment's code, arguments or data do.
    pub digest: String,
    /// Files that each run reads anew, and so must not change while a comparison goes on.
    pub code: Vec<PathBuf>,
}

/// The program that the command runs in. The defaults give the built-in environments and no more.
///
/// Every method, the [`Interrupt`], and every environment that the host makes, is used only on the
/// thread that called into swiftq.
pub trait Host {
    /// The environment with this id, which is not a built-in name or a map. An id that names a
    /// module (`module:Id`) arrives here only if the user typed it.
    fn env(&self, id: &str) -> Result<Arc<dyn EnvSource>> {
        id.into_source()
    }

    /// What the environment with this id is made from. A comparison keeps earlier runs only while
    /// this stays the same. The default is the whole program, into which the environment is compiled.
    fn origin(&self, _id: &str) -> Result<Origin> {
        let program = std::env::current_exe().and_then(std::fs::read);
        let program = program.map_err(Error::io("read", Path::new("this program")))?;
        Ok(Origin { digest: crc32fast::hash(&program).to_string(), code: Vec::new() })
    }

    /// Gives [`Error::Interrupted`] once the user has asked to stop.
    fn interrupt(&self) -> Interrupt {
        Arc::new(|| Ok(()))
    }

    /// A new process of the command under this host, ready for its arguments. A comparison runs the
    /// host's own environments in these.
    fn process(&self) -> Result<Command> {
        std::env::current_exe().map(Command::new).map_err(Error::io("find", Path::new("swiftq")))
    }

    /// An error as the user should see it: an [`Error::Env`] with its traceback, for example.
    fn describe(&self, error: &Error) -> String {
        error.to_string()
    }

    /// Runs `jobs` on the Ray cluster at `address`. Each is one line for the standard input of
    /// `swiftq job DIR`. As each ends, `done` gets its index, and its folder's files or why it failed.
    fn run_remotely(
        &self,
        _address: &str,
        _jobs: &[String],
        _done: &mut dyn FnMut(usize, Result<Files, String>) -> Result<()>,
    ) -> Result<()> {
        refuse!(
            "Ray needs swiftq's Python package: run `pip install \".[ray]\"` in the source folder, then use \
             the `swiftq` command that it installs"
        )
    }
}

/// A host with only the built-in environments, which is never interrupted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Builtins;

impl Host for Builtins {}

/// The environment that the user typed.
pub(crate) fn named_env(name: &str, host: &dyn Host) -> Result<Arc<dyn EnvSource>> {
    builtin::find(name)?.map_or_else(|| host.env(name), Ok)
}

/// The environment that the user `typed`, or else the one that a policy or checkpoint records.
pub(crate) fn recorded_env(
    typed: Option<&str>,
    recorded: &EnvSpec,
    host: &dyn Host,
) -> Result<Arc<dyn EnvSource>> {
    match (typed, &recorded.name) {
        (Some(name), _) => named_env(name, host),
        (None, name) => match (builtin::from_spec(recorded)?, name) {
            (Some(source), _) => Ok(source),
            (None, Some(id)) => env_named_by_file(id, "--env ", host),
            (None, None) => refuse!(
                "this was trained on an environment with no id, so swiftq cannot make it; name one with `--env`"
            ),
        },
    }
}

/// The environment of the config file at `path`. `flag` is how the user would name it themselves.
pub(crate) fn configured_env(
    config: &Options,
    path: &Path,
    flag: &str,
    host: &dyn Host,
) -> Result<Arc<dyn EnvSource>> {
    if let Some(map) = config.map() {
        return map_env(config.env(), map).map_err(|error| match error {
            Error::Input(reason) => Error::Input(format!("in `map`, {reason}")).in_file(path),
            other => other,
        });
    }
    let Some(name) = config.env() else {
        refuse!(
            "{} has no `env`; add one, or name the environment on the command line",
            path.display()
        )
    };
    let beside = path.with_file_name("").join(name);
    if beside.is_file() && !builtin::list().iter().any(|(builtin, _)| *builtin == name) {
        return map_env(Some(name), builtin::Grid::read(&beside)?.map().unwrap_or_default());
    }
    builtin::find(name)?.map_or_else(|| env_named_by_file(name, flag, host), Ok)
}

/// A text map under this name, with no file read.
pub(crate) fn map_env(name: Option<&str>, map: &str) -> Result<Arc<dyn EnvSource>> {
    let unknown = EnvSpec::new(Space::discrete(1), Space::discrete(1));
    let spec = EnvSpec { name: name.map(str::to_owned), map: Some(map.to_owned()), ..unknown };
    Ok(builtin::from_spec(&spec)?.expect("a map is built in"))
}

/// Whether making the environment with this id would import a module.
pub(crate) fn names_module(id: &str) -> bool {
    id.contains(':')
}

/// Opening a file must never run code, so a module is imported only if the user names it.
fn env_named_by_file(id: &str, flag: &str, host: &dyn Host) -> Result<Arc<dyn EnvSource>> {
    if names_module(id) {
        refuse!(
            "the file's environment is {id:?}, and swiftq never imports a module that only a file names; if you \
             trust that module, add `{flag}{}` to the command",
            quote(&id.replace(char::is_control, " "))
        );
    }
    host.env(id)
}

/// `word` as a shell would need it typed.
pub(crate) fn quote(word: &str) -> String {
    shlex::Quoter::new().allow_nul(true).quote(word).unwrap_or_default().into_owned()
}
