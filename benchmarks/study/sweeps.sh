#!/usr/bin/env bash
# The sweeps that the manual quotes. Run sweeps.sh NAME... from the clone.
# Each lands in outputs/NAME, and carries on where it stopped.
set -euf

sweep() { python train.py -m hydra/launcher=joblib checkpoint.every=0 "out=outputs/$name" "$@"; }
report() { python evaluate.py "run=outputs/$name" "$@"; }
export PYTHONPATH=benchmarks/study
room="env=rooms:Room steps=24000 num_envs=8 eval.every=2400 seed=range(20)"
few="batch_size=16 train_every=32"
memories=memory=vanilla,per,prioritized-forgetting

# Rare rewards, few updates and a small buffer. The next three each change one of those.
scarce() {
  sweep $room $few memory.capacity=500 $memories
  sweep $room $few memory.capacity=500 memory=per priorities.newcomer=max
  report
}

roomy() {
  sweep $room $few memory=vanilla,per
  sweep $room $few memory=per priorities.newcomer=max
  report
}

frequent() {
  sweep $room $few memory.capacity=500 +env.kwargs.width=1.2 $memories
  report
}

ample() {
  sweep $room memory.capacity=500 $memories
  report
}

# The README's figure is the comparison of the first sweep.
tiny() {
  task="env=Pendulum seed=range(10) memory.capacity=500 eval.every=2000"
  sweep $task 'memory=glob(*)'
  report
  sweep $task memory/retention=reservoir,surprise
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
