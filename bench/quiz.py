"""A task of 200 multiple-choice questions for lm-evaluation-harness, whose own data sets need a download."""

import random

from programs import Result

CAPITALS = """France Paris, Japan Tokyo, Kenya Nairobi, Peru Lima, Norway Oslo, Egypt Cairo, Canada Ottawa,
Nepal Kathmandu, Iceland Reykjavik, Mongolia Ulaanbaatar, Hungary Budapest, Portugal Lisbon, Cuba Havana, Ghana Accra,
Vietnam Hanoi, Austria Vienna, Uruguay Montevideo, Slovenia Ljubljana, Senegal Dakar, Finland Helsinki, Jordan Amman,
Latvia Riga, Uganda Kampala, Armenia Yerevan, Colombia Bogotá, Ireland Dublin, Morocco Rabat, Thailand Bangkok,
Estonia Tallinn, Zambia Lusaka, Greece Athens, Poland Warsaw, Paraguay Asunción, Croatia Zagreb, Oman Muscat,
Ecuador Quito, Bulgaria Sofia, Namibia Windhoek, Laos Vientiane, Denmark Copenhagen"""
OPPOSITES = """hot cold, tall short, early late, wet dry, heavy light, rich poor, loud quiet, full empty, hard soft,
fast slow, brave cowardly, wide narrow, young old, clean dirty, sharp blunt, deep shallow, sweet sour, strong weak,
thick thin, open closed, generous stingy, smooth rough, tame wild, guilty innocent, cheap expensive, safe dangerous,
polite rude, visible invisible, ancient modern, rare common, tight loose, awake asleep, true false, near far,
simple complicated, humble arrogant, temporary permanent, transparent opaque, fertile barren, major minor"""
PASTS = """go went, eat ate, swim swam, bring brought, teach taught, fly flew, sing sang, write wrote, drive drove,
freeze froze, catch caught, speak spoke, throw threw, forget forgot, stand stood, choose chose, break broke, wear wore,
sleep slept, think thought, begin began, draw drew, fight fought, grow grew, hide hid, keep kept, lose lost, ride rode,
seek sought, shake shook, steal stole, strive strove, swear swore, weave wove, forsake forsook, kneel knelt,
cling clung, slay slew, tread trod, wring wrung"""


def pairs(listed: str) -> list[list[str]]:
    return [pair.split() for pair in listed.split(",")]


def questions() -> list[Result]:
    """Each has its answer among three that belong to other questions of its kind."""
    rng = random.Random(0)
    kinds = [
        [(f"Which city is the capital of {a}?", f"The city of {b}") for a, b in pairs(CAPITALS)],
        [(f'What is the opposite of the word "{a}"?', b) for a, b in pairs(OPPOSITES)],
        [(f"Today they {a}. What did they do yesterday?", f"They {b}.") for a, b in pairs(PASTS)],
        [
            (f"Ann has {n} pears and buys {n % 7 + 2} more. How many has she now?", f"{n + n % 7 + 2} pears")
            for n in range(3, 43)
        ],
        [(f"A train runs for {n} hours. How many minutes is that?", f"{60 * n} minutes") for n in range(2, 42)],
    ]
    asked = []
    for kind in kinds:
        for question, answer in kind:
            choices = rng.sample(sorted({other for _, other in kind} - {answer}), 3)
            label = rng.randrange(4)
            choices.insert(label, answer)
            asked.append({"question": question, "choices": choices, "label": label})
    return asked
