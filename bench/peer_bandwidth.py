"""The best rate at which PyTorch reads 1 GiB, as a matrix times a vector: generation's own work."""

import torch
from common import median_seconds, report

if __name__ == "__main__":
    matrix = torch.ones(1 << 16, 1 << 12)
    report(bytes_per_second=matrix.nbytes / min(median_seconds(lambda: matrix @ matrix[0], 0, 1) for _ in range(8)))
