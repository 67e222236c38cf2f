//! `swiftq lesson`.

use std::cell::RefCell;
use std::path::Path;

use clap::{Arg, ArgMatches, Command};

use super::progress::Progress;
use super::{Host, arguments, output};
use crate::command::lesson::{LESSONS, Lab, Lesson};
use crate::error::refuse;
use crate::{Error, Result};

const PAGE: &str = "lesson.html";
const MOST_SEEDS: u64 = 10_000;

pub(super) fn command() -> Command {
    Command::new("lesson")
        .about("Run a small experiment that shows one idea, from Q-tables to pixels")
        .args([
            Arg::new("name").value_name("NAME").help("The lesson. With none, they are listed"),
            arguments::path_flag("out", "DIR", "The folder for its page [default: lessons/NAME]"),
            arguments::count_flag("seeds", "How many seeds [default: the lesson's own count]"),
            arguments::count_flag("seed", "The first seed").default_value("0"),
        ])
}

pub(super) fn run(matches: &ArgMatches, host: &dyn Host) -> Result<()> {
    let Some(name) = arguments::text(matches, "name") else {
        let lines = LESSONS.iter().map(|lesson| format!("  {:<16}{}\n", lesson.name, lesson.title));
        return output::print(&format!(
            "{}\nStart with `swiftq lesson q-table`.",
            lines.collect::<String>()
        ));
    };
    let lesson = Lesson::find(name)?;
    let count = |name| matches.get_one::<u64>(name).copied();
    let (first, seeds) =
        (count("seed").unwrap_or_default(), count("seeds").unwrap_or(lesson.seeds));
    if !(2..=MOST_SEEDS).contains(&seeds) {
        refuse!("a lesson takes from 2 to {MOST_SEEDS} seeds, not {seeds}");
    }
    let out = arguments::path(matches, "out")
        .map_or(Path::new("lessons").join(lesson.name), Path::to_owned);
    std::fs::create_dir_all(&out).map_err(Error::io("create", &out))?;

    let (interrupt, progress) = (host.interrupt(), RefCell::new(None));
    let tick = |done: usize, total: usize| {
        let mut progress = progress.borrow_mut();
        let bar = progress
            .get_or_insert_with(|| Progress::new(0, total as u64, "seeds of this experiment"));
        bar.show(done as u64, |_| String::new());
        progress.take_if(|_| done == total);
        interrupt()
    };
    let page = lesson.run(&Lab::new(first..first + seeds, out.clone(), &tick))?;
    let path = page.save(&out, PAGE)?;
    output::print(&format!("{page}\nThe pictures are in {}", path.display()))
}
