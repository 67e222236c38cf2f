//! What to use in place of the names that other libraries and the textbooks give their options.
//!
//! These are not taken as aliases, because many differ in unit or in meaning.

/// Names from Stable-Baselines3, its zoo, CleanRL, RLlib, Tianshou, Dopamine and the textbooks, and
/// the cure for each group.
const NAMES: &[(&str, &str)] = &[
    (
        "n_timesteps total_timesteps timesteps time_steps total_steps num_steps num_timesteps \
         train_steps training_steps total_frames frames budget",
        "use `steps`",
    ),
    (
        "episodes n_episodes num_episodes max_episodes iterations",
        "the budget is in `steps`, and an evaluation has `eval_episodes`",
    ),
    ("max_steps", "use `steps` for the budget, or `max_episode_steps` for an episode's limit"),
    ("time_limit horizon max_episode_length max_steps_per_episode", "use `max_episode_steps`"),
    ("policy", "remove it, because the network follows from the observation space"),
    (
        "policy_kwargs",
        "give its parts as options: `net_arch` for the layers, `convs` for the convolutions, and `optimizer`",
    ),
    (
        "hidden hidden_size hidden_sizes hidden_dim hidden_dims hidden_layers hidden_units hiddens \
         layers fcnet_hiddens",
        "use `net_arch`, which lists the widths of the hidden layers",
    ),
    ("use_lstm lstm gru rnn use_rnn memory_cell", "use `recurrent`"),
    ("lstm_hidden_size lstm_cell_size rnn_size", "use `recurrent`, with `state_size`"),
    ("max_seq_len seq_len trace_length bptt", "use `recurrent`, with `sequence_length`"),
    ("activation activation_fn", "remove it, because every hidden layer uses ReLU"),
    (
        "features_extractor_class features_extractor_kwargs conv_filters",
        "use `convs` and `net_arch`",
    ),
    ("algo algorithm agent", "use `preset`; `swiftq list` shows the algorithms"),
    (
        "env_id env_name gym_id",
        "name the environment as the first argument, or as `env` in a config file",
    ),
    (
        "env_kwargs env_wrapper wrapper",
        "make the environment yourself in Python, or register it in a module and name it as `module:Id`",
    ),
    ("num_envs n_env num_workers", "use `n_envs`"),
    ("lr step_size stepsize eta", "use `learning_rate`"),
    (
        "alpha",
        "use `learning_rate` for the step size, or `priority_alpha` for prioritized replay's exponent",
    ),
    ("anneal_lr lr_schedule lr_decay learning_rate_decay", "use `learning_rate_final_fraction`"),
    ("discount discount_factor discount_rate", "use `gamma`"),
    (
        "epsilon eps exploration exploration_rate eps_train",
        "use `exploration_initial_eps` and `exploration_final_eps`, with the same value for a constant epsilon",
    ),
    (
        "start_e eps_start epsilon_start initial_epsilon epsilon_initial epsilon_max max_epsilon",
        "use `exploration_initial_eps`",
    ),
    (
        "end_e eps_end eps_min epsilon_end epsilon_min min_epsilon final_epsilon epsilon_final epsilon_train",
        "use `exploration_final_eps`",
    ),
    (
        "eps_decay epsilon_decay decay decay_rate epsilon_decay_steps epsilon_decay_period epsilon_timesteps",
        "epsilon falls in a straight line, over `exploration_fraction` of the budget or over `exploration_steps`",
    ),
    ("eps_test epsilon_eval", "use `eval_epsilon`"),
    (
        "memory memory_size replay_size replay_capacity replay_buffer_size replay_memory_size capacity \
         buffer_capacity",
        "use `buffer_size`",
    ),
    ("minibatch_size mini_batch_size train_batch_size", "use `batch_size`"),
    (
        "warmup warmup_steps start_steps replay_start_size min_replay_history min_replay_size",
        "use `learning_starts`",
    ),
    ("train_frequency update_frequency update_freq update_period update_every", "use `train_freq`"),
    (
        "target_network_frequency target_network_update_freq target_update target_update_freq \
         target_update_frequency target_update_period sync_freq sync_rate",
        "use `target_update_interval`, which counts environment steps",
    ),
    ("polyak soft_update", "use `tau`, the share of the way that the target network moves"),
    ("n_step nstep multi_step update_horizon estimation_step", "use `n_steps`"),
    ("double_q double_dqn ddqn is_double", "use `double`"),
    ("per prioritized_replay", "use `prioritized`"),
    ("prioritized_replay_alpha per_alpha", "use `priority_alpha`"),
    ("beta prioritized_replay_beta0 per_beta", "use `priority_beta`"),
    ("n_atoms num_atoms n_quantiles num_quantiles", "use `atoms`, and choose the `head`"),
    ("lambda lam", "use `q_lambda`"),
    ("num_minibatches", "use `minibatches`"),
    ("update_epochs n_epochs num_epochs", "use `epochs`"),
    ("grad_clip clip_grad gradient_clip clip_grad_norm", "use `max_grad_norm`"),
    ("optimizer_class optimizer_kwargs", "use `optimizer` and `optimizer_eps`"),
    (
        "normalize normalize_kwargs norm_obs norm_reward",
        "use `normalize_observations` and `normalize_values`",
    ),
    ("n_stack stack_size num_stack history_length", "use `frame_stack`"),
    ("repeat_action_probability", "use `sticky_actions`"),
    ("eval_freq eval_frequency eval_every", "use `eval_interval`"),
    ("n_eval_episodes num_eval_episodes", "use `eval_episodes`"),
    (
        "save_freq checkpoint_freq save_model",
        "a run folder is always saved, every `checkpoint_seconds`",
    ),
    ("cuda gpu use_gpu", "set `device` to gpu"),
    ("random_seed random_state", "use `seed`"),
    ("torch_deterministic deterministic", "remove it, because a `seed` always gives the same run"),
    (
        "verbose progress_bar",
        "remove it: the command always shows progress, and in Python `learn(n, progress=True)` does",
    ),
    (
        "tensorboard_log tensorboard tb_log_name log_dir logdir log_folder exp_name track",
        "remove it: `swiftq train --out DIR` writes TensorBoard events into its run folder",
    ),
    ("render render_mode capture_video", "remove it, and use `swiftq watch` on the trained policy"),
    (
        "optimize_memory_usage replay_buffer_class replay_buffer_kwargs handle_timeout_termination",
        "remove it, because replay already stores each observation once and handles time limits",
    ),
    ("stats_window_size", "remove it; recent returns cover the latest 100 episodes"),
    ("reset_num_timesteps", "remove it, because learning always goes on from where it stopped"),
];

