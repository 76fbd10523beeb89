"""A method for each verb, and the types of their fields. `make client` writes this file."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Required, TypedDict, Unpack

from yatbox.connection import Array, Connection


class ActivationsRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    chat: bool
    chat_template_kwargs: Mapping[str, Any]
    layer: int
    messages: Sequence[ChatMessage]
    prompt: str
    remove: Sequence[Removal]
    slots: Required[Sequence[int] | Array]
    steer: Sequence[Steering]
    system: str
    token_ids: Sequence[int] | Array


class AttentionRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    chat: bool
    chat_template_kwargs: Mapping[str, Any]
    edits: Sequence[NnEdit]
    head: int
    layer: int
    messages: Sequence[ChatMessage]
    position: int
    prompt: str
    remove: Sequence[Removal]
    steer: Sequence[Steering]
    system: str
    token_ids: Sequence[int] | Array


class AttributeRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    chat: bool
    chat_template_kwargs: Mapping[str, Any]
    edits: Sequence[NnEdit]
    largest: int
    messages: Sequence[ChatMessage]
    pairs: int
    position: int
    prompt: str
    raw: bool
    remove: Sequence[Removal]
    steer: Sequence[Steering]
    system: str
    task: CircuitTask
    token: str
    token_id: int
    token_ids: Sequence[int] | Array
    versus: str
    versus_id: int
    weights: Mapping[str, float]


class Attribution(TypedDict, total=False):
    cap: float
    count: int
    dropped: int
    error: Required[float]
    logit: Required[float]
    part_count: Required[int]
    parts: Required[list[WhiteboxPart]]
    probability: Required[float]
    prompt: Required[str]
    raw: bool
    scored: CircuitScored
    skipped: list[RecordsSkip]
    token: Required[str]
    token_id: Required[int]
    totals: Required[dict[str, float]]
    versus: str
    versus_id: int
    weights: dict[str, float]


class CalibrateRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    corpus: str
    remove: Sequence[Removal]
    steer: Sequence[Steering]


class CardRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    layer: int
    measure: bool
    remove: Sequence[Removal]
    sign: int
    slot: int
    steer: Sequence[Steering]


class Change(TypedDict, total=False):
    chat: bool
    gain: float
    index: int
    kind: Required[Literal["slot", "head", "line", "fact", "direction"]]
    layer: int
    like: Sequence[str]
    name: str
    prompt: str
    strength: float
    subject: str
    text: str
    unlike: Sequence[str]


class ChatMessage(TypedDict, total=False):
    content: Required[str]
    role: Required[str]


class Checkpoint(TypedDict, total=False):
    architecture: Required[str]
    bytes: Required[int]
    control_vector: str
    dtype: Required[str]
    out: str
    rank: int
    rewritten: list[str]
    tensors: Required[dict[str, int]]


class CircuitAblation(TypedDict, total=False):
    ablated: Required[float]
    ablated_accuracy: Required[float]
    accuracy: Required[float]
    clean: Required[float]
    corrupt: Required[float]
    effect: Required[float]
    pairs: Required[int]
    scored: Required[CircuitScored]
    skipped: list[RecordsSkip]
    to: Required[str]


class CircuitCarrier(TypedDict, total=False):
    head: Required[int]
    layer: Required[int]
    weight: Required[float]


class CircuitCheck(TypedDict, total=False):
    after: Required[float]
    before: Required[float]
    kept: Required[float]
    random: Required[float]
    removed: Required[int]


class CircuitCircuit(TypedDict, total=False):
    accuracy: Required[float]
    all: Required[float]
    candidates: Required[int]
    clean: Required[float]
    completeness: Required[float]
    corrupt: Required[float]
    curve: Required[list[CircuitPoint]]
    faithfulness: Required[float]
    method: Required[str]
    nodes: Required[list[CircuitNode]]
    none: Required[float]
    pairs: Required[int]
    random_completeness: Required[float]
    random_faithfulness: Required[float]
    scored: Required[CircuitScored]
    size: Required[int]
    skipped: list[RecordsSkip]
    test_pairs: Required[int]
    tokens: Required[list[YatToken]]


class CircuitEdge(TypedDict, total=False):
    direct: Required[float]
    effect: Required[float]
    heads: list[CircuitCarrier]
    source: Required[str]
    target: Required[str]
    weight: Required[float]


class CircuitEffect(TypedDict, total=False):
    effect: Required[float]
    error: Required[float]
    index: Required[int]
    layer: Required[int]


class CircuitGraphNode(TypedDict, total=False):
    activation: Required[float]
    constant: Required[float]
    expert: int
    fires: list[str]
    id: Required[str]
    kind: Required[str]
    label: Required[str]
    layer: Required[int]
    less: bool
    mean: Required[float]
    position: Required[int]
    remainder: Required[float]
    score: Required[float]
    slot: Required[int]
    token: Required[str]
    token_id: Required[int]
    words: list[str]
    writes: list[LensScored]


class CircuitGroup(TypedDict, total=False):
    fires: list[str]
    first_layer: Required[int]
    held: CircuitHeld
    id: Required[str]
    label: Required[str]
    last_layer: Required[int]
    less: bool
    nodes: Required[list[str]]
    position: Required[int]
    score: Required[float]
    words: list[str]


class CircuitHead(TypedDict, total=False):
    head: Required[int]
    layer: Required[int]
    position: int


class CircuitHeld(TypedDict, total=False):
    after: Required[float]
    loss: Required[float]
    random: Required[float]
    random_loss: Required[float]
    rivals: list[CircuitRival]


class CircuitLeadingExpert(TypedDict, total=False):
    expert: Required[int]
    layer: Required[int]
    off: Required[float]
    others: Required[list[float]]
    position: Required[int]
    score: Required[float]


class CircuitNode(TypedDict, total=False):
    layer: Required[int]
    position: Required[int]
    score: Required[float]
    slot: Required[int]


class CircuitPair(TypedDict, total=False):
    answer: Required[Sequence[str]]
    clean: Required[str]
    corrupt: Required[str]
    verbatim: bool
    wrong: Required[Sequence[str]]


class CircuitPatching(TypedDict, total=False):
    accuracy: Required[float]
    clean: Required[float]
    corrupt: Required[float]
    effects: Required[list[CircuitEffect]]
    over: Required[str]
    pairs: Required[int]
    position: int
    receivers: list[str]
    scored: Required[CircuitScored]
    skipped: list[RecordsSkip]
    tokens: Required[list[YatToken]]


class CircuitPoint(TypedDict, total=False):
    completeness: Required[float]
    faithfulness: Required[float]
    random_completeness: Required[float]
    random_faithfulness: Required[float]
    size: Required[int]


class CircuitRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    method: str
    nodes: int
    pairs: int
    remove: Sequence[Removal]
    seed: int
    sizes: Sequence[int] | Array
    steer: Sequence[Steering]
    task: Required[CircuitTask]
    test: CircuitTask


class CircuitRival(TypedDict, total=False):
    after: Required[float]
    before: Required[float]
    token: Required[str]
    token_id: Required[int]


class CircuitScored(TypedDict, total=False):
    answer: Required[list[YatToken]]
    wrong: Required[list[YatToken]]


class CircuitTask(TypedDict, total=False):
    name: str
    pairs: Required[Sequence[CircuitPair]]


class CircuitUnit(TypedDict, total=False):
    layer: Required[int]
    position: int
    slot: Required[int]


class ContextsRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    corpus: str
    layer: int
    loss_tokens: int
    remove: Sequence[Removal]
    slots: Sequence[int] | Array
    steer: Sequence[Steering]
    top: int


class DataExample(TypedDict, total=False):
    completion: str
    label: Any
    messages: Sequence[ChatMessage]
    negative: str
    positive: str
    text: str


class Description(TypedDict, total=False):
    backend: Required[str]
    base: Required[bool]
    characters: Required[bool]
    chat: Required[bool]
    config: Required[NnConfig]
    description: Required[str]
    examples: Required[list[str]]
    flags: list[str]
    name: Required[str]
    slots: Required[list[int]]
    switches_thinking: Required[bool]
    thinks: Required[bool]


class DiffDifference(TypedDict, total=False):
    gap: Required[float]
    held_out: Required[int]
    layers: Required[list[DiffLayer]]
    parts: Required[list[DiffPart]]
    points: Required[list[DiffPoint]]
    prompts: Required[int]
    reverted: Required[list[DiffReversion]]
    skipped: Required[list[RecordsSkip]]
    sum: Required[float]
    tokens: Required[list[DiffDisagreement]]
    words: Required[list[str]]


class DiffDisagreement(TypedDict, total=False):
    after: Required[str]
    base: Required[float]
    gap: Required[float]
    token: Required[str]
    token_id: Required[int]
    tuned: Required[float]


class DiffLayer(TypedDict, total=False):
    heads: Required[float]
    layer: Required[int]
    slots: Required[float]


class DiffPart(TypedDict, total=False):
    activation: float
    expert: int
    index: Required[int]
    layer: Required[int]
    name: Required[str]
    source: Required[str]
    value: Required[float]
    words: list[str]


class DiffPoint(TypedDict, total=False):
    at: Required[float]
    log_odds: Required[float]
    weight: Required[float]


class DiffRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    chat: bool
    chat_template_kwargs: Mapping[str, Any]
    largest: int
    lens: str
    messages: Sequence[ChatMessage]
    prompt: str
    prompts: Sequence[DataExample]
    raw: bool
    remove: Sequence[Removal]
    revert: int
    seed: int
    steer: Sequence[Steering]
    system: str
    token: str
    token_ids: Sequence[int] | Array


class DiffReversion(TypedDict, total=False):
    control: Required[float]
    share: Required[float]
    size: Required[int]


class DirectionAlarms(TypedDict, total=False):
    false: Required[float]
    hits: Required[float]


class DirectionDirection(TypedDict, total=False):
    gate: str
    layer: Required[int]
    name: Required[str]
    probe: Required[DirectionProbe]
    value: Required[list[float]]


class DirectionFound(TypedDict, total=False):
    accuracy: Required[float]
    alarms: DirectionAlarms
    control: Required[float]
    counts: Required[list[int]]
    direction: DirectionDirection
    labels: Required[list[str]]
    layer: Required[int]
    layers: Required[list[DirectionReading]]
    scores: Required[list[float]]
    skipped: Required[list[RecordsSkip]]
    slot_control: float
    slots: Required[list[DirectionSlot]]
    test_accuracy: float
    trials: Required[list[DirectionTrial]]


class DirectionProbe(TypedDict, total=False):
    key: Required[list[float]]
    layer: Required[int]
    prompt_end: list[int]
    threshold: Required[float]


class DirectionReading(TypedDict, total=False):
    accuracy: Required[float]
    control: Required[float]
    layer: Required[int]
    test_accuracy: float


class DirectionRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    chat: bool
    examples: Required[Sequence[DataExample]]
    false_alarms: float
    gate: str
    layer: int
    name: str
    positive: str
    remove: Sequence[Removal]
    seed: int
    slots: int
    steer: Sequence[Steering]
    steer_layer: int
    system: str
    test: Sequence[DataExample]
    vector: bool


class DirectionSample(TypedDict, total=False):
    cost: Required[float]
    strength: Required[float]
    text: Required[str]
    tokens: Required[int]


class DirectionSlot(TypedDict, total=False):
    auroc: Required[float]
    expert: int
    layer: Required[int]
    separation: Required[float]
    slot: Required[int]


class DirectionTokenScores(TypedDict, total=False):
    layer: Required[int]
    scores: Required[list[float]]
    tokens: Required[list[YatToken]]


class DirectionTrial(TypedDict, total=False):
    cost: Required[float]
    effect: Required[float]
    layer: Required[int]


class DrawnGraph(TypedDict, total=False):
    cap: float
    check: Required[CircuitCheck]
    edges: Required[list[CircuitEdge]]
    error: Required[float]
    expert: CircuitLeadingExpert
    explained: Required[float]
    groups: Required[list[CircuitGroup]]
    layout: Required[PlotLayout]
    lens: Required[str]
    method: Required[str]
    nodes: Required[list[CircuitGraphNode]]
    past: int
    probability: float
    prompt: Required[str]
    shown_groups: Required[int]
    story: Required[DrawnGraphStoryStruct]
    taught: list[str]
    token: str
    token_id: int
    tokens: Required[list[YatToken]]
    unclear: Required[float]
    versus: str
    versus_id: int


class DrawnGraphStoryStruct(TypedDict, total=False):
    edges: Required[list[CircuitEdge]]
    layout: Required[PlotLayout]
    nodes: Required[list[CircuitGraphNode]]


class EditReport(TypedDict, total=False):
    after: Required[TeachScores]
    before: Required[TeachScores]
    damaged: Required[list[TeachCase]]
    failed: Required[list[TeachCase]]
    generations: list[Generations]
    pasted: Required[TeachReplies]
    skipped: Required[list[RecordsSkip]]
    spilled: Required[list[TeachCase]]
    taught: Required[TeachRemembered | None]


EditRequest = TypedDict(
    "EditRequest",
    {
        "aliases": "Sequence[str]",
        "answer": "str",
        "attention": "bool",
        "base": "bool",
        "changes": "Sequence[Change]",
        "chat": "bool",
        "covariance": "str",
        "facts": "Sequence[TeachFact]",
        "layers": "Sequence[int] | Array",
        "messages": "Sequence[ChatMessage]",
        "method": "str",
        "name": "str",
        "prompt": "str",
        "remove": "Sequence[Removal]",
        "steer": "Sequence[Steering]",
        "subject": "str",
        "system": "str",
        "try": "Sequence[str]",
    },
    total=False,
)


class EvalRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    corpus: str
    held_out: bool
    passages: int
    remove: Sequence[Removal]
    steer: Sequence[Steering]


class Evaluation(TypedDict, total=False):
    agreement: float
    backend: Required[str]
    bits_per_byte: Required[float]
    divergence: float
    held_out: Required[bool]
    original: YatEvaluation
    passages: list[YatPassage]
    text_tokens: Required[int]
    tokens: Required[int]
    val_loss: Required[float]


class ExperimentRow(TypedDict, total=False):
    chat: bool
    chat_template_kwargs: Mapping[str, Any]
    edits: Sequence[NnEdit]
    messages: Sequence[ChatMessage]
    prompt: str
    system: str
    token_ids: Sequence[int] | Array


class ExpertsRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    chat: bool
    chat_template_kwargs: Mapping[str, Any]
    edits: Sequence[NnEdit]
    layer: int
    messages: Sequence[ChatMessage]
    position: int
    prompt: str
    remove: Sequence[Removal]
    steer: Sequence[Steering]
    system: str
    token_ids: Sequence[int] | Array


class ExplainRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    chat: bool
    chat_template_kwargs: Mapping[str, Any]
    corpus: str
    edits: Sequence[NnEdit]
    messages: Sequence[ChatMessage]
    position: int
    prompt: str
    raw: bool
    remove: Sequence[Removal]
    steer: Sequence[Steering]
    system: str
    token: str
    token_id: int
    token_ids: Sequence[int] | Array
    top: int
    versus: str
    versus_id: int
    weights: Mapping[str, float]


class ExportRequest(TypedDict, total=False):
    adapter: bool
    base: bool
    changes: Sequence[Change]
    remove: Sequence[Removal]
    steer: Sequence[Steering]
    type: str


class Firing(TypedDict, total=False):
    activations: Required[list[list[float]]]
    tokens: Required[list[YatToken]]


class ForgetRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    names: Sequence[str]
    remove: Sequence[Removal]
    slots: Sequence[int] | Array
    steer: Sequence[Steering]


class Found(TypedDict, total=False):
    slots: Required[list[FoundCard]]
    total: Required[int]


class FoundCard(TypedDict, total=False):
    agreement: float
    bin_width: Required[float]
    contexts: Required[list[IndexContext]]
    divergence: Required[float]
    estimated: bool
    expert: int
    fired: IndexMatch
    firing_rate: Required[float]
    gate: list[float]
    histogram: Required[list[int]]
    key: list[float]
    label: Required[str]
    layer: Required[int]
    lens: Required[str]
    loss_error: Required[float]
    loss_rise: Required[float]
    loss_tokens: Required[int]
    names: list[str]
    opposite: list[LensScored]
    opposite_contexts: list[IndexContext]
    opposite_words: list[str]
    pattern: IndexPattern
    prototype: PrototypePrototype
    sign: Required[int]
    slot: Required[int]
    suppresses: bool
    threshold: Required[float]
    tokens: Required[int]
    value: list[float]
    words: list[str]
    writes: Required[list[LensScored]]


class GenerateRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    chat: bool
    chat_template_kwargs: Mapping[str, Any]
    edits: Sequence[NnEdit]
    endless: bool
    messages: Sequence[ChatMessage]
    min_p: float
    position: int
    prompt: str
    remove: Sequence[Removal]
    repetition_penalty: float
    seed: int
    steer: Sequence[Steering]
    system: str
    temperature: float
    think_tokens: int
    token_ids: Sequence[int] | Array
    tokens: int
    top_k: int
    top_p: float


class Generated(TypedDict, total=False):
    context_full: bool
    prompt_tokens: list[YatToken]
    reasoning: str
    replies: list[Reply]
    skipped: list[RecordsSkip]
    slid: bool
    sweep: list[DirectionSample]
    text: Required[str]
    tokens: Required[list[YatDrawn]]
    written: str


class Generations(TypedDict, total=False):
    after: Required[str]
    before: Required[str]
    prompt: Required[str]


class GraphRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    chat: bool
    chat_template_kwargs: Mapping[str, Any]
    corpus: str
    edits: Sequence[NnEdit]
    groups: int
    hold: bool
    hold_group: str
    lens: str
    messages: Sequence[ChatMessage]
    method: str
    nodes: int
    position: int
    prompt: str
    remove: Sequence[Removal]
    scan: str
    slot: CircuitUnit
    steer: Sequence[Steering]
    system: str
    token: str
    token_id: int
    token_ids: Sequence[int] | Array
    versus: str
    versus_id: int


class IndexCard(TypedDict, total=False):
    agreement: float
    bin_width: Required[float]
    contexts: Required[list[IndexContext]]
    divergence: Required[float]
    estimated: bool
    expert: int
    firing_rate: Required[float]
    gate: list[float]
    histogram: Required[list[int]]
    key: list[float]
    label: Required[str]
    layer: Required[int]
    lens: Required[str]
    loss_error: Required[float]
    loss_rise: Required[float]
    loss_tokens: Required[int]
    names: list[str]
    opposite: list[LensScored]
    opposite_contexts: list[IndexContext]
    opposite_words: list[str]
    pattern: IndexPattern
    prototype: PrototypePrototype
    sign: Required[int]
    slot: Required[int]
    threshold: Required[float]
    tokens: Required[int]
    value: list[float]
    words: list[str]
    writes: Required[list[LensScored]]


class IndexCatalogue(TypedDict, total=False):
    layer: Required[int]
    loss_tokens: Required[int]
    slots: Required[list[IndexCard]]
    tokens: Required[int]


class IndexContext(TypedDict, total=False):
    activations: Required[list[float]]
    at: Required[int]
    position: Required[int]
    token_ids: Required[list[int]]
    tokens: Required[list[str]]


class IndexMatch(TypedDict, total=False):
    activation: Required[float]
    layer: Required[int]
    slot: Required[int]
    strength: Required[float]


class IndexMatches(TypedDict, total=False):
    slots: Required[list[IndexMatch]]
    text: Required[str]


class IndexPattern(TypedDict, total=False):
    control: Required[float]
    fires: Required[float]
    level: Required[float]
    text: Required[str]
    texts: Required[int]
    token_ids: Required[list[int]]


class IndexRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    pause: bool
    remove: Sequence[Removal]
    steer: Sequence[Steering]


class InterveneRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    heads: Sequence[CircuitHead]
    over: str
    pairs: int
    position: int
    receivers: Sequence[str]
    remove: Sequence[Removal]
    slots: Sequence[CircuitUnit]
    steer: Sequence[Steering]
    task: Required[CircuitTask]
    to: str


class Judged(TypedDict, total=False):
    flagged_count: Required[int]
    highest: Required[NoveltyWindow]
    novel: Required[bool]
    token_count: Required[int]
    tokens: Required[list[NoveltyToken]]
    unknown: str
    window_count: Required[int]
    windows: Required[list[NoveltyWindow]]


class KeyReading(TypedDict, total=False):
    layers: Required[list[PrototypeLayer]]
    slots: Required[list[PrototypePrototype]]
    tokens: Required[int]


class LayersRequest(TypedDict, total=False):
    aliases: Sequence[str]
    answer: str
    attention: bool
    base: bool
    changes: Sequence[Change]
    chat: bool
    covariance: str
    facts: Sequence[TeachFact]
    layers: Sequence[int] | Array
    messages: Sequence[ChatMessage]
    method: str
    prompt: str
    remove: Sequence[Removal]
    steer: Sequence[Steering]
    subject: str
    system: str


class LensAgreement(TypedDict, total=False):
    control: Required[float]
    exact: Required[float]
    jacobian: Required[float]
    layer: Required[int]


class LensComparison(TypedDict, total=False):
    layers: Required[list[LensAgreement]]


class LensExpert(TypedDict, total=False):
    chosen: Required[float]
    expert: Required[int]
    fires: list[str]
    first: Required[float]
    layer: Required[int]
    lens: Required[str]
    passages: Required[list[LensPassage]]
    words: list[str]
    writes: Required[list[LensScored]]


class LensPassage(TypedDict, total=False):
    before: Required[str]
    token: Required[str]
    weight: Required[float]


class LensReading(TypedDict, total=False):
    experts: list[LensExpert]
    lens: Required[str]
    slots: Required[list[LensSlot]]


class LensRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    chat: bool
    chat_template_kwargs: Mapping[str, Any]
    corpus: str
    edits: Sequence[NnEdit]
    lens: str
    messages: Sequence[ChatMessage]
    position: int
    prompt: str
    remove: Sequence[Removal]
    steer: Sequence[Steering]
    system: str
    token_ids: Sequence[int] | Array
    top: int


class LensScored(TypedDict, total=False):
    score: Required[float]
    token: Required[str]
    token_id: Required[int]


class LensSlot(TypedDict, total=False):
    expert: int
    gate: list[float]
    key: list[float]
    layer: Required[int]
    lens: Required[str]
    names: list[str]
    opposite: list[LensScored]
    opposite_words: list[str]
    prototype: PrototypePrototype
    sign: Required[int]
    slot: Required[int]
    value: list[float]
    words: list[str]
    writes: Required[list[LensScored]]


class LensesRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    corpus: str
    layers: Sequence[int] | Array
    remove: Sequence[Removal]
    rows: int
    seed: int
    slots: int
    steer: Sequence[Steering]


class LessonsRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    remove: Sequence[Removal]
    steer: Sequence[Steering]


class LessonsResult(TypedDict, total=False):
    failed: Required[list[str]]
    first: Required[int]
    held: Required[list[bool]]
    layer: Required[int]
    memories: Required[list[TeachMemory]]
    progress: Step
    replaced: list[str]
    skipped: list[RecordsSkip]
    slots: Required[int]
    total: Required[int]
    unchecked: list[str]


class Measured(TypedDict, total=False):
    arrays: Required[dict[str, MeasuredArray]]
    lengths: Required[list[int]]
    out: str


class MeasuredArray(TypedDict, total=False):
    shape: Required[list[int]]
    values: list[float]


class MemoriesRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    remove: Sequence[Removal]
    steer: Sequence[Steering]


class ModelRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    remove: Sequence[Removal]
    steer: Sequence[Steering]


class NnAttentionSpec(TypedDict, total=False):
    rotary: Required[NnRotary]
    window: Required[int]


class NnChoice(TypedDict, total=False):
    expert: Required[int]
    weight: Required[float]


class NnConfig(TypedDict, total=False):
    context: Required[int]
    delta: NnDelta
    embedding_scale: float
    family: str
    ffn: Required[str]
    gated_attention: bool
    groups: int
    head_norms: bool
    head_size: int
    heads: Required[int]
    layer_kinds: str
    layers: Required[int]
    logit_cap: float
    logit_scale: float
    no_ffn_bias: bool
    no_input_norms: bool
    no_mix_bias: bool
    no_qkv_bias: bool
    norm_epsilon: Required[float]
    output_norms: bool
    parallel: bool
    rms_norm: bool
    rotary: NnRotary
    routing: NnRouting
    score_cap: float
    score_scale: float
    sliding: NnAttentionSpec
    slots: Required[int]
    tied: bool
    vocabulary: int
    whole_norms: bool
    width: Required[int]
    write_scale: float


class NnDelta(TypedDict, total=False):
    heads: Required[int]
    key_heads: Required[int]
    key_width: Required[int]
    taps: Required[int]
    value_width: Required[int]


class NnEdit(TypedDict, total=False):
    copy: NnSource
    only: Sequence[int] | Array
    position: int
    remove: Sequence[float] | Array
    scale: Sequence[float] | Array
    shift: Sequence[float] | Array
    site: Required[NnSite]


class NnRotary(TypedDict, total=False):
    base: Required[float]
    factor: float
    gain: float
    high: float
    long: str
    low: float
    original: int
    short: str
    unrounded: bool
    width: Required[int]
    yarn: bool


class NnRouting(TypedDict, total=False):
    chosen: Required[int]
    experts: Required[int]
    over_all: bool
    subset: bool


class NnSite(TypedDict, total=False):
    kind: Required[str]
    layer: Required[int]


class NnSource(TypedDict, total=False):
    offset: int
    row: int
    vectors: Sequence[Sequence[float] | Array] | Array


NnSpan = TypedDict("NnSpan", {"from": "Required[int]", "row": "Required[int]", "to": "Required[int]"}, total=False)


class NoveltyRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    remove: Sequence[Removal]
    steer: Sequence[Steering]
    text: str


class NoveltyToken(TypedDict, total=False):
    novel: Required[bool]
    score: Required[float]
    token: Required[str]
    token_id: Required[int]


class NoveltyWindow(TypedDict, total=False):
    end: Required[int]
    loss: Required[float]
    novel: Required[bool]
    score: Required[float]
    start: Required[int]


class PatchRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    remove: Sequence[Removal]
    steer: Sequence[Steering]


class PeakRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    layer: int
    remove: Sequence[Removal]
    steer: Sequence[Steering]
    text: str


class Peaks(TypedDict, total=False):
    layer: Required[int]
    mean: Required[float]
    token_count: Required[int]
    tokens: Required[list[WhiteboxTokenPeak]]


class PlotBand(TypedDict, total=False):
    first: Required[int]
    layer: Required[int]
    lines: Required[int]


class PlotLayout(TypedDict, total=False):
    bands: Required[list[PlotBand]]
    columns: Required[list[PlotPlace]]
    lines: Required[int]
    places: Required[list[PlotPlace]]
    width: Required[float]


class PlotPlace(TypedDict, total=False):
    line: Required[int]
    width: Required[float]
    x: Required[float]


class ProbeRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    chat: bool
    chat_template_kwargs: Mapping[str, Any]
    direction: DirectionDirection
    messages: Sequence[ChatMessage]
    name: str
    prompt: str
    remove: Sequence[Removal]
    steer: Sequence[Steering]
    system: str
    token_ids: Sequence[int] | Array


class Progress(TypedDict, total=False):
    corpus: Required[str]
    done: Required[int]
    error: str
    lens: Step
    paused: Required[bool]
    stage: Required[str]
    tokens: Required[int]
    total: Required[int]


class PrototypeExcerpt(TypedDict, total=False):
    after: Required[str]
    before: Required[str]
    file: str
    line: int
    token: Required[str]
    token_id: Required[int]


class PrototypeLayer(TypedDict, total=False):
    correlation: Required[float]
    layer: Required[int]
    nearest: Required[float]
    slots: list[PrototypePrototype]
    typical: Required[float]


class PrototypePrototype(TypedDict, total=False):
    distance: Required[float]
    layer: Required[int]
    slot: Required[int]
    text: Required[PrototypeExcerpt | None]


class PrototypesRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    corpus: str
    held_out: bool
    layer: int
    remove: Sequence[Removal]
    slots: Sequence[int] | Array
    steer: Sequence[Steering]
    tokens: int


class ReadRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    corpus: str
    experts: Sequence[int] | Array
    layer: int
    lens: str
    remove: Sequence[Removal]
    slots: Sequence[int] | Array
    steer: Sequence[Steering]
    top: int
    writers: int
    writes: str


class Readout(TypedDict, total=False):
    along: Sequence[Sequence[float] | Array] | Array
    at: Sequence[NnSpan]
    directions: Sequence[Sequence[float] | Array] | Array
    metric: bool
    of: str
    position: int
    reduce: str
    rows: Sequence[int] | Array
    site: NnSite
    targets: Sequence[int] | Array
    top: int
    weights: Sequence[Mapping[str, float]]


class RecordRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    chat: bool
    layer: int | Sequence[int] | Array | Literal["all"]
    position: str
    prompts: Sequence[str]
    remove: Sequence[Removal]
    site: str
    steer: Sequence[Steering]
    system: str
    text: str
    window: int


class RecordsSkip(TypedDict, total=False):
    file: str
    line: int
    reason: Required[str]
    record: Required[int]


class RefitLayer(TypedDict, total=False):
    active: Required[float]
    cosine: Required[float]
    divergence: Required[float]
    layer: Required[int]
    linear: Required[float]
    unexplained: Required[float]
    unused: Required[float]


class RefitRefit(TypedDict, total=False):
    corpus_tokens: Required[int]
    held_out: Required[int]
    layers: Required[list[RefitLayer]]
    loss: Required[float]
    replaced_loss: Required[float]
    tokens: Required[int]


class RefitRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    corpus: str
    epochs: int
    k: int
    layers: Sequence[int] | Array
    remove: Sequence[Removal]
    seed: int
    slots: int
    steer: Sequence[Steering]
    tokens: int
    topk: bool


class RememberRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    chat: bool
    corpus: str
    lessons: Sequence[TeachLesson]
    messages: Sequence[ChatMessage]
    name: str
    prompt: str
    remove: Sequence[Removal]
    steer: Sequence[Steering]
    system: str
    text: str
    verbatim: bool


class Remembered(TypedDict, total=False):
    cost: Required[float | None]
    failed: Required[list[str]]
    first: Required[int]
    held: Required[list[bool]]
    layer: Required[int]
    memories: Required[list[TeachMemory]]
    replaced: list[str]
    skipped: list[RecordsSkip]
    slots: Required[int]
    total: Required[int]
    unchecked: list[str]


class Removal(TypedDict, total=False):
    direction: DirectionDirection
    name: str
    vector: Sequence[float] | Array


class Reply(TypedDict, total=False):
    prompt: Required[str]
    reasoning: str
    record: Required[int]
    text: Required[str]


class RunRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    readouts: Required[Mapping[str, Readout]]
    relevance: bool
    remove: Sequence[Removal]
    rows: Required[Sequence[ExperimentRow]]
    steer: Sequence[Steering]


class SaeRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    corpus: str
    k: int
    l1: float
    latents: int
    layer: int
    remove: Sequence[Removal]
    seed: int
    site: str
    steer: Sequence[Steering]
    tokens: int


class SaeTrained(TypedDict, total=False):
    dead: Required[float]
    explained_variance: Required[float]
    l0: Required[float]
    loss_recovered: Required[float]
    tokens: Required[int]


class Saved(TypedDict, total=False):
    out: Required[str]


class SearchRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    remove: Sequence[Removal]
    steer: Sequence[Steering]
    text: Required[str]
    top: int


class SlotCard(TypedDict, total=False):
    agreement: float
    bin_width: Required[float]
    contexts: Required[list[IndexContext]]
    divergence: Required[float]
    estimated: bool
    expert: int
    firing_rate: Required[float]
    gate: list[float]
    histogram: Required[list[int]]
    key: list[float]
    label: Required[str]
    layer: Required[int]
    lens: Required[str]
    loss_error: Required[float]
    loss_rise: Required[float]
    loss_tokens: Required[int]
    names: list[str]
    opposite: list[LensScored]
    opposite_contexts: list[IndexContext]
    opposite_words: list[str]
    pattern: IndexPattern
    prototype: PrototypePrototype
    sign: Required[int]
    slot: Required[int]
    taught: TeachMemory
    threshold: Required[float]
    tokens: Required[int]
    value: list[float]
    words: list[str]
    writes: Required[list[LensScored]]


class SlotsRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    count: int
    layer: int
    offset: int
    order: str
    remove: Sequence[Removal]
    reverse: bool
    slot: int
    steer: Sequence[Steering]
    text: str
    within: str


class Steering(TypedDict, total=False):
    direction: DirectionDirection
    name: str
    strengths: Required[Sequence[float] | Array]


class Step(TypedDict, total=False):
    done: Required[int]
    stage: Required[str]
    total: Required[int]


class TeachCase(TypedDict, total=False):
    fact: Required[int]
    prompt: Required[str]
    target_new: Required[str]


class TeachFact(TypedDict, total=False):
    aliases: Sequence[str]
    chat: bool
    ground_truth: str
    messages: Sequence[ChatMessage]
    name: str
    neighborhood_answers: Sequence[str]
    neighborhood_prompts: Sequence[str]
    other_prompts: Sequence[str]
    paraphrase_prompts: Sequence[str]
    prompt: Required[str]
    subject: Required[str]
    system: str
    target_new: Required[str]
    verbatim: bool


class TeachForgotten(TypedDict, total=False):
    failed: Required[list[str]]
    memories: Required[list[TeachMemory]]
    slots: Required[int]
    total: Required[int]
    unchecked: list[str]


class TeachLayerScores(TypedDict, total=False):
    efficacy: Required[float]
    layer: Required[int]
    loss: Required[float]
    neighbourhood: Required[float | None]
    paraphrase: Required[float | None]
    paraphrase_top: Required[float | None]
    replies: Required[TeachReplies]
    score: Required[float | None]
    skipped: list[RecordsSkip]
    spill: Required[float]
    subject_loss: Required[float]
    top: Required[float]


class TeachLesson(TypedDict, total=False):
    aliases: Sequence[str]
    chat: bool
    context: Required[str]
    continuation: Required[str]
    messages: Sequence[ChatMessage]
    name: str
    subject: str
    system: str
    verbatim: bool


class TeachMemory(TypedDict, total=False):
    aliases: list[str]
    chat: bool
    context: Required[str]
    continuation: Required[str]
    direction: TeachSteered
    layer: Required[int]
    name: Required[str]
    slots: Required[list[int]]
    subject: str


class TeachMemoryList(TypedDict, total=False):
    memories: Required[list[TeachMemory]]


class TeachRemembered(TypedDict, total=False):
    failed: Required[list[str]]
    first: Required[int]
    held: Required[list[bool]]
    layer: Required[int]
    memories: Required[list[TeachMemory]]
    replaced: list[str]
    skipped: list[RecordsSkip]
    slots: Required[int]
    total: Required[int]
    unchecked: list[str]


class TeachReplies(TypedDict, total=False):
    greeted: Required[float]
    later: Required[float | None]
    other: Required[float]
    own: Required[float]
    repeated: Required[float]
    reworded: Required[float | None]


class TeachScores(TypedDict, total=False):
    efficacy: Required[float]
    loss: Required[float]
    neighbourhood: Required[float | None]
    paraphrase: Required[float | None]
    paraphrase_top: Required[float | None]
    replies: Required[TeachReplies]
    score: Required[float | None]
    skipped: list[RecordsSkip]
    spill: Required[float]
    subject_loss: Required[float]
    top: Required[float]


class TeachSteered(TypedDict, total=False):
    gate: str
    strength: Required[float]


class TeachSweep(TypedDict, total=False):
    before: Required[TeachScores]
    layers: Required[list[TeachLayerScores]]
    skipped: Required[list[RecordsSkip]]


class Tokenized(TypedDict, total=False):
    dropped: Required[int]
    ends: Required[list[int]]
    start: Required[bool]
    text: Required[str]
    tokens: Required[list[YatToken]]
    turns: list[YatTurn]


class TokensRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    chat: bool
    chat_template_kwargs: Mapping[str, Any]
    messages: Sequence[ChatMessage]
    prompt: str
    remove: Sequence[Removal]
    steer: Sequence[Steering]
    system: str
    token_ids: Sequence[int] | Array


class Tour(TypedDict, total=False):
    amplify: Required[WhiteboxGainSweep | None]
    attribute: Required[WhiteboxAttribution | None]
    peak: Required[TourPeakStruct]
    read: Required[LensReading | None]
    takeover: Required[WhiteboxThreshold | None]


class TourPeakStruct(TypedDict, total=False):
    random: Required[float]
    repeated: Required[float]
    text: Required[float]


class TourRequest(TypedDict, total=False):
    base: bool
    changes: Sequence[Change]
    corpus: str
    remove: Sequence[Removal]
    steer: Sequence[Steering]


class TraceRequest(TypedDict, total=False):
    answer: str
    base: bool
    changes: Sequence[Change]
    chat: bool
    chat_template_kwargs: Mapping[str, Any]
    edits: Sequence[NnEdit]
    messages: Sequence[ChatMessage]
    noise: float
    occurrence: int
    position: int
    prompt: str
    remove: Sequence[Removal]
    runs: int
    seed: int
    steer: Sequence[Steering]
    subject: str
    subject_end: int
    subject_start: int
    system: str
    token_ids: Sequence[int] | Array
    verbatim: bool
    window: int


class WhiteboxAttentionPatterns(TypedDict, total=False):
    dropped: int
    heads: Required[list[WhiteboxHeadPattern]]
    prompt: Required[str]
    tokens: Required[list[YatToken]]


class WhiteboxAttribution(TypedDict, total=False):
    cap: float
    count: int
    dropped: int
    error: Required[float]
    logit: Required[float]
    parts: Required[list[WhiteboxPart]]
    probability: Required[float]
    prompt: Required[str]
    raw: bool
    token: Required[str]
    token_id: Required[int]
    versus: str
    versus_id: int
    weights: dict[str, float]


class WhiteboxCausalTrace(TypedDict, total=False):
    answer: Required[str]
    answer_ids: Required[list[int]]
    attention: Required[list[list[float]]]
    clean: Required[float]
    corrupted: Required[float]
    mlp: Required[list[list[float]]]
    residual: Required[list[list[float]]]
    subject_end: Required[int]
    subject_start: Required[int]
    token_ids: Required[list[int]]
    tokens: Required[list[str]]


class WhiteboxExemplar(TypedDict, total=False):
    activation: float
    expert: int
    index: Required[int]
    layer: Required[int]
    name: Required[str]
    prototype: Required[PrototypePrototype | None]
    source: Required[str]
    value: Required[float]
    without: float


class WhiteboxExplanation(TypedDict, total=False):
    dropped: int
    probability: Required[float]
    prompt: Required[str]
    refit: WhiteboxRefitCheck
    shown: Required[float]
    slots: Required[list[WhiteboxExemplar]]
    token: Required[str]
    token_id: Required[int]
    total: Required[float]
    versus: str


class WhiteboxGainSweep(TypedDict, total=False):
    layer: Required[int]
    samples: Required[list[WhiteboxSample]]
    slot: Required[int]
    token: Required[str]
    token_id: Required[int]


class WhiteboxGuess(TypedDict, total=False):
    layer: Required[int]
    probability: Required[float]
    top: Required[list[LensScored]]


class WhiteboxGuesses(TypedDict, total=False):
    dropped: int
    layers: Required[list[WhiteboxGuess]]
    lens: Required[str]
    prompt: Required[str]
    token: Required[str]
    token_id: Required[int]


class WhiteboxHeadPattern(TypedDict, total=False):
    head: Required[int]
    layer: Required[int]
    pattern: Required[list[list[float]]]
    signed: bool


class WhiteboxLayerRoutes(TypedDict, total=False):
    chosen: Required[list[list[NnChoice]]]
    layer: Required[int]


class WhiteboxPart(TypedDict, total=False):
    activation: float
    expert: int
    index: Required[int]
    layer: Required[int]
    name: Required[str]
    source: Required[str]
    value: Required[float]


class WhiteboxRecorded(TypedDict, total=False):
    bytes: Required[int]
    layers: list[int]
    out: Required[str]
    position: str
    shape: Required[list[int]]
    site: Required[NnSite]
    skipped: Required[list[RecordsSkip]]
    sparse: bool
    start: Required[list[YatToken]]
    window: int


class WhiteboxRefitCheck(TypedDict, total=False):
    error: Required[float]
    others: Required[float]
    skip: Required[float]
    slots: Required[float]
    without: Required[float]


class WhiteboxRoutes(TypedDict, total=False):
    dropped: int
    layers: Required[list[WhiteboxLayerRoutes]]
    prompt: Required[str]
    tokens: Required[list[YatToken]]


class WhiteboxSample(TypedDict, total=False):
    gain: Required[float]
    share: Required[float]
    text: Required[str]


class WhiteboxThreshold(TypedDict, total=False):
    above: Required[str]
    above_id: Required[int]
    below: Required[str]
    below_id: Required[int]
    confirmed: Required[bool]
    dropped: int
    gain: Required[float]
    prompt: Required[str]
    reached: Required[bool]
    slot: Required[int]
    token: Required[str]
    token_id: Required[int]


class WhiteboxTokenPeak(TypedDict, total=False):
    peak: Required[float]
    slot: Required[int]
    token: Required[str]
    token_id: Required[int]


class YatChance(TypedDict, total=False):
    probability: Required[float]
    token: Required[str]
    token_id: Required[int]


class YatDrawn(TypedDict, total=False):
    likeliest: list[YatChance]
    probability: Required[float]
    reasoning: bool
    token: Required[str]
    token_id: Required[int]


class YatEvaluation(TypedDict, total=False):
    bits_per_byte: Required[float]
    held_out: Required[bool]
    text_tokens: Required[int]
    tokens: Required[int]
    val_loss: Required[float]


class YatPassage(TypedDict, total=False):
    divergence: Required[float]
    index: Required[int]
    loss: Required[float]
    next: Required[YatToken]
    original_loss: Required[float]
    original_prediction: Required[YatToken]
    prediction: Required[YatToken]
    text: Required[str]


class YatToken(TypedDict, total=False):
    token: Required[str]
    token_id: Required[int]


class YatTurn(TypedDict, total=False):
    end: Required[int]
    first: Required[int]
    role: Required[str]


class Verbs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def call(self, verb: str, /, **fields: object) -> Any:  # noqa: ANN401
        """Ask for any verb that answers in JSON, such as one that is newer than this client."""
        return json.loads(self._connection.ask(verb, fields))

    def activations(self, **fields: Unpack[ActivationsRequest]) -> Firing:
        """Show how some slots fire on a prompt.

        base: Ask the model of serve --base, in the served model's chat template.
        chat: Give the prompt as a user's turn, in the model's template.
        chat_template_kwargs: The template's, as enable_thinking.
        layer: Default: the last.
        messages: Earlier turns. A last reply is continued.
        prompt: The text before the prediction.
        remove: These leave the stream, before any steering.
        slots: To show.
        system: The system message of that chat.
        token_ids: In place of a prompt. No start token is added.
        """
        result: Firing = self.call("activations", **fields)
        return result

    def attention(self, **fields: Unpack[AttentionRequest]) -> WhiteboxAttentionPatterns:
        """Show where attention heads look.

        base: Ask the model of serve --base, in the served model's chat template.
        chat: Give the prompt as a user's turn, in the model's template.
        chat_template_kwargs: The template's, as enable_thinking.
        edits: These apply during the run. Their positions count the start token too.
        head: Default: all.
        layer: Default: all.
        messages: Earlier turns. A last reply is continued.
        position: Ask about the prediction after this token, from 0 with the start token, or from -1 at the end.
            Default: the last.
        prompt: The text before the prediction.
        remove: These leave the stream, before any steering.
        system: The system message of that chat.
        token_ids: In place of a prompt. No start token is added.
        """
        result: WhiteboxAttentionPatterns = self.call("attention", **fields)
        return result

    def attribute(self, **fields: Unpack[AttributeRequest]) -> Attribution:
        """Split a logit over heads and slots.

        base: Ask the model of serve --base, in the served model's chat template.
        chat: Give the prompt as a user's turn, in the model's template.
        chat_template_kwargs: The template's, as enable_thinking.
        edits: These apply during the run. Their positions count the start token too.
        largest: Keep only so many parts in the JSON. All of a pretrained model's take megabytes.
        messages: Earlier turns. A last reply is continued.
        pairs: The most pairs of the task to run. Default: 20.
        position: Ask about the prediction after this token, from 0 with the start token, or from -1 at the end.
            Default: the last.
        prompt: The text before the prediction.
        raw: Do not subtract from each part its mean over the vocabulary.
        remove: These leave the stream, before any steering.
        system: The system message of that chat.
        task: In place of a prompt: the logit difference is averaged over it.
        token: Its text, or id:N. Default: the model's prediction.
        token_ids: In place of a prompt. No start token is added.
        versus: Explain the difference from this token's logit.
        weights: In place of token and versus: the sum of each id's logit times its weight is explained.
        """
        result: Attribution = self.call("attribute", **fields)
        return result

    def calibrate(self, **fields: Unpack[CalibrateRequest]) -> Saved:
        """Calibrate novelty on a corpus.

        base: Ask the model of serve --base, in the served model's chat template.
        remove: These leave the stream, before any steering.
        """
        result: Saved = self.call("calibrate", **fields)
        return result

    def card(self, **fields: Unpack[CardRequest]) -> SlotCard:
        """Show one slot's card.

        base: Ask the model of serve --base, in the served model's chat template.
        remove: These leave the stream, before any steering.
        """
        result: SlotCard = self.call("card", **fields)
        return result

    def circuit(self, **fields: Unpack[CircuitRequest]) -> CircuitCircuit:
        """Find the few slots that carry a task, and check them.

        base: Ask the model of serve --base, in the served model's chat template.
        method: Score slots by relevance, the default, or by the plain gradient.
        nodes: The circuit's size.
        pairs: The most pairs to choose by, and to score on.
        remove: These leave the stream, before any steering.
        seed: Fixes the random sets.
        sizes: The other sizes to try. Default: 10,20,50,100,200,500.
        test: What the circuit is scored on. Default: up to half of the task, kept for that.
        """
        result: CircuitCircuit = self.call("circuit", **fields)
        return result

    def contexts(self, **fields: Unpack[ContextsRequest]) -> IndexCatalogue:
        """Show what fires each slot.

        base: Ask the model of serve --base, in the served model's chat template.
        layer: Default: the last.
        loss_tokens: Remove each slot on this many tokens. Default: 4096; on a large model, all but the 16 that matter
            most are then estimated.
        remove: These leave the stream, before any steering.
        slots: Default: all.
        top: How many contexts to keep for a slot.
        """
        result: IndexCatalogue = self.call("contexts", **fields)
        return result

    def diff(self, **fields: Unpack[DiffRequest]) -> DiffDifference:
        """Split what a fine-tune changed over slots and heads.

        base: Ask the model of serve --base, in the served model's chat template.
        chat: Give the prompt as a user's turn, in the model's template.
        chat_template_kwargs: The template's, as enable_thinking.
        largest: How many slots to list.
        lens: How to read those slots. Default: the base's own.
        messages: Earlier turns. A last reply is continued.
        prompt: The text before the prediction.
        prompts: Many prompts. Every second one is held out.
        raw: Leave prompts out of the tuned model's chat template.
        remove: These leave the stream, before any steering.
        revert: Also check putting back so many slots.
        seed: Fixes the random slots of the control.
        system: The system message of that chat.
        token: Explain this next token. Default: where they disagree.
        token_ids: In place of a prompt. No start token is added.
        """
        result: DiffDifference = self.call("diff", **fields)
        return result

    def direction(self, **fields: Unpack[DirectionRequest]) -> DirectionFound:
        """Find a probe and a steering vector from examples.

        base: Ask the model of serve --base, in the served model's chat template.
        chat: Give each text as a user's turn, in the model's own chat template. A pair's sides are the replies to it.
        false_alarms: Let this share of negatives pass.
        gate: Steer only if the prompt matches this direction, or self.
        layer: Read and steer after this layer. Default: the best for each.
        name: The direction's name. Default: that of its file.
        positive: The label to steer towards. Default: true, 1, yes or positive, or else the later in the alphabet.
        remove: These leave the stream, before any steering.
        seed: Fixes the folds and the shuffled labels.
        slots: How many slots to rank.
        steer_layer: Steer after this layer.
        system: The system message of those chats.
        test: Other examples, to score each layer's probe on.
        vector: Also find the steering vector, as --out does.
        """
        result: DirectionFound = self.call("direction", **fields)
        return result

    def edit(self, **fields: Unpack[EditRequest]) -> EditReport:
        """Change facts with slots, ROME or MEMIT, and save a patch.

        aliases: Another name of that subject, with --method slots; repeat it for more.
        answer: Its new answer.
        attention: Edit attention's output matrix and not the FFN's values, as a control.
        base: Ask the model of serve --base, in the served model's chat template.
        chat: Give the prompt as a user's turn. A fact's question is one anyway.
        layers: The layers to edit, or to try.
        messages: The chat's earlier turns.
        method: slots adds a slot for each subject and changes no weight; rome edits one subject after another; memit
            edits all at once.
        name: The name of one fact's memory, with --method slots. Default: made from its subject.
        prompt: One fact's prompt or question, which spells its subject out or has {} for it.
        remove: These leave the stream, before any steering.
        subject: What that fact is about.
        system: The system message of that chat.
        try: Also reply to this prompt, before and after.
        """
        result: EditReport = self.call("edit", **fields)
        return result

    def eval(self, **fields: Unpack[EvalRequest]) -> Evaluation:
        """Measure the loss on a text.

        base: Ask the model of serve --base, in the served model's chat template.
        held_out: Score only that tenth on any model, to compare it with a trained one.
        passages: The most to list.
        remove: These leave the stream, before any steering.
        """
        result: Evaluation = self.call("eval", **fields)
        return result

    def experts(self, **fields: Unpack[ExpertsRequest]) -> WhiteboxRoutes:
        """Show which experts each token takes.

        base: Ask the model of serve --base, in the served model's chat template.
        chat: Give the prompt as a user's turn, in the model's template.
        chat_template_kwargs: The template's, as enable_thinking.
        edits: These apply during the run. Their positions count the start token too.
        layer: Default: all.
        messages: Earlier turns. A last reply is continued.
        position: Ask about the prediction after this token, from 0 with the start token, or from -1 at the end.
            Default: the last.
        prompt: The text before the prediction.
        remove: These leave the stream, before any steering.
        system: The system message of that chat.
        token_ids: In place of a prompt. No start token is added.
        """
        result: WhiteboxRoutes = self.call("experts", **fields)
        return result

    def explain(self, **fields: Unpack[ExplainRequest]) -> WhiteboxExplanation:
        """Explain a prediction by the text that its slots stand for.

        base: Ask the model of serve --base, in the served model's chat template.
        chat: Give the prompt as a user's turn, in the model's template.
        chat_template_kwargs: The template's, as enable_thinking.
        edits: These apply during the run. Their positions count the start token too.
        messages: Earlier turns. A last reply is continued.
        position: Ask about the prediction after this token, from 0 with the start token, or from -1 at the end.
            Default: the last.
        prompt: The text before the prediction.
        raw: Do not subtract from each part its mean over the vocabulary.
        remove: These leave the stream, before any steering.
        system: The system message of that chat.
        token: Its text, or id:N. Default: the model's prediction.
        token_ids: In place of a prompt. No start token is added.
        top: How many slots to show.
        versus: Explain the difference from this token's logit.
        weights: In place of token and versus: the sum of each id's logit times its weight is explained.
        """
        result: WhiteboxExplanation = self.call("explain", **fields)
        return result

    def export(self, **fields: Unpack[ExportRequest]) -> Checkpoint:
        """Write an edited model as a Hugging Face folder, a GGUF file or an adapter.

        adapter: Write only the changes, as a LoRA adapter for PEFT.
        base: Ask the model of serve --base, in the served model's chat template.
        remove: These leave the stream, before any steering.
        type: BF16, Q8_0 or F32. Default: a GGUF's own, or else BF16.
        """
        result: Checkpoint = self.call("export", **fields)
        return result

    def forget(self, **fields: Unpack[ForgetRequest]) -> TeachForgotten:
        """Remove memories.

        base: Ask the model of serve --base, in the served model's chat template.
        names: A memory to forget, as the memories command lists it. Default: all.
        remove: These leave the stream, before any steering.
        slots: Forget the memories that use this slot of the last layer.
        """
        result: TeachForgotten = self.call("forget", **fields)
        return result

    def generate(self, **fields: Unpack[GenerateRequest]) -> Generated:
        """Continue a prompt.

        base: Ask the model of serve --base, in the served model's chat template.
        chat: Give the prompt as a user's turn, in the model's template.
        chat_template_kwargs: The template's, as enable_thinking.
        edits: These apply during the run. Their positions count the start token too.
        endless: Go on past the model's end token.
        messages: Earlier turns. A last reply is continued.
        min_p: Drop tokens under this share of the likeliest.
        position: Ask about the prediction after this token, from 0 with the start token, or from -1 at the end.
            Default: the last.
        prompt: The text before the prediction.
        remove: These leave the stream, before any steering.
        repetition_penalty: Over 1, discourages repeats.
        seed: Fixes the random draws.
        system: The system message of that chat.
        temperature: Divides the logits; 0 is greedy.
        think_tokens: The most for reasoning.
        token_ids: In place of a prompt. No start token is added.
        tokens: The most to add. Default: 200.
        top_k: Draw from the K likeliest tokens; 0 is all.
        top_p: Draw from the likeliest that hold this share.
        """
        result: Generated = self.call("generate", **fields)
        return result

    def graph(self, **fields: Unpack[GraphRequest]) -> DrawnGraph:
        """Trace one answer back through slots to the prompt.

        base: Ask the model of serve --base, in the served model's chat template.
        chat: Give the prompt as a user's turn, in the model's template.
        chat_template_kwargs: The template's, as enable_thinking.
        edits: These apply during the run. Their positions count the start token too.
        groups: How many groups to show. Those with clear words come first.
        hold: Really hold each shown group at its mean, and as many random nodes.
        hold_group: Do so for the group with this id in the JSON, shown or not.
        lens: What the slots are read through: jacobian, the default on pretrained models, exact or raw.
        messages: Earlier turns. A last reply is continued.
        method: Choose slots by relevance, the default, or by the plain gradient. Edges are always those of the linear
            copy.
        nodes: How many slots to keep; at most 500.
        position: Ask about the prediction after this token, from 0 with the start token, or from -1 at the end.
            Default: the last.
        prompt: The text before the prediction.
        remove: These leave the stream, before any steering.
        scan: The name under which those viewers look for the slots' examples. Default: the model's.
        slot: Explain this slot's activation at the last token, or L:U@P at another, and no logit.
        system: The system message of that chat.
        token: Its text, or id:N. Default: the model's prediction.
        token_ids: In place of a prompt. No start token is added.
        versus: Explain the difference from this token's logit.
        """
        result: DrawnGraph = self.call("graph", **fields)
        return result

    def index(self, **fields: Unpack[IndexRequest]) -> Progress:
        """Say how far the corpus has been read, or pause that.

        base: Ask the model of serve --base, in the served model's chat template.
        remove: These leave the stream, before any steering.
        """
        result: Progress = self.call("index", **fields)
        return result

    def intervene(self, **fields: Unpack[InterveneRequest]) -> CircuitPatching | CircuitAblation:
        """Restore or ablate heads, FFNs and slots on a task.

        base: Ask the model of serve --base, in the served model's chat template.
        heads: Ablate these heads in the clean run; L.H@P at one position.
        over: Restore each of these in the corrupt run: heads, ffns or residual.
        pairs: The most pairs to run. Default: 20, or 100 to ablate.
        position: Restore heads at this position only.
        receivers: Patch only the direct paths into these, such as 9.9:queries, 8.6:values or logits.
        remove: These leave the stream, before any steering.
        slots: Ablate these slots too; L:U@P at one position.
        to: Ablate to zero, mean or corrupt. Default: mean.
        """
        result: CircuitPatching | CircuitAblation = self.call("intervene", **fields)
        return result

    def layers(self, **fields: Unpack[LayersRequest]) -> TeachSweep:
        """Score an edit in each layer.

        aliases: Another name of that subject, with --method slots; repeat it for more.
        answer: Its new answer.
        attention: Edit attention's output matrix and not the FFN's values, as a control.
        base: Ask the model of serve --base, in the served model's chat template.
        chat: Give the prompt as a user's turn. A fact's question is one anyway.
        layers: The layers to edit, or to try.
        messages: The chat's earlier turns.
        method: slots adds a slot for each subject and changes no weight; rome edits one subject after another; memit
            edits all at once.
        prompt: One fact's prompt or question, which spells its subject out or has {} for it.
        remove: These leave the stream, before any steering.
        subject: What that fact is about.
        system: The system message of that chat.
        """
        result: TeachSweep = self.call("layers", **fields)
        return result

    def lens(self, **fields: Unpack[LensRequest]) -> WhiteboxGuesses:
        """Show the prediction after each layer.

        base: Ask the model of serve --base, in the served model's chat template.
        chat: Give the prompt as a user's turn, in the model's template.
        chat_template_kwargs: The template's, as enable_thinking.
        edits: These apply during the run. Their positions count the start token too.
        lens: jacobian, the default on pretrained models, allows for the later layers; exact skips them.
        messages: Earlier turns. A last reply is continued.
        position: Ask about the prediction after this token, from 0 with the start token, or from -1 at the end.
            Default: the last.
        prompt: The text before the prediction.
        remove: These leave the stream, before any steering.
        system: The system message of that chat.
        token_ids: In place of a prompt. No start token is added.
        top: How many tokens to show for a layer.
        """
        result: WhiteboxGuesses = self.call("lens", **fields)
        return result

    def lenses(self, **fields: Unpack[LensesRequest]) -> LensComparison:
        """Test the lenses against slots' real effects.

        base: Ask the model of serve --base, in the served model's chat template.
        layers: Default: one at each fifth of the depth.
        remove: These leave the stream, before any steering.
        rows: How many rows of 48 tokens to add them on.
        seed: Fixes the slots.
        slots: How many random slots to take from each.
        """
        result: LensComparison = self.call("lenses", **fields)
        return result

    def lessons(self, **fields: Unpack[LessonsRequest]) -> LessonsResult:
        """Say where each of the changes' lines and facts is, and whether it holds.

        base: Ask the model of serve --base, in the served model's chat template.
        remove: These leave the stream, before any steering.
        """
        result: LessonsResult = self.call("lessons", **fields)
        return result

    def memories(self, **fields: Unpack[MemoriesRequest]) -> TeachMemoryList:
        """List the texts, facts and directions that a model was given.

        base: Ask the model of serve --base, in the served model's chat template.
        remove: These leave the stream, before any steering.
        """
        result: TeachMemoryList = self.call("memories", **fields)
        return result

    def model(self, **fields: Unpack[ModelRequest]) -> Description:
        """Describe the model.

        base: Ask the model of serve --base, in the served model's chat template.
        remove: These leave the stream, before any steering.
        """
        result: Description = self.call("model", **fields)
        return result

    def novelty(self, **fields: Unpack[NoveltyRequest]) -> Judged:
        """Score how unfamiliar a text is.

        base: Ask the model of serve --base, in the served model's chat template.
        remove: These leave the stream, before any steering.
        """
        result: Judged = self.call("novelty", **fields)
        return result

    def patch(self, **fields: Unpack[PatchRequest]) -> bytes:
        """Give the changes as a patch file.

        base: Ask the model of serve --base, in the served model's chat template.
        remove: These leave the stream, before any steering.
        """
        return self._connection.ask("patch", fields)

    def peak(self, **fields: Unpack[PeakRequest]) -> Peaks:
        """Measure the peak weight of each token of a text.

        base: Ask the model of serve --base, in the served model's chat template.
        layer: Default: the last.
        remove: These leave the stream, before any steering.
        """
        result: Peaks = self.call("peak", **fields)
        return result

    def probe(self, **fields: Unpack[ProbeRequest]) -> DirectionTokenScores:
        """Score each token of a text with a direction's probe.

        base: Ask the model of serve --base, in the served model's chat template.
        chat: Give the prompt as a user's turn, in the model's template.
        chat_template_kwargs: The template's, as enable_thinking.
        direction: Or one that the verb direction returned.
        messages: Earlier turns. A last reply is continued.
        name: A direction that the model has.
        prompt: The text before the prediction.
        remove: These leave the stream, before any steering.
        system: The system message of that chat.
        token_ids: In place of a prompt. No start token is added.
        """
        result: DirectionTokenScores = self.call("probe", **fields)
        return result

    def prototypes(self, **fields: Unpack[PrototypesRequest]) -> KeyReading:
        """Read keys as the real text nearest to them.

        base: Ask the model of serve --base, in the served model's chat template.
        held_out: Search the validation text, and not the training text.
        layer: Default: the last.
        remove: These leave the stream, before any steering.
        slots: Default: all that have a prototype.
        tokens: How much of it to search. Default: 131072.
        """
        result: KeyReading = self.call("prototypes", **fields)
        return result

    def read(self, **fields: Unpack[ReadRequest]) -> LensReading:
        """Show what slots, or whole experts, write.

        base: Ask the model of serve --base, in the served model's chat template.
        experts: Read these whole experts, in place of slots.
        layer: Default: the last.
        lens: jacobian reads through the later layers, and is the default on pretrained models; exact reads the direct
            path; raw is the post's.
        remove: These leave the stream, before any steering.
        slots: Default: all. In JSON, these come with their keys and values.
        top: How many tokens to show for a slot.
        writers: How many of those.
        writes: Find the slots that best write this token: its text, or id:N.
        """
        result: LensReading = self.call("read", **fields)
        return result

    def refit(self, **fields: Unpack[RefitRequest]) -> RefitRefit:
        """Refit FFNs as Yat memories, whose keys are pieces of text.

        base: Ask the model of serve --base, in the served model's chat template.
        epochs: Follow the solve with so many rounds of gradient steps. They fit better, and move the keys away from
            their passages.
        k: How many of them fire at once. Default: 32.
        layers: Default: all.
        remove: These leave the stream, before any steering.
        seed: Fixes which text is drawn.
        slots: How many keys a layer gets. Default: 4096.
        tokens: How many tokens to fit on. Default: 100000.
        topk: For comparison, train a TopK skip transcoder instead, for 3 epochs unless told. It has no passages.
        """
        result: RefitRefit = self.call("refit", **fields)
        return result

    def remember(self, **fields: Unpack[RememberRequest]) -> Remembered:
        """Write new slots that continue a prompt as told.

        base: Ask the model of serve --base, in the served model's chat template.
        chat: Give the prompt as a user's turn. A fact's question is one anyway.
        messages: The chat's earlier turns.
        name: The memory's name. Default: its first words.
        prompt: The context.
        remove: These leave the stream, before any steering.
        system: The system message of that chat.
        text: How the model should continue it.
        verbatim: Put no space between a word of the prompt and a word of the text.
        """
        result: Remembered = self.call("remember", **fields)
        return result

    def sae(self, **fields: Unpack[SaeRequest]) -> SaeTrained:
        """Train a sparse autoencoder.

        base: Ask the model of serve --base, in the served model's chat template.
        k: How many latents fire at once. Default: 16.
        l1: Use ReLU with this penalty, in place of TopK.
        latents: Default: 8 times the width.
        layer: Default: the last.
        remove: These leave the stream, before any steering.
        seed: Fixes the starting weights and the batches.
        site: Or attention_output, middle or residual.
        tokens: How many to train on. Default: a million.
        """
        result: SaeTrained = self.call("sae", **fields)
        return result

    def search(self, **fields: Unpack[SearchRequest]) -> IndexMatches:
        """Find the slots that a word or a phrase fires.

        base: Ask the model of serve --base, in the served model's chat template.
        remove: These leave the stream, before any steering.
        text: A word or a phrase.
        top: The most slots to show.
        """
        result: IndexMatches = self.call("search", **fields)
        return result

    def slots(self, **fields: Unpack[SlotsRequest]) -> Found:
        """Search the slots' cards.

        base: Ask the model of serve --base, in the served model's chat template.
        remove: These leave the stream, before any steering.
        """
        result: Found = self.call("slots", **fields)
        return result

    def tokens(self, **fields: Unpack[TokensRequest]) -> Tokenized:
        """Show how a prompt is cut into tokens.

        base: Ask the model of serve --base, in the served model's chat template.
        chat: Give the prompt as a user's turn, in the model's template.
        chat_template_kwargs: The template's, as enable_thinking.
        messages: Earlier turns. A last reply is continued.
        prompt: The text before the prediction.
        remove: These leave the stream, before any steering.
        system: The system message of that chat.
        token_ids: In place of a prompt. No start token is added.
        """
        result: Tokenized = self.call("tokens", **fields)
        return result

    def tour(self, **fields: Unpack[TourRequest]) -> Tour:
        """Read, attribute, amplify and probe a model.

        base: Ask the model of serve --base, in the served model's chat template.
        remove: These leave the stream, before any steering.
        """
        result: Tour = self.call("tour", **fields)
        return result

    def trace(self, **fields: Unpack[TraceRequest]) -> WhiteboxCausalTrace:
        """Find where a fact is kept, by causal tracing.

        answer: The expected answer. A space goes before it if it starts a word. Default: the model's prediction.
        base: Ask the model of serve --base, in the served model's chat template.
        chat: Give the prompt as a user's turn, in the model's template.
        chat_template_kwargs: The template's, as enable_thinking.
        edits: These apply during the run. Their positions count the start token too.
        messages: Earlier turns. A last reply is continued.
        noise: In standard deviations of the embeddings.
        occurrence: Which one, from 1, if the prompt has the subject more than once.
        position: Ask about the prediction after this token, from 0 with the start token, or from -1 at the end.
            Default: the last.
        prompt: The text before the prediction.
        remove: These leave the stream, before any steering.
        runs: How many runs with noise.
        seed: Fixes the noise.
        subject: Whole words of the prompt, to drown in noise.
        system: The system message of that chat.
        token_ids: In place of a prompt. No start token is added.
        verbatim: Put no space before the answer.
        window: How many layers' MLPs or attention to restore at once.
        """
        result: WhiteboxCausalTrace = self.call("trace", **fields)
        return result
