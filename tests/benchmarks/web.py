"""How fast the web pages are: ``python -m tests.benchmarks.web``.

Each page is fetched from `memhtml serve web` over loopback, in turn with a warm library search of eight words in the
same store. The synthetic store first gains tasks, conflicts, a record with many edges, and single commits. Times are
medians. The rows named Part are those that load apart from their pages.
"""

import http.client
import itertools
import random
from contextlib import closing
from urllib.parse import urlencode, urlsplit

import attrs

from memhtml import Store
from memhtml.effect import run
from memhtml.record import Draft, Edge
from tests.benchmarks.measure import median_ms, parser, print_table, timing, workshop
from tests.benchmarks.search import queries_of
from tests.benchmarks.synthetic import WORDS, draft
from tests.support import ok
from tests.web.serving import serving

TASKS, CONFLICTS, EDGES, COMMITS = 300, 100, 1000, 25


async def lived_in(store, numbers):
    """Add what the synthetic store lacks. Gives the corrected record with the edges, and the last commit."""
    rng = random.Random(3)

    def another(**fields):
        return attrs.evolve(draft(rng, next(numbers)), **fields)

    hub = ok(await store.write(another())).path
    statuses = itertools.cycle(("todo", "doing", "blocked"))
    drafts = [another(memory_type="task", task_status=next(statuses)) for _ in range(TASKS)]
    drafts += [another(links=[Edge("relates_to", f"/{hub}")]) for _ in range(EDGES)]
    rivals = [it.path for it in drafts[-CONFLICTS:]]
    ok(await store.apply(drafts))
    ok(await store.apply(another(links=[Edge("contradicts", f"/{it}")]) for it in rivals))
    corrected = ok(await store.correct(hub, another(path=None)))
    for _ in range(COMMITS):
        last = ok(await store.write(another())).commit_sha
    return corrected, last


class Visitor:
    def __init__(self, url):
        address = urlsplit(url)
        self.connection = http.client.HTTPConnection(address.hostname, address.port)
        self.prefix = address.path.removesuffix("/")

    def fetch(self, samples, route, query, sign):
        """Time one page, which must hold ``sign``."""
        # The server drops an idle connection, so each page pays for its own.
        with timing(samples), closing(self.connection):
            self.connection.request("GET", f"{self.prefix}{route}?{urlencode(query)}")
            response = self.connection.getresponse()
            page = response.read().decode()
        assert response.status == 200 and sign in page, (route, query)


async def measure(root, records):
    store, numbers = Store(root), itertools.count(records)
    corrected, last = await lived_in(store, numbers)
    hub, rows, none = {"path": corrected.path}, 'class="rows"', "No record matches"
    pages = {
        "A search of eight words": ("/", None, rows),
        "A list": ("/", {}, rows),
        "A list of one workspace": ("/", {"workspace": "p7", "archived": "on"}, rows),
        "A list of one tag and type": ("/", {"tag": WORDS[30], "type": "precedent"}, rows),
        "A list of a type that no record has": ("/", {"type": "verdict"}, none),
        "Browse": ("/browse", {}, WORDS[30]),
        f"A record with {EDGES:,} edges": ("/record", hub, "more edges"),
        "The form that corrects it": ("/correct", hub, "<textarea"),
        "The form that undoes a change": ("/undo", {"commit": last}, "written"),
        f"Conflicts, of {CONFLICTS}": ("/conflicts", {}, "Keep both"),
        f"Tasks, of {TASKS}": ("/tasks", {}, "Mark done"),
        "Activity": ("/activity", {}, "Recent changes"),
        "Sync": ("/sync", {}, "active records"),
        "Part: the record's history": ("/record-history", hub, "<ins>"),
        "Part: the total of a search": ("/search-total", {"q": WORDS[30]}, "match"),
        "Part: the chart": ("/activity-chart", {}, "<rect"),
        "Part: 20 changes of the log": ("/activity-log", {}, "Older changes"),
        "Part: git's status": ("/sync-status", {}, "Uncommitted"),
    }
    queries = await queries_of(root, 8)
    for query in queries:
        ok(await store.search(query))
    searches, samples, after_a_write = [], {name: [] for name in pages}, {"A list": [], "A search": []}
    with serving(root) as url:
        visitor = Visitor(url)
        for round, query in enumerate([queries[0], *queries]):
            for name, (route, asked, sign) in pages.items():
                if round < 6 or not name.startswith("Part"):
                    visitor.fetch(samples[name], route, {"q": query} if asked is None else asked, sign)
            with timing(searches):
                assert ok(await store.search(query)).hits
        for query, name in itertools.product(queries, after_a_write):
            ok(await store.write(Draft(title="Late", body=f"It came late, as {next(numbers)}.")))
            visitor.fetch(after_a_write[name], "/", {"q": query} if name == "A search" else {}, rows)
    search = median_ms(searches[1:])
    print(f"A warm library search of eight words takes {search:.1f} ms.\n")

    def row(name, first, warm):
        return name, first, f"{median_ms(warm):,.1f} ms", f"{median_ms(warm) / search:.2f}"

    table = [row(name, f"{1000 * first:,.0f} ms", warm) for name, (first, *warm) in samples.items()]
    table += [row(f"{name}, just after another process wrote", "", it) for name, it in after_a_write.items()]
    print_table((f"At {records:,} records", "First visit", "Later", "Against the search"), table)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--records", type=int, default=100_000)
    given = options.parse_args()
    with workshop(given.stores) as fresh:
        run(measure(fresh(given.records), given.records))
