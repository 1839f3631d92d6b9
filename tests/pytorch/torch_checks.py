"""Small models and the comparisons that the tests of kernelselect.torch share."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import kernelselect.torch as kt

WIDTH = 128


def error(got, right):
    assert got.shape == right.shape
    return ((got.double() - right.double()).norm() / right.double().norm()).item()


def assert_as_good(got, stock, right):
    """Our error against a wider type is held to PyTorch's own."""
    assert got.dtype == stock.dtype
    assert error(got, right) <= 1.5 * error(stock, right) + 1e-5


def three_ways(model, **options):
    """Accelerated, stock, and stock in float32."""
    return kt.accelerate(copy.deepcopy(model), **options), model, copy.deepcopy(model).float()


def ours(family=""):
    """The problems that our kernels have run."""
    return [each.problem for each in kt.decisions() if each.is_ours and family in each.family]


class GatedBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.RMSNorm(WIDTH, eps=1e-5)
        self.gate_up = nn.Linear(WIDTH, 4 * WIDTH)
        self.down = nn.Linear(2 * WIDTH, WIDTH, bias=False)

    def forward(self, x):
        gate, up = self.gate_up(self.norm(x)).chunk(2, dim=-1)
        return x + self.down(F.silu(gate) * up)


class GeluBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH), nn.Dropout(0.0)
        )

    def forward(self, x):
        return x + self.mlp(self.norm(x))


def with_random_vectors(model):
    """Norms and biases start as ones and zeros, which would hide their being left out."""
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter += 0.2 * torch.randn_like(parameter)
    return model


def blocks(device="cpu", dtype=torch.float32):
    model = nn.Sequential(GeluBlock(), GatedBlock(), GeluBlock())
    return with_random_vectors(model).to(device, dtype)


def transformers_model(family, auto_class, device, dtype):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"vocab_size": 256, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    if family == "t5":
        sizes |= {"d_ff": 2 * WIDTH, "num_decoder_layers": 2}
    elif family != "gpt2":
        sizes |= {"intermediate_size": 2 * WIDTH, "num_key_value_heads": 2, "head_dim": WIDTH // 2}
    if family == "vit":
        sizes |= {"image_size": (4, 92), "patch_size": 4}  # 24 tokens, with the one for the class
    if family == "mixtral":  # every expert, since rounding could change which ones are chosen
        sizes |= {"num_local_experts": 2, "num_experts_per_tok": 2}
    config = transformers.AutoConfig.for_model(family, **sizes)
    model = getattr(transformers, auto_class).from_config(config)
    return with_random_vectors(model).to(device, dtype).eval()


def language_model(family, device="cpu", dtype=torch.float32):
    return transformers_model(family, "AutoModelForCausalLM", device, dtype)
