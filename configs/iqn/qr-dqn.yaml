# QR-DQN's fixed quantiles. It names no environment, and leaves everything else to the environment's preset.
quantiles: fixed
