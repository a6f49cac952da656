import argparse
import warnings

import xnnq

from . import elementwise, fixedpoint, models, moving, products, weights
from .harness import check, measure

RACES = (
    elementwise.RACES
    | moving.RACES
    | products.RACES
    | weights.RACES
    | fixedpoint.RACES
    | models.RACES
)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time xnnq beside its peers, on one thread.")
    parser.add_argument("words", nargs="*", help="run only the work whose name holds one of these")
    parser.add_argument("--rounds", type=int, default=21, help="turns for each contender")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="benchmarks")  # PyTorch's notes on its quantized API
    xnnq.set_num_threads(1)
    xnnq.show_config()
    print("\nEach ratio is the peer's time over xnnq's: above 1, xnnq is faster.\n")
    for name, prepare in RACES.items():
        if arguments.words and not any(word in name for word in arguments.words):
            continue
        race = prepare()
        check(name, race)
        seconds, ratios = measure(race, arguments.rounds)
        peers = ", ".join(f"{label} {ratio:.2f}x" for label, ratio in ratios.items())
        print(f"{name:42}{seconds * 1e6:9.1f} us   {peers}", flush=True)


if __name__ == "__main__":
    main()
