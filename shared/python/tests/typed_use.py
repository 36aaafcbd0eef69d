"""mypy checks this. Each ignored error must occur, or its comment is an error itself."""

from typing import assert_type

from sluice import Run, Sluice
from sluice.testing import LocalRun

app = Sluice()


@app.task("typed.plain")
def plain(run: Run, count: int) -> str:
    return run.id * count


@app.task("typed.coroutine", timeout="2h")
async def coroutine(name: str) -> list[str]:
    return [name]


async def use() -> None:
    assert_type(plain.submit(2).result(), str)
    assert_type(await (await coroutine.options(delay=5).submit_async(name="a")).result_async(), list[str])
    assert_type(LocalRun().execute(plain, count=2), str)
    plain.submit("two")  # type: ignore[arg-type]
    plain.options(dealy=5)  # type: ignore[call-arg]


async def length(text: str) -> int:
    return len(text)


async def use_steps(run: Run) -> None:
    assert_type(run.step("upper", str.upper, "a"), str)
    assert_type(await run.step_async("length", length, "a"), int)
    run.step("upper", str.upper, 1)  # type: ignore[arg-type]
    run.call_many("many", [{"kind": "echo"}])  # type: ignore[typeddict-item]
