"""How long to wait before trying again."""


def backoff(tries: int, longest: float) -> float:
    """Half a second, doubled for each of the tries so far."""
    return min(0.5 * (1 << min(tries, 20)), longest)
