"""The page of what needs a look, and the form by which its buttons settle an item."""

from starlette.responses import Response

from memhtml._api.operations import changes, citations, tidying
from memhtml._api.problems import Fx, refuse
from memhtml._api.requests import shape_of
from memhtml._web._forms import Form, Outcome
from memhtml._web._rendering import record_address
from memhtml._web._visit import Notice, Place, Visit
from memhtml.store import Confirmed, Updated


class Tidy(Form):
    """Each button sends a ``call`` that needs no typing, with its arguments. The other calls lead to their forms."""

    async def show(self, fx: Fx, visit: Visit) -> Response:
        given = visit.values("workspace", "kind")
        request = visit.decoded(fx, shape_of(tidying.Tidy))
        return await visit.page(
            "tidy", found=(await tidying.tidy(fx, visit.memory, request)).result, given=given
        )

    async def submit(self, fx: Fx, visit: Visit) -> Outcome:
        done: Confirmed | Updated
        match visit.value("call"):
            case "keep":
                text = "Kept. It stays off this list until something changes."
                done = (
                    await tidying.keep(fx, visit.memory, visit.decoded(fx, shape_of(tidying.Keep)))
                ).result
            case "confirm":
                text, confirm = "Confirmed.", citations.Confirm(visit.value("path"), (), visit.value("seen"))
                done = (await citations.confirm(fx, visit.memory, confirm)).result
            case "update":
                text, update = "Updated.", visit.decoded(fx, shape_of(changes.Update))
                done = (
                    await changes.update(fx, visit.memory, update._replace(if_unchanged=visit.value("seen")))
                ).result
            case _:
                refuse(fx, "choose what to do with the record")
        notice = Notice(text, done.commit_sha, (), record_address(done.path, done.id), done.path)
        return Outcome(notice, visit.last_list or Place("/tidy", {}))
