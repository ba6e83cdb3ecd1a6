from training.fake_loop import fake_loop  # noqa: F401
