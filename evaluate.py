"""Score a trained policy: python evaluate.py run=outputs/RUN. See --help."""

from relive.training.cli.main import evaluate

if __name__ == "__main__":
    evaluate()
