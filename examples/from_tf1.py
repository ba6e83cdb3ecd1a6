"""A TF1-era environment, network and agent, ported to graphrl. docs/porting.md explains each step.

python run.py --algo dqn --env examples/from_tf1.py:Corridor --set encoder=examples/from_tf1.py:body -n 5000
python run.py --algo examples/from_tf1.py:OldDQN --env examples/from_tf1.py:Corridor --set log_info=bumps -n 5000
"""

import numpy as np
import tensorflow.compat.v1 as tf  # It was `import tensorflow as tf`.
from gymnasium import spaces  # `from gym import spaces` works too, where that is installed.

from graphrl.extend import Algorithm, EpsilonGreedy, Loss, Objective, Policy, masked


class Corridor:
    """An unchanged gym environment: `reset` takes no seed, `step` returns four values, and it uses np.random."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def reset(self):
        self.place, self.door, self.steps, self.bumps = np.random.randint(-2, 3), np.random.choice([-4, 4]), 0, 0
        return np.array([self.place, self.door]) / 4

    def step(self, action):
        wanted = self.place + 2 * action - 1
        self.place, self.steps = np.clip(wanted, -4, 4), self.steps + 1
        self.bumps += wanted != self.place
        found, late = self.place == self.door, self.steps == 20
        info = {"is_success": found, "bumps": self.bumps, "TimeLimit.truncated": late and not found}
        return np.array([self.place, self.door]) / 4, 1.0 if found else -0.05, found or late, info


def body(x, training=False):
    """In TF1, `training` was a placeholder, and the regularizer was tf.contrib.layers.l2_regularizer(1e-4)."""
    with tf.variable_scope("body", regularizer=lambda w: 1e-4 * tf.nn.l2_loss(w)):
        w = tf.get_variable("w", [x.shape[1].value, 64])
        x = tf.layers.batch_normalization(tf.matmul(x, w), momentum=0.9, training=training)
        return tf.layers.dropout(tf.nn.relu(x), 0.1, training=training)


class OldDQN(Algorithm):
    """A TF1 DQN. graphrl supplies the placeholders, session, replay buffer, optimizer, target copy and saver."""

    action_kinds = ("Discrete",)

    def q(self, scope, obs, training=False):
        with tf.variable_scope(f"{scope}/q"):
            return masked(tf.layers.dense(body(obs["obs"], training), self.specs.action.choices[0]), obs)

    def policy(self, obs, state):
        q = self.q("main", obs)
        return Policy(greedy=tf.argmax(q, 1, output_type=tf.int32), extras={"q": q})

    def value(self, obs, state):
        return tf.reduce_max(self.q("main", obs), 1)

    def objective(self, batch):
        q = self.q("main", batch.obs, training=True)
        q = tf.reduce_sum(q * tf.one_hot(batch.action, q.shape[1]), 1)
        target = batch.reward + batch.discount * tf.reduce_max(self.q("target", batch.next_obs), 1)
        return Objective({"q": Loss(tf.square(q - tf.stop_gradient(target)), trains="main/q")})

    def exploration(self):
        return EpsilonGreedy(0.2)
