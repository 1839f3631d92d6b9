"""RMSNorm and a SwiGLU block in FP8, with a scale for each row, in four launches. Needs Hopper."""

import torch
from torch.nn import functional

import kernelselect as ks

TOKENS, WIDTH, HIDDEN = 512, 1024, 2816


def scales_for(x: torch.Tensor) -> torch.Tensor:
    return torch.empty(len(x), 1, device="cuda")


def quantized(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    scales = scales_for(x)
    return ks.quantize(x, out_scale=scales), scales


def main() -> None:
    x = torch.randn(TOKENS, WIDTH, device="cuda", dtype=torch.bfloat16)
    gate, up = (x.new_empty(HIDDEN, WIDTH).normal_(std=WIDTH**-0.5) for _ in range(2))
    down = x.new_empty(WIDTH, HIDDEN).normal_(std=HIDDEN**-0.5)
    (gate8, gate_scales), (up8, up_scales), (down8, down_scales) = map(quantized, (gate, up, down))

    x_scales = scales_for(x)
    x8 = ks.layernorm(x, rms=True, out_dtype=torch.float8_e4m3fn, out_scale=x_scales)
    hidden = ks.gemm(
        x8,
        gate8.T,
        up=up8.T,
        activation="silu",
        a_scale=x_scales,
        b_scale=gate_scales.T,
        up_scale=up_scales.T,
    )
    hidden8, hidden_scales = quantized(hidden)
    y = ks.gemm(hidden8, down8.T, a_scale=hidden_scales, b_scale=down_scales.T)

    normal = functional.rms_norm(x, (WIDTH,), eps=1e-5)
    right = (functional.silu(normal @ gate.T) * (normal @ up.T)) @ down.T
    error = float((y - right).float().norm() / right.float().norm())
    if not error < 0.1:
        raise SystemExit(f"The result is {error:.0%} off.")
    print(f"The results match PyTorch's bfloat16 to {error:.1%}.")


if __name__ == "__main__":
    with torch.inference_mode():
        main()
