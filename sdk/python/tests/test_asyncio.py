import asyncio

import grpc
import pytest
from helpers import CASSETTE, COLOUR

from cowork_sdk import AsyncClient, CoworkError, passed


def run(test):
    async def connected():
        async with await AsyncClient.connect() as client:
            await asyncio.wait_for(test(client), 120)

    asyncio.run(connected())


def test_two_jobs_are_under_way_at_once_on_one_loop(scenario):
    async def test(client):
        gates, both_open = [], asyncio.Event()

        async def answer(gate):
            gates.append(gate)
            if len(gates) == 2:
                both_open.set()
            await both_open.wait()
            await client.answer_gate(gate, choose="Red")

        files = [scenario([COLOUR, "Done."], f"{name}.yaml") for name in "ab"]
        jobs = await asyncio.gather(*(client.run_job(it, on_unanswered="wait").wait(on_gate=answer) for it in files))
        assert [passed(job) for job in jobs] == [True, True]
        assert sorted([run.scenario async for run in client.past_runs(page_size=1)]) == ["a", "b"]
        assert passed(await client.replay(CASSETTE))

    run(test)


def test_cancelling_the_task_cancels_its_job(scenario):
    async def test(client):
        asked = asyncio.Event()

        async def leave_open(gate):
            asked.set()

        events = client.run_job(scenario([COLOUR, "Done."]), on_unanswered="wait")
        task = asyncio.create_task(events.wait(on_gate=leave_open))
        await asked.wait()
        (job,) = await client.list_jobs(project=".")
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert (await client.watch_job(job.job_id).wait()).error.cancelled

    run(test)


@pytest.mark.parametrize("closed", ["stream", "client"])
def test_closing_ends_a_stream_that_another_task_reads(closed):
    async def test(client):
        events = client.watch_status(project=".")

        async def read():
            return [event async for event in events]

        task = asyncio.create_task(read())
        await client.status()
        if closed == "stream":
            events.close()
            assert await task == []
        else:
            await client.close()
            with pytest.raises(CoworkError) as caught:
                await task
            assert caught.value.code == grpc.StatusCode.CANCELLED

    run(test)


def test_closing_a_client_cancels_a_job_that_no_task_reads(scenario):
    async def test(client):
        async with await AsyncClient.connect() as other:
            events = other.run_job(scenario([COLOUR, "Done."]), on_unanswered="wait")
            job_id = (await events.__anext__()).job_id
        assert (await client.watch_job(job_id).wait()).error.cancelled

    run(test)


def test_a_refusal_is_decoded_from_a_call_and_a_stream():
    async def test(client):
        for refused in client.start_run("absent.yaml"), client.run("absent.yaml").__anext__():
            with pytest.raises(CoworkError, match="absent.yaml") as caught:
                await refused
            assert (caught.value.code, caught.value.category) == (grpc.StatusCode.INVALID_ARGUMENT, "usage")

    run(test)
