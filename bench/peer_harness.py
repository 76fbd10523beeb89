"""lm-evaluation-harness on the task of quiz.py. Usage: peer_harness.py MODEL [BASE_URL API_KEY]

With a URL it is the harness's client of /v1/completions, and otherwise its own backend, on transformers.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import lm_eval
from common import report
from lm_eval.api.registry import get_model
from quiz import questions

BATCH = 32


def scorer(model: str, url: str | None = None, key: str = "") -> Any:  # noqa: ANN401
    if url is None:
        return get_model("hf")(pretrained=model, dtype="float32", device="cpu", batch_size=BATCH)
    os.environ["OPENAI_API_KEY"] = key
    settings = {"base_url": url + "/completions", "tokenizer_backend": "huggingface", "batch_size": BATCH}
    return get_model("local-completions")(model=model, **settings)


def main(folder: Path, arguments: list[str]) -> None:
    (folder / "quiz.jsonl").write_text("\n".join(map(json.dumps, questions())))
    task = {
        "task": "quiz",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(folder / "quiz.jsonl")}, "cache_dir": str(folder)},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "Question: {{question}}\nAnswer:",
        "doc_to_choice": "choices",
        "doc_to_target": "label",
        "metric_list": [{"metric": "acc"}],
    }
    model, times = scorer(*arguments), []
    score = model.loglikelihood

    def timed(requests: object) -> object:
        began = time.perf_counter()
        scores = score(requests)
        times.append(time.perf_counter() - began)
        return scores

    model.loglikelihood = timed
    results = lm_eval.simple_evaluate(model=model, tasks=[task], bootstrap_iters=0)
    samples = sorted(results["samples"]["quiz"], key=lambda sample: sample["doc_id"])
    scores = [score for sample in samples for score in sample["filtered_resps"]]
    report(seconds=sum(times), scores=scores, accuracy=results["results"]["quiz"]["acc,none"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:])
