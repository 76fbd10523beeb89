"""Compile for an H100, on a machine with no GPU, every program that the GPU check runs.

The check runs first on xla:cuda with the CPU's plugin standing in, so that yatbox takes its CUDA
branches, and XLA saves each program. CUDA's plugin then compiles those through PJRT's C interface. Last, it reads
the optimised programs of a model in bfloat16 and of a step of training, on one card and on two, for faults that no
CPU would show.
Usage: h100.py FOLDER_OF_CUDA_WHEELS FOLDER_OF_CPU_PLUGIN CHECK
"""

import ctypes
import json
import math
import mmap
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Places in the table of pjrt_c_api.h, which only ever grows at its end, after a header of five words.
HEADER, ERROR_MESSAGE, INITIALIZE, DESTROY, SERIALIZE, CREATE_TOPOLOGY, COMPILE = 5, 1, 3, 40, 49, 82, 89
# CompileOptionsProtos: one replica in one partition, and in two that Shardy makes.
ONE_DEVICE, TWO_DEVICES = bytes.fromhex("1a0420012801"), bytes.fromhex("1a09200128023001980101")
Words = ctypes.Array[ctypes.c_size_t]


def address(content: bytes) -> int:
    return ctypes.cast(ctypes.c_char_p(content), ctypes.c_void_p).value or 0


def struct(*fields: int | bytes) -> Words:
    """PJRT's structs are words: their size, an extension, and the fields. Bytes are a pointer and a length."""
    words = [0, 0]
    for field in fields:
        words += [field] if isinstance(field, int) else [address(field), len(field)]
    made = (ctypes.c_size_t * len(words))(8 * len(words), *words[1:])
    made.kept = fields  # type: ignore[attr-defined]
    return made


def field(number: int, content: bytes) -> bytes:
    """A field of a protocol buffer, of under 128 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content


def dumping_to(folder: Path) -> bytes:
    """The part of a CompileOptionsProto that overrides the flag xla_dump_to."""
    return field(7, field(1, b"xla_dump_to") + field(2, field(1, bytes(folder))))


class Compiler:
    def __init__(self, plugin: Path) -> None:
        library = ctypes.CDLL(str(plugin))
        library.GetPjrtApi.restype = ctypes.POINTER(ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p))
        self.table = library.GetPjrtApi()
        self.call(INITIALIZE)
        string = 0
        settings = [struct(b"target_config", string, description(plugin)), struct(b"topology", string, b"1x1x2")]
        options = b"".join(map(bytes, settings))
        self.topology = self.call(CREATE_TOPOLOGY, b"", address(options), len(settings), 0)[-1]

    def call(self, function: int, *fields: int | bytes) -> Words:
        arguments = struct(*fields)
        if error := self.table[HEADER + function](arguments):
            self.table[HEADER + ERROR_MESSAGE](message := struct(error, 0, 0))
            raise RuntimeError(ctypes.string_at(*message[-2:]).decode())
        return arguments

    def optimised(self, module: bytes, folder: Path) -> str:
        """The text of a program after XLA's optimisations."""
        self.compile(module, dumping_to(folder))
        return next(folder.glob("*after_optimizations.txt")).read_text()

    def compile(self, module: bytes, options: bytes = b"") -> bytes:
        program = struct(module, b"hlo")
        options = (TWO_DEVICES if is_split(module) else ONE_DEVICE) + options
        executable = self.call(COMPILE, self.topology, ctypes.addressof(program), options, 0, 0)[-1]
        compiled = ctypes.string_at(*self.call(SERIALIZE, executable, 0, 0, 0, 0)[3:5])
        self.call(DESTROY, executable)
        return compiled


def is_split(module: bytes) -> bool:
    return b"sdy.sharding" in module


def description(plugin: Path) -> bytes:
    """XLA's own description of the card, which the plugin holds as text."""
    with plugin.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        last = b'device_description_str: "NVIDIA H100 80GB HBM3"'
        end = content.find(last)
        return content[content.rfind(b"gpu_device_info {", 0, end) : end + len(last)]


def module_in(dump: bytes) -> bytes:
    """A dump's first field is the module: a tag, a length in groups of seven bits, and the content."""
    start = next(at for at in range(1, len(dump)) if dump[at] < 128) + 1
    return dump[start : start + sum((byte & 127) << 7 * place for place, byte in enumerate(dump[1:start]))]


