//! Learning from remembered transitions, and three reasons for it.

use rand::{RngExt, SeedableRng};

use super::lab::CHECKS;
use super::results::{Scores, Tracks, curves, wins};
use super::walk::Walk;
use super::{Lab, Lesson};
use crate::command::report::draw::Whiskers;
use crate::command::report::page::Page;
use crate::command::report::text::count;
use crate::env::builtin::{Board, Boards};
use crate::stats::Bootstrap;
use crate::{Agent, Result, Rng};

pub(super) const LESSON: Lesson =
    Lesson { name: "replay", title: "Experience replay", seeds: 10, teach };

const SHARED: &str = "--gamma 0.9 --exploration-fraction 0.5";
const LARGE_RING: &str = "--preset replay --buffer-size 20k";
const VARIANTS: [(&str, &str); 3] = [
    ("online", "--preset online"),
    ("ring of 80", "--preset replay"),
    ("ring of 20,000", LARGE_RING),
];
const RANDOM_BOARDS: (&str, &str) = ("gridworld-random", "--steps 36k");
const WORLDS: [(&str, &str); 3] =
    [("gridworld", "--steps 4800"), ("gridworld-player", "--steps 4800"), RANDOM_BOARDS];
const BATCH: usize = 40;

fn teach(lab: &Lab, page: &mut Page) -> Result<()> {
    page.text(format!(
        "An online agent fits each transition once, as it comes, and throws it away. With replay, transitions go into \
         a ring, where the newest overwrites the oldest. Each step then fits {BATCH} of them, drawn at random:"
    ));
    page.equation("loss = the mean over the batch of (r + γ · max Q(s′,·; w) − Q(s,a; w))²");
    let on_random_boards = three_worlds(lab, page)?;
    correlation(lab, page, &on_random_boards)?;
    forgetting(lab, page)?;
    reuse(lab, page, on_random_boards)?;
    page.heading("Try next");
    let (world, steps) = RANDOM_BOARDS;
    page.command(format!(
        "swiftq compare {world} --preset replay {SHARED} {steps} --vary buffer_size=80,1000,20000 --seeds 10 --out runs/replay"
    ));
    Ok(())
}

fn games_won(agent: &mut Agent) -> Result<[f64; 1]> {
    Ok([wins(&agent.evaluate(60)?)])
}

/// Gives the results on the last world.
fn three_worlds(lab: &Lab, page: &mut Page) -> Result<Vec<Tracks<1>>> {
    page.heading("Three Gridworlds");
    page.text(
        "In the first every piece is fixed, in the second the player starts anywhere, and in the third all four pieces \
         are placed at random. Each variant has the same network and the same steps. The table gives the games won by \
         greedy play, averaged over the whole run, so that learning sooner counts.",
    );
    let mut worlds: Vec<Vec<_>> = Vec::new();
    for (world, steps) in WORLDS {
        let track =
            |(name, flags)| lab.track(name, world, &format!("{flags} {SHARED} {steps}"), games_won);
        worlds.push(VARIANTS.into_iter().map(track).collect::<Result<_>>()?);
    }
    let named = || WORLDS.iter().map(|world| world.0).zip(&worlds);
    let row = |(world, variants): (&str, &Vec<Tracks<1>>)| {
        [world.into()]
            .into_iter()
            .chain(variants.iter().map(|tracks| tracks.after(0, 0).mean()))
            .collect()
    };
    page.table(&["Games won, %", VARIANTS[0].0, VARIANTS[1].0, VARIANTS[2].0], named().map(row));
    for (world, variants) in named() {
        page.note(
            variants[2].after(0, 0).versus(&variants[0].after(0, 0), &format!("Wins on {world}")),
        );
    }
    for (world, variants) in named() {
        page.figure(
            world,
            curves(world, "games won, %", variants, 0).svg(),
            "Greedy play, as training goes on.",
        );
    }
    Ok(worlds.pop().unwrap_or_default())
}

fn correlation(lab: &Lab, page: &mut Page, on_random_boards: &[Tracks<1>]) -> Result<()> {
    let boards = Boards::all();
    let seeds = lab.each_seed(|seed| {
        let mut agent =
            seed.agent(boards.clone(), &format!("--preset online {SHARED} --steps 20k"))?;
        let (mut walk, mut rng) =
            (Walk::new(boards.clone(), seed.number), Rng::seed_from_u64(!seed.number));
        let steps = 0..agent.settings().steps;
        let seen: Vec<_> =
            steps.map(|_| Ok(walk.step(&mut agent)?.obs.values)).collect::<Result<_>>()?;
        Ok([BATCH, 80, seen.len()].map(|window| mean_correlation(&seen, window, &mut rng)))
    })?;
    let names = ["the latest 40 steps", VARIANTS[1].0, VARIANTS[2].0];
    let scores =
        [0, 1, 2].map(|index| Scores::new(names[index], seeds.iter().map(|seed| seed[index])));
    page.heading("First reason: correlation");
    page.text(
        "One step's board is nearly the next one's, so a run of updates pulls the weights the same way again and again. \
         This is the mean correlation between the 64 inputs of two boards in one batch, with batches drawn from an online \
         agent's games on random boards. The two rings differ in nothing but their size, which bears on the \
         next reason too.",
    );
    let rows = names.iter().zip(&scores).map(|(name, scores)| vec![(*name).into(), scores.mean()]);
    page.table(&["Batch drawn from", "Correlation"], rows);
    page.note(scores[2].versus(&scores[1], "Correlation"));
    page.note(
        on_random_boards[2]
            .last(0)
            .versus(&on_random_boards[1].last(0), "Final wins on random boards"),
    );
    let rows = names
        .into_iter()
        .zip(&scores)
        .map(|(name, own)| (name, &own.values[..], Bootstrap::default().mean(&own.values)))
        .collect();
    let chart =
        Whiskers { title: "Correlation within a batch", x: "mean correlation of two inputs", rows };
    page.figure(
        "correlation",
        chart.svg(),
        "Unrelated boards would give 0, and copies of one board 1.",
    );
    Ok(())
}

