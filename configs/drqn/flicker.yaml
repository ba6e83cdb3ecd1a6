# Catch with half of its frames blank. The other settings come from the catch preset.
env: graphrl/Catch-v0
env_kwargs: {flicker: true}
previous_action_and_reward: true  # In a blank frame, only its own actions tell the agent where the paddle is.
huber_delta: none  # A Huber loss is robust to outliers, so it would overlook the rare misses.
prioritized: true
total_timesteps: 400_000
num_envs: 16
train_freq: 48
batch_size: 12
n_step: 2
target_period: 50
eval_freq: 40_000
