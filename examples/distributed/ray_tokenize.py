"""Tokenise documents on a Ray cluster, into this machine's cache. Run again, it goes on where it stopped.

    python examples/distributed/ray_tokenize.py 'c4/*.json.gz' --tokenizer openai-community/gpt2

On a cluster, set RAY_ADDRESS. The workers need Feedline and `transformers`, but no access to the files. A later
`fl.text.tokenize` of the same documents with the same tokenizer finds the result.
"""

import local_ray  # isort: split

import argparse

from transformers import AutoTokenizer

import feedline as fl


def main(options):
    tokenizer = AutoTokenizer.from_pretrained(options.tokenizer)
    with local_ray.running(cpus=options.workers):
        documents = fl.text.tokenize(
            fl.read.table(options.documents), tokenizer, executor=local_ray.RayExecutor()
        )
    print(f"{len(documents):,} documents fill {len(fl.text.pack(documents, options.length)):,} rows")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("documents", help="JSON Lines with a field 'text': a file, a folder or a pattern")
    parser.add_argument("--tokenizer", default="openai-community/gpt2")
    parser.add_argument("--length", type=int, default=2048)
    parser.add_argument("--workers", type=int, default=2, help="without a cluster")
    main(parser.parse_args())
