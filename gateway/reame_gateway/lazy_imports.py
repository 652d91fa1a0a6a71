"""Imports a heavy module when it is first needed, without holding up other requests.

NumPy and SciPy take a second to load, and far longer on a busy box. On the event loop, that would
stop every stream, and use up the deadline of every command that is on its way to ARCA.
"""

import asyncio
import importlib
from concurrent.futures import ThreadPoolExecutor

# One thread, since two that enter a package's circular imports may each see half of it.
_importer = ThreadPoolExecutor(1, "imports")
_imported: set[str] = set()


async def preload(module: str) -> None:
    """After this, an import statement for the module returns at once."""
    if module not in _imported:
        await asyncio.get_running_loop().run_in_executor(_importer, importlib.import_module, module)
        _imported.add(module)
