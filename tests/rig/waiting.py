import time

PATIENCE_S = 60


def wait_for(condition, explain=lambda: "", timeout_s=PATIENCE_S):
    """The first true value of `condition()`. The limit is far above what a loaded machine needs."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout_s} s\n{explain()}"
        time.sleep(0.03)
    return value
