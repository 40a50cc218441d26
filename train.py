"""Train an agent: python train.py env=Pendulum memory=per. See --help."""

from relive.training.cli.main import train

if __name__ == "__main__":
    train()
