"""The two classes that the SDK's tool runners take. `Commands` does their work."""

from typing import final

from anthropic.tools.memory import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool
from anthropic.types import beta

from memhtml.integrations._loop import awaited, blocking
from memhtml.integrations.anthropic._commands import Commands
from memhtml.store import Store


@final
class MemoryTool(BetaAbstractMemoryTool):
    """Anthropic's memory tool on a `Store`, for ``client.beta.messages.tool_runner``. Each file is a record.

    A command that changes something is one commit. Whatever goes wrong, in the command or in the store, is raised as
    the SDK's ``ToolError``, which the model sees. There is nothing to close, and any thread may call any method.
    """

    def __init__(
        self, store: Store, *, cache_control: beta.BetaCacheControlEphemeralParam | None = None
    ) -> None:
        super().__init__(cache_control=cache_control)
        self._commands = Commands(store)

    def view(self, command: beta.BetaMemoryTool20250818ViewCommand) -> str:
        """Show a file with its lines numbered, or two levels of a folder."""
        return blocking(self._commands.view(command))

    def create(self, command: beta.BetaMemoryTool20250818CreateCommand) -> str:
        """Write a new file."""
        return blocking(self._commands.create(command))

    def str_replace(self, command: beta.BetaMemoryTool20250818StrReplaceCommand) -> str:
        """Replace the one place where a file has a text."""
        return blocking(self._commands.str_replace(command))

    def insert(self, command: beta.BetaMemoryTool20250818InsertCommand) -> str:
        """Add lines after a line of a file."""
        return blocking(self._commands.insert(command))

    def delete(self, command: beta.BetaMemoryTool20250818DeleteCommand) -> str:
        """Delete a file or a folder, by archiving the records."""
        return blocking(self._commands.delete(command))

    def rename(self, command: beta.BetaMemoryTool20250818RenameCommand) -> str:
        """Move a file or a folder. Each file keeps its record, and so its history."""
        return blocking(self._commands.rename(command))

    def clear_all_memory(self) -> str:
        """Delete every file, by archiving the records. `Store.purge` erases them."""
        return blocking(self._commands.clear())


@final
class AsyncMemoryTool(BetaAsyncAbstractMemoryTool):
    """`MemoryTool` for the tool runner of ``AsyncAnthropic``."""

    def __init__(
        self, store: Store, *, cache_control: beta.BetaCacheControlEphemeralParam | None = None
    ) -> None:
        super().__init__(cache_control=cache_control)
        self._commands = Commands(store)

    async def view(self, command: beta.BetaMemoryTool20250818ViewCommand) -> str:
        """As `MemoryTool.view`."""
        return await awaited(self._commands.view(command))

    async def create(self, command: beta.BetaMemoryTool20250818CreateCommand) -> str:
        """As `MemoryTool.create`."""
        return await awaited(self._commands.create(command))

    async def str_replace(self, command: beta.BetaMemoryTool20250818StrReplaceCommand) -> str:
        """As `MemoryTool.str_replace`."""
        return await awaited(self._commands.str_replace(command))

    async def insert(self, command: beta.BetaMemoryTool20250818InsertCommand) -> str:
        """As `MemoryTool.insert`."""
        return await awaited(self._commands.insert(command))

    async def delete(self, command: beta.BetaMemoryTool20250818DeleteCommand) -> str:
        """As `MemoryTool.delete`."""
        return await awaited(self._commands.delete(command))

    async def rename(self, command: beta.BetaMemoryTool20250818RenameCommand) -> str:
        """As `MemoryTool.rename`."""
        return await awaited(self._commands.rename(command))

    async def clear_all_memory(self) -> str:
        """As `MemoryTool.clear_all_memory`."""
        return await awaited(self._commands.clear())
