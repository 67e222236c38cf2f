//! `compare`.

use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};
use swiftq::cli::{Files, Host};
use swiftq::compare::{Experiment, Variant};
use swiftq::env::{EnvSource, IntoEnvSource};
use swiftq::{Error, Options};

use super::{Desk, MAP, TINY};

fn runs(result: &Value, group: usize) -> &[Value] {
    result["groups"][group]["runs"].as_array().unwrap()
}

fn dir(result: &Value, group: usize, nth: usize) -> &str {
    runs(result, group)[nth]["run_dir"].as_str().unwrap()
}

#[test]
fn each_run_is_as_if_alone_and_the_statistics_are_theirs() {
    let desk = Desk::new();
    let options = "--steps 1500 --batch-size 8 --eval-episodes 3";
    let result = desk.json(&format!("compare cartpole --vary net_arch=[8,4],[8] --seeds 4 --seed 5 --threshold 0 --out out {options}"));
    assert_eq!(result["groups"][0]["variant"], "net_arch=[8,4]");
    let alone = desk.json(&format!("train cartpole --net-arch 8 --seed 7 --out alone {options}"));
    desk.assert_same_run("alone", dir(&result, 1, 2));
    assert_eq!(runs(&result, 1)[2]["score"], alone["eval_mean"]);

    let [first, mut second] = [0, 1].map(|group| {
        runs(&result, group).iter().map(|run| run["score"].as_f64().unwrap()).collect::<Vec<_>>()
    });
    let half_wins: usize = second
        .iter()
        .flat_map(|a| first.iter().map(move |b| usize::from(a > b) + usize::from(a >= b)))
        .sum();
    assert_eq!(result["pairs"][0]["probability"]["value"], half_wins as f64 / 32.0);
    let group = &result["groups"][1];
    assert_eq!(group["mean"]["value"], second.iter().sum::<f64>() / 4.0);
    second.sort_by(f64::total_cmp);
    assert_eq!(group["interquartile_mean"]["value"], (second[1] + second[2]) / 2.0);
    // Every episode scores above 0, so the threshold is reached as soon as twenty have ended.
    let twentieth =
        desk.record("alone").metrics.into_iter().find(|row| row.episodes >= 20).unwrap();
    assert_eq!(runs(&result, 1)[2]["reached"]["steps"], twentieth.steps as f64);

    assert_eq!(serde_json::from_slice::<Value>(&desk.read("out/comparison.json")).unwrap(), result);
    assert!(desk.text("out/report.html").contains("swiftq compare cartpole --vary "));
    let table = desk.text("out/comparison.csv");
    let mean = group["mean"]["value"].as_f64().unwrap();
    assert!(
        table.lines().nth(2).unwrap().starts_with(&format!("cartpole,net_arch=[8],4,4,4,{mean},")),
        "{table}"
    );
}

#[test]
fn only_what_is_missing_or_changed_is_run() {
    let desk = Desk::new();
    desk.write("=maze.txt", MAP);
    let compare = |more: &str| {
        desk.json(&format!("compare =maze.txt --presets tabular --steps 300 --out out {more}"))
    };
    let first = compare("--seeds 2");
    assert!(desk.text("out/runs.csv").lines().nth(1).unwrap().starts_with("'=maze.txt,tabular,0,"));
    assert_eq!(compare("--seeds 2")["groups"], first["groups"]);
    for (more, ran) in
        [("--seeds 3", 1), ("--seeds 3 --vary gamma=0.99,0.9", 3), ("--seeds 2 --gamma 0.8", 2)]
    {
        assert_eq!(compare(more)["ran"], ran, "{more}");
    }
    desk.run(&format!("resume {} --steps 400", dir(&first, 0, 1)));
    let (table, _) =
        desk.expect(1, "compare =maze.txt --presets tabular --steps 300 --out out --seeds 2");
    assert!(table.contains("1/2") && table.contains("holds a run with other settings"), "{table}");
    desk.write("=maze.txt", MAP.replace('P', "."));
    assert_eq!(compare("--seeds 2")["ran"], 2);
}

