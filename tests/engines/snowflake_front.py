"""fakesnow's server, with the fields that Snowflake's current driver needs in a sign-in's reply."""

import gzip
import json
import sys

import uvicorn
from fakesnow.server import app, login_request
from starlette.responses import JSONResponse
from starlette.routing import Route

SIGN_INS = []


async def sign_in(request):
    answer = json.loads((await login_request(request)).body)
    body = await request.body()
    SIGN_INS.append(json.loads(gzip.decompress(body) if body[:1] != b"{" else body)["data"])
    answer["data"] |= {"masterToken": "made-up", "sessionId": len(SIGN_INS)}
    return JSONResponse(answer)


if __name__ == "__main__":
    app.router.routes[:0] = [
        Route("/session/v1/login-request", sign_in, methods=["POST"]),
        Route("/sign-ins", lambda _: JSONResponse(SIGN_INS)),
    ]
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]))
