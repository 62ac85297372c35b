"""The protocol and the clock that the Python workers share."""

import json
import statistics
import sys
import time
from collections.abc import Callable

MARK = "ANSWER "  # peers print other things too
_SLOW_SECONDS = 2.0


def serve(answer: Callable[[dict], dict]) -> None:
    for line in sys.stdin:
        try:
            found = answer(json.loads(line))
        except Exception as error:  # one peer's failure is a result, and the run goes on
            found = {"error": f"{type(error).__name__}: {error}"}
        print(f"\n{MARK}{json.dumps(found, default=lambda array: array.tolist())}", flush=True)


def clocked(work: Callable[[], object]) -> tuple[float, object]:
    began = time.process_time()
    result = work()
    return time.process_time() - began, result


def warm_time(work: Callable[[], object], budget: float, compiles: bool) -> tuple[float, object]:
    """The median CPU time of the calls after the first. A slow peer is timed by its first call."""
    first, result = clocked(work)
    if first > _SLOW_SECONDS and not compiles:
        return first, result
    times: list[float] = []
    while sum(times) < budget:
        times.append(clocked(work)[0])
    return statistics.median(times), result
