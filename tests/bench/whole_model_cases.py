"""The cases of whole_models.py. Each is a generator that stops once, when it has compiled what it
needs, and then measures and gives its rows of the table."""

import copy
import dataclasses
import gc
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, NamedTuple

import plain_models
import torch
from plain_models import LONGEST, Config, Model, twin_of

import kernelselect.torch as kt

BF16 = torch.bfloat16
CACHED_TOKENS = 512
ROUNDS = 7


class Row(NamedTuple):
    work: str
    stock_ms: float
    ours_ms: float
    note: str = ""


Case = Generator[None, None, list[Row]]


def shallow(config: Config) -> Config:
    """It needs the same compiled code, but little memory while other cases are compiling too."""
    return dataclasses.replace(config, layers=config.stage_layers or config.layers)


def forget_races() -> None:
    """Those that were run while the cases shared the GPU."""
    kt.wait()
    kt.configure()
    gc.collect()
    torch.cuda.empty_cache()


def milliseconds(work: Callable[[], Any]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start)


def in_turns(graphs: dict[str, torch.cuda.CUDAGraph], replays: int) -> dict[str, float]:
    """The median milliseconds of a replay. Each round starts with another graph."""
    names, times = list(graphs), {name: [] for name in graphs}
    for first in range(ROUNDS):
        for name in names[first % len(names) :] + names[: first % len(names)]:
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            for _ in range(replays):
                graphs[name].replay()
            end.record()
            times[name].append((start, end))
    torch.cuda.synchronize()
    return {
        name: statistics.median(start.elapsed_time(end) for start, end in events) / replays
        for name, events in times.items()
    }