/// An option, the starts of values that it has elsewhere, and the cure.
const VALUES: &[(&str, &str, &str)] = &[
    ("device", "cuda mps", "a graphics card is `gpu`"),
    ("device", "auto", "leave it out for the processor"),
    ("loss", "mse l2", "use `squared`"),
    ("loss", "smooth", "use `huber`"),
    (
        "learning_rate",
        "lin_",
        "give the first rate, and `learning_rate_final_fraction` for a linear fall",
    ),
    ("train_freq", "[ (", "give the number alone, and its unit as `train_freq_unit`"),
    (
        "preset",
        "mlppolicy cnnpolicy multiinputpolicy",
        "use `dqn`, whose network follows from the space",
    ),
    ("preset", "ddqn", "use `double-dqn`"),
    ("preset", "q-learning qlearning q-table", "use `tabular`"),
    ("preset", "c51", "set `head` to categorical"),
    ("preset", "qrdqn qr-dqn", "set `head` to quantile"),
    ("preset", "dueling", "set the option `dueling`"),
];

/// What to do about an option of this name, if it is a known one from elsewhere.
pub fn cure_for_name(name: &str) -> Option<&'static str> {
    NAMES.iter().find(|(names, _)| names.split(' ').any(|known| known == name)).map(|found| found.1)
}

/// What to do about a refused `value` of an option, if it is a known one from elsewhere.
pub(super) fn cure_for_value(option: &str, value: &str) -> Option<&'static str> {
    let value = value.trim_start_matches('"').to_lowercase();
    let is_known = |starts: &str| starts.split(' ').any(|start| value.starts_with(start));
    VALUES.iter().find(|(name, starts, _)| *name == option && is_known(starts)).map(|found| found.2)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::SCHEMA;

    #[test]
    fn cures_name_real_options_and_foreign_names_do_not() {
        let is_option = |word: &str| SCHEMA.iter().any(|option| option.name == word);
        for (names, cure) in NAMES {
            assert_eq!(names.split(' ').find(|name| is_option(name)), None);
            for word in cure.split('`').skip(1).step_by(2).filter(|word| !word.contains([' ', ':']))
            {
                assert!(is_option(word) || ["preset", "env"].contains(&word), "{word}");
            }
        }
    }
}
