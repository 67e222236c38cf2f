//! The two algorithms as written, and their values beside the true ones.

use super::results::{Tracks, curves};
use super::{Lab, Lesson};
use crate::command::report::draw::{Curves, Stroke};
use crate::command::report::grid_values;
use crate::command::report::page::Page;
use crate::command::report::text::count;
use crate::env::builtin::{Cell, Grid};
use crate::{Agent, Result};

pub(super) const LESSON: Lesson =
    Lesson { name: "double-dqn", title: "DQN and Double DQN", seeds: 30, teach };

pub(super) const ICE: &str = "\
; Four moves in ten slip sideways.
slip = 0.4
goal_reward = 10
pit_reward = -10
step_reward = -0.1
S...
.P.P
...P
P..G
";
const GAMMA: f64 = 0.9;
const BY_EPISODE: &str = "--steps 12k";
const ON_ICE: &str = "--net-arch 128 --loss squared --learning-rate 0.01 --batch-size 4 --train-freq 2 \
                      --target-update-interval 500 --exploration-final-eps 1 --steps 48k";

/// Means over the floor's cells: of the best Q-value, and of what greedy play from there is really worth.
const PREDICTED: usize = 0;
const REAL: usize = 1;
/// The exact mean score of greedy play.
const SCORE: usize = 2;

fn teach(lab: &Lab, page: &mut Page) -> Result<()> {
    page.text("Algorithm 1 is DQN: a network, replay and a target network together.");
    page.equation(
        "1. Start with an empty memory, random weights w, and target weights w′ = w.\n\
         2. Play one episode ε-greedily, and store each transition.\n\
         3. Draw a minibatch. Each target is r at an end, or else r + γ · max Q(s′,·; w′).\n\
         4. Take one gradient step on the mean squared error.\n\
         5. Blend w′ ← τ · w + (1 − τ) · w′, and go to 2.",
    );
    page.text(
        "Algorithm 2 is Double DQN. It changes step 3 alone, and uses the two networks as two weighings: one chooses the \
         action, and the other values it. One is an old copy of the other, so their errors are not wholly \
         independent, and some of the bias can remain.",
    );
    page.equation("3. a* = argmax Q(s′,·; w), and the target is r + γ · Q(s′,a*; w′).");
    by_episode(lab, page)?;
    let path = on_ice(lab, page)?;
    page.heading("Try next");
    page.command(format!("swiftq train gridworld --preset algorithm-2 {BY_EPISODE}"));
    page.command(format!(
        "swiftq compare {path} --presets dqn,double-dqn --gamma {GAMMA} {ON_ICE} --seeds 20 --out runs/double-dqn"
    ));
    Ok(())
}

/// Tracks two presets on `grid`, and gives the mean value of perfect play too.
fn track(
    lab: &Lab,
    grid: &Grid,
    presets: [(&str, &str); 2],
    flags: &str,
) -> Result<(Vec<Tracks<3>>, f64)> {
    let mdp = grid.mdp(GAMMA)?;
    let floor: Vec<_> =
        (0..grid.cells().len()).filter(|&cell| grid.cells()[cell] == Cell::Floor).collect();
    let over_floor =
        |values: &[f64]| floor.iter().map(|&cell| values[cell]).sum::<f64>() / floor.len() as f64;
    let measure = |agent: &mut Agent| {
        let best = |row: &[Option<f64>; 4]| {
            let values =
                row.iter().enumerate().filter_map(|(action, value)| Some((action, (*value)?)));
            values.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default()
        };
        let (policy, predicted): (Vec<_>, Vec<_>) =
            grid_values(grid, agent.policy()?)?.iter().map(best).unzip();
        Ok([
            over_floor(&predicted),
            over_floor(&mdp.evaluate(&policy)?.values),
            mdp.expected_return(&policy, 50)?,
        ])
    };
    let track = |(name, preset)| {
        lab.track(
            name,
            grid.clone(),
            &format!("--preset {preset} --gamma {GAMMA} {flags}"),
            measure,
        )
    };
    Ok((presets.into_iter().map(track).collect::<Result<_>>()?, over_floor(&mdp.solve()?.values)))
}

