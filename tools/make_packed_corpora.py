"""Write the packed corpora in data/testdata, with the libraries that publishers use. It needs pyarrow."""

import bz2
import gzip
import json
import lzma
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).resolve().parent.parent / "data" / "testdata"
TEXTS = ["To be, or <not> to be.", "naïve 東京\r\nsecond line", None, "The end."]


def main() -> None:
    lines = "".join(json.dumps({"id": n, "text": text}) + "\n" for n, text in enumerate(TEXTS)).encode()
    (FOLDER / "texts.jsonl").write_bytes(lines)
    (FOLDER / "texts.json.gz").write_bytes(gzip.compress(lines[:50], mtime=0) + gzip.compress(lines[50:], mtime=0))
    (FOLDER / "texts.jsonl.xz").write_bytes(lzma.compress(lines))
    (FOLDER / "texts.jsonl.bz2").write_bytes(bz2.compress(lines))
    (FOLDER / "texts.jsonl.zst").write_bytes(pa.compress(lines, "zstd", asbytes=True))

    table = pa.table({"id": range(4), "Text": TEXTS, "score": [0.5, float("nan"), None, 1.0], "image": [b"\xff"] * 4})
    pq.write_table(table, FOLDER / "texts.parquet", row_group_size=3)
    large = table.set_column(1, "text", pa.array(TEXTS, pa.large_string()))
    pq.write_table(large, FOLDER / "texts-zstd.parquet", compression="zstd", data_page_version="2.0")
    chats = [[{"role": "user", "content": text}] if text else [] for text in TEXTS]
    pq.write_table(pa.table({"messages": chats}), FOLDER / "texts-chats.parquet", compression="gzip")


if __name__ == "__main__":
    main()
