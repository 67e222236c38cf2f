//! The default recipe: broad rules from the spaces and the step budget, and nothing else.

use super::schema::Scope;
use super::situation::Situation;
use super::{ConvLayer, Experience, GridCodes, HeadKind, Model, Options, Settings, TargetNetwork};
use crate::input::PICTURE_SIDE;

/// A first `learn` call shorter than this is taken as one instalment of a longer run.
pub(super) const SHORTEST_BUDGET: u64 = 10_000;
/// Images with sides at least this long get the Nature network.
pub(super) const NATURE_SIDE: usize = 64;

/// The most steps to which a run with no budget goes on.
const LONGEST_EXTENSION: u64 = 2_000_000;
/// Replay has room for more steps than the budget, in case the run goes on, up to these bytes.
const SPARE_REPLAY_BYTES: usize = 1 << 29;

/// Lets a standard budget grow, unless it is long already.
pub(super) fn allow_extension(s: &mut Settings) {
    if 2 * s.steps < LONGEST_EXTENSION {
        s.extend_to = LONGEST_EXTENSION;
    }
}

/// Fills in `s` for a budget of `steps`, keeping clear of what the user `asked` for in `options`.
pub(super) fn choose(
    s: &mut Settings,
    situation: &Situation,
    steps: u64,
    options: &Options,
    asked: &Settings,
) {
    let spare = SPARE_REPLAY_BYTES / (8 + situation.frame_bytes);
    s.buffer_size = steps.max(spare as u64).clamp(100_000, 1_000_000) as usize;
    (s.normalize_values, s.policy_average) = (true, 0.1);
    (s.learning_rate_extended_fraction, s.exploration_extended_eps) = (0.5, 0.2);
    (s.find_deadline, s.hindsight) = (true, 0.75);
    if !situation.pixels || situation.image_side() < NATURE_SIDE {
        (s.directed_exploration, s.exploration_patience) = (true, 10);
    }
    let entries = situation.states.and_then(|states| states.checked_mul(situation.actions));
    // A network can carry nothing over from one label to another, so it is a last resort for them.
    let most_entries = if situation.one_label { steps.max(100_000) } else { steps / 20 };
    let fits_a_table = entries.is_some_and(|entries| entries as u64 <= most_entries);
    let wants_network = asked.recurrent
        || options.touches(|scope| scope.needs_network() || scope == Scope::Stepwise);
    if asked.model == Model::Table || (fits_a_table && !wants_network && !options.has("model")) {
        // A table loses no precision to a far horizon, as a network does.
        let limit =
            Some(asked.max_episode_steps).filter(|&limit| limit > 0).or(situation.time_limit);
        s.gamma = 1.0 - (limit.unwrap_or(0).clamp(100, 1000) as f64).recip();
        return table(s);
    }
    network(s, steps);
    if !situation.images.is_empty() {
        images(s, situation, steps);
    }
    let has_codes = situation.codes || asked.grid_codes == GridCodes::All;
    let is_board = situation.images.len() == 1 && situation.image_side() < PICTURE_SIDE;
    if is_board && !has_codes && !asked.recurrent {
        planes(s, situation.image_side(), steps);
    }
    if asked.recurrent {
        recurrent(s, situation, steps);
    }
    let no_target = options.has("target_network") && asked.target_network == TargetNetwork::None;
    s.double &= !no_target && asked.experience != Experience::Rollout;
    s.normalize_values &= asked.head != HeadKind::Categorical;
    // Normalised values need no clipping, which would make a ghost worth no more than a pellet.
    let normalised =
        if options.has("normalize_values") { asked.normalize_values } else { s.normalize_values };
    s.clip_rewards &= !normalised;
}

fn table(s: &mut Settings) {
    s.model = Model::Table;
    // A high rate carries values far at first, and a long low end then averages out their noise.
    (s.learning_rate, s.learning_rate_final_fraction, s.learning_rate_power) = (1.0, 0.002, 3);
    (s.learning_rate_extended_fraction, s.batch_size) = (0.2, 16);
    (s.exploration_fraction, s.exploration_final_eps, s.exploration_max_repeat) = (0.5, 0.1, 100);
}

fn network(s: &mut Settings, steps: u64) {
    (s.net_arch, s.embedding_size) = (vec![128, 64], 32);
    (s.layer_norm, s.dueling, s.double) = (true, true, true);
    (s.grid_codes, s.row_arch, s.idle_margin) = (GridCodes::Integers, vec![32, 32], 1.0);
    (s.n_steps, s.greedy_returns, s.best_episode) = (3, true, 0.125);
    (s.normalize_observations, s.feature_decay) = (true, 0.15);
    (s.learning_rate, s.learning_rate_final_fraction, s.max_grad_norm) = (1e-3, 0.05, 10.0);
    (s.batch_size, s.train_freq) = (64, 4);
    s.learning_starts = (steps / 100).min(500);
    (s.target_network, s.tau) = (TargetNetwork::Soft, 0.02);
    (s.exploration_fraction, s.exploration_final_eps, s.exploration_max_repeat) = (0.3, 0.1, 100);
}

