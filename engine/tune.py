import os


def E(k: str, d: float) -> float:
    return float(os.environ.get(k, d))
