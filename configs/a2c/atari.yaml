# The settings of RL Baselines3 Zoo, which uses TensorFlow 1's RMSProp here. One step is 4 emulator frames.
preset_for: [ALE/*, "*NoFrameskip-v4"]
env: ALE/Pong-v5
atari_preprocessing: true
total_timesteps: 10_000_000
eval_freq: 250_000
checkpoint_freq: 1_000_000
checkpoint_minutes: 30
log_freq: 10_000
hidden_sizes: []
frame_stack: 4
reward_clip: 1
terminal_on_life_loss: true
shared_network: true
num_envs: 16
ent_coef: 0.01
vf_coef: 0.25
optimizer_convention: tf1
with_workers: {num_envs: 8}
