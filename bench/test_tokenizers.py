"""yatbox's token ids against those of Hugging Face's tokenizers library."""

import functools
import json

import pytest
from huggingface_hub import snapshot_download
from programs import task
from texts import varied_texts
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers.pre_tokenizers import ByteLevel, Digits, Metaspace, Sequence, Split

TEXTS = varied_texts(10_000)
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN = LLAMA3.replace("{1,3}", "")
BY_CASE = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{M}]*[\p{Ll}\p{Lo}\p{M}]+(?i:'s|'t)?|\p{N}{1,3}|\s+(?!\S)"
BYTES = ByteLevel(add_prefix_space=False, use_regex=False)


def assert_same_ids(ours, theirs, texts):
    wanted = theirs.encode_batch(texts, add_special_tokens=False)
    assert [text for text, ids, want in zip(texts, ours["ids"], wanted, strict=True) if ids != want.ids] == []
    assert ours["size"] == theirs.get_vocab_size()


@pytest.mark.parametrize(
    "name, special", [("openai-community/gpt2", 50256), ("HuggingFaceTB/SmolLM2-135M", 0), ("EleutherAI/pythia-70m", 0)]
)
def test_published_tokenizers(name, special):
    folder = snapshot_download(name, allow_patterns=["tokenizer*.json", "*config.json", "special_tokens_map.json"])
    ours, theirs = task("encode", folder, given=TEXTS), Tokenizer.from_file(f"{folder}/tokenizer.json")
    assert_same_ids(ours, theirs, TEXTS)
    assert ours["decoded"] == theirs.decode_batch(ours["ids"], skip_special_tokens=False)
    assert ours["special"] == {"start": [special], "end": [special]}


def trained(pre_tokenizer, normalizer=None, alphabet=None, **settings):
    """Merges are learnt across word breaks, so that a break in the wrong place changes the ids."""
    tokenizer = Tokenizer(models.BPE(**settings))
    tokenizer.pre_tokenizer, tokenizer.decoder = BYTES, decoders.ByteLevel()
    limits = {"limit_alphabet": alphabet} if alphabet else {"initial_alphabet": ByteLevel.alphabet()}
    trainer = trainers.BpeTrainer(vocab_size=2000, special_tokens=["<|endoftext|>"], show_progress=False, **limits)
    tokenizer.train_from_iterator(TEXTS[:1000], trainer)
    tokenizer.pre_tokenizer, tokenizer.normalizer = pre_tokenizer, normalizer
    return tokenizer


def split(pattern, behavior="isolated", invert=False):
    return Sequence([Split(pattern, behavior, invert), BYTES])


def llama3():
    """Half of the merges are gone, so that only ignore_merges reaches their tokens."""
    saved = json.loads(trained(split(Regex(LLAMA3))).to_str())
    saved["model"] |= {"ignore_merges": True, "merges": saved["model"]["merges"][::2]}
    return Tokenizer.from_str(json.dumps(saved))


def with_flags():
    tokenizer = trained(ByteLevel(add_prefix_space=True), normalizers.NFC())
    tokenizer.add_tokens(
        [
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
            AddedToken("<both>", lstrip=True, rstrip=True),
            AddedToken("word", single_word=True),
            AddedToken("cafe\u0301"),
            AddedToken("<|endoftext"),
        ]
    )
    return tokenizer


PIPELINES = {
    "Llama 3": llama3,
    "Qwen": lambda: trained(split(Regex(QWEN)), normalizers.NFC()),
    "added tokens and a prefix space": with_flags,
    "runs of digits": lambda: trained(Sequence([Digits(), ByteLevel(add_prefix_space=True)]), normalizers.NFKC()),
    "another pattern": lambda: trained(split(Regex(BY_CASE)), normalizers.Sequence([normalizers.NFD()])),
    "only the matches": lambda: trained(split(Regex(BY_CASE), "removed", invert=True)),
    "a string": lambda: trained(split(". ")),
    "missing bytes": lambda: trained(ByteLevel(), alphabet=150),
    "an unknown token": lambda: trained(ByteLevel(), alphabet=150, unk_token="<|endoftext|>"),
    "a fused unknown token": lambda: trained(ByteLevel(), alphabet=150, unk_token="<|endoftext|>", fuse_unk=True),
}


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_pipelines(pipeline, tmp_path):
    theirs, texts = PIPELINES[pipeline](), TEXTS if pipeline in ("Llama 3", "Qwen") else TEXTS[:3000]
    theirs.save(str(tmp_path / "tokenizer.json"))
    assert_same_ids(task("encode", tmp_path, given=texts), theirs, texts)


