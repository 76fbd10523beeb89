"""A client of yatbox, which reads and edits transformers. The server does all the maths.

with yatbox.start("openai-community/gpt2") as model:
    rows = [yatbox.row("The capital of France is", yatbox.edit("heads", 9, only=[8], scale=0))]
    print(model.run(rows, out=yatbox.logits(position=-1))["out"].argmax())
"""

from yatbox.connection import Error
from yatbox.experiment import edit, gradient, logits, read, row
from yatbox.model import Model, join, start, task

__all__ = ["Error", "Model", "edit", "gradient", "join", "logits", "read", "row", "start", "task"]
