"""The page of the personal records that concern the team, and the form that shares them or keeps one private."""

from starlette.responses import Response

from memhtml._api.operations import changes, teams
from memhtml._api.problems import Fx, refuse
from memhtml._web._forms import Form, Outcome
from memhtml._web._visit import Notice, Place, Visit

_MOST_SHOWN = 50
_SEEN = "seen:"


class Share(Form):
    """The form has the blob of each record that was shown, so that nothing is shared which nobody has read."""

    async def show(self, fx: Fx, visit: Visit) -> Response:
        team = (await teams.offer(fx, visit.store)).result
        preview = (await teams.share(fx, visit.store, teams.Share(workspace=True))).result
        shown = preview.records[:_MOST_SHOWN]
        return await visit.page("share", readers=teams.readers_of(team), preview=preview, shown=shown)

    async def submit(self, fx: Fx, visit: Visit) -> Outcome:
        seen = {
            name.removeprefix(_SEEN): blob for name, blob in visit.given.items() if name.startswith(_SEEN)
        }
        place, private, chosen = Place("/share", {}), visit.value("private"), visit.value("share")
        if private in seen:
            update = changes.Update(private, {"private": True}, if_unchanged=seen[private])
            kept = (await changes.update(fx, visit.store, update)).result
            return Outcome(Notice("It is private now.", kept.commit_sha), place)
        if not seen or chosen not in (*seen, "all"):
            refuse(fx, "choose the records to share")
        request = teams.Share(tuple(seen) if chosen == "all" else (chosen,), yes=True)
        done = (await teams.share(fx, visit.store, request, seen)).result
        # There is no link to undo it, since the team's history would keep the text.
        return Outcome(Notice("Shared with the team.", None, done.warnings), place)
