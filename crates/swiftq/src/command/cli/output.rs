//! Writing to the terminal. A closed pipe or terminal is not an error: the reader has seen enough.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use crate::env::AtariProtocol;
use crate::monitor::Evaluation;
use crate::{Error, Protocol, Result};

/// Writes a result, and a newline, to standard output.
pub(super) fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match writeln!(out, "{text}").and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe || is_hung_up(&error) => Ok(()),
        written => written.map_err(Error::io("write", Path::new("the standard output"))),
    }
}

/// Whether standard output is a terminal that has been closed. From a disk, the same error is real.
#[cfg(unix)]
fn is_hung_up(error: &io::Error) -> bool {
    use std::os::fd::AsFd;
    use std::os::unix::fs::FileTypeExt;
    const EIO: i32 = 5;
    let file = io::stdout().as_fd().try_clone_to_owned().map(std::fs::File::from);
    error.raw_os_error() == Some(EIO)
        && file.and_then(|file| file.metadata()).is_ok_and(|file| file.file_type().is_char_device())
}

#[cfg(not(unix))]
fn is_hung_up(_: &io::Error) -> bool {
    false
}

/// Writes a line to standard error.
pub(super) fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// A count with commas between its thousands.
pub(super) fn grouped(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// A score to about four figures, whatever its units.
pub(super) fn score(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ 1e-4..1e9 => format!("{value:.*}", (3.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.3e}"),
    }
}

pub(super) fn duration(seconds: f64) -> String {
    let whole = seconds as u64;
    match whole {
        ..10 => format!("{seconds:.2} s"),
        10..120 => format!("{whole} s"),
        120..7200 => format!("{} min {} s", whole / 60, whole % 60),
        _ => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}

pub(super) fn atari(AtariProtocol { sticky_actions, noop_max }: AtariProtocol) -> String {
    format!(
        "sticky actions {sticky_actions}, up to {noop_max} no-ops, 4 frames a step, whole games"
    )
}

/// Labelled lines.
#[derive(Default)]
pub(super) struct Facts(Vec<String>);

impl Facts {
    pub(super) fn add(&mut self, label: &str, text: impl std::fmt::Display) {
        self.0.push(format!("{label:<11} {text}"));
    }

    pub(super) fn add_evaluation(&mut self, evaluation: &Evaluation, epsilon: f64) {
        let Evaluation { mean, std, returns, capped, step_cap, .. } = evaluation;
        let acting = if epsilon > 0.0 { format!("epsilon {epsilon}") } else { "greedy".into() };
        let (mean, std, episodes) = (score(*mean), score(*std), grouped(returns.len() as u64));
        self.add(
            "Evaluation",
            format!("{mean} (standard deviation {std}; episodes: {episodes}; {acting})"),
        );
        if *capped > 0 {
            let cap = grouped(*step_cap);
            self.add(
                "Capped",
                format!(
                    "{capped} of them had not ended after {cap} steps, and are scored up to there"
                ),
            );
        }
    }

    /// What a reader needs in order to set these scores and values beside others.
    pub(super) fn add_protocol(&mut self, protocol: &Protocol) {
        protocol.atari.into_iter().for_each(|protocol| self.add("Atari", atari(protocol)));
        if protocol.clipped_rewards {
            self.add("Units", "scores are true; Q-values count rewards clipped to ±1");
        }
    }

    pub(super) fn print(&self) -> Result<()> {
        print(&self.0.join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_keep_their_figures_in_any_units() {
        let shown = [500.0, -0.001234, 0.0, 55_887.2, 3e-7].map(score);
        assert_eq!(shown, ["500.0", "-0.001234", "0", "55887", "3.000e-7"]);
    }
}
