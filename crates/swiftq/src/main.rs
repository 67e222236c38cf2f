//! The `swiftq` command, with the built-in environments.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::{consts, flag};
use swiftq::Error;
use swiftq::cli::{self, Host};
use swiftq::monitor::Interrupt;

struct Terminal;

impl Host for Terminal {
    /// Until a subcommand asks for this, it has nothing to save, and a signal simply ends it.
    fn interrupt(&self) -> Interrupt {
        let asked = Arc::new(AtomicBool::new(false));
        for signal in [consts::SIGINT, consts::SIGTERM].into_iter().chain(hang_up()) {
            // Where a handler is not allowed, the signal is a kill, which a run folder survives.
            let _ = flag::register(signal, Arc::clone(&asked));
        }
        Arc::new(
            move || if asked.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) },
        )
    }
}

/// The signal of a closed terminal, unless `nohup` has asked for it to be ignored.
#[cfg(unix)]
fn hang_up() -> Option<i32> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = match mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok()) {
        Some(mask) => mask & (1 << (consts::SIGHUP - 1)) != 0,
        // Only Linux says. Elsewhere, the sign is that `nohup` takes all output off the terminal.
        None => !std::io::IsTerminal::is_terminal(&std::io::stderr()),
    };
    (!ignored).then_some(consts::SIGHUP)
}

#[cfg(not(unix))]
fn hang_up() -> Option<i32> {
    None
}

fn main() -> ExitCode {
    // A limit on file size then gives an error to report, and not a silent death.
    #[cfg(unix)]
    let _ = flag::register(consts::SIGXFSZ, Arc::default());
    ExitCode::from(cli::run(std::env::args_os().skip(1).collect(), &Terminal))
}
