"""Each kernel of `qgram` beside Hyperscan, on ET Open's fast patterns and real payloads of 1,500 bytes."""

from bench import literals
from bench.harness import arguments, save, scaled

COUNTS = [1, 10, 100, 1000, 3000]
KERNELS = ["qgram", "qgram:avx2", "qgram:portable", "hyperscan"]


def main() -> None:
    total = scaled(2_000_000, arguments(__doc__).parse_args().size)
    patterns, blocks = literals.fast_patterns("et-open"), literals.packets(literals.payloads(), 1500, total)
    results = ((count, literals.measure(patterns[:count], blocks, KERNELS)) for count in COUNTS)
    save("kernels", [{"patterns": count, **row} for count, rows in results for row in rows])


if __name__ == "__main__":
    main()
