# The agent of Gopalakrishnan et al. (2021, arXiv:2011.12930). Pass a keypoint model with --set keypoints=DIR.
lstm_size: 128
sequence_length: 8
burn_in: 0
n_step: 3
double_q: true
batch_size: 16
learning_rate: 1e-4
max_grad_norm: 10
tau: 0.005
target_period: 1
