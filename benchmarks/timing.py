"""Times two ways of doing one job, and keeps the table of ratios."""

import sys
import time

from sqlnb.formatting import Table

RESULT_ROWS = []


def measure_time(work):
    """The best time, and the result."""
    times = []
    while len(times) < 3 and sum(times) < 30 and not (len(times) == 2 and min(times) > 3):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def record_ratio(work, peer, sqlnb_time, peer_time):
    line = work, peer, f"{sqlnb_time:.3g}", f"{peer_time:.3g}", f"{peer_time / sqlnb_time:.2f}"
    RESULT_ROWS.append(line)
    print(*line, sep=" | ", file=sys.stderr)


def compare_times(work, peer, run_sqlnb, run_peer):
    (sqlnb_time, sqlnb_result), (peer_time, peer_result) = measure_time(run_sqlnb), measure_time(run_peer)
    record_ratio(work, peer, sqlnb_time, peer_time)
    return sqlnb_result, peer_result


def print_table():
    print(Table(["work", "peer", "sqlnb s", "peer s", "ratio"], RESULT_ROWS))
