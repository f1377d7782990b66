"""What the tests of import and export share."""

from tests.support import ok


def save(folder, files, spell=lambda text: text):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(spell(text).encode())
    return folder


async def active(store):
    return {record.title: record for record in ok(await store.head()).records() if not record.archived}


async def said(store):
    """The texts of the active records, in order."""
    return sorted(record.text for record in ok(await store.head()).records() if not record.archived)


def edges(record):
    return {(edge.rel, edge.href.rpartition("/")[2]) for edge in record.links}