def captured(model: Model, inputs: Any) -> tuple[torch.cuda.CUDAGraph, torch.Tensor]:
    model(*inputs)
    kt.wait()
    for _ in range(3):
        model(*inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = model(*inputs)
    return graph, logits


def inference_models(config: Config, batch: int, length: int) -> tuple[dict[str, Model], Any]:
    stock = plain_models.build(config, BF16).eval()
    stock.fill_cache(batch, max(length, CACHED_TOKENS))
    models = {"stock": stock, "ours": kt.accelerate(twin_of(stock))}
    if config.is_llama:
        models["fp8"] = kt.accelerate(twin_of(stock), fp8=True)
    tokens = torch.randint(config.vocabulary, (batch, length), device="cuda")
    positions = torch.arange(length, device="cuda") + (CACHED_TOKENS - 1 if length == 1 else 0)
    return {name: each.compile_by_stage() for name, each in models.items()}, (tokens, positions)


@torch.no_grad()
def inference(title: str, config: Config, batch: int, length: int) -> Case:
    models, inputs = inference_models(shallow(config), batch, length)
    for model in models.values():
        model(*inputs)
    del models, model
    forget_races()
    yield

    models, inputs = inference_models(config, batch, length)
    graphs = {name: captured(model, inputs) for name, model in models.items()}
    replays = 1 if config.is_llama and length > 1 else 4 if config.is_llama else 20
    times = in_turns({name: graph for name, (graph, _) in graphs.items()}, replays)
    right = models["stock"].in_float32(*inputs)
    errors = {name: (logits - right).norm() / right.norm() for name, (_, logits) in graphs.items()}
    work = f"decoding at batch {batch}" if length == 1 else f"prefill of {length:,}"
    return [
        Row(
            f"{title}{' with fp8=True' if name == 'fp8' else ''}: {work}",
            times["stock"],
            times[name],
            f"error {errors[name]:.4f}, stock's {errors['stock']:.4f}",
        )
        for name in list(models)[1:]
    ]


def trainers(config: Config, is_compiled: bool) -> list[Callable[[torch.Tensor], torch.Tensor]]:
    """Stock and ours. Each takes a step on a batch, and gives its loss."""

    def trainer(model: Model) -> Callable[[torch.Tensor], torch.Tensor]:
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
        positions = torch.arange(1024, device="cuda")
        if is_compiled:
            model.compile_by_stage()

        def step(text: torch.Tensor) -> torch.Tensor:
            with torch.autocast("cuda", BF16):
                loss = model(text[:, :-1], positions, text[:, 1:].contiguous())
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            return loss.detach()

        return step

    stock = plain_models.build(config, torch.float32)
    ours = kt.accelerate(copy.deepcopy(stock))
    return [trainer(stock), trainer(ours)]


def learnable_text(vocabulary: int) -> torch.Tensor:
    """Tokens whose frequencies fall off as words' do, so that the loss has somewhere to go."""
    return (vocabulary ** torch.rand(8, 1025, device="cuda")).long() - 1


def training(title: str, config: Config, is_compiled: bool) -> Case:
    for step in trainers(shallow(config), is_compiled):
        step(learnable_text(config.vocabulary))
    del step
    forget_races()
    yield

    steps, losses = trainers(config, is_compiled), ([], [])

    def step_milliseconds(count: int, first: int = 0) -> list[float]:
        """On each side, of `count` steps with no synchronization between them."""
        texts = [learnable_text(config.vocabulary) for _ in range(count)]
        times = {
            side: milliseconds(partial(losses[side].extend, map(steps[side], texts))) / count
            for side in (first, 1 - first)
        }
        return [times[0], times[1]]

    def medians(count: int, rounds: int) -> list[float]:
        times = [step_milliseconds(count, first=turn % 2) for turn in range(rounds)]
        return [statistics.median(each) for each in zip(*times, strict=True)]

    step_milliseconds(1)
    kt.wait()
    step_milliseconds(3)
    one_by_one, in_a_run = medians(1, rounds=24), medians(5, rounds=6)
    stock, ours = (torch.stack(each) for each in losses)
    note = (
        f"loss {stock[0]:.3f} to {stock[-1]:.3f} in {len(stock)} steps, "
        f"ours within {(ours - stock).abs().max():.4f}"
    )
    work = f"{title}: {'compiled' if is_compiled else 'eager'} training"
    return [
        Row(f"{work} step, in runs of 5", *in_a_run, note),
        Row(f"{work} step, each one synchronized", *one_by_one),
    ]


def transformers_llama(config: Config) -> torch.nn.Module:
    import transformers

    transformers.logging.set_verbosity_error()
    described = transformers.LlamaConfig(
        num_hidden_layers=config.layers,
        hidden_size=config.width,
        intermediate_size=config.hidden,
        num_attention_heads=config.heads,
        num_key_value_heads=config.kv_heads,
        vocab_size=config.vocabulary,
    )
    with torch.device("cuda"):
        return transformers.AutoModelForCausalLM.from_config(described, dtype=BF16).eval()


@torch.no_grad()
def generating(title: str, config: Config) -> Case:
    prompt, new_tokens = torch.randint(config.vocabulary, (1, 128), device="cuda"), 16

    def generate(model: Any) -> None:
        model.generate(
            prompt, min_new_tokens=new_tokens, max_new_tokens=new_tokens, do_sample=False
        )

    generate(kt.accelerate(transformers_llama(shallow(config))))
    forget_races()
    yield

    stock = transformers_llama(config)
    models = stock, kt.accelerate(twin_of(stock))
    times = [[milliseconds(lambda m=m: generate(m)) for m in models] for _ in range(4)]
    medians = (statistics.median(each) / new_tokens for each in zip(*times[1:], strict=True))
    return [Row(f"{title} of transformers: eager generate, per token", *medians)]


@torch.no_grad()
def new_lengths(title: str, config: Config) -> Case:
    """PyTorch has met every length before, on both sides, so only our own delays count."""
    lengths = random.Random(0).sample(range(1, LONGEST + 1), 30)
    prompts = [torch.randint(config.vocabulary, (1, n), device="cuda") for n in lengths]

    def steps(model: Any) -> list[float]:
        return [milliseconds(lambda p=p: model(p, logits_to_keep=1)) for p in prompts]

    steps(transformers_llama(shallow(config)))
    torch.cuda.empty_cache()
    yield

    model = transformers_llama(config)
    model(max(prompts, key=torch.numel), logits_to_keep=1)  # grows the allocator's pool
    stock = steps(model)
    with tempfile.TemporaryDirectory() as empty:
        os.environ["KS_CACHE_DIR"] = empty
        os.environ.pop("KS_READ_ONLY_CACHE_DIR", None)
        ours = steps(kt.accelerate(model))
        kt.wait()
    slowest = max(stock[1:]), max(ours[1:])
    note = (
        f"ours takes {slowest[1] / slowest[0]:.2f} times as long; its first took {ours[0]:.0f} ms"
    )
    return [Row(f"{title} of transformers: slowest of 30 new lengths, empty cache", *slowest, note)]
