"""Federated instruction tuning, with one client for each category of instruction.

    python examples/federated_instructions.py databricks-dolly-15k.jsonl

The defaults name Dolly's fields. The loss is on the answers alone, and no row mixes two clients' data.
"""

import argparse
import copy

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import feedline as fl

BATCHES = {"columns": ["input_ids", "labels", "position_ids"], "collate": "dict", "framework": "torch"}


def trained(model, batches, rate):
    local = copy.deepcopy(model).train()
    optimizer = torch.optim.AdamW(local.parameters(), rate)
    for batch in batches:
        optimizer.zero_grad()
        local(**batch).loss.backward()
        optimizer.step()
    return local


@torch.no_grad()
def evaluate(model, batches):
    total = count = 0
    for batch in batches:
        answers = (batch["labels"] != -100).sum().item()
        total += model(**batch).loss.item() * answers
        count += answers
    return total / count


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", help="a table of instructions")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompt", nargs="+", default=["instruction", "context"])
    parser.add_argument("--completion", default="response")
    parser.add_argument("--category", default="category")
    parser.add_argument("--length", type=int, default=1024, help="longer chats are left out")
    parser.add_argument("--per-round", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--local-steps", type=int, default=5)
    parser.add_argument("--rate", type=float, default=2e-5)
    options = parser.parse_args(arguments)

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    table = fl.read.table(options.path, client=options.category)
    chats = fl.text.tokenize(table, tokenizer, prompt=options.prompt, completion=options.completion)
    train, test = (fl.text.pack(part, options.length, "drop", within="client") for part in chats.split(0.05))
    clients = fl.partition.by_column(train, "client")
    rounds = fl.Rounds(
        clients, per_round=options.per_round, batch_size=2, local_steps=options.local_steps, **BATCHES
    )

    for number in range(options.rounds):
        cohort = rounds[number]
        average = {name: torch.zeros_like(value) for name, value in model.state_dict().items()}
        for batches, size in zip(cohort.values(), cohort.sizes, strict=True):
            for name, value in trained(model, batches, options.rate).state_dict().items():
                average[name] += value * float(size / sum(cohort.sizes))
        model.load_state_dict(average)
        loss = evaluate(model, fl.Loader(test, 2, **BATCHES))
        print(f"round {number}: clients {list(cohort.ids)}, test loss {loss:.4f}")


if __name__ == "__main__":
    main()
