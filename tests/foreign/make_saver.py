"""Trains a hand-written TF1 policy gradient on CartPole, and saves it with tf.train.Saver, for docs/porting.md.

It writes examples/old/cartpole_pg, the same variables in Saver's other layouts under saver/, and the graph's outputs
for 200 observations. Run it in this folder, on Python 3.7 with TensorFlow 1.15 and gym 0.15.
"""

import shutil
from pathlib import Path

import gym
import numpy as np
import tensorflow as tf

TRAINED_IN = "/tmp/cartpole_pg"  # The folder is moved afterwards, so the paths in its `checkpoint` file are stale.
ITERATIONS, BATCH, GAMMA = 40, 2000, 0.99


def mlp(x, outputs):
    for name in ("fc1", "fc2"):
        x = tf.layers.dense(x, 16, tf.nn.relu, name=name)
    return tf.layers.dense(x, outputs, name="out")


tf.set_random_seed(0)
obs, action, returns = tf.placeholder(tf.float32, [None, 4]), tf.placeholder(tf.int32), tf.placeholder(tf.float32)
with tf.variable_scope("obs_filter"):
    mean = tf.get_variable("mean", initializer=tf.zeros(4), trainable=False)
    var = tf.get_variable("var", initializer=tf.ones(4), trainable=False)
x = tf.clip_by_value((obs - mean) / tf.sqrt(var + 1e-8), -10, 10)
with tf.variable_scope("pi"):
    logits = mlp(x, 2)
with tf.variable_scope("vf"), tf.device("/cpu:1"):  # A sharded Saver writes one file for each device.
    value = mlp(x, 1)[:, 0]

advantage = tf.stop_gradient(returns - value)
log_prob = -tf.nn.sparse_softmax_cross_entropy_with_logits(labels=action, logits=logits)
loss = tf.reduce_mean(tf.square(returns - value) - log_prob * advantage)
train = tf.train.AdamOptimizer(0.01).minimize(loss, tf.train.get_or_create_global_step())
batch_mean, batch_var = tf.nn.moments(obs, 0)
update_filter = [mean.assign_add(0.1 * (batch_mean - mean)), var.assign_add(0.1 * (batch_var - var))]
sample, saver = tf.multinomial(logits, 1)[0, 0], tf.train.Saver()

env = gym.make("CartPole-v1")
env.seed(0)
session = tf.Session(config=tf.ConfigProto(device_count={"CPU": 2}))
session.run(tf.global_variables_initializer())
for iteration in range(1, ITERATIONS + 1):
    seen, taken, to_go = [], [], []
    while len(seen) < BATCH:
        state, done, start = env.reset(), False, len(seen)
        while not done:
            seen.append(state)
            taken.append(session.run(sample, {obs: [state]}))
            state, _, done, _ = env.step(taken[-1])
        to_go += [1 - GAMMA**steps for steps in range(len(seen) - start, 0, -1)]
    session.run(train, {obs: seen, action: taken, returns: to_go})
    session.run(update_filter, {obs: seen})
    if iteration % (ITERATIONS // 2) == 0:
        saver.save(session, TRAINED_IN + "/model.ckpt", iteration, write_meta_graph=iteration == ITERATIONS)

for folder in ("../../examples/old/cartpole_pg", "saver"):
    shutil.rmtree(folder, ignore_errors=True)
shutil.move(TRAINED_IN, "../../examples/old/cartpole_pg")
for name, version, sharded in (("v1", 1, False), ("v1-sharded", 1, True), ("sharded", 2, True)):
    Path("saver", name).mkdir(parents=True)
    other = tf.train.Saver(write_version=version, sharded=sharded, save_relative_paths=True)
    other.save(session, f"saver/{name}/model.ckpt", write_meta_graph=False)

inputs = np.float32(seen[:: len(seen) // 200][:200])
outputs = session.run({"logits": logits, "value": value}, {obs: inputs})
np.savez_compressed("saver/expected.npz", obs=inputs, **outputs)
