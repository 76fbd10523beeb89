"""sparsify's TopK skip transcoder, trained on a recorded FFN. Usage: peer_transcoder.py FOLDER LAYER RATE"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import torch
from common import report
from torch import Tensor

os.environ["SPARSIFY_DISABLE_TRITON"] = "1"  # It needs a GPU.
from sparsify import SparseCoder, SparseCoderConfig

WIDTH, SLOTS, K, BATCH, EPOCHS = 576, 4096, 32, 512, 3


def recorded(folder: Path, split: str, layer: str) -> list[Tensor]:
    paths = (folder / f"{split}.{layer}.{site}" for site in ("ffn_input", "ffn_output"))
    return [torch.from_numpy(np.fromfile(path, np.float32).reshape(-1, WIDTH)) for path in paths]


def trained(x: Tensor, y: Tensor, rate: float) -> SparseCoder:
    coder = SparseCoder(WIDTH, SparseCoderConfig(num_latents=SLOTS, k=K, transcode=True, skip_connection=True))
    batches = [rows for _ in range(EPOCHS) for rows in torch.randperm(len(x)).split(BATCH)]
    adam, steps = torch.optim.Adam(coder.parameters(), rate, fused=True), len(batches)
    schedule = torch.optim.lr_scheduler.LambdaLR(adam, lambda i: min((i + 1) * 50 / steps, 1, 3 * (1 - i / steps)))
    for rows in batches:
        adam.zero_grad()
        coder(x[rows], y[rows]).fvu.backward()
        adam.step()
        schedule.step()
    return coder


def main(folder: Path, layer: str, rate: float) -> None:
    torch.manual_seed(0)
    train = recorded(folder, "train", layer)
    began, processor = time.perf_counter(), time.process_time()
    # Both sides are centred and brought to a variance of 1, so that one rate suits any layer.
    scales = [(side.mean(0), side.var(0).mean().sqrt()) for side in train]

    def standard(sides: list[Tensor]) -> list[Tensor]:
        return [(side - mean) / spread for side, (mean, spread) in zip(sides, scales, strict=True)]

    x, y = standard(train)
    coder = trained(x, y, rate)
    seconds, processor = time.perf_counter() - began, time.process_time() - processor
    with torch.no_grad():
        unexplained = coder(*standard(recorded(folder, "test", layer))).fvu.item()
    report(seconds=seconds, processor=processor, test=unexplained)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], float(sys.argv[3]))
