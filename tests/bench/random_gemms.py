"""Prints a workload of random bf16 products for bench_gemm: random_gemms.py COUNT SEED.

Its classes are those of gemm_models.csv. A new seed gives shapes that no one had in view.
"""

import math
import random
import sys

# The hidden and the feed-forward width of some open models.
WIDTHS = [
    (768, 3072),
    (896, 4864),
    (1280, 5120),
    (1536, 8960),
    (2048, 11008),
    (2304, 9216),
    (2560, 9728),
    (3584, 18944),
    (4096, 12288),
    (5120, 17408),
    (6144, 16384),
    (8192, 28672),
]

# Larger ones take long to time, and behave like these.
MOST_PRODUCTS, MOST_ELEMENTS = 1.2e11, 1.8e8

Product = tuple[int, int, int, int, str]  # m, n, k, batch and layout

chance = random.Random()


def size(least: int, most: int, multiple: int = 1) -> int:
    """Each doubling is as likely as any other."""
    drawn = math.exp(chance.uniform(math.log(least), math.log(most)))
    return max(round(drawn / multiple), 1) * multiple


def layer() -> tuple[int, int]:
    """The outputs and inputs of a linear layer, which a large model may divide among GPUs."""
    hidden, wide = chance.choice(WIDTHS)
    gpus = chance.choice([1, 1, 2, 4, 8]) if hidden >= 4096 else 1
    divided = chance.choice([hidden, 3 * hidden, wide, 2 * wide]) // gpus
    return chance.choice([(divided, hidden), (hidden, divided)])


def serve() -> Product:
    return chance.choice([size(1, 6000), size(64, 2000, 8)]), *layer(), 1, "nt"


def dgrad() -> Product:
    return size(2048, 16384, 512), *layer(), 1, "nn"


def wgrad() -> Product:
    return *layer(), size(2048, 65536, 512), 1, "tn"


def batched() -> Product:
    tokens, head, batch = size(64, 1024, 8), size(32, 128, 16), size(8, 512)
    return chance.choice(
        [
            (tokens, tokens, head, batch, "nt"),
            (tokens, head, tokens, batch, "nn"),
            (1, 4 * tokens, head, batch, "nt"),
            (size(8, 128, 8), size(512, 2048, 128), size(512, 2048, 128), batch, "nt"),
        ]
    )


def skinny() -> Product:
    m, n, k = chance.choice(
        [
            (size(16, 512, 16), size(16, 512, 16), size(8000, 300000, 8)),
            (size(16, 64, 8), size(1024, 8192, 128), size(2048, 32768, 128)),
            (size(1000, 6000, 8), size(1000, 6000, 8), size(16, 128, 16)),
            (size(8192, 100000, 64), size(32, 256, 32), size(128, 2304, 64)),
            (size(96, 1024, 32), size(96, 1024, 32), size(96, 4096, 32)),
        ]
    )
    return m, n, k, 1, chance.choice(["nt", "nn", "tn"])


def main(count: int, seed: int) -> None:
    chance.seed(seed)
    print("class,m,n,k,batch,dtype,layout")
    while count > 0:
        kind = chance.choices([serve, dgrad, wgrad, batched, skinny], [27, 4, 6, 5, 10])[0]
        m, n, k, batch, layout = kind()
        if batch * m * n * k <= MOST_PRODUCTS and batch * (m * k + n * k + m * n) <= MOST_ELEMENTS:
            print(kind.__name__, m, n, k, batch, "bf16", layout, sep=",")
            count -= 1


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
