import asyncio
import inspect

import pytest
from temporalio.client import WorkflowFailureError


async def until(condition, seconds=60):
    async with asyncio.timeout(seconds):
        while not (found := await c if inspect.isawaitable(c := condition()) else c):
            await asyncio.sleep(0.05)
    return found


async def failure_of(handle):
    with pytest.raises(WorkflowFailureError) as caught:
        await handle.result()
    return caught.value.cause


async def events(handle, kind):
    name = f"{kind}_event_attributes"
    history = await handle.fetch_history()
    return [getattr(event, name) for event in history.events if event.HasField(name)]


async def history_bytes(handle):
    return b"".join(event.SerializeToString() for event in (await handle.fetch_history()).events)


async def last_heartbeats(client, handle):
    pending = (await handle.describe()).raw_description.pending_activities
    details = [detail for activity in pending for detail in activity.heartbeat_details.payloads]
    return await client.data_converter.decode(details)
