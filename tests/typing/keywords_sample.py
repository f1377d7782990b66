"""A misspelt keyword, or a value of the wrong type, is caught in the library and in a front end's request.

So is a subclass of a class that is not made for it.
"""

from memhtml._api.operations import changes, exchange, records, review, search
from memhtml._api.problems import Fx
from memhtml.record import Draft
from memhtml.search import SearchIndex
from memhtml.store import Filter, Store, Transaction


class OwnStore(Store): ...  # rejected


class OwnIndex(SearchIndex): ...  # rejected


async def library(store: Store, tx: Transaction) -> None:
    await store.list(Filter(tags=["ops"]), workspace="shop", limit=5)
    await store.list(worksapce="shop")  # rejected
    await store.search("deploy", tag="ops")  # rejected
    await store.log(sinse="2031-01-01")  # rejected
    await store.update("a.html", importance=3, due_at=None)
    await store.update("a.html", importnace=3)  # rejected
    await store.update("a.html", importance="high")  # rejected
    await store.sync(remot="origin")  # rejected
    tx.update("a.html", titel="Port")  # rejected
    Draft(title="Port", tag="ops")  # rejected
    Filter(memory_type="task")  # rejected


async def front_end(fx: Fx, store: Store) -> None:
    await changes.archive(fx, store, changes.Archive("a.html", "done", if_unchanged=None))
    await changes.archive(fx, store, changes.Restore("a.html"))  # rejected
    changes.Archive("a.html", "done", unchanged=None)  # rejected
    records.List(Filter(), limt=5)  # rejected
    review.Log(limit="5")  # rejected
    search.Search("deploy", Filter(), rerank=False)  # rejected
    exchange.Sync(remot="origin")  # rejected
