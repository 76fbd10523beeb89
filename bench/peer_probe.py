"""A probe after every layer, with transformers and scikit-learn. Usage: peer_probe.py MODEL EXAMPLES DTYPE FOLDS

With 5 folds it cross-validates each layer and a shuffled control, as yatbox does. With 1 it fits once, on 80%.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from common import Floats, report
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit, StratifiedKFold, cross_val_score
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from transformers import AutoModel, AutoTokenizer


@torch.inference_mode()
def last_streams(name: str, dtype: str, texts: list[str]) -> Floats:
    """Texts of one length run together, so there is no padding."""
    model, tokenizer = AutoModel.from_pretrained(name, dtype=getattr(torch, dtype)), AutoTokenizer.from_pretrained(name)
    rows = [[tokenizer.bos_token_id, *ids] for ids in tokenizer(texts).input_ids]
    streams = np.zeros((len(texts), model.config.num_hidden_layers, model.config.hidden_size), np.float32)
    for length in set(map(len, rows)):
        for batch in torch.tensor([i for i, row in enumerate(rows) if len(row) == length]).split(64):
            states = model(torch.tensor([rows[i] for i in batch]), output_hidden_states=True, use_cache=False)
            streams[batch.numpy()] = torch.stack([h[:, -1] for h in states.hidden_states[1:]], 1).float().numpy()
    return streams


def main(name: str, examples: str, dtype: str, folds: int) -> None:
    records = [json.loads(line) for line in Path(examples).read_text().splitlines()]
    streams, labels = last_streams(name, dtype, [r["text"] for r in records]), np.array([r["label"] for r in records])
    threadpool_limits(1)  # Such small fits are far slower on several threads.
    split = StratifiedKFold(folds, shuffle=True, random_state=0) if folds > 1 else ShuffleSplit(1, test_size=0.2)
    labelings = [labels, np.random.default_rng(0).permutation(labels)][:folds]
    accuracies = [
        [cross_val_score(LogisticRegression(), x, y, cv=split).mean() for y in labelings]
        for x in map(StandardScaler().fit_transform, streams.swapaxes(0, 1))
    ]
    report(accuracy=max(accuracies)[0])


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]))
