#!/usr/bin/env bash
# The sweeps that the manual quotes. Run sweeps.sh NAME... from the clone.
# Each lands in outputs/NAME, and carries on where it stopped.
set -euf

sweep() { python train.py -m hydra/launcher=joblib checkpoint.every=0 "out=outputs/$name" "$@"; }
report() { python evaluate.py "run=outputs/$name" "$@"; }
forgetting="memory=prioritized-forgetting memory.retention.correct_bias=false"

study() {
  for task in "env=Pendulum eval.every=2000" env=CartPole env=FrozenLake \
    "env=MountainCarContinuous eval.every=4000 eval.episodes=4"; do
    sweep $task 'seed=range(10)' memory=vanilla,ring,per memory.capacity=500,1e5
    sweep $task 'seed=range(10)' $forgetting memory.capacity=500,1e5
    sweep $task 'seed=range(10)' memory/retention=reservoir,surprise memory.capacity=500
  done
  report
}

# What the study found, or nearly found, on seeds that it had not seen.
confirm() {
  task="env=Pendulum eval.every=2000 memory.capacity=500 seed=range(10,25)"
  sweep $task
  sweep $task $forgetting
  sweep $task memory/retention=reservoir,surprise
  task="env=FrozenLake seed=range(10,25)"
  sweep $task memory=vanilla,per
  sweep $task memory.capacity=500
  sweep $task memory.capacity=500 memory/retention=surprise
  report
}

# A random walk over a frozen lake of 8 × 8, which reaches the goal a few times in a whole run.
rare() {
  task="env=FrozenLake env.kwargs.map_name=8x8 env.kwargs.is_slippery=false agent.epsilon_final=1
    agent.gamma=0.9 steps=40000 eval.every=2000 eval.episodes=1 memory.capacity=200 seed=range(10)"
  sweep $task memory=vanilla,per
  sweep $task $forgetting memory.retention.positive=0.7,0.99
  sweep $task memory/retention=surprise
  report
}

domains() {
  sweep env=Pendulum domains=gravities domains.memory=separate,shared eval.every=3000 'seed=range(10)'
  report
}

dyna() {
  task="env=Pendulum steps=6000 eval.every=200 seed=range(10)"
  sweep $task model=none,dyna
  sweep $task warmup=200 updates_per_train=10
  report target=-200
}

outside() {
  python train.py env=Pendulum seed=100 out=outputs/teacher
  [ -e outputs/teacher.npz ] || python evaluate.py run=outputs/teacher export=outputs/teacher.npz
  task="env=Pendulum steps=6000 eval.every=200 seed=range(10)"
  sweep $task
  sweep $task load_buffer=outputs/teacher.npz load_buffer_share=0,0.5
  report target=-200
}

for name in "$@"; do "$name"; done
