//! The `swiftq` command, with the built-in environments.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::{consts, flag};
use swiftq::Error;
use swiftq::cli::{self, Host};
use swiftq::run::Interrupt;

struct Terminal;

impl Host for Terminal {
    /// Until a subcommand asks for this, it has nothing to save, and a signal simply ends it.
    fn interrupt(&self) -> Interrupt {
        let asked = Arc::new(AtomicBool::new(false));
        for signal in [consts::SIGINT, consts::SIGTERM] {
            // Where a handler is not allowed, the signal is a kill, which a run folder survives.
            let _ = flag::register(signal, Arc::clone(&asked));
        }
        Arc::new(
            move || if asked.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) },
        )
    }
}

fn main() -> ExitCode {
    // A limit on file size then gives an error to report, and not a silent death.
    #[cfg(unix)]
    let _ = flag::register(consts::SIGXFSZ, Arc::default());
    ExitCode::from(cli::run(std::env::args_os().skip(1).collect(), &Terminal))
}
