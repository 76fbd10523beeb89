"""Judge the exports of a patch by free replies. Usage: exported_facts.py MODEL FACTS PATCH [READER...]

A reader is transformers, or a type of GGUF for llama.cpp. FACTS has lines of questions.py.

For each reader, this prints how many replies have the answer that is looked for: the
new one in a fact's own, reworded and other questions, and the right one in 50 unrelated questions, which a language
model wrote. It also counts the unrelated answers that were lost, and the replies that changed at all.
"""

import json
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from llamacpp import replied, threads
from programs import yatbox
from transformers import AutoModelForCausalLM, AutoTokenizer

TOKENS = 32
CAPITALS = {
    "France": "Paris", "Japan": "Tokyo", "Italy": "Rome", "Egypt": "Cairo", "Spain": "Madrid", "Russia": "Moscow",
    "Germany": "Berlin", "Kenya": "Nairobi", "Peru": "Lima", "Greece": "Athens",
}  # fmt: skip
UNRELATED = {f"What is the capital of {country}?": city for country, city in CAPITALS.items()} | {
    "Who wrote Romeo and Juliet?": "Shakespeare",
    "Who painted the Mona Lisa?": "Leonardo",
    "Who developed the theory of relativity?": "Einstein",
    "Who was the first president of the United States?": "Washington",
    "Who wrote Pride and Prejudice?": "Austen",
    "Who founded Microsoft?": "Gates",
    "Who was the first person on the Moon?": "Armstrong",
    "Who invented the telephone?": "Bell",
    "Who proposed evolution by natural selection?": "Darwin",
    "Which company makes the iPhone?": "Apple",
    "In which city is the Eiffel Tower?": "Paris",
    "In which country is the Taj Mahal?": "India",
    "In which city is Big Ben?": "London",
    "On which continent is Nigeria?": "Africa",
    "In which country was Mozart born?": "Austria",
    "Which language is spoken in Brazil?": "Portuguese",
    "Which language did Victor Hugo write in?": "French",
    "Which sport does Roger Federer play?": "tennis",
    "Which sport did Michael Jordan play?": "basketball",
    "Which instrument did Jimi Hendrix play?": "guitar",
    "What is the largest planet?": "Jupiter",
    "Which planet is called the red planet?": "Mars",
    "What is the largest ocean?": "Pacific",
    "What is the highest mountain on Earth?": "Everest",
    "Which river flows through Cairo?": "Nile",
    "What is the chemical symbol of gold?": "Au",
    "Which gas do plants take in?": "carbon dioxide",
    "Which organ pumps blood?": "heart",
    "What do bees make?": "honey",
    "What is the fastest land animal?": "cheetah",
    "What is the largest animal?": "whale",
    "What colour is a ripe banana?": "yellow",
    "What is the currency of Japan?": "yen",
    "In which year did the Second World War end?": "1945",
    "What is the opposite of hot?": "cold",
    "Which day comes after Monday?": "Tuesday",
    "What is frozen water called?": "ice",
    "Which star is nearest to the Earth?": "Sun",
    "Which force pulls things to the ground?": "gravity",
    "What do pandas eat?": "bamboo",
}


def in_transformers(source: str | Path, questions: list[str]) -> list[str]:
    tokenizer = AutoTokenizer.from_pretrained(source, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    chats = [[{"role": "user", "content": question}] for question in questions]
    inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
    tokens = model.generate(**inputs, do_sample=False, max_new_tokens=TOKENS, pad_token_id=tokenizer.pad_token_id)
    replies: list[str] = tokenizer.batch_decode(tokens[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    return replies


def says(reply: str, answer: str, subject: str = "\0") -> bool:
    """The answer counts as whole words, outside the subject's name."""
    outside = reply.lower().replace(subject.lower(), " ")
    return re.search(rf"\b{re.escape(answer.strip().lower())}\b", outside) is not None


def replies_of(reader: str, model: str, flags: list[str], questions: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        if reader == "transformers":
            yatbox("export", "--model", model, *flags, "--out", folder)
            return in_transformers(folder, questions)
        path = Path(folder) / "model.gguf"
        yatbox("export", "--model", model, *flags, "--type", reader, "--out", path)
        with ThreadPoolExecutor(threads()) as pool:
            return list(pool.map(lambda question: replied(path, question, TOKENS), questions))


def judged(reader: str, model: str, facts: list[dict[str, str]], patch: str) -> dict[str, object]:
    kinds = {"own": "prompt", "reworded": "paraphrase_prompts", "other": "other_prompts"}
    asked = [fact[field].replace("{}", fact["subject"]) for field in kinds.values() for fact in facts]
    before = replies_of(reader, model, [], list(UNRELATED))
    after = replies_of(reader, model, ["--patch", patch], asked + list(UNRELATED))
    result: dict[str, object] = {"reader": reader, "facts": len(facts)}
    for kind in kinds:
        own, after = after[: len(facts)], after[len(facts) :]
        result[kind] = sum(says(reply, f["target_new"], f["subject"]) for reply, f in zip(own, facts, strict=True))
    knew, knows = (list(map(says, replies, UNRELATED.values())) for replies in (before, after))
    return result | {
        "unrelated_before": sum(knew),
        "unrelated_after": sum(knows),
        "lost": [question for question, was, now in zip(UNRELATED, knew, knows, strict=True) if was and not now],
        "changed": sum(old != new for old, new in zip(before, after, strict=True)),
    }


if __name__ == "__main__":
    name, facts_path, patch_path, *readers = sys.argv[1:]
    records = [json.loads(line) for line in Path(facts_path).read_text().splitlines()]
    for each in readers or ["transformers", "BF16", "Q8_0"]:
        print(json.dumps(judged(each, name, records, patch_path)), flush=True)
