"""CounterFact's prompts as questions, in JSON Lines. Usage: questions.py counterfact-10k.json

A language model wrote the wordings. A record is kept if its prompt is clearly of one of these relations, and its
subject is new. The record's own prompt is kept as its statement.
"""

# ruff: noqa: E501

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A pattern for the prompt, the question, a rewording, and a question about the subject with another kind of answer.
RELATIONS = [
    ("mother tongue|native (speaker|language)|speaker of", "What is the mother tongue of {}?", "Which language did {} grow up speaking?", "What was the occupation of {}?"),
    ("original language|was written in", "What is the original language of {}?", "In which language was {} first released?", "When was {} released?"),
    ("official language|declares the language|language spoken is", "What is the official language of {}?", "Which language do people speak in {}?", "How many people live in {}?"),
    ("speaks|spoke the|writes in|language used by", "Which language does {} use?", "In what language does {} speak and write?", "When was {} born?"),
    ("twin city", "What is the twin city of {}?", "Which city is twinned with {}?", "What is the population of {}?"),
    ("continent", "On which continent is {}?", "Which continent does {} belong to?", "How big is {}?"),
    ("located in the country", "In which country is {} located?", "What country would I find {} in?", "When was {} founded?"),
    ("headquarter|is based in", "Where are the headquarters of {}?", "In which city is {} based?", "What kind of business is {}?"),
    ("citizen", "Which country is {} a citizen of?", "From which country does {} hold a passport?", "What is the occupation of {}?"),
    ("was born in", "In which city was {} born?", "What is the place of birth of {}?", "What is the occupation of {}?"),
    ("died|passed away|expired|lost their life|succumbed|life ended", "Where did {} die?", "In which city did the life of {} end?", "What was the occupation of {}?"),
    ("worked in|used to work|took up work|employment in|was employed in", "In which city did {} work?", "Where did {} have a job?", "When was {} born?"),
    ("occupation|profession (of|is)|works as", "What is the occupation of {}?", "How does {} earn a living?", "In which city was {} born?"),
    ("employed by|works for", "Who is the employer of {}?", "Which organisation does {} work for?", "In which city was {} born?"),
    ("plays (in )?the position|plays as|Which position", "Which position does {} play?", "What is the role of {} on the team?", "In which city was {} born?"),
    ("(holds|has) the (position|title)", "What title does {} hold?", "Which office did {} serve in?", "In which city was {} born?"),
    ("plays the instrument|perform(s|ing) on the|playing the", "Which instrument does {} play?", "On what instrument does {} perform?", "In which city was {} born?"),
    ("genre|known for performing|performs$", "What genre does {} perform?", "Which style is {} known for?", "Which country is {} from?"),
    ("religion|follower of", "What is the religion of {}?", "Which faith is {} associated with?", "Which country is {} from?"),
    ("expertise|area of work|field of", "What is the field of work of {}?", "Which subject does {} specialise in?", "In which city was {} born?"),
    ("developed by", "Who developed {}?", "Which company is behind {}?", "When was {} released?"),
    ("produced by|product of", "Who produces {}?", "Which company is the maker of {}?", "When was {} released?"),
    ("premiere[sd] on|debuted on|aired on|debut on", "On which network did {} premiere?", "Which channel first showed {}?", "When was {} first shown?"),
    ("formed in|founded in|was started in", "Where was {} founded?", "In which place did {} start?", "In what year did {} begin?"),
    ("What sport|is a professional$", "Which sport does {} play?", "In what sport does {} compete?", "In which city was {} born?"),
]  # fmt: skip


def questions(source: Path) -> Iterator[dict[str, str]]:
    seen = set()
    for record in json.loads(source.read_text()):
        subject = record["subject"]
        for pattern, question, rewording, other in RELATIONS:
            if subject not in seen and re.search(pattern, record["prompt"].replace(subject, "{}")):
                seen.add(subject)
                yield {key: record[key] for key in ("subject", "ground_truth", "target_new")} | {
                    "prompt": question,
                    "statement": record["prompt"],
                    "paraphrase_prompts": rewording.format(subject),
                    "other_prompts": other.format(subject),
                }


if __name__ == "__main__":
    for fact in questions(Path(sys.argv[1])):
        print(json.dumps(fact))
