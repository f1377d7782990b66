"""Words that are found in another spelling: identifiers, versions, starts, typos and other languages' endings."""

import pytest

from memhtml.search import SearchIndex
from tests.support import ok

FOUND = {
    "http header": "Call parseHttpHeader before routing.",
    "XmlReader": "The FastXMLReader leaks.",
    "maxRetries": "Set max_retries first.",
    "ledger": "See src/billing/ledger_rows.py for it.",
    "2.3.1": "Pinned at v2.3.1 for now.",
    "v7.8": "Release 7.8 is out.",
    "postgres": "We moved to PostgreSQL.",
    "9fceb02": "Fixed in 9fceb02d0ae598e95dc970b74767f19372d61af8.",
    "^5.4.6": "Held at v5.4.6 for now.",
    "18": "We need node v18.",
    "#77c0ffe": "Broken by 77c0ffee0ae598e95dc970b74767f19372d61af8.",
    "a1b2c3d4e5f60718293a4b5c6d7e8f9012345678": "Reverted by a1b2c3d.",
    "aproval": "It needs two approvals.",
    "migartions": "The migration is slow.",
    "ошибка": "Ошибки приходят после from x import y.",
    "Lösung": "Lösungen stehen in with open(path).",
    "kuberntes": "Kubernetes runs the workers.",
    "terrafrom": "Terraform owns the network.",
    "krafana": "Grafana shows the load.",
    "сервер": "Серверы стоят в подвале.",
    "новый": "Купили новую машину.",
    "Rechnung": "Die Rechnungen gehen montags raus.",
    "Häusern": "Das Haus steht leer.",
    "hablar": "Ayer hablamos del plan.",
    "chevaux": "Le cheval dort.",
    "fatture": "La fattura arriva domani.",
    "talossa": "Talon katto vuotaa.",
    "kitapları": "Kitap masada.",
    "βιβλία": "Το βιβλίο είναι εδώ.",
    "كتاب": "قرأت الكتاب أمس",
    "membaca": "Saya suka baca koran.",
    "l'hôpital": "Les hôpitaux ferment demain.",
    "dell'azienda": "Le aziende pagano domani.",
    "веб-клиент": "Клиенты ждут ответа.",
    "elastic/redis": "We moved to Elasticsearch.",
    "acme/shop@5d41402": "Tagged at 5d41402abc4b2a76b9719d911017c592aaaaaaaa.",
    "promethues-exporter": "Prometheus scrapes it.",
    "auth": "Call checkAuthorizationToken first.",
    "invoces": "Call fetchCustomerInvoices first.",
}


async def test_each_is_found_first_in_a_store_that_mixes_them(shelf, any_size):
    for number, text in enumerate(FOUND.values()):
        shelf.put(f"n{number}", text)
    first = {query: [hit.snippet for hit in (await shelf.ask(query)).hits[:1]] for query in FOUND}
    assert first == {query: [text] for query, text in FOUND.items()}


@pytest.mark.parametrize(
    ("exact", "variant"),
    [
        *(("header", "parseHeader"), ("2.3.1", "v2.3.1"), ("kube", "kubernetes"), ("Rechnung", "Rechnungen")),
        *(("HTTPS", "HTTP"), ("iOS", "IO"), ("news", "new"), ("university", "universe"), ("bought", "buy")),
    ],
)
async def test_an_exact_match_ranks_above_a_shorter_and_newer_variant(shelf, any_size, exact, variant):
    shelf.put("exact", f"{exact} " + "padding " * 60, days_ago=900)
    shelf.put("variant", f"{variant} {variant}")
    assert await shelf.find(exact) == ["exact", "variant"]


async def test_in_a_sentence_only_an_abbreviation_must_be_exact(shelf):
    shelf.put_all(secure="Redirect the proxy to HTTPS in every region.", plain="Redirects use HTTP.")
    assert await shelf.find("redirect HTTPS") == ["secure", "plain"]
    assert await shelf.find("redirect https") == ["plain", "secure"]


async def test_a_version_ranks_above_other_numbers_with_its_digits(shelf):
    shelf.put_all(version="It is pinned at v2.3 for now.", longer="At 1.2.3.", days="In 2-3 days.")
    assert (await shelf.find("2.3"))[0] == "version"


async def test_a_typo_is_corrected_though_a_record_out_of_scope_has_it(shelf):
    shelf.put("archive/2026/areas/old", "Kuberntes runs the workers.")
    shelf.put("new", "Kubernetes runs the workers.")
    assert await shelf.find("kuberntes") == ["new"]


async def test_only_a_long_word_that_matches_nothing_is_taken_for_a_typo(shelf):
    shelf.put_all(horse="The horse.", house="The house.", cat="The cart, at 12345.")
    assert await shelf.find("horse") == ["horse"]
    assert sorted(await shelf.find("hoise")) == ["horse", "house"]
    assert await shelf.find("hoize") == await shelf.find("curt") == await shelf.find("12346") == []


async def test_other_languages_endings_are_not_taken_off_english_words(shelf):
    shelf.put_all(english="Handle the cache with care.", italian="Le mie care amiche.")
    assert await shelf.find("caro") == ["italian"]


async def test_words_that_are_gone_change_no_answer(shelf):
    shelf.put_all(a="Grafanas.", b="Grafana.", c="Grafanaboard.")
    await shelf.ask("grafan")
    shelf.remove("c")
    grown = await shelf.ask("grafan")
    ok(await shelf.index.rebuild())
    assert ok(await SearchIndex(shelf.root).search("grafan")) == grown


async def test_a_snippet_shows_the_variant(shelf):
    filler = " Und so weiter" * 80 + " "
    shelf.put("a", filler + filler.join(["parseHttpHeader", "Kubernetes", "Rechnungen"]) + filler)
    for query, shown in {
        "header": "parseHttpHeader",
        "kuberntes": "Kubernetes",
        "Rechnung": "Rechnungen",
    }.items():
        assert shown in (await shelf.ask(query)).hits[0].snippet


async def test_a_record_about_the_plural_is_not_buried_under_mentions_of_the_word(shelf):
    for number in range(12):
        shelf.put(f"n{number}", f"At stand-up {number} we spoke of lunch, and of the office migration.")
    shelf.put("about", "Migrations run first. Migrations are reversible.", title="Database migrations")
    assert (await shelf.find("migration")).index("about") == 1
