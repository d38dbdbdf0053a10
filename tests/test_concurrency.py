import asyncio

import pytest

import agentgym_eval as ag
from agentgym_eval._util.threads import side_by_side


def test_no_work_goes_on_behind_an_error():
    pending, done = iter(range(1000)), []

    async def work():
        for item in pending:
            if item == 5:
                raise ag.InputError("the disk is full")
            await asyncio.sleep(0)
            done.append(item)

    async def fail_and_wait():
        with pytest.raises(ag.InputError, match="disk is full"):
            await side_by_side(work, 4)
        before = len(done)
        for _ in range(10):
            await asyncio.sleep(0)
        assert 0 < len(done) == before

    asyncio.run(fail_and_wait())
