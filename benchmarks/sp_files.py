"""sp from file to file, with checkpoints at 1 s: python sp_files.py WORKLOAD INPUT OUTDIR."""

import sys
from pathlib import Path

import trades
from sp_workloads import step

import sp

workload, source, outdir = sys.argv[1], sys.argv[2], Path(sys.argv[3])
outdir.mkdir(parents=True, exist_ok=True)
sp.run(
    sp.read.from_json(source, schema=trades.Trade)
    | step(workload)
    | sp.write.to_json(outdir / "out.jsonl"),
    checkpoint=outdir / "state",
)
