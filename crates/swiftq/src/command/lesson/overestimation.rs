//! The largest of some noisy estimates is too large.

use rand::{RngExt, SeedableRng};

use super::results::{Scores, Tracks, curves};
use super::walk::Walk;
use super::{Lab, Lesson};
use crate::command::report::draw::Curves;
use crate::command::report::page::Page;
use crate::env::{Mdp, MdpDefinition, Transition};
use crate::{Result, Rng};

pub(super) const LESSON: Lesson = Lesson {
    name: "overestimation",
    title: "Overestimation: why a maximum is too high",
    seeds: 1000,
    teach,
};

const WEIGHT: f64 = 150.0;
const SCALE_ERROR: f64 = 5.0;
const CROWDS: [u64; 9] = [1, 2, 3, 5, 10, 20, 50, 100, 300];

const FLAGS: &str = "--gamma 1 --learning-rate 0.1 --exploration-initial-eps 0.1 --exploration-final-eps 0.1 --steps 1000";
const EPISODES: u64 = 300;
const LEFT: usize = 0;
/// The percentage of runs that go left, from a public replication of Sutton and Barto's figure.
const PUBLISHED: [(usize, u64, u64); 4] = [(0, 20, 94), (0, 300, 13), (1, 50, 12), (1, 300, 7)];

fn teach(lab: &Lab, page: &mut Page) -> Result<()> {
    weighing(lab, page)?;
    maximisation_bias(lab, page)?;
    page.heading("Try next");
    page.text("A slippery floor makes rewards noisy too. In the report, set predicted Q beside the real return.");
    let (_, path) = lab.map("ice", super::double_dqn::ICE)?;
    page.command(format!(
        "swiftq compare {path} --presets tabular,tabular-double --learning-rate 0.5 --seeds 20 --out runs/overestimation"
    ));
    Ok(())
}

fn weighing(lab: &Lab, page: &mut Page) -> Result<()> {
    let runs = lab.each_seed(|seed| {
        let mut rng = Rng::seed_from_u64(seed.number);
        let mut weigh = || WEIGHT + rng.random_range(-SCALE_ERROR..SCALE_ERROR);
        let heaviest = |people| {
            let readings = (0..people).map(|_| [weigh(), weigh()]);
            (people, readings.max_by(|a, b| a[0].total_cmp(&b[0])).unwrap_or_default())
        };
        Ok((CROWDS.map(heaviest).into(), None))
    })?;
    let tracks = Tracks::new("", runs);
    let names = ["one weighing", "two weighings"];
    page.heading("300 people and a bad scale");
    page.text(format!(
        "Everyone weighs {WEIGHT} lb, and the scale is wrong by up to {SCALE_ERROR} lb either way. How heavy is the \
         heaviest of n people? With one weighing each, the largest reading picks out the largest error. With two, the \
         first picks the person and the second gives the weight, and its error had no part in the choice."
    ));
    page.equation("E[max of the estimates] ≥ max of E[each estimate]");
    let formula = |people: u64| WEIGHT + SCALE_ERROR * (people - 1) as f64 / (people + 1) as f64;
    let row = |people: u64| {
        let [once, twice] = [0, 1].map(|measure| tracks.at(measure, people).mean_to_hundredths());
        vec![people.to_string(), once, format!("{:.2}", formula(people)), twice]
    };
    page.table(
        &["People", "One weighing", "Its exact mean", "Two weighings"],
        [1, 2, 10, 300].map(row),
    );
    for (measure, name) in names.into_iter().enumerate() {
        page.note(tracks.last(measure).named(name).against(
            WEIGHT,
            "the true weight",
            "With 300 people",
        ));
    }
    let mut series: Vec<_> = (0..2).map(|measure| tracks.series(measure, measure)).collect();
    series.iter_mut().zip(names).for_each(|(line, name)| line.name = name.into());
    let (x, y, level) = ("people", "pounds", Some(("true weight", WEIGHT)));
    let chart = Curves {
        title: "The weight of the heaviest",
        x,
        y,
        series,
        level,
        log_x: true,
        log_y: false,
    };
    page.figure("weighing", chart.svg(), "Each seed weighs a new crowd.");
    Ok(())
}

fn maximisation_bias(lab: &Lab, page: &mut Page) -> Result<()> {
    let mut problem = MdpDefinition::new(2, 10, 1.0);
    problem.transitions =
        vec![Transition::new(0, LEFT, 1, 0.0), Transition::new(0, 1, 0, 0.0).ending()];
    problem
        .transitions
        .extend((0..10).map(|action| Transition::new(1, action, 1, -0.1).with_noise(1.0).ending()));
    let mdp = Mdp::new(problem)?;
    let track = |name, preset| {
        let runs = lab.each_seed(|seed| {
            let mut agent = seed.agent(mdp.clone(), &format!("--preset {preset} {FLAGS}"))?;
            let mut walk = Walk::new(mdp.clone(), seed.number);
            let episode = |episode| {
                let left = walk.step(&mut agent)?.action == LEFT;
                left.then(|| walk.step(&mut agent)).transpose()?;
                Ok((episode, [if left { 100.0 } else { 0.0 }]))
            };
            Ok(((1..=EPISODES).map(episode).collect::<Result<_>>()?, None))
        })?;
        Ok::<_, crate::Error>(Tracks::new(name, runs))
    };
    let variants = [track("Q-learning", "tabular")?, track("Double Q-learning", "tabular-double")?];

    page.heading("The same mistake in Q-learning");
    page.text(
        "In Sutton and Barto's example, going right ends the game with 0. Going left leads to ten actions, each of which \
         ends it with a noisy reward of mean -0.1. Left is worse, but Q-learning values it by the largest of ten noisy \
         estimates. Double Q-learning weighs twice: it keeps two tables, and one chooses while the other values.",
    );
    page.equation("y = r + γ · Q₂(s′, argmax Q₁(s′,·)), with a coin to say which table is Q₁");
    let row = |(variant, episode, published): (usize, u64, u64)| {
        let tracks: &Tracks<1> = &variants[variant];
        vec![
            tracks.name.clone(),
            episode.to_string(),
            tracks.at(0, episode).mean(),
            published.to_string(),
        ]
    };
    page.table(&["Runs that go left, %", "Episode", "Here", "Published"], PUBLISHED.map(row));
    let [single, double]: [Scores; 2] = [0, 1].map(|variant| variants[variant].after(0, 0));
    page.note(single.versus(&double, "Percentage of all episodes that go left"));
    let chart = curves("Maximisation bias", "runs that go left, %", &variants, 0);
    let chart =
        Curves { x: "episodes", level: Some(("best possible with ε = 0.1", 5.0)), ..chart };
    page.figure(
        "maximisation-bias",
        chart.svg(),
        "The table's published figures are from a replication of this curve.",
    );
    Ok(())
}
