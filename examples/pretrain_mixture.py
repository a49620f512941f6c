"""Pretrain a small language model on a mixture of document sets, with no epochs. Run again, it resumes.

python examples/pretrain_mixture.py 0.7='web/*.jsonl.gz' 0.3=code.jsonl --steps 1000
"""

import argparse
import itertools
from pathlib import Path

import torch
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

import feedline as fl

INPUTS = ["input_ids", "labels", "position_ids"]


def mixture(sources, tokenizer, length, batch_size):
    """All rows have one length, so the shares of rows are those of tokens."""
    weights = {path: float(weight) for weight, path in (source.split("=", 1) for source in sources)}
    rows = {path: fl.text.pack(fl.text.tokenize(fl.read.table(path), tokenizer), length) for path in weights}
    mix = fl.Mix(weights, num_samples=10**12)
    return fl.Loader(
        fl.concat(rows), batch_size, sampler=mix, seed=0, columns=INPUTS, collate="dict", framework="torch"
    )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", nargs="+", metavar="WEIGHT=PATH", help="JSON Lines with a field 'text'")
    parser.add_argument("--tokenizer", default="openai-community/gpt2")
    parser.add_argument("--length", type=int, default=512)
    parser.add_argument("--width", type=int, default=256)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--steps", type=int, default=1000, help="in all, with those of earlier runs")
    parser.add_argument("--checkpoint", type=Path, default="pretraining.pt")
    options = parser.parse_args(arguments)

    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(options.tokenizer)
    loader = mixture(options.sources, tokenizer, options.length, options.batch_size)
    sizes = {"hidden_size": options.width, "intermediate_size": 4 * options.width, "num_attention_heads": 4}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=2, **sizes))
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    parts, done = {"model": model, "optimizer": optimizer, "loader": loader}, 0
    if options.checkpoint.exists():
        saved = torch.load(options.checkpoint)
        done = saved["steps"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    for step, batch in enumerate(itertools.islice(loader, max(options.steps - done, 0)), done + 1):
        loss = model(**batch).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f}")
        if step % 100 == 0 or step == options.steps:
            partial = options.checkpoint.with_suffix(".partial")
            torch.save({"steps": step, **{name: part.state_dict() for name, part in parts.items()}}, partial)
            partial.replace(options.checkpoint)


if __name__ == "__main__":
    main()
