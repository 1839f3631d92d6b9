"""A mixture of SwiGLU experts in two grouped products, captured once and replayed as it routes."""

import torch
from torch.nn import functional

import kernelselect as ks

TOKENS, WIDTH, HIDDEN, EXPERTS, CHOSEN = 256, 1024, 512, 32, 4


def random_weights(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16) / shape[-1] ** 0.5


def main() -> None:
    router, down = random_weights(EXPERTS, WIDTH), random_weights(EXPERTS, WIDTH, HIDDEN)
    gate, up = random_weights(EXPERTS, 2 * HIDDEN, WIDTH).mT.chunk(2, dim=-1)
    x = torch.randn(TOKENS, WIDTH, device="cuda", dtype=torch.bfloat16)
    numbers = torch.arange(EXPERTS, device="cuda")

    def route() -> tuple[torch.Tensor, torch.Tensor]:
        scores, experts = (x @ router.T).topk(CHOSEN)
        return scores.softmax(-1), experts

    def forward() -> torch.Tensor:
        shares, experts = route()
        sorted_experts, order = experts.flatten().sort()
        ends = torch.searchsorted(sorted_experts, numbers, right=True, out_int32=True)
        hidden = ks.grouped_gemm(x[order // CHOSEN], gate, ends, up=up, activation="silu")
        rows = ks.grouped_gemm(hidden, down.mT, ends)
        return (rows[order.argsort()].view(TOKENS, CHOSEN, WIDTH) * shares[..., None]).sum(1)

    forward()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = forward()
    x.normal_()
    graph.replay()

    shares, experts = route()
    by_each_expert = (functional.silu(x @ gate) * (x @ up)) @ down.mT
    chosen = by_each_expert[experts, torch.arange(TOKENS, device="cuda")[:, None]]
    torch.testing.assert_close(y, (chosen * shares[..., None]).sum(1), atol=0.03, rtol=0.03)
    print("The replayed experts match PyTorch.")


if __name__ == "__main__":
    with torch.inference_mode():
        main()
