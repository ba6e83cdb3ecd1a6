# The five additions to C51 that make Rainbow, with the paper's values for them. It names no environment, and leaves
# the range of returns, the learning rate and the buffer's size to the environment's preset.
hidden_sizes: [512]
double_q: true
dueling: true
n_step: 3
prioritized: true
priority_alpha: 0.5
priority_beta: [[0, 0.4], [100%, 1]]
noisy_layers: 1
noisy_sigma: 0.5
exploration_ladder: false
epsilon: 0
