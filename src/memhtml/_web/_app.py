"""The routes, and what happens around each page and each form."""

from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from memhtml._api.kept_memory import KeptMemory
from memhtml._api.memory import send_soon
from memhtml._api.problems import Fx, Problem
from memhtml._core.os.threads import in_thread
from memhtml._web._forms import FORMS, Form
from memhtml._web._guard import form_fields
from memhtml._web._pages import PAGES
from memhtml._web._rendering import address, compile_templates
from memhtml._web._repeats import Repeats
from memhtml._web._sharing import Share
from memhtml._web._tidying import Tidy
from memhtml._web._visit import Failure, Notices, Visit
from memhtml.effect import Do
from memhtml.store import Store, acting_as

_STATUSES = {"ERR_PATH_NOT_FOUND": 404, "ERR_NOT_UNDOABLE": 404, "ERR_NO_TEAM": 404, "ERR_INVALID_FLAG": 400}


def application(store: Store) -> Starlette:
    compile_templates()
    memory = KeptMemory(store, agent=False)
    notices, repeats = Notices(), Repeats()

    async def visit_of(request: Request, given: dict[str, str]) -> Visit:
        key = request.scope["root_path"]
        referrer = request.headers.get("referer", "").partition(key)[2] if key else ""
        route = request.scope["path"].removeprefix(key)
        return Visit(await memory.now(), route, given, notices.get(given.get("done", "")), referrer)

    def page(path: str, show: Callable[[Fx, Visit], Awaitable[Response]]) -> Route:
        async def get(request: Request) -> Response:
            visit = await visit_of(request, dict(request.query_params))
            with Do[Failure]() as fx:
                return await show(fx, visit)
            problem = Problem.of(fx.failure)
            return await visit.page("problem", _STATUSES.get(problem.code, 500), problem=problem)

        return Route(path, get)

    def action(path: str, form: Form) -> Route:
        async def post(request: Request) -> Response:
            visit = await visit_of(request, await form_fields(request))
            with Do[Failure]() as fx, acting_as("web"):

                async def submit() -> str:
                    notice, (route, query) = await form.submit(fx, visit)
                    await in_thread(send_soon, visit.memory)
                    return address(route, **query, done=notices.add(notice))

                return RedirectResponse(await repeats.once(path, visit.given, submit), 303)
            return await form.show_again(visit, fx.failure)

        return Route(path, post, methods=["POST"])

    async def http_error(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        problem = Problem("ERR_INVALID_FLAG", error.detail)
        return await (await visit_of(request, {})).page("problem", error.status_code, problem=problem)

    forms = FORMS | {"/tidy": Tidy(), "/share": Share()}
    routes = [
        *(page(path, show) for path, show in PAGES.items()),
        *(page(path, form.show) for path, form in forms.items()),
        *(action(path, form) for path, form in forms.items()),
        Route("/running", Response(status_code=204, headers={"Cache-Control": "no-store"})),
        Mount("/static", StaticFiles(packages=[("memhtml._web", "static")])),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: http_error})
