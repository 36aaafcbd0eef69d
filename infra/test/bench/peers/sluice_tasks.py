"""The app of the Python worker that is measured beside Celery."""

from sluice import Sluice

app = Sluice()


@app.task("noop.python")
def noop(text: str) -> str:
    return "ok"
