"""Training with workers. This is the only package that imports Ray, and it does so on first use.

As in Ray, the *driver* is the user's process, which holds the learner. A call, as for a PPO gradient, passes through:

    rollouts.py, apex.py   the training loop, which decides what to ask of each worker
    worker_pool.py         which remembers enough about each worker to rebuild a lost one
    ray_pool.py            which starts the workers as Ray actors, sends the call and waits for the reply
    channel.py             the TCP connection that carries both
    worker_actor.py        the Ray actor, which looks the method up by its name
    worker.py              the worker, whose subclasses stand beside their loops
"""
