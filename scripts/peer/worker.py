"""One peer in a process of its own, which answers a line of JSON with another."""

import importlib
import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from peer.error import FAILED, PeerError
from peer.job import InferenceJob, Job, Sample
from peer.model import Json
from peer.rounds import Measure

# By default glibc unmaps each large tensor when it is freed, and every step faults its pages in
# again. These keep the memory, as tcmalloc would, and ask for transparent huge pages.
_MALLOC = f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**40}:glibc.malloc.hugetlb=1"


def allocator_settings() -> dict[str, str]:
    """The caller's own choice of allocator wins."""
    chosen = {key: os.environ[key] for key in ("GLIBC_TUNABLES", "LD_PRELOAD") if key in os.environ}
    return {"GLIBC_TUNABLES": _MALLOC} | chosen


class Worker:
    """Idle between measurements. It sets up during the first."""

    def __init__(self, job: Job | InferenceJob, variant: str) -> None:
        self._request = {"job": asdict(job), "variant": variant}
        self._process = subprocess.Popen(
            [sys.executable, "-m", "peer.worker", type(job).__name__],
            cwd=Path(__file__).parent.parent,
            env=os.environ | allocator_settings(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def measure(self, batches: int, warmup_batches: int) -> Sample:
        assert self._process.stdin and self._process.stdout
        request = self._request | {"batches": [batches, warmup_batches]}
        with suppress(BrokenPipeError):
            print(json.dumps(request), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        if not line:
            raise PeerError(FAILED, f"its process ended with status {self._process.wait()}")
        reply = json.loads(line)
        if "error" in reply:
            self.close()
            raise PeerError(FAILED, reply["error"])
        return Sample(**reply)

    def close(self) -> None:
        # Leaving the block closes the pipes and waits for the process.
        with suppress(BrokenPipeError), self._process:
            self._process.terminate()


def _set_up(is_training: bool, request: Json) -> Measure:
    if is_training:
        from peer.step import Trainer

        return Trainer(Job(**request["job"]), request["variant"]).measure
    from peer.runtimes import Runtime

    return Runtime(InferenceJob(**request["job"]), request["variant"]).measure


def _serve(is_training: bool) -> None:
    # Whatever a peer and its compilers print must stay out of the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    measure = None
    # All workers load PyTorch at once. What fails here fails again below, and is reported there.
    with suppress(Exception):
        for module in ("peer.step", "torch._dynamo") if is_training else ():
            importlib.import_module(module)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            measure = measure or _set_up(is_training, request)
            reply = measure(*request["batches"])._asdict()
        except Exception as error:
            print(error, file=sys.stderr)
            reply = {"error": f"{type(error).__name__}: {' '.join(str(error).split()):.200}"}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _serve(sys.argv[1] == Job.__name__)