fn by_episode(lab: &Lab, page: &mut Page) -> Result<()> {
    let grid = Grid::named("gridworld").expect("it is built in");
    let presets = [("Algorithm 1", "algorithm-1"), ("Algorithm 2", "algorithm-2")];
    let (variants, best) = track(lab, &grid, presets, BY_EPISODE)?;
    page.heading("Both, as written");
    page.text(format!(
        "Each plays the 4x4 Gridworld for {} steps, with one update for each episode. Nothing in this world is random, so \
         there is little noise for a maximum to pick out. Values are means over its cells, and the exact one is {best:.2}.",
        count(variants[0].steps())
    ));
    let row = |tracks: &Tracks<3>| {
        vec![tracks.name.clone(), tracks.last(SCORE).mean(), tracks.last(PREDICTED).mean()]
    };
    page.table(&["", "Final score", "Predicted value"], variants.iter().map(row));
    page.note(
        variants[1].after(SCORE, 0).versus(&variants[0].after(SCORE, 0), "Mean score over the run"),
    );
    let level = Some(("best possible", grid.mdp(GAMMA)?.best_return(50)?));
    let scores = Curves {
        level,
        ..curves("Scores on the Gridworld", "score of greedy play", &variants, SCORE)
    };
    page.figure("gridworld-scores", scores.svg(), "A game that goes nowhere scores -50.");
    let values = Curves {
        level: Some(("exact", best)),
        ..curves("Values on the Gridworld", "max Q", &variants, PREDICTED)
    };
    page.figure("gridworld-values", values.svg(), "The best Q-value, as a mean over the cells.");
    Ok(())
}

/// Gives the path of the map.
fn on_ice(lab: &Lab, page: &mut Page) -> Result<String> {
    let (grid, path) = lab.map("ice", ICE)?;
    let (variants, best) =
        track(lab, &grid, [("DQN", "dqn"), ("Double DQN", "double-dqn")], ON_ICE)?;
    let late = |tracks: &Tracks<3>, measure| tracks.after(measure, tracks.steps() / 2);
    page.heading("Predicted and true values");
    page.text(format!(
        "Now the floor is ice, and four moves in ten slip sideways. Updates come every few steps, as in the papers, and training moves are random. Small \
         batches and a high learning rate keep the estimates noisy, as they are in a large problem. The map is small \
         enough to solve, so two truths are known: what each agent's greedy play is really worth, and the value of \
         perfect play, {best:.2}. The table has means over the second half of the run."
    ));
    let row = |tracks: &Tracks<3>| {
        vec![tracks.name.clone(), late(tracks, PREDICTED).mean(), late(tracks, REAL).mean()]
    };
    page.table(&["", "Predicted value", "Real value of its play"], variants.iter().map(row));
    for tracks in &variants {
        page.note(late(tracks, PREDICTED).against(
            best,
            "the value of perfect play",
            "Predicted value",
        ));
    }
    for (measure, what) in [(PREDICTED, "Predicted value"), (REAL, "Real value")] {
        page.note(late(&variants[1], measure).versus(&late(&variants[0], measure), what));
    }
    let mut chart =
        curves("Predicted (solid) and real (dashed) values on ice", "value", &variants, PREDICTED);
    for (colour, tracks) in variants.iter().enumerate() {
        let mut real = tracks.series(REAL, colour).stroke(Stroke::Dashed);
        real.name.clear();
        chart.series.push(real);
    }
    chart.level = Some(("perfect play", best));
    page.figure(
        "ice",
        chart.svg(),
        "A prediction above perfect play is one that no policy could earn.",
    );
    Ok(path)
}
