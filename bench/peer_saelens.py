"""SAELens on saved activations. Usage: peer_saelens.py fit ACTIVATIONS OUT NORMALIZE | judge ACTIVATIONS SAE"""

import sys
import time
from collections.abc import Iterator

import numpy as np
import torch
from common import report
from sae_lens import SAE, TopKTrainingSAE, TopKTrainingSAEConfig
from sae_lens.config import SAETrainerConfig
from sae_lens.training.sae_trainer import SAETrainer
from torch import Tensor

WIDTH, BATCH, TOKENS = 128, 512, 1_000_000


def fit(activations: Tensor, out: str, normalize: str) -> None:
    def batches() -> Iterator[Tensor]:
        while True:
            yield from (activations[rows] for rows in torch.randperm(len(activations)).split(BATCH))

    began, steps = time.perf_counter(), TOKENS // BATCH
    sae = TopKTrainingSAE(TopKTrainingSAEConfig(d_in=WIDTH, d_sae=1024, k=16, normalize_activations=normalize))
    config = SAETrainerConfig(
        TOKENS,
        BATCH,
        lr=3e-3,
        lr_end=0,
        lr_warm_up_steps=steps // 50,
        lr_decay_steps=steps // 3,
        n_batches_for_norm_estimate=32,
    )
    trained = SAETrainer(config, sae, batches()).fit()
    seconds = time.perf_counter() - began
    trained.save_inference_model(out)
    report(seconds=seconds)


@torch.no_grad()
def judge(activations: Tensor, folder: str) -> None:
    sae = SAE.load_from_disk(folder)
    error, fired = 0.0, torch.zeros(sae.cfg.d_sae, dtype=torch.bool)
    for x in activations.split(8192):
        latents = sae.encode(x)
        error += (sae.decode(latents) - x).square().sum().item()
        fired |= latents.ne(0).any(0)
    variance = (activations - activations.mean(0)).square().sum().item()
    report(explained_variance=1 - error / variance, dead=1 - fired.float().mean().item())


if __name__ == "__main__":
    saved = torch.from_numpy(np.fromfile(sys.argv[2], np.float32).reshape(-1, WIDTH))
    if sys.argv[1] == "fit":
        fit(saved, sys.argv[3], sys.argv[4])
    else:
        judge(saved, sys.argv[3])
