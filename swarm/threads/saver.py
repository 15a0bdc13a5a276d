"""LangGraph's checkpointer for one turn of one thread."""

from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)

from swarm.errors import StorageError
from swarm.record import new_id
from swarm.threads.writer import Writer


class TurnSaver(BaseCheckpointSaver[str]):
    """Runs the database's own saver on the writer's thread. It offers only a checkpoint that is up to date."""

    def __init__(self, writer: Writer) -> None:
        super().__init__()
        self._writer = writer
        self._loaded: CheckpointTuple | None = None
        self.latest: str | None = None

    async def load(self) -> dict[str, Any] | None:
        """The live state, or None if it must be computed from the transcript."""
        if wanted := self._writer.row.checkpoint:
            try:
                self._loaded = await self._get(wanted)
            except StorageError:
                raise
            except Exception:  # a checkpoint that this LangGraph cannot read costs only a replay
                return None
        return self._loaded.checkpoint["channel_values"] if self._loaded else None

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._get(self.latest) if self.latest else self._loaded

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        saved: RunnableConfig = await self._call("put", config, checkpoint, metadata, new_versions)
        self.latest = checkpoint["id"]
        return saved

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await self._call("put_writes", config, writes, task_id, task_path)

    def get_next_version(self, current: str | None, channel: None) -> str:
        # Postgres keys a channel's value by its version, so one from a run that was given up must never be reused.
        return f"{int((current or '0').split('.')[0]) + 1:016}.{new_id()}"

    async def _get(self, checkpoint_id: str) -> CheckpointTuple | None:
        where = {"thread_id": self._writer.row.thread_id, "checkpoint_ns": "", "checkpoint_id": checkpoint_id}
        return await self._call("get_tuple", {"configurable": where})  # type: ignore[no-any-return]

    async def _call(self, method: str, *arguments: Any) -> Any:
        def call() -> Any:
            with self._writer.store.database.checkpointer() as saver:
                return getattr(saver, method)(*arguments)

        return await self._writer.do(call)
