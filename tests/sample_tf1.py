"""Networks and algorithms as they were written for TensorFlow 1."""

import numpy as np

from graphrl.extend import DQN, PPO, Algorithm, Encoder, GaussianNoise, Loss, Objective, Policy, td_error, tf


def linear(x, **options):
    return tf.matmul(x, tf.get_variable("w", [x.shape[-1].value, 8], **options))


def default_initializer(x):
    with tf.variable_scope("body"):
        return linear(x)


def truncated(x):
    return linear(x, initializer=tf.truncated_normal_initializer(stddev=0.5))


def orthogonal(x):
    return linear(x, initializer=tf.orthogonal_initializer())


def from_numpy(x):
    return linear(x, initializer=lambda shape, dtype, partition_info=None: np.random.randn(*shape).astype("f"))


def from_tensor(x):
    return tf.matmul(x, tf.get_variable("w", initializer=tf.random_uniform([int(x.shape[1]), 8], -1, 1)))


def plain_variables(x):
    for size in (8, 8):
        (width,) = [dimension.value for dimension in x.get_shape()[1:]]
        with tf.name_scope("layer"):
            x = tf.matmul(x, tf.Variable(tf.random_normal([width, size]) / 2, name="w")) + tf.Variable(tf.zeros(size))
    return x


def numpy_variable(x):
    return tf.matmul(x, tf.Variable(np.random.randn(x.shape[1], 8), dtype=tf.float32, name="w"))


def fixed_projection(x):
    return tf.matmul(x, np.random.randn(x.shape[1], 8).astype("f"))


def own_seed(x):
    return linear(x, initializer=tf.glorot_uniform_initializer(seed=3))


def unseeded_initializer(x):
    return linear(x, initializer=tf.constant_initializer(np.random.default_rng().normal(size=(x.shape[1], 8))))


def unseeded_constant(x):
    return x * np.random.default_rng().random(x.shape[1], np.float32)


def calls_python(x):
    return tf.ensure_shape(tf.py_func(np.tanh, [x], tf.float32), x.shape)


def l2(w):
    return 3 * tf.nn.l2_loss(w)


def regularizer_argument(x):
    return linear(x, regularizer=l2)


def regularizer_scope(x):
    with tf.variable_scope(tf.get_variable_scope(), regularizer=l2):
        return linear(x)


def regularizer_layer_and_scope(x):
    with tf.variable_scope(tf.get_variable_scope(), regularizer=tf.nn.l2_loss):  # TensorFlow 1.15 adds both terms.
        return tf.layers.dense(x, 8, use_bias=False, kernel_regularizer=lambda w: 2 * tf.nn.l2_loss(w), name="fc")


def regularizer_collection(x):
    y = linear(x)
    tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, l2(tf.get_variable("w")))
    return y


def unregularized(x):
    return linear(x)


class CallsNetworkTwice(DQN):
    """Its objective calls the main network twice, and does not say which call trains."""

    def q(self, net, obs, *, training=False):
        with tf.variable_scope(f"{net}/q"):
            return self.nets.head("output", self.nets.encode(obs), 2)


class AddsOwnPenalty(DQN):
    def objective(self, batch):
        loss = super().objective(batch).losses["q"]
        return Objective({"q": Loss(loss.value + tf.losses.get_regularization_loss("main"), loss.trains)})


def always_dropout(x):
    return tf.nn.dropout(linear(x), keep_prob=0.5)


def normal_noise(x):
    return linear(x) + tf.random_normal(tf.shape(x)[:1])[:, None]


def dropout_in_training(x, training):
    return tf.layers.dropout(linear(x), 0.5, training=training)


def batch_norm(x, training=False):
    return tf.layers.batch_normalization(x, momentum=0.5, training=training)


def batch_norm_by_hand(x, is_training):
    with tf.variable_scope("batch_normalization"):
        mean = tf.get_variable("moving_mean", x.shape[1:], initializer=tf.zeros_initializer(), trainable=False)

    def from_batch():
        found = tf.reduce_mean(x, 0)
        with tf.control_dependencies([tf.assign(mean, 0.5 * mean + 0.5 * found)]):
            return x - found

    return tf.cond(tf.constant(is_training), from_batch, lambda: x - mean)


def normalized_and_regularized(x, training=False):
    return regularizer_argument(batch_norm(x, training))


def typical_network(x, training=False):
    x = tf.layers.dense(x, 32, kernel_regularizer=lambda w: 1e-4 * tf.nn.l2_loss(w))
    x = tf.nn.relu(tf.layers.batch_normalization(x, momentum=0.9, training=training))
    return tf.layers.dropout(x, 0.1, training=training) * tf.Variable(tf.random_uniform([32], 0.5, 1.5))