#[test]
fn a_failed_run_is_reported_and_stops_no_other() {
    let desk = Desk::new();
    let line = "compare cartpole --presets online --optimizer sgd --vary learning_rate=1e6,1e-4 --seeds 2 --steps 300 --out out";
    let (table, error) = desk.expect(1, line);
    assert!(table.contains("0/2") && table.contains("2/2") && table.contains("Failed"), "{table}");
    assert!(error.contains("2 of the runs failed"), "{error}");
    let result: Value = serde_json::from_str(&desk.expect(1, &format!("{line} --json")).0).unwrap();
    assert_eq!(
        [&result["ran"], &result["failed"], &result["groups"][0]["mean"]],
        [&json!(2), &json!(2), &json!(null)]
    );
    assert!(runs(&result, 0)[0]["error"].as_str().unwrap().contains("learning_rate"));
}

#[test]
fn a_bad_grid_is_refused_before_any_run() {
    let desk = Desk::new();
    desk.write("taken/mine.txt", "");
    let cases = [
        ("--presets dqn,tabular", "tabular on cartpole"),
        ("--vary gama=0.9,0.8", "the nearest is `gamma`"),
        ("--vary gamma=0.9,2", "from 0 to 1"),
        ("--vary gamma", "as in `gamma=0.9,0.99`"),
        ("--vary gamma=", "no values"),
        ("--vary steps=1k,1e3", "the same settings"),
        ("--vary seed=1,2", "cannot be varied"),
        ("--vary gamma=0.9 --vary gamma=0.8", "varied twice"),
        ("--vary gamma=0.9 --gamma 0.8", "both set and varied"),
        ("--seeds 0", "at least one"),
        ("--seeds 1e12", "the limit is"),
        ("--threshold 1,2", "one for each"),
        ("--ray auto", "pip install"),
        ("--out taken", "is not empty"),
    ];
    for (arguments, words) in cases {
        desk.refuses(&format!("compare cartpole --seeds 2 --out out {arguments}"), words);
    }
    assert_eq!(
        (desk.names("."), desk.names("taken")),
        (vec!["taken".into()], vec!["mine.txt".into()])
    );
}

#[cfg(unix)]
#[test]
fn an_interrupted_comparison_goes_on_where_it_stopped() {
    let desk = Desk::new();
    let line = format!(
        "compare cartpole --seeds 3 --jobs 1 --steps 60k --buffer-size 5k --out out {TINY}"
    );
    let running = desk.spawn(&line);
    super::wait_until(|| {
        desk.path("out/cartpole").exists() && !desk.names("out/cartpole").is_empty()
    });
    running.signal("INT");
    assert!(running.expect(130).1.contains("the same command"));
    let result = desk.json(&line);
    desk.run(&format!("train --config {}/config.toml --out alone", dir(&result, 0, 0)));
    desk.assert_same_run("alone", dir(&result, 0, 0));
}

/// Knows an id that the processes that it starts do not, and has a cluster that answers badly.
struct Forgetful;

impl Host for Forgetful {
    fn env(&self, _: &str) -> swiftq::Result<Arc<dyn EnvSource>> {
        "cliff".into_source()
    }
    fn process(&self) -> swiftq::Result<Command> {
        Ok(Command::new(super::SWIFTQ))
    }
    fn run_remotely(
        &self,
        _: &str,
        _: &[String],
        done: &mut dyn FnMut(usize, Result<Files, String>) -> swiftq::Result<()>,
    ) -> Result<(), Error> {
        done(0, Ok(vec![("../escaped".into(), Vec::new())]))?;
        done(1, Err("the worker was lost".into()))
    }
}

#[test]
fn failures_in_other_processes_are_reported() {
    let desk = Desk::new();
    let mut experiment =
        Experiment::new(["Mine-v0"], vec![Variant::new("a", Options::new().steps(200))], 2);
    let errors = |experiment: &Experiment| {
        let runs =
            experiment.run(desk.path("out"), &Forgetful, |_, _| {}).unwrap().groups.remove(0).runs;
        runs.into_iter().map(|run| run.error.unwrap()).collect::<Vec<_>>()
    };
    assert!(errors(&experiment)[1].starts_with("`Mine-v0` is not a built-in environment"));
    experiment.ray = Some("cluster".into());
    let errors = errors(&experiment);
    assert!(errors[0].contains("outside the run folder") && errors[1] == "the worker was lost");
}
