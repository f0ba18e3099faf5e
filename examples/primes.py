"""Mapping: one task splits up the work, a task for each part runs in parallel, and a last one adds up the results.

For more work: tradewind dags trigger example_primes --conf '{"below": 1000000}'
"""

from datetime import timedelta
from math import isqrt

from tradewind import Param, dag, task

PART = 10_000


@dag(
    schedule=timedelta(minutes=5),
    catchup=False,
    params={"below": Param(100_000, type="integer", minimum=3, maximum=10_000_000)},
    tags=["example"],
)
def example_primes():
    @task
    def split(params):
        below = params["below"]
        return [{"start": start, "stop": min(start + PART, below)} for start in range(2, below, PART)]

    @task
    def count(start, stop):
        return sum(all(n % divisor for divisor in range(2, isqrt(n) + 1)) for n in range(start, stop))

    @task
    def total(counts):
        return sum(counts)

    total(count.expand_kwargs(split()))


example_primes()
