"""Accelerates a small Llama from transformers, tunes what it ran, and says who ran what."""

import sys

import torch
import transformers

import kernelselect.torch as kt

results = sys.argv[1] if len(sys.argv) > 1 else "llama_tuning.json"
config = transformers.LlamaConfig(
    hidden_size=1024, intermediate_size=2816, num_hidden_layers=4, num_attention_heads=8
)
with torch.device("cuda"):
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    prompt = torch.randint(config.vocab_size, (1, 64))

with torch.no_grad():
    stock = model(prompt).logits.float()

    kt.configure(results=results)  # what an earlier run has tuned, if there was one
    kt.accelerate(model)
    print(kt.report(model))

    kt.prepare(model, [1, 64])  # without this, PyTorch serves while our kernels compile
    difference = (model(prompt).logits - stock).norm() / stock.norm()
    print(f"The logits differ from the stock model's by {difference:.2%}")

    model.generate(prompt, max_new_tokens=32, do_sample=False, pad_token_id=0)

for each in kt.decisions():
    print("ours   " if each.is_ours else "PyTorch", each.problem, f"({each.reason})")
kt.tune(results, seconds=10, progress=True)
