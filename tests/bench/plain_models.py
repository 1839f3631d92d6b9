"""Llama and GPT-2 in plain PyTorch, with fused QKV and gate/up weights. They know nothing of us."""

import copy
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass(frozen=True)
class Config:
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    vocabulary: int
    is_llama: bool
    stage_layers: int | None = 4  # compiled as one graph for all stages; None is the whole model


LLAMA_3_8B = Config(32, 4096, 14336, 32, 8, 128256, is_llama=True)
GPT_2 = Config(12, 768, 3072, 12, 12, 50257, is_llama=False, stage_layers=None)
GPT_2_MEDIUM = Config(24, 1024, 4096, 16, 16, 50304, is_llama=False)
LONGEST = 2048


def norm_for(config: Config) -> nn.Module:
    return (nn.RMSNorm if config.is_llama else nn.LayerNorm)(config.width, eps=1e-5)


def rotated(x: Tensor, rotation: Tensor) -> Tensor:
    (first, second), (cos, sin) = x.float().chunk(2, -1), rotation
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


class Attention(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.head_size = config.width // config.heads
        self.head_counts = config.heads, config.kv_heads, config.kv_heads
        has_bias = not config.is_llama
        self.qkv = nn.Linear(config.width, sum(self.head_counts) * self.head_size, has_bias)
        self.out = nn.Linear(config.width, config.width, has_bias)
        self.register_buffer("keys", None)
        self.register_buffer("values", None)

    def forward(self, x: Tensor, positions: Tensor, rotation: Tensor | None) -> Tensor:
        batch, length, width = x.shape
        heads = self.qkv(x).view(batch, length, -1, self.head_size)
        q, k, v = (each.transpose(1, 2) for each in heads.split(self.head_counts, 2))
        if rotation is not None:
            q, k = rotated(q, rotation), rotated(k, rotation)
        if self.keys is not None:
            self.keys[:, :, positions], self.values[:, :, positions] = k, v
        if length == 1:
            k, v = self.keys, self.values
        y = F.scaled_dot_product_attention(q, k, v, is_causal=length > 1, enable_gqa=True)
        return self.out(y.transpose(1, 2).reshape(batch, length, width))


class GatedMlp(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.gate_up = nn.Linear(config.width, 2 * config.hidden, bias=False)
        self.down = nn.Linear(config.hidden, config.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        gate, up = self.gate_up(x).chunk(2, -1)
        return self.down(F.silu(gate) * up)


class GeluMlp(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.up = nn.Linear(config.width, config.hidden)
        self.down = nn.Linear(config.hidden, config.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(F.gelu(self.up(x), approximate="tanh"))


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.attention_norm, self.attention = norm_for(config), Attention(config)
        self.mlp_norm = norm_for(config)
        self.mlp = GatedMlp(config) if config.is_llama else GeluMlp(config)

    def forward(self, x: Tensor, positions: Tensor, rotation: Tensor | None) -> Tensor:
        x = x + self.attention(self.attention_norm(x), positions, rotation)
        return x + self.mlp(self.mlp_norm(x))


class Stage(nn.ModuleList):
    def forward(self, x: Tensor, positions: Tensor, rotation: Tensor | None) -> Tensor:
        for block in self:
            x = block(x, positions, rotation)
        return x


class Head(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.norm = norm_for(config)
        self.logits = nn.Linear(config.width, config.vocabulary, bias=False)

    def forward(self, x: Tensor, targets: Tensor | None) -> Tensor:
        """The loss, or with no targets the logits of the next token."""
        if targets is None:
            return self.logits(self.norm(x[:, -1]))
        return F.cross_entropy(self.logits(self.norm(x)).flatten(0, 1), targets.flatten())


class Model(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.tokens = nn.Embedding(config.vocabulary, config.width)
        depth = config.stage_layers or config.layers
        self.stages = nn.ModuleList(
            Stage(Block(config) for _ in range(depth)) for _ in range(config.layers // depth)
        )
        self.head = Head(config)
        if not config.is_llama:
            self.places = nn.Embedding(LONGEST, config.width)

    def embed(self, tokens: Tensor, positions: Tensor) -> tuple[Tensor, Tensor | None]:
        if self.config.is_llama:
            return self.tokens(tokens), self.rotations[:, positions]
        return self.tokens(tokens) + self.places(positions), None

    def forward(self, tokens: Tensor, positions: Tensor, targets: Tensor | None = None) -> Tensor:
        x, rotation = self.embed(tokens, positions)
        for stage in self.stages:
            x = stage(x, positions, rotation)
        return self.head(x, targets)

    def compile_by_stage(self) -> "Model":
        """For fixed shapes, which is torch.compile at its best."""
        for part in [*self.stages, self.head] if self.config.stage_layers else [self]:
            part.compile(fullgraph=True, dynamic=False)
        return self

    def fill_cache(self, batch: int, length: int) -> None:
        config, like = self.config, self.tokens.weight
        shape = batch, config.kv_heads, length, config.width // config.heads
        for module in self.modules():
            if isinstance(module, Attention):
                module.keys, module.values = (like.new_empty(shape).normal_() for _ in "kv")

    def in_float32(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """The logits, with one block at a time widened, since all of them would not fit."""
        x, rotation = self.embed(tokens, positions)
        for stage in self.stages:
            for block in stage:
                x = copy.deepcopy(block).float()(x.float(), positions, rotation)
        return copy.deepcopy(self.head).float()(x, None)


def build(config: Config, dtype: torch.dtype, device: str = "cuda") -> Model:
    with torch.device("meta"):
        model = Model(config).to(dtype)
    model.to_empty(device=device)
    torch.manual_seed(0)
    for name, parameter in model.named_parameters():
        nn.init.normal_(parameter, mean=float(name.endswith("norm.weight")), std=0.02)
    if config.is_llama:
        half = config.width // config.heads // 2
        frequencies = 500000 ** -(torch.arange(half, device=device) / half)
        angles = torch.arange(LONGEST, device=device)[:, None] * frequencies
        model.register_buffer("rotations", torch.stack([angles.cos(), angles.sin()]))
    else:
        model.head.logits.weight = model.tokens.weight
    return model


def twin_of(model: nn.Module) -> nn.Module:
    """Other modules around the same tensors."""
    return copy.deepcopy(
        model, {id(each): each for each in (*model.parameters(), *model.buffers())}
    )
