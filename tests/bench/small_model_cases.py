"""The cases of whole_models.py in which the host's time counts most: six layers of models of
transformers on sequences of 128 tokens, with no CUDA graph."""

import copy
import statistics
from collections.abc import Callable
from typing import NamedTuple

import torch
from whole_model_cases import BF16, Case, Row, forget_races, milliseconds

import kernelselect.torch as kt

LAYERS, LENGTH = 6, 128
WARM_UPS, ROUNDS = 8, 50  # a backward pass's time varies by a fifth from one round to the next
SMALL = {"hidden_size": 1024, "intermediate_size": 3072, "head_dim": 64, "vocab_size": 32000}
SMALL |= {"num_attention_heads": 16, "num_key_value_heads": 8}
SIZES = {"gemma3_text": SMALL, "qwen3": SMALL}  # the others have their defaults


class Work(NamedTuple):
    family: str
    precision: str  # "bf16", "float32", or "autocast" with float32 weights
    batch: int
    is_training: bool = False
    is_compiled: bool = False

    def __str__(self) -> str:
        mode = "both passes" if self.is_training else "inference"
        way = "compiled" if self.is_compiled else "eager"
        return f"{self.family} of transformers: {way} {mode}, {self.precision}, batch {self.batch}"


INFERENCE = [
    *(Work(each, "bf16", 1) for each in ("bert", "gemma3_text", "gpt2", "opt", "t5")),
    Work("bert", "bf16", 64),
    Work("bert", "float32", 1),
    Work("bert", "autocast", 1),
]
TRAINING = [
    *(Work(each, "autocast", n, True) for each in ("bert", "gpt2", "qwen3") for n in (8, 64)),
    Work("opt", "bf16", 64, True),
]
COMPILED = [
    Work("bert", "bf16", 1, is_compiled=True),
    Work("bert", "float32", 8, is_compiled=True),
    Work("qwen3", "bf16", 1, is_compiled=True),
]


def runners(work: Work) -> list[Callable[[], None]]:
    """Stock and ours."""
    import transformers

    transformers.logging.set_verbosity_error()
    sizes = SIZES.get(work.family, {})
    config = transformers.AutoConfig.for_model(work.family, num_hidden_layers=LAYERS, **sizes)
    with torch.device("cuda"):
        dtype = BF16 if work.precision == "bf16" else torch.float32
        stock = transformers.AutoModel.from_config(config, dtype=dtype).train(work.is_training)
        tokens = torch.randint(1000, (work.batch, LENGTH))
    decoding = {"decoder_input_ids": tokens} if config.is_encoder_decoder else {}

    def runner(model: torch.nn.Module) -> Callable[[], None]:
        if work.is_compiled:
            model.compile(dynamic=False)

        @torch.set_grad_enabled(work.is_training)
        def run() -> None:
            with torch.autocast("cuda", BF16, enabled=work.precision == "autocast"):
                y = model(tokens, **decoding)[0]
            if work.is_training:
                y.sum().backward()
                model.zero_grad()

        return run

    ours = kt.accelerate(copy.deepcopy(stock))
    return [runner(stock), runner(ours)]


def row_of(work: Work, stock: Callable[[], None], ours: Callable[[], None]) -> Row:
    ours()
    kt.wait()
    times: dict[Callable[[], None], list[float]] = {stock: [], ours: []}
    for turn in range(WARM_UPS + ROUNDS):
        for run in (stock, ours) if turn % 2 else (ours, stock):
            times[run].append(milliseconds(run))
    return Row(str(work), *(statistics.median(each[WARM_UPS:]) for each in times.values()))


def small_models(works: list[Work]) -> Case:
    pairs = {work: runners(work) for work in works}
    for stock, ours in pairs.values():
        stock()
        ours()
    forget_races()
    yield

    return [row_of(work, *pair) for work, pair in pairs.items()]
