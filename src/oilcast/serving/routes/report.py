"""The report at /, and its form for a positions file and scenarios."""

import re
from functools import lru_cache

from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse

from oilcast.errors import OilcastError
from oilcast.reporting.page import RequestForm
from oilcast.risk.book.reader import read_positions
from oilcast.services.report.page import Report
from oilcast.serving.bodies import FORM, get_media_type, read_form
from oilcast.serving.limits import WorkQueue
from oilcast.serving.openapi import build_form_schema, describe_body
from oilcast.serving.pool import ChampionPool, ServingState, get_file_revision
from oilcast.serving.schemas import MAX_SCENARIOS

PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


def add_routes(app: FastAPI, pool: ChampionPool, queue: WorkQueue) -> None:
    @lru_cache(maxsize=1)
    def build_report(state: ServingState, revision: object) -> Report:
        return Report.from_context(state.valid_context)

    def get_current_report(state: ServingState) -> Report:
        workspace = state.context.require_workspace()
        inputs = [
            *workspace.outputs.rglob("*"),
            *workspace.ledger.glob("*"),
            *workspace.root.glob("positions.*"),
        ]
        return build_report(state, get_file_revision(inputs))

    def render_response(content: bytes = b"", scenario_text: str = "") -> HTMLResponse:
        state = pool.state
        report = get_current_report(state)
        try:
            scenarios = _split_scenarios(scenario_text)
            positions = read_positions(content) if content else None
            form = RequestForm(" ".join(scenarios), " ".join(state.errors))
            return HTMLResponse(report.render_html(positions, scenarios, form=form), headers=PAGE_HEADERS)
        except OilcastError as error:
            return HTMLResponse(report.render_html(form=RequestForm(error=str(error))), 400, PAGE_HEADERS)

    @app.get("/", response_class=HTMLResponse)
    async def get_report() -> HTMLResponse:
        """The report on today's forecasts."""
        return await queue.run_job(render_response)

    @app.post(
        "/",
        response_class=HTMLResponse,
        responses={
            400: {
                "description": "The report, with the cause of the error.",
                "content": {"text/html": {}, "application/json": {}},
            }
        },
        openapi_extra=describe_body({FORM: build_form_schema("scenario")}),
    )
    async def post_report(request: Request) -> HTMLResponse:
        """The report for an uploaded positions file and scenarios. Neither is stored."""
        get_media_type(request, [FORM])
        content, fields = await read_form(request, ["scenario"])
        return await queue.run_job(render_response, content, fields.get("scenario", ""))


def _split_scenarios(text: str) -> list[str]:
    scenarios = re.findall(r"[^\s;]+", re.sub(r"\s*([=@])\s*", r"\1", " ".join(text.split())))
    if len(scenarios) > MAX_SCENARIOS:
        raise OilcastError(f"scenario has {len(scenarios)} entries; the limit is {MAX_SCENARIOS}.")
    return scenarios