fn images(s: &mut Settings, situation: &Situation, steps: u64) {
    s.net_arch = vec![64];
    // More than three channels are frames that the user has stacked already.
    if situation.pixels && situation.images.iter().all(|shape| shape[0] <= 3) {
        s.frame_stack = 4;
    }
    if situation.pixels {
        (s.idle_margin, s.best_episode) = (0.0, 0.0);
    }
    (s.learning_rate, s.batch_size, s.train_freq) = (5e-4, 32, 8);
    s.learning_starts = (steps / 50).min(5000);
    (s.exploration_fraction, s.exploration_final_eps) = (0.2, 0.01);
    (s.exploration_extended_eps, s.exploration_max_repeat) = (0.03, 1);
    if situation.image_side() >= NATURE_SIDE {
        // Half of the Nature network's channels, and no third forward pass, buy more updates.
        if situation.images.len() == 1 {
            s.convs = tower(situation.images[0], 16);
        }
        (s.net_arch, s.double, s.n_steps) = (vec![128], false, 5);
        (s.learning_rate, s.batch_size, s.exploration_fraction) = (2e-4, 64, 0.05);
    }
    if situation.atari {
        (s.n_envs, s.terminal_on_life_loss) = (16, true);
    }
}

/// For a board that has a plane for each kind of thing on it.
fn planes(s: &mut Settings, mut side: usize, steps: u64) {
    // Pooling lets what was learned in one place count in its neighbours too.
    s.convs.clear();
    while side > 3 {
        s.convs.extend([ConvLayer::new(32, 3, 1).padded(1), ConvLayer::max_pool(2, 2)]);
        side = side.div_ceil(2);
    }
    (s.double, s.n_steps, s.action_gap) = (false, 5, 0.6);
    // A long run gains more from new steps than from replaying old ones.
    s.train_freq = (steps / 200_000).clamp(1, 8) * 8;
    s.batch_size = (2 * s.train_freq as usize).max(32);
    (s.learning_rate, s.tau) = (s.batch_size.min(96) as f64 / 32e3, s.batch_size as f64 / 1280.0);
}

fn recurrent(s: &mut Settings, situation: &Situation, steps: u64) {
    // Updates are larger and fewer, so the target follows faster.
    (s.frame_stack, s.batch_size, s.train_freq, s.tau) = (1, 128, 16, 0.1);
    s.net_arch = vec![64, 64];
    if situation.images.is_empty() {
        // A short budget would otherwise leave too few of them.
        (s.train_freq, s.learning_rate) = ((steps / 31_250).clamp(8, 16), 2e-3);
    } else if situation.pixels {
        // The state must carry where things were in the last picture.
        (s.net_arch[0], s.state_size) = (128, 128);
        // It learns that more surely from many small updates.
        (s.batch_size, s.train_freq, s.tau) = (64, 8, 0.05);
        if situation.image_side() < NATURE_SIDE {
            // Longer returns scored far less, probably because their luck was learned by heart.
            (s.learning_rate, s.n_steps) = (1e-3, 1);
        }
    }
}

/// The convolutions for an image of this `[channels, height, width]`.
pub(super) fn convs(shape: [usize; 3]) -> Vec<ConvLayer> {
    tower(shape, 32)
}

/// The same for the embedded cells of a grid that is no image. Most are blank, and thousands of constant
/// inputs would drown the few that vary, so these end in fewer numbers.
pub(super) fn code_convs(shape: [usize; 3]) -> Vec<ConvLayer> {
    let first = match shape[1].min(shape[2]) {
        // A window of three would have so few places on a small board that it would share little.
        side @ ..=4 => ConvLayer::new(64, side.min(2), 1),
        _ => ConvLayer::new(16, 3, 1),
    };
    halved(vec![first], shape, 32, 1024)
}

/// The convolutions for an image, where a large one's first layer has `width` channels.
fn tower(shape: [usize; 3], width: usize) -> Vec<ConvLayer> {
    let layers = match shape[1].min(shape[2]) {
        side @ ..PICTURE_SIDE => vec![ConvLayer::new(16, side.min(3), 1)],
        PICTURE_SIDE..NATURE_SIDE => vec![ConvLayer::new(16, 4, 2), ConvLayer::new(32, 3, 2)],
        _ => vec![
            ConvLayer::new(width, 8, 4),
            ConvLayer::new(2 * width, 4, 2),
            ConvLayer::new(2 * width, 3, 1),
        ],
    };
    // A large image would otherwise give the first dense layer tens of millions of weights.
    halved(layers, shape, 2 * width, 256 * width)
}

/// Adds layers of these `channels` that halve each side, until at `most` this many numbers are left.
fn halved(
    mut layers: Vec<ConvLayer>,
    mut shape: [usize; 3],
    channels: usize,
    most: usize,
) -> Vec<ConvLayer> {
    shape =
        layers.iter().try_fold(shape, |shape, layer| layer.conv().output(shape)).unwrap_or(shape);
    let halve = ConvLayer::new(channels, 3, 2);
    while let Some(smaller) =
        halve.conv().output(shape).filter(|_| shape.iter().product::<usize>() > most)
    {
        layers.push(halve);
        shape = smaller;
    }
    layers
}
