//! A network in place of the table, and boards that neither has seen.

use rand::{RngExt, SeedableRng};

use super::results::{Tracks, curves, wins};
use super::{Lab, Lesson};
use crate::command::report::draw::{Curves, Stroke, value_map};
use crate::command::report::grid_values;
use crate::command::report::page::Page;
use crate::command::report::text::count;
use crate::env::builtin::{Board, Boards, Grid};
use crate::{Evaluator, Result, Rng};

pub(super) const LESSON: Lesson =
    Lesson { name: "network", title: "A network in place of the table", seeds: 10, teach };

const ONE_BOARD: &str = "--preset online --steps 12k";
const MANY_BOARDS: &str = "--gamma 0.9 --exploration-fraction 0.5 --steps 240k";
const SEEN: usize = 0;
const UNSEEN: usize = 1;

fn teach(lab: &Lab, page: &mut Page) -> Result<()> {
    page.text(
        "The 4x4 Gridworld has a player, a wall, a pit and a goal. The goal pays 10, the pit -10, and any other move \
         -1. A board is 64 bits, a plane of 16 for each piece. A network with weights w takes them through two layers \
         of 20 units to a value for each of the 4 moves. After every move it takes one gradient step on",
    );
    page.equation(
        "loss = (y − Q(s,a; w))², where y = r + γ · max Q(s′,·; w), or y = r at the end of a game",
    );
    one_board(lab, page)?;
    many_boards(lab, page)?;
    page.heading("Try next");
    page.command(format!("swiftq train gridworld {ONE_BOARD}"));
    page.command(format!(
        "swiftq compare gridworld-random --preset online {MANY_BOARDS} --vary 'net_arch=[20,20],[64,64]' --seeds 10 \
         --out runs/network"
    ));
    Ok(())
}

fn one_board(lab: &Lab, page: &mut Page) -> Result<()> {
    let grid = Grid::named("gridworld").expect("it is built in");
    let (mdp, start) = (grid.mdp(0.9)?, grid.starts()[0]);
    let (exact, best) = (mdp.solve()?.start_value, mdp.best_return(50)?);
    let tracks = [lab.track("network", grid.clone(), ONE_BOARD, |agent| {
        let values = grid_values(&grid, agent.policy()?)?[start];
        Ok([agent.evaluate(1)?.mean, values.into_iter().flatten().fold(f64::MIN, f64::max)])
    })?];
    page.heading("One board");
    page.note(format!(
        "After {} steps, greedy play scores {}, where the best is {best}. The network values the start at {}, where the \
         exact value is {exact:.2}.",
        count(tracks[0].steps()),
        tracks[0].last(0).mean(),
        tracks[0].last(1).mean()
    ));
    let chart = Curves {
        level: Some(("exact", exact)),
        ..curves("The value of the start", "max Q", &tracks, 1)
    };
    page.figure(
        "start",
        chart.svg(),
        "The network's estimate, beside the answer from value iteration.",
    );
    let map =
        value_map("What the first seed learned", &grid, &grid_values(&grid, tracks[0].policy())?);
    page.figure(
        "values",
        map,
        "The start is outlined. Cells far from the usual path get few updates.",
    );
    Ok(())
}

fn many_boards(lab: &Lab, page: &mut Page) -> Result<()> {
    // A moving player turns one board into another, so whole layouts are held out.
    let held_out = |board: &Board| {
        let [_, wall, pit, goal] = board.pieces();
        Rng::seed_from_u64(u32::from_le_bytes([wall, pit, goal, 0]).into()).random_ratio(1, 5)
    };
    let (unseen, seen): (Vec<_>, Vec<_>) = Board::all().into_iter().partition(held_out);
    let track = |name, preset: &str, view: fn(Boards) -> Boards| {
        let (seen, unseen) = (view(Boards::new(&seen)?), view(Boards::new(&unseen)?));
        lab.track(name, seen, &format!("{preset} {MANY_BOARDS}"), |agent| {
            let games = Evaluator::new(150).seed(agent.settings().seed);
            let on_unseen = games.run(agent.policy()?, unseen.clone())?;
            Ok([wins(&agent.evaluate_with(&games)?), wins(&on_unseen)])
        })
    };
    let network = track("network", "--preset online", |boards| boards)?;
    let table = track("table", "--preset tabular --learning-rate 1", Boards::compact)?;

    page.heading("Why a table does not scale");
    let boards = (seen.len() + unseen.len()) as u64;
    page.text(format!(
        "With the pieces placed at random there are {} boards, so a table needs {} entries, and each learns alone. The \
         network has 1,804 weights, which every board shares. Both train for {} steps on {} of the boards. The other {} \
         have layouts that neither ever sees.",
        count(boards),
        count(4 * boards),
        count(network.steps()),
        count(seen.len() as u64),
        count(unseen.len() as u64)
    ));
    let row = |tracks: &Tracks<2>| {
        vec![tracks.name.clone(), tracks.last(SEEN).mean(), tracks.last(UNSEEN).mean()]
    };
    page.table(&["Games won, %", "Training boards", "Unseen boards"], [&network, &table].map(row));
    page.note(network.last(UNSEEN).versus(&table.last(UNSEEN), "Wins on unseen boards"));
    let mut series = Vec::new();
    for (colour, tracks) in [&network, &table].into_iter().enumerate() {
        let [seen, unseen] = [(SEEN, "training"), (UNSEEN, "unseen")].map(|(measure, boards)| {
            let mut line = tracks.series(measure, colour);
            line.name += &format!(", {boards} boards");
            line
        });
        series.extend([seen.stroke(Stroke::Dashed), unseen]);
    }
    let chart = Curves {
        title: "Random boards",
        x: "steps",
        y: "games won, %",
        series,
        ..Curves::default()
    };
    page.figure(
        "unseen",
        chart.svg(),
        "A table's untouched rows are all zeros, and it then always moves up.",
    );
    Ok(())
}