def programs_of(commands: list[list[str]], cpu_plugin: Path, scratch: Path, as_h100: bool = False) -> set[bytes]:
    """The programs that some commands run on xla:cuda.

    If yatbox is told that the card is an H100, it asks for cuDNN's attention. The CPU saves that program, and then
    refuses it.
    """
    scratch.mkdir()
    (scratch / "pjrt_c_api_cuda_plugin.so").symlink_to(cpu_plugin.resolve())
    dumping = f'--xla_dump_to="{scratch}" --xla_dump_hlo_as_proto --xla_dump_include_timestamp'
    environment = {"PJRT_PLUGIN_LIBRARY_PATH": str(scratch), "GOPJRT_CUDA_CHECKS": "0"}
    environment["XLA_FLAGS"] = f"{dumping} {os.environ.get('XLA_FLAGS', '')}"
    if as_h100:
        (scratch / "nvidia-smi").write_text('#!/bin/sh\necho "81559, 9.0"\n')
        (scratch / "nvidia-smi").chmod(0o755)
        environment |= {"PATH": f"{scratch}{os.pathsep}{os.environ['PATH']}", "YATBOX_CACHE": str(scratch)}
    for command in commands:
        done = subprocess.run(command, env=os.environ | environment, stderr=subprocess.PIPE, text=True)
        if done.returncode and not (as_h100 and "__cudnn$fmha" in done.stderr):
            sys.exit(f"{command[1]} fails with the CPU standing in for the GPU: {done.stderr}")
    return {module_in(dump.read_bytes()) for dump in scratch.glob("*.before_optimizations.hlo.pb")}


# A model that is wide enough for XLA to use tensor cores. No activation has the shape of one of its matrices.
WIDTH, SLOTS, VOCABULARY = 256, 1152, 640
MATRICES: dict[str, tuple[int, ...]] = {
    "q": (WIDTH, WIDTH),
    "k": (WIDTH, WIDTH),
    "v": (WIDTH, WIDTH),
    "o": (WIDTH, WIDTH),
}
MATRICES |= {"gate": (SLOTS, WIDTH), "up": (SLOTS, WIDTH), "down": (WIDTH, SLOTS)}


def write_wide_model(tiny: Path, folder: Path) -> None:
    """A Llama of one layer in bfloat16, whose weights are all the same small number."""
    shapes: dict[str, tuple[int, ...]] = {"lm_head": (VOCABULARY, WIDTH), "model.embed_tokens": (VOCABULARY, WIDTH)}
    for name in ("model.norm", "model.layers.0.input_layernorm", "model.layers.0.post_attention_layernorm"):
        shapes[name] = (WIDTH,)
    for name, shape in MATRICES.items():
        shapes[f"model.layers.0.{'self_attn' if len(name) == 1 else 'mlp'}.{name}_proj"] = shape
    header, size = {}, 0
    for name, shape in shapes.items():
        end = size + 2 * math.prod(shape)
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": [size, end]}
        size = end
    encoded = json.dumps(header).encode()
    folder.mkdir()
    (folder / "model.safetensors").write_bytes(len(encoded).to_bytes(8, "little") + encoded + b"\0\x3c" * (size // 2))
    config = {"model_type": "llama", "hidden_size": WIDTH, "intermediate_size": SLOTS, "vocab_size": VOCABULARY}
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 1, "num_attention_heads": 4}))
    shutil.copy(tiny / "tokenizer.json", folder)


def wide_commands(kit: Path, folder: Path) -> list[list[str]]:
    """A batch of prompts is read, and then stepped through."""
    write_wide_model(kit / "models" / "tiny-llama", folder)
    (folder / "prompts.txt").write_text("\n".join(f"To be, or not {n}" for n in range(8)))
    generate = [str(kit / "yatbox"), "generate", "--model", str(folder), "--prompts", str(folder / "prompts.txt")]
    return [[*generate, "--tokens", "2", "--endless", "--backend", "xla:cuda", "--devices", n] for n in "12"]


def training_commands(kit: Path, folder: Path) -> list[list[str]]:
    """A step of the preset gpt2, at a small size."""
    (folder / "text.txt").write_text("To be, or not to be. " * 100)
    train = [str(kit / "yatbox"), "train", "--corpus", str(folder / "text.txt"), "--backend", "xla:cuda"]
    size = ["--preset", "gpt2", "--layers", "1", "--width", "128", "--context", "64", "--batch", "8", "--steps", "1"]
    return [[*train, *size, "--devices", n, "--out", str(folder / f"trained-{n}")] for n in "12"]


def types_of_products(program: str) -> list[tuple[str, str]]:
    types = dict(re.findall(r"(%[\w.-]+) = \(?(\w+)\[", program))
    products = re.findall(r" (?:dot|custom-call)\((%[\w.-]+), (%[\w.-]+)[,)]", program)
    return [(types[left], types[right]) for left, right in products]


def has_mask(program: str) -> bool:
    """Whether float32 is still cut to bfloat16's bits."""
    return "constant(4294901760)" in program and bool(re.search(r"u32\[[\d,]+\]\S* and\(", program))


