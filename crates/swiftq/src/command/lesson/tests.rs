use std::sync::Arc;

use rand::SeedableRng;

use super::results::Scores;
use super::*;
use crate::command::cli::{self, Host};
use crate::env::{EnvSource, IntoEnvSource};
use crate::{Error, Rng};

/// Has a small game of pixels in the place of Atari.
struct Arcade;

impl Host for Arcade {
    fn env(&self, id: &str) -> Result<Arc<dyn EnvSource>> {
        assert_eq!(id, "ALE/MsPacman-v5");
        "chase".into_source()
    }
}

fn teach(name: &str, seeds: u64, most_steps: u64, out: &std::path::Path) -> String {
    let mut lab = Lab::new(0..seeds, out.to_owned(), &|_, _| Ok(()));
    lab.most_steps = most_steps;
    let page = Lesson::find(name).unwrap().run(&lab).unwrap();
    let html = std::fs::read_to_string(page.save(out, "lesson.html").unwrap()).unwrap();
    assert!(html.contains("<polyline") && html.contains("class=\"equation\""), "{name}");
    page.to_string()
}

#[test]
fn every_lesson_runs_and_so_do_the_commands_that_it_suggests() {
    for Lesson { name, .. } in &LESSONS {
        let folder = tempfile::tempdir().unwrap();
        let text = teach(name, 2, 240, &folder.path().join("it's here"));
        assert!(!text.contains("NaN") && !text.contains("could not be compared"), "{text}");
        let commands: Vec<_> =
            text.lines().filter_map(|line| line.strip_prefix("    swiftq ")).collect();
        assert!(!commands.is_empty(), "{name}");
        for (index, command) in commands.into_iter().enumerate() {
            let seeds = if command.starts_with("compare") { "--seeds 1" } else { "" };
            let words = shlex::split(&format!(
                "{command} {seeds} --steps 120 --eval-episodes 1 --json --out"
            ))
            .unwrap();
            let out = folder.path().join(index.to_string());
            let args = words.into_iter().map(Into::into).chain([out.into()]).collect();
            assert_eq!(cli::run(args, &Arcade), 0, "swiftq {command}");
        }
    }
}

#[test]
fn the_table_reaches_the_exact_one_and_its_worked_update_adds_up() {
    let text = teach("q-table", 2, u64::MAX, tempfile::tempdir().unwrap().path());
    let table = |name: &str| -> Vec<Vec<&str>> {
        let rows = text
            .lines()
            .skip_while(|line| !line.starts_with(&format!("  {name} ")))
            .skip(1)
            .take(9);
        rows.map(|row| row.split_whitespace().collect()).collect()
    };
    assert_eq!(table("Exact")[0], ["(0,0)", "-", "4.58", "4.58", "-"]);
    assert_eq!(table("2,400 steps"), table("Exact"));
    assert_eq!(table("0 steps").concat().iter().filter(|&&entry| entry == "0.00").count(), 24);

    let sum = text.lines().find(|line| line.contains(")) = ")).unwrap();
    let numbers: Vec<f64> =
        sum.split([' ', '(', ')']).filter_map(|word| word.parse().ok()).collect();
    let [old, alpha, reward, gamma, best, _, new] = numbers[..] else { panic!("{sum}") };
    assert!((old + alpha * (reward + gamma * best - old) - new).abs() < 2e-3, "{sum}");
}

#[test]
fn a_verdict_follows_the_interval() {
    let (low, high) = (Scores::new("low", [1.0; 10]), Scores::new("high", [2.0, 4.0].repeat(5)));
    assert!(high.versus(&low, "Score").starts_with("Score: “high” is above “low” by 2.00 [1."));
    assert!(low.versus(&high, "Score").starts_with("Score: “low” is below “high” by 2.00 [1."));
    let unclear = high.against(2.5, "par", "Score");
    assert!(unclear.starts_with("Score: the gap between “high” and par, 0.50 [-0."), "{unclear}");
    assert!(unclear.ends_with("is within noise."));
}

#[test]
fn correlation_is_between_different_steps_of_one_stretch() {
    // Neighbours are opposite. Of three steps in a row, one pair in three is alike.
    let inputs: Vec<_> =
        (0..9).map(|step| if step % 2 == 0 { vec![1.0, 3.0] } else { vec![5.0, 0.0] }).collect();
    let within = |window| replay::mean_correlation(&inputs, window, &mut Rng::seed_from_u64(0));
    assert_eq!(within(2), -1.0);
    assert!((within(3) + 1.0 / 3.0).abs() < 0.05);
}

#[test]
fn seeds_keep_their_order_and_an_interrupt_stops_them() {
    let lab = Lab::new(5..40, "unused".into(), &|_, _| Ok(()));
    assert_eq!(lab.each_seed(|seed| Ok(seed.number)).unwrap(), Vec::from_iter(5..40));
    let lab = Lab::new(0..2, "unused".into(), &|_, _| Err(Error::Interrupted));
    let endless = lab.track("", "cartpole", "--preset online --steps 1e12", |_| Ok([]));
    assert!(matches!(endless, Err(Error::Interrupted)));
}

#[test]
fn an_edited_map_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let lab = Lab::new(0..2, folder.path().to_owned(), &|_, _| Ok(()));
    let paths = ["SG", "SG", "S.G"].map(|text| lab.map("map", text).unwrap().1);
    assert!(paths[0] == paths[1] && paths[2].contains("map-2.txt"));
    assert_eq!(std::fs::read(folder.path().join("map.txt")).unwrap(), b"SG");
}

#[test]
fn the_tutorial_goes_through_the_lessons_in_order() {
    let lines = include_str!("../../../../../docs/tutorial.md").lines();
    let named: Vec<_> = lines.filter_map(|line| line.strip_prefix("swiftq lesson ")).collect();
    assert_eq!(named, LESSONS.map(|lesson| lesson.name));
}
