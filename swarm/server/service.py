"""What every request shares. It holds no conversation, so any replica can take any request."""

import asyncio
import time
from functools import partial
from weakref import WeakValueDictionary

from swarm.runtime.mailbox import webhook
from swarm.runtime.runtime import Runtime
from swarm.server.access import Access
from swarm.server.access.caller import Caller
from swarm.server.access.ownership import admit
from swarm.server.access.signed import OwnTokens
from swarm.server.channels import CHANNELS
from swarm.server.channels.courier import Courier
from swarm.server.channels.relay import Relay
from swarm.server.clients.history import ClientHistory
from swarm.server.monitor import Monitor
from swarm.server.turns import RunningTurns
from swarm.storage import deliveries
from swarm.storage.owners import give_to_owner, owner_named, owner_of_token
from swarm.storage.rows import ThreadRow
from swarm.support.background import in_thread
from swarm.support.errors import NotFound


class Service:
    def __init__(self, runtime: Runtime, access: Access, max_turns: int) -> None:
        self.runtime, self.store, self.access = runtime, runtime.store, access
        self.own_tokens = OwnTokens(runtime.store)
        self.monitor = Monitor(runtime.store)
        self.turns = RunningTurns(max_turns, admit=partial(admit, runtime), monitor=self.monitor)
        self.histories = ClientHistory(runtime)
        self.arrivals: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # keeps each thread's in order
        self.started = int(time.time())
        channels = filter(None, (kind.from_settings() for kind in CHANNELS))
        self.relays = {channel.name: Relay(channel, runtime, self.turns) for channel in channels}
        self.couriers = [Courier(runtime, relay) for relay in self.relays.values()]
        if (hook := webhook.configured()) and webhook.CREATED in hook.events:
            self.couriers.append(Courier(runtime, hook))
        elif hook:  # A server with no webhook at all says nothing of what the others deliver.
            deliveries.unsubscribe(self.store.database, hook.name, runtime.reference)

    def adopt_named_tokens(self) -> None:
        """A token that has been given a name keeps the threads that it made without one."""
        for token, name in self.access.tokens.items():
            if name and self.store.recent(1, owner_of_token(token)):
                give_to_owner(self.store, owner_of_token(token), owner_named(name))

    async def saved(self, thread_id: str, caller: Caller) -> ThreadRow:
        """A thread that the caller may see: their own, or any if they act as an operator."""
        row = await in_thread(partial(self.store.get, thread_id))
        if not row or not caller.may_read(row):
            raise NotFound(f'There is no thread "{thread_id}"{"" if caller.operator else " of yours"}.')
        return row

    def deleted(self, thread_id: str) -> None:
        """Drop the thread from the cache, and tell those who follow it."""
        self.runtime.states.pop(thread_id, None)
        self.turns.live.tell(thread_id)
