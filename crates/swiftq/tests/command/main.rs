//! The command, run as its users run it.
#![cfg(feature = "cli")]

mod compare;
mod failures;
mod options;
mod resume;
mod stored;
mod train;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use swiftq::folder::Record;
use swiftq::monitor::Metrics;

const SWIFTQ: &str = env!("CARGO_BIN_EXE_swiftq");
/// A network that takes a moment to train.
const TINY: &str = "--net-arch 8 --batch-size 8 --eval-episodes 3";
const MAP: &str = "slip = 0.1\nS..G\n.P#.\n";

/// An empty working folder.
struct Desk(tempfile::TempDir);

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn names(&self, dir: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(dir)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(SWIFTQ);
        command
            .args(line.split_whitespace())
            .current_dir(&self.0)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    fn spawn(&self, line: &str) -> Running {
        Running(Some(self.command(line).spawn().unwrap()))
    }

    /// Expects an exit status, and gives the standard output and error.
    #[track_caller]
    fn expect(&self, status: i32, line: &str) -> (String, String) {
        check(status, self.command(line).output().unwrap())
    }

    #[track_caller]
    fn run(&self, line: &str) -> String {
        self.expect(0, line).0
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    #[track_caller]
    fn refuses(&self, line: &str, words: &str) {
        let (output, error) = self.expect(2, line);
        assert!(output.is_empty() && error.contains(words), "`{line}` gave: {output}{error}");
    }

    fn record(&self, dir: &str) -> Record {
        Record::open(self.path(dir)).unwrap()
    }

    /// Requires the same policy, byte for byte, and the same metrics but for their times.
    #[track_caller]
    fn assert_same_run(&self, a: &str, b: &str) {
        let policy = |dir| self.read(&format!("{dir}/policy.safetensors"));
        assert!(policy(a) == policy(b), "the policies in {a} and {b} differ");
        let untimed = |mut row: Metrics| {
            row.seconds = 0.0;
            row
        };
        let rows = |dir| self.record(dir).metrics.into_iter().map(untimed).collect::<Vec<_>>();
        assert!(!rows(a).is_empty() && rows(a) == rows(b), "the metrics in {a} and {b} differ");
    }
}

/// A command that does not outlive its test.
struct Running(Option<Child>);

impl Running {
    #[cfg(unix)]
    fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.0.as_ref().unwrap().id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    #[track_caller]
    fn expect(mut self, status: i32) -> (String, String) {
        check(status, self.0.take().unwrap().wait_with_output().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

#[track_caller]
fn check(status: i32, output: Output) -> (String, String) {
    let [out, error] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{out}{error}");
    (out, error)
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn rows_in(dir: &Path) -> usize {
    Record::open(dir).map_or(0, |record| record.metrics.len())
}

/// Each `swiftq` line in the `sh` blocks of a page of the manual, on a small budget.
#[test]
fn the_manual_s_commands_work() {
    for page in [
        include_str!("../../../../docs/command.md"),
        include_str!("../../../../docs/compare.md"),
        include_str!("../../../../docs/reports.md"),
    ] {
        let desk = Desk::new();
        let blocks =
            |opening| page.split(opening).skip(1).map(|rest| rest.split("```").next().unwrap());
        blocks("```toml").for_each(|config| desk.write("quick.toml", config));
        let lines: Vec<_> = blocks("```sh")
            .flat_map(str::lines)
            .filter_map(|line| line.strip_prefix("swiftq "))
            .collect();
        assert!(!lines.is_empty());
        for line in lines {
            let line = line.split('#').next().unwrap().replace('\'', "");
            let budget = match line.split(' ').next() {
                Some("train") => "--steps 1200",
                Some("resume") => "--steps 1300",
                Some("compare") => "--steps 1200 --seeds 2 --eval-episodes 1",
                _ => "",
            };
            desk.run(&format!("{line} {budget}"));
        }
    }
}
