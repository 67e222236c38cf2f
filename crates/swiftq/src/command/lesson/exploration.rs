//! Why an agent must sometimes do what it thinks is worse.

use super::results::{Tracks, curves};
use super::{Lab, Lesson};
use crate::Result;
use crate::command::report::page::Page;

pub(super) const LESSON: Lesson = Lesson {
    name: "exploration",
    title: "Exploration: greedy, fixed and decaying epsilon",
    seeds: 100,
    teach,
};

const CORRIDOR: &str = "\
; Both ends finish the game. Here the pit is a small prize.
pit_reward = 1
goal_reward = 10
step_reward = 0
P.S....G
";
const FLAGS: &str = "--preset tabular --gamma 0.9 --learning-rate 0.5 --steps 6000";
/// Each variant's first and last epsilon.
const VARIANTS: [(&str, f64, f64); 4] = [
    ("greedy", 0.0, 0.0),
    ("fixed 0.1", 0.1, 0.1),
    ("fixed 0.8", 0.8, 0.8),
    ("decaying from 1 to 0", 1.0, 0.0),
];
const LEARNED: usize = 0;
const EARNED: usize = 1;

fn teach(lab: &Lab, page: &mut Page) -> Result<()> {
    let (corridor, path) = lab.map("corridor", CORRIDOR)?;
    let track = |(name, first, last)| {
        let flags = format!(
            "{FLAGS} --exploration-initial-eps {first} --exploration-final-eps {last} --log-interval 250"
        );
        lab.track(name, corridor.clone(), &flags, |agent| {
            let earned = agent.metrics().last().and_then(|row| row.step_reward).unwrap_or(0.0);
            Ok([agent.evaluate(1)?.mean, earned])
        })
    };
    let variants: Vec<Tracks<2>> = VARIANTS.into_iter().map(track).collect::<Result<_>>()?;
    let [greedy, small, large, decaying] = [0, 1, 2, 3].map(|index| &variants[index]);

    page.text(
        "A corridor has a prize of 1 two cells to the left of the start, and a prize of 10 five cells to the right. \
         Either ends the game. A greedy agent always takes the move that looks best, so once it has found a prize it \
         has no reason to look for another. An epsilon-greedy agent moves at random some of the time:",
    );
    page.equation("a = a random action with chance ε, and otherwise argmax Q(s,·)");
    page.text(
        "Random moves find things out, and they cost reward. So there are two measures: what the agent has learned, \
         tested with no random moves, and what it earns for each step while it goes on training.",
    );
    page.heading("What happened");
    let row = |tracks: &Tracks<2>| {
        vec![tracks.name.clone(), tracks.last(LEARNED).mean(), tracks.last(EARNED).mean()]
    };
    page.table(
        &["Epsilon", "Prize learned", "Reward for a step, at the end"],
        variants.iter().map(row),
    );
    page.note(decaying.last(LEARNED).versus(&greedy.last(LEARNED), "Prize learned"));
    page.note(small.last(LEARNED).versus(&greedy.last(LEARNED), "Prize learned"));
    page.note(decaying.last(EARNED).versus(&large.last(EARNED), "Reward for a step"));
    let learned = curves("What it has learned", "prize won by greedy play", &variants, LEARNED);
    page.figure(
        "learned",
        learned.svg(),
        "A mean of 1 says that every seed settled for the small prize.",
    );
    let earned = curves("What it earns in training", "reward for a step", &variants, EARNED);
    page.figure("earned", earned.svg(), "The most is 2: a prize of 10 every five steps.");
    page.heading("Try next");
    page.text("Move the prizes in the map's file, and see how much exploration it then takes.");
    page.command(format!(
        "swiftq compare {path} {FLAGS} --exploration-final-eps 0 --vary exploration_initial_eps=0,0.5,1 --seeds 30 \
         --out runs/exploration"
    ));
    Ok(())
}
