"""One query, from files to a file: python -m benchmarks.nexmark.one QUERY INPUT OUTDIR.

It commits every second, and prints how many rows it read.
"""

import inspect
import sys
from pathlib import Path

import sp
from benchmarks.nexmark.events import KINDS
from benchmarks.nexmark.queries import QUERIES

query, folder, outdir = QUERIES[sys.argv[1]], Path(sys.argv[2]), Path(sys.argv[3])
streams = {
    name: sp.read.from_json(folder / f"{name}.jsonl", schema=KINDS[name], name=name)
    for name in inspect.signature(query).parameters
}
run = sp.run(query(**streams) | sp.write.to_json(outdir / "out.jsonl"), checkpoint=outdir / "state")
print(sum(run.report[name].rows_out for name in streams))
