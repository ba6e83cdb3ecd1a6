"""The environments that ship with graphrl. `graphrl.envs` registers them with gymnasium."""