class NoisyValue(PPO):
    def value_network(self, x, action, training):
        return dropout_in_training(x, training)


class NormalizedValue(PPO):
    def value_network(self, x, action, training):
        return batch_norm(x, training)


class SpinningUp(Algorithm):
    """DDPG on TF1's own scopes and layers, with noise from NumPy's global generator."""

    action_kinds = ("Box",)

    def mlp(self, name, x, size):
        with tf.variable_scope(name):
            return tf.layers.dense(tf.layers.dense(x, 8, tf.nn.relu), size)

    def pi(self, obs):
        return tf.tanh(self.mlp("pi", obs["obs"], 1))

    def q(self, obs, action):
        return self.mlp("q", tf.concat([obs["obs"], action], 1), 1)[:, 0]

    def policy(self, obs, state):
        with tf.variable_scope("main"):
            return Policy(self.pi(obs))

    def value(self, obs, state):
        with tf.variable_scope("main"):
            return self.q(obs, self.pi(obs))

    def objective(self, batch):
        with tf.variable_scope("main"):
            q, q_pi = self.q(batch.obs, batch.action), self.q(batch.obs, self.pi(batch.obs))
        with tf.variable_scope("target"):
            next_q = self.q(batch.next_obs, self.pi(batch.next_obs) + tf.random_normal([1], stddev=0.1))
        error = td_error(q, batch.reward, batch.discount, next_q)
        return Objective({"q": Loss(error**2, "main/q"), "pi": Loss(-q_pi, "main/pi")})

    def exploration(self):
        class Global(GaussianNoise):
            def choose(self, policy, step, rng):
                return np.clip(policy["sample"] + np.random.randn(*policy["sample"].shape), -1, 1)

        return Global(1)


class OutsideMain(DQN):
    def objective(self, batch):
        tf.get_variable("stray", [1])
        return super().objective(batch)


class VariableInConstructor(Encoder):
    def __init__(self, settings, shape):
        self.w = tf.Variable(tf.ones([shape[0], 8]))

    def __call__(self, x):
        return tf.matmul(x, self.w)


def placeholder(x):
    return tf.nn.dropout(x, tf.placeholder(tf.float32, []))


def contrib(x):
    return tf.contrib.layers.fully_connected(x, 8)


def version_2_name(x):
    import tensorflow

    return tensorflow.get_variable("w", [1])


def layer_class(x):
    return tf.layers.Dense(8)(x)


def rnn_cell(x):
    return tf.nn.rnn_cell.LSTMCell(8)


def gamma_noise(x):
    return x + tf.random_gamma([1], 1.0)


def noise_in_a_loop(x):
    return tf.map_fn(lambda row: row + tf.random_normal([1]), x)


def own_collection(x):
    tf.add_to_collection("losses", tf.nn.l2_loss(x))
    return x


def moving_average(x):
    tf.train.ExponentialMovingAverage(0.9).apply([tf.reduce_mean(x)])


def writes_a_weight(x):
    return x * tf.assign(tf.get_variable("w", []), 1.0)


def counts_in_integers(x):
    return x * tf.cast(tf.Variable(0, trainable=False), tf.float32)


def constrained(x):
    return linear(x, constraint=tf.nn.relu)


def local_variable(x):
    return x * tf.get_local_variable("count", [])


def flag_with_default(x):
    return tf.layers.dropout(x, training=tf.placeholder_with_default(False, []))


def summarizes(x):
    tf.summary.histogram("x", x)
    return x


def helper_with_a_scope(x):
    for _ in range(2):
        with tf.variable_scope("layer"):
            x = tf.matmul(x, tf.Variable(tf.random_normal([4, 4]), name="w"))
    return x


def shared_keras_initializer(x):
    initializer = tf.keras.initializers.he_normal()
    return tf.keras.layers.Dense(4, kernel_initializer=initializer)(
        tf.layers.dense(x, 4, kernel_initializer=initializer)
    )


def regularizer_keras(x):
    return linear(x) + 0 * tf.keras.layers.Dense(
        1, kernel_initializer="zeros", bias_initializer="ones", bias_regularizer=l2
    )(x)


def batch_statistics(x, training):
    return linear(x - tf.nn.moments(x, [0])[0] if training else x)


def always_training(x):
    return tf.layers.batch_normalization(x, training=True)


def never_training(x):
    return tf.layers.batch_normalization(x)


def keras_dropout(x):
    return tf.keras.layers.Dropout(0.5)(x)


class CachedVariable(Encoder):
    w = None

    def __call__(self, x):
        self.w = tf.get_variable("w", [4]) if self.w is None else self.w
        return x * self.w


class Template(Encoder):
    template = None

    def __call__(self, x):
        self.template = self.template or tf.make_template("body", linear)
        return self.template(x)
