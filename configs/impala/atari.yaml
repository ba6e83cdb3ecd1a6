# The paper's shallow network and Atari settings: 32 trajectories of 20 steps in a batch. One step is 4 emulator frames.
# The paper sums its loss over those 640 steps, and graphrl averages it. So the gradient norm of 40 is divided by 640, and
# so is the root of RMSProp's epsilon of 0.01. The paper's value loss is 0.5 times half the squared error.
preset_for: [ALE/*, "*NoFrameskip-v4"]
env: ALE/Pong-v5
atari_preprocessing: true
total_timesteps: 50_000_000
eval_freq: 1_000_000
checkpoint_freq: 2_000_000
checkpoint_minutes: 30
log_freq: 32_000
hidden_sizes: []
frame_stack: 4
reward_clip: 1
terminal_on_life_loss: true
shared_network: true
num_envs: 32
rollout_steps: 20
batch_size: 640
learning_rate: [[0, 6e-4], [100%, 0]]
vf_coef: 0.25
max_grad_norm: 0.0625
optimizer: rmsprop
rmsprop_epsilon: 1.56e-4
with_workers: {num_envs: 16}