def faults_in_split(program: str) -> list[str]:
    """What is wrong with the optimised text of a program of the wide model on two cards."""
    collectives = re.findall(r" = (.+?) (?:all-gather|all-to-all|collective-permute)(?:-start)?\(", program)
    moved = [shape for types in collectives for shape in re.findall(r"\[([\d,]+)\]", types)]
    # The smallest matrix is larger than any activation that is gathered.
    largest = max((math.prod(map(int, shape.split(","))) for shape in moved), default=0)
    checks = {
        "a weight moves between the cards": largest < WIDTH * WIDTH,
        "the cards' writes are not added up": "all-reduce" in program,
    }
    return [fault for fault, holds in checks.items() if not holds]


def faults_in_training(program: str, split: bool) -> list[str]:
    checks = {
        "a step does not write over its state": "input_output_alias" in program,
        "a step's products don't take bfloat16": types_of_products(program).count(("bf16", "bf16")) >= 12,
        "the kernel's distance has lost its rounding": has_mask(program),
        "attention is not fused on one card": split or "__cudnn$fmhaSoftmaxBackward" in program,
        "two cards exchange more than sums": not split or ("all-reduce" in program and "all-gather" not in program),
    }
    return [fault for fault, holds in checks.items() if not holds]


def faults_in(program: str) -> list[str]:
    """What is wrong with the optimised text of a program that multiplies by the wide model's FFN."""
    faults = []
    shapes = f"(?:{SLOTS},{WIDTH}|{WIDTH},{SLOTS}|{VOCABULARY},{WIDTH}|{WIDTH},{VOCABULARY})"
    if re.search(rf"f32\[{shapes}\]", program):
        faults.append("a weight is widened to float32")
    # XLA joins products that share an input, so a layer has four with weights. Attention's own are in float32.
    if types_of_products(program).count(("bf16", "bf16")) < 4:
        faults.append("the products with weights don't take bfloat16")
    if not has_mask(program):
        faults.append("the mask that cuts the second piece is gone")
    return faults


def main() -> None:
    wheels, cpu, check = map(Path, sys.argv[1:])
    cpu_plugin = cpu / "xla_plugins" / "xla_cpu_pjrt" / "xla_cpu_pjrt.so"
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        modules = programs_of([[sys.executable, str(check)]], cpu_plugin, scratch / "check")
        wide = programs_of(wide_commands(check.parent, scratch / "model"), cpu_plugin, scratch / "wide")
        trained = programs_of(training_commands(check.parent, scratch), cpu_plugin, scratch / "train", as_h100=True)
        # The step is the largest program of each run.
        training = [max((m for m in trained if is_split(m) == split), key=len) for split in (False, True)]

        # With no card there is nothing to tune on. The other flag is one that yatbox always sets.
        flags = ["--xla_gpu_autotune_level=0", "--xla_gpu_enable_dynamic_slice_fusion=false"]
        flags += [f'--xla_gpu_cuda_data_dir="{wheels.resolve() / "nvidia" / "cu13"}"']
        os.environ |= {"XLA_FLAGS": " ".join(flags), "TF_CPP_MIN_LOG_LEVEL": "2"}
        compiler = Compiler(wheels / "jax_plugins" / "xla_cuda13" / "xla_cuda_plugin.so")
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            with_kernels = sum(b"sm_90" in compiled for compiled in pool.map(compiler.compile, modules))
            print(f"{len(modules)} programs compiled; {with_kernels} have kernels for sm_90")
            read = [*wide, *training]
            folders = [scratch / f"optimised-{n}" for n in range(len(read))]
            programs = dict(zip(read, pool.map(compiler.optimised, read, folders), strict=True))

    layers = [programs[m] for m in wide if not is_split(m) and f"bf16[{SLOTS},{WIDTH}]" in programs[m]]
    split_layers = [programs[m] for m in wide if is_split(m) and f"bf16[{SLOTS // 2},{WIDTH}]" in programs[m]]
    steps = [program for program in layers if f"bf16[{VOCABULARY},{WIDTH}]" in program]
    faults = [fault for program in layers for fault in faults_in(program)]
    faults += [fault for program in split_layers for fault in faults_in_split(program)]
    faults += [fault for module in training for fault in faults_in_training(programs[module], is_split(module))]
    if len(layers) < 2 or not steps or not all("input_output_alias" in step for step in steps):
        faults.append("there is no layer, or no step that writes over its cache")
    if len(split_layers) != len(layers):
        faults.append("a layer is not split over two cards")
    counts = f"{len(layers)} programs with weights in bfloat16 and a step of training, on one card and on two:"
    print(counts, "; ".join(faults) or "as they should be")
    sys.exit(bool(faults) or not with_kernels)


if __name__ == "__main__":
    main()