SPACES_OUT = normalizers.Replace(" ", "▁")
LEGACY = normalizers.Sequence([normalizers.Prepend("▁"), SPACES_OUT])
# Each has its normalizer and its pre-tokenizer.
LAYOUTS = {
    "Llama 2": (LEGACY, None),
    "Mistral": (None, Metaspace(prepend_scheme="first", split=False)),
    "Gemma 3": (SPACES_OUT, Split(" ", "merged_with_previous")),
    "a space after every added token": (None, Metaspace(prepend_scheme="always", split=True)),
    "no first space": (normalizers.NFKC(), Metaspace(prepend_scheme="never", split=False)),
    "digits first": (None, Sequence([Digits(individual_digits=True), Metaspace(prepend_scheme="first")])),
    "spaces that end words": (None, Split(" ", "merged_with_previous")),
}


@functools.cache
def pieces():
    """Merges are learnt across spaces too, and most characters are left to fall back."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = SPACES_OUT
    trainer = trainers.BpeTrainer(vocab_size=2000, limit_alphabet=300, show_progress=False)
    tokenizer.train_from_iterator(TEXTS[:1000], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return list(model["vocab"]), [tuple(merge) for merge in model["merges"]]


def falling_back(layout, bytes_kept=range(256), **settings):
    learnt, merges = pieces()
    tokens = dict.fromkeys(["<unk>", "<s>", "</s>", *(f"<0x{b:02X}>" for b in bytes_kept), *learnt])
    settings = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True} | settings
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, merges, **settings))
    tokenizer.normalizer, tokenizer.pre_tokenizer = LAYOUTS[layout]
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    tokenizer.add_special_tokens(["<unk>", "<s>", AddedToken("</s>", normalized=True)])
    tokenizer.add_tokens([AddedToken("▁▁", normalized=False), AddedToken("<right>", rstrip=True), "\n\n"])
    return tokenizer


@pytest.mark.parametrize("layout", LAYOUTS)
def test_byte_fallback(layout, tmp_path):
    theirs = falling_back(layout)
    theirs.save(str(tmp_path / "tokenizer.json"))
    ours = task("encode", tmp_path, given=TEXTS)
    assert_same_ids(ours, theirs, TEXTS)
    wanted = theirs.decode_batch(ours["ids"], skip_special_tokens=False)
    assert ours["decoded"] == wanted


@pytest.mark.parametrize("settings", [{}, {"fuse_unk": False}, {"unk_token": None}, {"ignore_merges": True}], ids=str)
def test_byte_fallback_that_lacks_bytes(settings, tmp_path):
    theirs = falling_back("Mistral", range(0xE4), **settings)
    theirs.save(str(tmp_path / "tokenizer.json"))
    assert_same_ids(task("encode", tmp_path, given=TEXTS[:3000]), theirs, TEXTS[:3000])


@pytest.mark.parametrize("normalizer", [normalizers.NFC(), normalizers.NFKD()], ids=["NFC", "NFKD"])
def test_every_character_of_the_first_two_planes(normalizer, tmp_path):
    """The libraries know different editions of Unicode. 's is one token only after a letter or a number."""
    theirs = Tokenizer(
        models.BPE({char: i for i, char in enumerate(sorted(ByteLevel.alphabet()) + ["'s"])}, [("'", "s")])
    )
    theirs.pre_tokenizer, theirs.normalizer = ByteLevel(add_prefix_space=False), normalizer
    theirs.save(str(tmp_path / "tokenizer.json"))
    characters = [chr(c) for c in range(0x20000) if not 0xD800 <= c < 0xE000]
    texts = ["".join(f"{c}'s a\u0301{c}\u0334 " for c in characters[i : i + 64]) for i in range(0, len(characters), 64)]
    assert_same_ids(task("encode", tmp_path, given=texts), theirs, texts)


def test_a_template_gives_the_start_token(tmp_path):
    theirs = llama3()
    theirs.add_special_tokens(["<|begin_of_text|>"])
    start = ("<|begin_of_text|>", theirs.token_to_id("<|begin_of_text|>"))
    template = processors.TemplateProcessing("<|begin_of_text|> $A", special_tokens=[start])
    theirs.post_processor = processors.Sequence([processors.ByteLevel(), template])
    theirs.save(str(tmp_path / "tokenizer.json"))
    ours = task("encode", tmp_path, given=["Hi there"])
    assert ours["special"]["start"] + ours["ids"][0] == theirs.encode("Hi there").ids


def test_hugging_face_reads_a_learned_tokenizer(tmp_path):
    corpus, saved = tmp_path / "corpus", tmp_path / "tokenizer.json"
    corpus.write_text("".join(TEXTS[:5000]).replace("\0", ""))
    ours, theirs = task("learn", corpus, 4096, saved, given=TEXTS), Tokenizer.from_file(str(saved))
    assert_same_ids(ours, theirs, TEXTS)
    assert ours["decoded"] == theirs.decode_batch(ours["ids"]) == TEXTS
