"""Models of transformers compute the same once accelerated, in inference and in training."""

import pytest

torch = pytest.importorskip("torch")

from torch_checks import assert_as_good, three_ways, transformers_model

import kernelselect.torch as kt

BF16 = torch.bfloat16

# With some of the words that their reports must have.
FAMILIES = {
    "bert": "LayerNorm activation residual",
    "gemma": "RMSNorm gating residual",
    "gemma2": "RMSNorm gating residual",
    "gpt2": "LayerNorm GELU activation",
    "gpt_neox": "LayerNorm activation",
    "llama": "RMSNorm gating residual",
    "mistral": "RMSNorm gating residual",
    "mixtral": "RMSNorm residual",
    "phi": "LayerNorm GELU activation",
    "phi3": "RMSNorm gating residual",
    "qwen2": "RMSNorm gating residual",
    "qwen3": "RMSNorm gating residual",
    "t5": "RMSNorm",
    "vit": "LayerNorm activation residual",
}


def hidden_states(model):
    """For the same inputs and the same dropout each time."""
    torch.manual_seed(1)
    if model.main_input_name == "pixel_values":
        return model(torch.randn(2, 3, 4, 92).to(model.device, model.dtype))[0]
    tokens = torch.randint(3, 256, (2, 24), device=model.device)
    decoding = {"decoder_input_ids": tokens.flip(1)} if model.config.is_encoder_decoder else {}
    return model(tokens, **decoding)[0]


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_inference(family, device):
    models = three_ways(transformers_model(family, "AutoModel", device, BF16))
    assert_as_good(*map(hidden_states, models))
    changes = " ".join(kt.report(models[0]).changed.values())
    assert all(word in changes for word in ["linear", *FAMILIES[family].split()])


def without_dropout(model):
    """Its random bits depend on the type of its input."""
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
        for name, value in vars(module).items():
            if "dropout" in name and isinstance(value, float):
                setattr(module, name, 0.0)
    return model


def recorded_types(model):
    types = []
    for module in model.modules():
        module.register_forward_hook(lambda _, __, y: types.append(getattr(y, "dtype", None)))
    return types


@pytest.mark.parametrize("family", FAMILIES)
def test_training_under_autocast(family, device):
    stock = transformers_model(family, "AutoModel", device, torch.float32)
    models, gradients = three_ways(without_dropout(stock).train()), []
    for model in models:
        with torch.autocast(device, BF16, enabled=model is not models[-1]):
            y = hidden_states(model)
        y.backward(torch.randn(y.shape).to(y))
        found = [each.grad.flatten() for each in model.parameters() if each.grad is not None]
        gradients.append(torch.cat(found))
    assert_as_good(*gradients)


@pytest.mark.parametrize("family", ["gpt2", "llama", "t5"])
@pytest.mark.parametrize("dtype", [torch.float32, BF16])
def test_each_module_keeps_its_type_under_autocast(family, dtype, device):
    fast, stock, _ = three_ways(transformers_model(family, "AutoModel", device, dtype))
    types = recorded_types(fast), recorded_types(stock)
    with torch.autocast(device, BF16):
        for model in fast, stock:
            hidden_states(model)
    assert types[0] == types[1]
