"""A task that tells of its trace."""

import time

from sluice import Run, Sluice

app = Sluice()


@app.task("traced.tell")
def tell(run: Run) -> str | None:
    run.step("doze", time.sleep, 0.2)
    return run.traceparent
