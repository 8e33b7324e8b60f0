"""The desk's pages, their panels and assets, and the report as one page."""

import base64
import gzip
from collections.abc import Iterable
from functools import cache, partial
from typing import Annotated, Literal

from fastapi import FastAPI, Query, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse, StreamingResponse
from starlette.exceptions import HTTPException

from oilcast.errors import OilcastError
from oilcast.markets.definitions import is_exchange_rate
from oilcast.reporting.export import to_file_stem
from oilcast.reporting.page import compress_plotly, get_template
from oilcast.risk.book.columns import INPUT_COLUMNS
from oilcast.risk.book.description import describe_position
from oilcast.risk.book.store import WORKSPACE_BOOK, BookStore
from oilcast.runtime.files import hash_values
from oilcast.runtime.fingerprint import hash_package_code
from oilcast.services.book.request import read_book
from oilcast.serving.bodies import CSV, FORM, get_media_type, read_form, require_content
from oilcast.serving.desk.content import DeskContent
from oilcast.serving.desk.panels import BOOK_PANELS, PAGES, Page
from oilcast.serving.desk.view import View, split_texts
from oilcast.serving.jobs import WorkQueue
from oilcast.serving.openapi import build_form_schema, describe_body
from oilcast.serving.pool import ChampionPool, get_file_revision

POLICY = (
    "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src data: blob:; base-uri 'none'; "
    "frame-ancestors 'none'"
)
PRIVATE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
DESK_HEADERS = PRIVATE_HEADERS | {
    "Content-Security-Policy": f"{POLICY}; script-src 'self'; connect-src 'self'; form-action 'self'"
}
REPORT_HEADERS = PRIVATE_HEADERS | {"Content-Security-Policy": f"{POLICY}; script-src 'unsafe-inline'"}
ASSET_HEADERS = {"Cache-Control": "private, max-age=31536000, immutable", "Content-Encoding": "gzip"}

type AssetName = Literal["desk.css", "desk.js", "plotly.js"]


def add_routes(app: FastAPI, pool: ChampionPool, queue: WorkQueue) -> None:
    def add_page(page: Page) -> None:
        @app.get(page.path, name=f"get_{page.title}", response_class=HTMLResponse, include_in_schema=False)
        async def get_page(view: Annotated[View, Query()]) -> Response:
            return await queue.run_job(partial(_render_page, pool, page, view))

    for page in PAGES:
        add_page(page)

    @app.get("/desk/panels/{name}", include_in_schema=False)
    async def get_panel(name: str, view: Annotated[View, Query()]) -> StreamingResponse:
        if name not in ("outlook", "models", "workbook", *BOOK_PANELS):
            raise HTTPException(404, f"There is no panel {name[:40]!r}.")
        content = DeskContent(pool.state, view)

        def compute_panel() -> dict[str, str]:
            if name != "workbook":
                return {"html": content.render_panel(name)}
            parts = (
                view.describe_book(),
                view.date or content.state.context.today,
                view.scenario,
                view.shift,
            )
            file_name = f"oilcast-{to_file_stem(' '.join(map(str, parts)))}.xlsx"
            return {"name": file_name, "content": base64.b64encode(content.build_workbook()).decode()}

        return StreamingResponse(queue.stream_job(compute_panel), 200, PRIVATE_HEADERS, "application/jsonl")

    @app.get("/desk/revision", include_in_schema=False)
    def get_revision(book: str = "") -> PlainTextResponse:
        return PlainTextResponse(_get_revision(pool, book), headers=PRIVATE_HEADERS)

    @app.get("/desk/template.csv", include_in_schema=False)
    def get_positions_template() -> Response:
        year = pool.state.context.today.year + 1
        return Response(get_template("template.csv").render(year=year) + "\n", media_type=CSV)

    @app.get("/assets/{version}/{name}", include_in_schema=False)
    def get_asset(version: str, name: AssetName) -> Response:
        """`version` only makes a browser fetch the asset again after an upgrade."""
        content = compress_plotly(pool.state.context.cache) if name == "plotly.js" else _compress_asset(name)
        return Response(content, 200, ASSET_HEADERS, "text/css" if name == "desk.css" else "text/javascript")

    def render_report(content: bytes | None = None, scenario: str = "") -> HTMLResponse:
        report = DeskContent(pool.state, View()).report
        book = None if content is None else read_book(report.context, require_content(content))
        return HTMLResponse(report.render_html(book, split_texts(scenario)), headers=REPORT_HEADERS)

    @app.get("/", response_class=HTMLResponse)
    @app.get("/report", response_class=HTMLResponse, include_in_schema=False)
    async def get_report(request: Request) -> Response:
        """The offline report on today's forecasts. A browser is redirected from / to the desk."""
        if request.url.path == "/" and "text/html" in request.headers.get("accept", ""):
            return RedirectResponse(
                request.url.replace(scheme="", netloc="", path=PAGES[0].path), 307, PRIVATE_HEADERS
            )
        return await queue.run_while_connected(request, render_report)

    @app.post(
        "/", response_class=HTMLResponse, openapi_extra=describe_body({FORM: build_form_schema("scenario")})
    )
    async def post_report(request: Request) -> HTMLResponse:
        """The offline report for an uploaded positions file and scenarios. Neither is stored."""
        get_media_type(request, [FORM])
        content, fields = await read_form(request, ["scenario"])
        return await queue.run_while_connected(
            request, partial(render_report, content, fields.get("scenario", ""))
        )


def _render_page(pool: ChampionPool, page: Page, view: View) -> Response:
    revision, content = _get_revision(pool, view.book), DeskContent(pool.state, view)
    context, revisions = content.state.valid_context, content.store.list_revisions(view.book)
    if revisions and view.revision is None:  # so that the URL keeps showing these positions
        return RedirectResponse(
            page.path + view.format_query(revision=revisions[-1].number), headers=PRIVATE_HEADERS
        )
    error, inputs, trades = "", "", []
    try:
        inputs = view.describe_inputs(context.params.book.currency)
        if view.book and page.needs_book:
            _ = content.book
            trades = [f"{trade.name}: {describe_position(trade)}" for trade in content.trial_book.positions]
    except OilcastError as cause:
        error = str(cause)
    currency = view.currency or context.params.book.currency
    html = get_template("desk.html").render(
        page=page,
        pages=PAGES,
        panels=[panel for panel in page.panels if content.history_revision or not panel.needs_history],
        view=view,
        content=content,
        inputs=inputs,
        error=error,
        has_book=bool(view.book and not error),
        trades=trades,
        book_names=content.store.list_names(),
        revisions=revisions,
        revision=revision,
        currency=currency,
        currencies=dict.fromkeys(["usd", currency, *_list_currencies(context.snapshot)]),
        markets=dict.fromkeys(market for market, _ in content.state.champions),
        input_columns=INPUT_COLUMNS,
        asset_version=hash_package_code()[:12],
    )
    return HTMLResponse(html, 400 if error else 200, DESK_HEADERS)


def _list_currencies(series_names: Iterable[str]) -> list[str]:
    return [name.replace("usd", "") for name in series_names if is_exchange_rate(name)]


def _get_revision(pool: ChampionPool, book: str) -> str:
    """It changes with the prices, the parameters, the champions and the book."""
    store = BookStore(pool.state.context.require_workspace())
    file_revision = get_file_revision([store.workspace.root / book] if book == WORKSPACE_BOOK else [])
    return hash_values(pool.revision, len(store.list_revisions(book)), list(map(str, file_revision)))


@cache
def _compress_asset(name: str) -> bytes:
    return gzip.compress(get_template(name).render().encode())
