"""A job that a test holds in the middle, so that a fault comes at a known moment."""

import itertools

from tests.faults.lab import SOC
from tests.waiting import until
from tests.workers.bench import NAMESPACE, host_pid

FLOW = f"""
inputs: {{gate: {{}}}}
jobs:
  held:
    device: {{soc: {SOC}, allow-virtual: true}}
    steps:
      - run: |
          seq 1 50000
          echo "{NAMESPACE} $$ $RIGCI_SERIAL" >> "$INPUT_GATE.started"
          until [ -f "$INPUT_GATE" ]; do sleep 0.05; done
          seq 50001 100000
          head -c 1000000 /dev/urandom > model
      - test: printf '1..2\\nok 1 - a\\nok 2 - b\\n'; touch "$INPUT_GATE.ended"
    artifacts: model
"""
_numbers = itertools.count()


class Held:
    def __init__(self, lab):
        self._lab = lab
        self._gate = lab.witness / f"gate-{next(_numbers)}"
        inputs = {"gate": str(self._gate)}
        self.run = lab.patiently(lambda: lab.client.trigger("project", "held", inputs=inputs))["id"]

    def start(self, number=1):
        """Wait for its first or a later start. Returns the shell's id and its worker's station."""
        file = self._gate.with_suffix(".started")
        until(lambda: file.exists() and file.read_text().count("\n") >= number, what="the job")
        *shell, serial = file.read_text().splitlines()[number - 1].split()
        station = next(one for one in self._lab.stations if serial.startswith(one.name))
        return host_pid(*shell), station

    def release(self):
        self._gate.touch()

    def run_steps_to_their_end(self):
        self.release()
        until(self._gate.with_suffix(".ended").exists)

    def job(self):
        return self._lab.patiently(lambda: self._lab.client.run(self.run))["jobs"][0]

    def passes(self):
        """Check that all of it is recorded once, and return the reason of each attempt."""
        self.release()
        client = self._lab.client
        until(lambda: self.job()["finished"], what="the job to end")
        job = self.job()
        assert job["status"] == "passed", job
        log = b"".join(client.log(job["attempts"][-1]["id"])).decode()
        assert [int(line) for line in log.splitlines() if line.isdigit()] == [*range(1, 100001)]
        assert [case["tries"] for case in client.cases(job["id"])] == [1, 1]
        (model,) = client.artifacts(self.run)
        client.download(model, self._gate.with_suffix(".model"))
        assert self._gate.with_suffix(".model").stat().st_size == 1_000_000
        return [attempt["reason"] for attempt in job["attempts"]]
