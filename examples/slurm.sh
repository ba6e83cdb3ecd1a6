#!/usr/bin/env bash
# A job that survives pre-emption and its time limit:  sbatch examples/slurm.sh
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120

# Slurm sends USR1 two minutes before the time limit, and TERM for a pre-emption or scancel. On either, graphrl saves.
trap 'kill -USR1 $!' USR1
trap 'kill -TERM $!' TERM

# A job that was requeued, or is submitted again, continues the run. Once the run has finished, it does nothing.
python run.py --algo sac --env HalfCheetah-v5 --seed "${SLURM_ARRAY_TASK_ID:-0}" \
  --out "runs/halfcheetah-${SLURM_ARRAY_TASK_ID:-0}" --resume &
run=$!

while kill -0 $run 2>/dev/null; do wait $run; done  # A signal ends `wait` early.
wait $run
status=$?

# Slurm requeues a pre-empted job itself, but not one that has run out of time.
if ((status == 128 + $(kill -l USR1))); then
  # One task of an array has the id of the whole array, so a task is named by its index.
  job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
  scontrol requeue "${job:-$SLURM_JOB_ID}"
fi
exit $status
