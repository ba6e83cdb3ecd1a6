"""What every other package builds on: specs, state, seeding, schedules, errors, and the lazy TensorFlow import."""
