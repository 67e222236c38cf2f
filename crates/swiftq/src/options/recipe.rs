//! The default recipe: broad rules from the spaces and the step budget, and nothing else.

use super::resolve::Situation;
use super::schema::Scope;
use super::{ConvLayer, Experience, Head, Model, Options, Settings, TargetNetwork};
use crate::input::PICTURE_SIDE;

/// A first `learn` call shorter than this is taken as one instalment of a longer run.
pub(super) const SHORTEST_BUDGET: u64 = 10_000;
/// Images with sides at least this long get the Nature network.
pub(super) const NATURE_SIDE: usize = 64;

/// Fills in `s` for a budget of `steps`, keeping clear of what the user `asked` for in `options`.
pub(super) fn choose(
    s: &mut Settings,
    situation: &Situation,
    steps: u64,
    options: &Options,
    asked: &Settings,
) {
    let entries = situation.states.and_then(|states| states.checked_mul(situation.actions));
    let fits_a_table = entries.is_some_and(|entries| entries as u64 <= steps / 20);
    let wants_network = options.touches(|scope| scope.needs_network() || scope == Scope::Stepwise);
    if asked.model == Model::Table || (fits_a_table && !wants_network && !options.has("model")) {
        return table(s, steps);
    }
    network(s, steps);
    if !situation.images.is_empty() {
        images(s, situation, steps);
    }
    let no_target = options.has("target_network") && asked.target_network == TargetNetwork::None;
    s.double &= !no_target && asked.experience != Experience::Rollout;
    s.normalize_values &= asked.head != Head::Categorical;
    // Normalised values need no clipping, which would make a ghost worth no more than a pellet.
    let normalised =
        if options.has("normalize_values") { asked.normalize_values } else { s.normalize_values };
    s.clip_rewards &= !normalised;
}

fn table(s: &mut Settings, steps: u64) {
    s.model = Model::Table;
    (s.learning_rate, s.learning_rate_final_fraction) = (0.2, 0.01);
    (s.buffer_size, s.batch_size) = (steps.clamp(100_000, 1_000_000) as usize, 8);
    (s.exploration_fraction, s.exploration_final_eps) = (0.5, 0.1);
}

fn network(s: &mut Settings, steps: u64) {
    s.net_arch = vec![128, 64];
    (s.layer_norm, s.dueling, s.double) = (true, true, true);
    (s.n_steps, s.greedy_returns) = (3, true);
    (s.normalize_observations, s.normalize_values) = (true, true);
    (s.learning_rate, s.learning_rate_final_fraction, s.max_grad_norm) = (1e-3, 0.05, 10.0);
    (s.buffer_size, s.batch_size, s.train_freq) = (steps.clamp(100_000, 1_000_000) as usize, 64, 4);
    s.learning_starts = (steps / 100).min(500);
    (s.target_network, s.tau) = (TargetNetwork::Soft, 0.02);
    (s.exploration_fraction, s.exploration_final_eps, s.exploration_max_repeat) = (0.2, 0.02, 100);
}

fn images(s: &mut Settings, situation: &Situation, steps: u64) {
    s.net_arch = vec![64];
    // More than three channels are frames that the user has stacked already.
    if situation.pixels() && situation.images.iter().all(|shape| shape[0] <= 3) {
        s.frame_stack = 4;
    }
    (s.learning_rate, s.batch_size, s.train_freq) = (5e-4, 32, 8);
    s.learning_starts = (steps / 50).min(5000);
    (s.exploration_final_eps, s.exploration_max_repeat) = (0.01, 1);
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

/// The convolutions for an image of this `[channels, height, width]`.
pub(super) fn convs(shape: [usize; 3]) -> Vec<ConvLayer> {
    tower(shape, 32)
}

/// The same, where a large image's first layer has `width` channels.
fn tower(mut shape: [usize; 3], width: usize) -> Vec<ConvLayer> {
    let mut layers = match shape[1].min(shape[2]) {
        side @ ..PICTURE_SIDE => vec![ConvLayer::new(16, side.min(3), 1)],
        PICTURE_SIDE..NATURE_SIDE => vec![ConvLayer::new(16, 4, 2), ConvLayer::new(32, 3, 2)],
        _ => vec![
            ConvLayer::new(width, 8, 4),
            ConvLayer::new(2 * width, 4, 2),
            ConvLayer::new(2 * width, 3, 1),
        ],
    };
    shape =
        layers.iter().try_fold(shape, |shape, layer| layer.conv().output(shape)).unwrap_or(shape);
    // A large image would otherwise give the first dense layer tens of millions of weights.
    let halve = ConvLayer::new(2 * width, 3, 2);
    while let Some(smaller) =
        halve.conv().output(shape).filter(|_| shape.iter().product::<usize>() > 256 * width)
    {
        layers.push(halve);
        shape = smaller;
    }
    layers
}
