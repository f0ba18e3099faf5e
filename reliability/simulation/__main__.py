"""Play a range of seeds, and report every one that breaks an invariant."""

import gc
import logging
import sys
import time
import traceback
from argparse import ArgumentParser
from collections import Counter, defaultdict

from msgspec import to_builtins

from reliability.simulation.generate import LONG, SHORT
from reliability.simulation.history import play
from reliability.simulation.processes import Violation
from reliability.simulation.stage import Stage


def tell(*parts: object) -> None:
    print(*(to_builtins(part, enc_hook=repr) for part in parts))


def main() -> int:
    parser = ArgumentParser(prog="python -m reliability.simulation", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, nargs="?", help="the seed to stop before; without it, one is told in full")
    parser.add_argument("--long", action="store_true", help=f"{LONG.rounds} rounds of faults, not {SHORT.rounds}")
    options = parser.parse_args()
    alone = options.end is None
    seeds = range(options.first, options.first + 1 if alone else options.end)
    if not seeds:
        parser.error(f"there is no seed from {options.first} to before {options.end}")
    logging.disable(logging.ERROR)  # the scheduler's complaints about the faults that are made for it

    seen, broken = Counter[str](), defaultdict[str, list[int]](list)
    with Stage() as stage:
        gc.freeze()
        gc.set_threshold(20_000)
        for number, seed in enumerate(seeds, 1):
            try:
                play(stage, seed, LONG if options.long else SHORT, seen, tell if alone else None)
            except (Violation, Exception) as error:
                what = error.args[0] if isinstance(error, Violation) else repr(error)
                broken[what].append(seed)
                print(traceback.format_exc() if alone else f"Seed {seed}: {what}", flush=True)
            if number % max(100, len(seeds) // 100) == 0:
                print(f"{number:,} of {len(seeds):,} played in {time.process_time():.0f} s of CPU", flush=True)
    for name, times in sorted(seen.items()) if not alone else ():
        print(f"{times:12,} {name}")
    print(f"{len(seeds):,} histories in {time.process_time():.0f} s of CPU; {sum(map(len, broken.values()))} failed.")
    for what, failed in broken.items():
        print(f"{len(failed):,} x {what}: seeds {', '.join(map(str, failed[:10]))}")
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())
