//! `swiftq watch`.

use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use clap::{ArgMatches, Command};
use console::Term;

use super::{Host, arguments, output};
use crate::command::report::watch::{Animation, Colours, Moment, Playback, screen};
use crate::env::{EnvSpec, Space};
use crate::error::refuse;
use crate::monitor::Interrupt;
use crate::{Error, Result, file_io};

/// The steps shown where the user sets no limit, which a policy that never ends its episode needs.
const DEFAULT_STEPS: u64 = 1000;
/// A GIF is held in memory until it is whole.
const MOST_GIF_STEPS: u64 = 100_000;

pub(super) fn command() -> Command {
    let fps = |text: &str| {
        text.parse()
            .ok()
            .filter(|fps| (0.1..=1000.0).contains(fps))
            .ok_or("give a number from 0.1 to 1000")
    };
    let fps: fn(&str) -> Result<f64, &'static str> = fps;
    Command::new("watch")
        .about("Watch a policy play, with its Q-values, in the terminal or as a GIF")
        .args([
            arguments::policy(),
            arguments::path_flag("gif", "FILE", "Write an animation, and show nothing"),
            arguments::count_flag("episodes", "How many to play").default_value("1"),
            arguments::count_flag(
                "steps",
                "Stop after this many steps in all [default: 1,000 for each episode]",
            ),
            arguments::count_flag("seed", "Decides the episodes").default_value("0"),
            arguments::flag(
                "fps",
                "X",
                "Steps a second [default: 5 for small worlds, 15 for Atari, else 25]",
            )
            .allow_negative_numbers(true)
            .value_parser(fps),
            arguments::env(),
        ])
}

pub(super) fn run(matches: &ArgMatches, host: &dyn Host) -> Result<()> {
    let count = |name| matches.get_one::<u64>(name).copied();
    let (episodes, gif) = (count("episodes").unwrap_or_default(), arguments::path(matches, "gif"));
    let steps = count("steps").unwrap_or(DEFAULT_STEPS.saturating_mul(episodes));
    if episodes == 0 || steps == 0 {
        refuse!("there would be nothing to watch; `--episodes` and `--steps` must be at least 1");
    } else if gif.is_some() && steps > MOST_GIF_STEPS {
        refuse!(
            "a GIF holds at most {MOST_GIF_STEPS} steps, and this could take {steps}; give fewer `--steps`"
        );
    }
    let (policy, env) = arguments::load_policy_and_env(matches, host)?;
    let fps = matches.get_one("fps").copied().unwrap_or(usual_speed(env.spec()));
    let playback = Playback::new(&policy, &*env, count("seed").unwrap_or_default())?;
    let show = Show { playback, episodes, steps, interrupt: host.interrupt() };
    match gif {
        Some(path) => record(show, path, fps),
        None if Term::stdout().is_term() => animate(show, fps),
        None => show.play(|moment| write(&(moment.line() + "\n"))),
    }
}

fn usual_speed(env: &EnvSpec) -> f64 {
    let brief = env.time_limit.is_some_and(|steps| steps <= 100);
    match env.atari {
        Some(_) => 15.0,
        None if brief || matches!(env.observation_space, Space::Discrete { .. }) => 5.0,
        None => 25.0,
    }
}

struct Show {
    playback: Playback,
    episodes: u64,
    steps: u64,
    interrupt: Interrupt,
}

impl Show {
    /// Gives each moment to `see`, for as long as that asks for more.
    fn play(mut self, mut see: impl FnMut(&Moment) -> Result<bool>) -> Result<()> {
        let mut taken = 0;
        loop {
            (self.interrupt)()?;
            let moment = self.playback.advance()?;
            taken += u64::from(moment.step > 0);
            if !see(moment)? || (moment.ended && moment.episode == self.episodes) {
                return Ok(());
            } else if taken == self.steps {
                output::note(&format!(
                    "note: stopped after {taken} steps; give more `--steps` to see more"
                ));
                return Ok(());
            }
        }
    }
}

fn record(show: Show, path: &Path, fps: f64) -> Result<()> {
    let mut animation = Animation::new(fps);
    show.play(|moment| animation.add(moment).map(|()| true))?;
    let gif = animation.finish()?;
    file_io::replace(path, |file| file.write_all(&gif))?;
    output::print(&path.display().to_string())
}

/// Draws each moment over the last, and leaves the final one on the screen.
fn animate(show: Show, fps: f64) -> Result<()> {
    let full = std::env::var("COLORTERM").is_ok_and(|kind| kind == "truecolor" || kind == "24bit");
    let colours = if full { Colours::Full } else { Colours::Indexed };
    let (mut drawn, mut due, interrupt) = (0, Instant::now(), show.interrupt.clone());
    // On Windows, asking this is what turns escape codes on.
    Term::stdout().features().colors_supported();
    show.play(|moment| {
        let (rows, columns) = Term::stdout().size();
        let lines =
            screen(moment, usize::from(rows).saturating_sub(2).max(1), columns.into(), colours);
        while let Some(wait) = due.checked_duration_since(Instant::now()) {
            interrupt()?;
            std::thread::sleep(wait.min(Duration::from_millis(50)));
        }
        due = Instant::now() + Duration::from_secs_f64(if moment.ended { 4.0 } else { 1.0 } / fps);
        let up = if drawn > 0 { format!("\x1b[{drawn}A") } else { String::new() };
        drawn = lines.len();
        write(&format!("\r{up}{}\x1b[K\n\x1b[J", lines.join("\x1b[K\n")))
    })
}

/// Writes to standard output, and says whether anyone is still reading.
fn write(text: &str) -> Result<bool> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => {
            written.map(|()| true).map_err(Error::io("write", Path::new("the standard output")))
        }
    }
}
