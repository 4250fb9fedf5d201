"""Serve Responses from a Chat upstream: UPSTREAM=http://... uvicorn fastapi_gateway:app"""

import os

import httpx
from fastapi import BackgroundTasks, FastAPI, Request
from fastapi.responses import Response, StreamingResponse

from sse_events.llm import RequestError, pump, translate_error, translate_request

app = FastAPI()
client = httpx.AsyncClient(
    base_url=os.environ["UPSTREAM"], headers={"Content-Type": "application/json"}, timeout=600
)


@app.post("/v1/responses")
async def responses(request: Request, afterwards: BackgroundTasks) -> Response:
    try:
        exchange = translate_request(await request.body(), to="chat")
    except RequestError as error:
        return Response(error.body(), 400, media_type="application/json")
    key = {name: value for name, value in request.headers.items() if name == "authorization"}
    asked = client.build_request("POST", "chat/completions", content=exchange.encode(), headers=key)
    answer = await client.send(asked, stream=True)
    afterwards.add_task(answer.aclose)
    if not answer.is_success:
        failure = translate_error(answer.status_code, await answer.aread())
        return Response(failure.body, failure.status, media_type="application/json")
    output = pump(relay := exchange.relay(), answer.aiter_bytes())
    if exchange.stream:
        return StreamingResponse(output, media_type="text/event-stream")
    body = b"".join([part async for part in output])
    assert relay.outcome
    return Response(body, relay.outcome.status, media_type="application/json")