/// The mean correlation of two different `inputs` from a stretch of `window` steps.
pub(super) fn mean_correlation(inputs: &[Vec<f32>], window: usize, rng: &mut Rng) -> f64 {
    const PAIRS: usize = 4000;
    let covariance = |a: &[f32], b: &[f32]| {
        let products: f32 = a.iter().zip(b).map(|(a, b)| a * b).sum();
        f64::from(products - a.iter().sum::<f32>() * b.iter().sum::<f32>() / a.len() as f32)
    };
    let pair = |_| {
        let (start, first) =
            (rng.random_range(0..=inputs.len() - window), rng.random_range(0..window));
        let (a, b) = (
            &inputs[start + first],
            &inputs[start + (first + rng.random_range(1..window)) % window],
        );
        covariance(a, b) / (covariance(a, a) * covariance(b, b)).sqrt()
    };
    (0..PAIRS).map(pair).sum::<f64>() / PAIRS as f64
}

fn forgetting(lab: &Lab, page: &mut Page) -> Result<()> {
    let layout = |fixed: [u8; 3]| {
        let boards: Vec<_> =
            Board::all().into_iter().filter(|board| board.pieces()[1..] == fixed).collect();
        Boards::new(&boards)
    };
    let layouts = [layout([10, 5, 6])?, layout([2, 9, 12])?];
    let track = |(name, flags)| {
        let flags = format!(
            "{flags} --gamma 0.9 --exploration-initial-eps 0.5 --exploration-final-eps 0.5 --steps 14400"
        );
        let runs = lab.each_seed(|seed| {
            let (mut agent, mut points) = (seed.agent(layouts[0].clone(), &flags)?, Vec::new());
            let mut walks = layouts.clone().map(|boards| Walk::new(boards, seed.number));
            for check in 1..=CHECKS {
                while agent.steps() < agent.settings().steps * check / CHECKS {
                    walks[usize::from(check > CHECKS / 2)].step(&mut agent)?;
                }
                points.push((agent.steps(), games_won(&mut agent)?));
            }
            Ok((points, None))
        })?;
        Ok(Tracks::new(name, runs))
    };
    let variants: Vec<_> = VARIANTS.into_iter().map(track).collect::<Result<_>>()?;
    let switch = variants[0].steps() / 2;
    page.heading("Second reason: forgetting");
    page.text(format!(
        "Every board shares the weights, so learning one can undo another. Each agent trains on one layout for {} steps, \
         and then only on a second. It is tested on the first throughout.",
        count(switch)
    ));
    let row = |tracks: &Tracks<1>| {
        vec![tracks.name.clone(), tracks.at(0, switch).mean(), tracks.last(0).mean()]
    };
    page.table(
        &["First layout's games won, %", "At the switch", "At the end"],
        variants.iter().map(row),
    );
    page.note(variants[2].last(0).versus(&variants[0].last(0), "Wins at the end"));
    let chart = curves("Forgetting the first layout", "games won, %", &variants, 0);
    page.figure("forgetting", chart.svg(), "Training moves to the second layout half way along.");
    Ok(())
}

fn reuse(lab: &Lab, page: &mut Page, mut on_random_boards: Vec<Tracks<1>>) -> Result<()> {
    let ((world, steps), name) = (RANDOM_BOARDS, |uses| format!("used {uses}×"));
    let track = |uses: usize| {
        lab.track(
            &name(uses),
            world,
            &format!("{LARGE_RING} {SHARED} {steps} --train-freq {}", BATCH / uses),
            games_won,
        )
    };
    let mut variants = vec![track(1)?, track(8)?, on_random_boards.swap_remove(2)];
    variants[2].name = name(BATCH);
    page.heading("Third reason: reuse");
    page.text(format!(
        "A batch of {BATCH} at every step uses each transition about {BATCH} times. These agents play the same number of \
         steps on random boards, with the large ring, and differ only in how often they fit a batch."
    ));
    let row = |tracks: &Tracks<1>| vec![tracks.name.clone(), tracks.last(0).mean()];
    page.table(&["Each transition", "Games won at the end, %"], variants.iter().map(row));
    page.note(variants[1].last(0).versus(&variants[0].last(0), "Wins"));
    page.note(variants[2].last(0).versus(&variants[1].last(0), "Wins"));
    let chart = curves("Reuse of data", "games won, %", &variants, 0);
    page.figure(
        "reuse",
        chart.svg(),
        "More use of each step costs more computing, and no more play.",
    );
    Ok(())
}
